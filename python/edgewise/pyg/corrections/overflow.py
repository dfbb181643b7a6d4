"""PyG's utilities that number an edge `row * nodes + column`, in the dtype of the edges.

In int32 that overflows from 46,341 nodes. They get int64, and return edges in the caller's dtype.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.utils import _coalesce, _negative_sampling, _sort_edge_index, _to_dense_adj

from edgewise.pyg.corrections.placing import precede

Edges = Tensor | tuple[Tensor, ...]
Triples = tuple[Tensor, Tensor, Tensor]
Result = TypeVar("Result")
_NO_ATTRIBUTES = "???"  # PyG's default, since None asks for a pair
_NARROW = (torch.int32, torch.int16, torch.int8, torch.uint8)


def _narrow_dtype(edges: object) -> torch.dtype | None:
    first = edges[0] if isinstance(edges, tuple) and edges else edges
    return first.dtype if isinstance(first, Tensor) and first.dtype in _NARROW else None


def _cast(edges: Edges, dtype: torch.dtype) -> Edges:
    return edges.to(dtype) if isinstance(edges, Tensor) else tuple(end.to(dtype) for end in edges)


def _reordering(
    stock: Callable[..., Any],  # What it returns depends on the type of `edge_attr`.
    edge_index: Edges,
    edge_attr: object = _NO_ATTRIBUTES,
    *args: object,
    **kwargs: object,
) -> Edges | tuple[Edges, object] | None:
    """For functions that return edges, followed by their attributes if there were any."""
    dtype = _narrow_dtype(edge_index)
    if dtype is None:
        return None
    out = stock(_cast(edge_index, torch.int64), edge_attr, *args, **kwargs)
    if edge_attr is None or isinstance(edge_attr, (Tensor, list, tuple)):
        edges, attributes = out
        return _cast(edges, dtype), attributes
    return _cast(out, dtype)


def _numbering(
    stock: Callable[..., Result], edge_index: Edges, *args: object, **kwargs: object
) -> Result | None:
    if _narrow_dtype(edge_index) is None:
        return None
    return stock(_cast(edge_index, torch.int64), *args, **kwargs)


def _triples(
    stock: Callable[..., Triples], edge_index: Tensor, *args: object, **kwargs: object
) -> Triples | None:
    triples = _numbering(stock, edge_index, *args, **kwargs)
    if triples is None:
        return None
    _, _, negatives = triples
    return edge_index[0], edge_index[1], negatives


def _dense(
    stock: Callable[..., Tensor],
    edge_index: Tensor,
    batch: Tensor | None = None,
    *args: object,
    **kwargs: object,
) -> Tensor | None:
    if _narrow_dtype(edge_index) is None and _narrow_dtype(batch) is None:
        return None
    return stock(edge_index.long(), None if batch is None else batch.long(), *args, **kwargs)


def _vector(stock: Callable[..., Tensor], edges: EdgeIndex) -> Tensor | None:
    """It keeps the dtype of the edges for as long as the numbers fit."""
    height, width = edges.get_sparse_size()
    if height * height + width <= torch.iinfo(edges.dtype).max or edges.dtype == torch.int64:
        return None
    return stock(edges.long())


def correct() -> None:
    precede(_coalesce, "coalesce", _reordering)
    precede(_sort_edge_index, "sort_edge_index", _reordering)
    precede(_negative_sampling, "edge_index_to_vector", _numbering)
    precede(_negative_sampling, "structured_negative_sampling", _triples)
    precede(_to_dense_adj, "to_dense_adj", _dense)
    precede(EdgeIndex, "to_vector", _vector)
