"""Sorting indices and edges. Both return int64."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import unknown_size
from edgewise.dispatch.primitive import Primitive
from edgewise.ops.portable import sorting as portable


def _new_indices(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.int64)


def _allocate_index_sort(index: Tensor) -> tuple[Tensor, Tensor]:
    return _new_indices(index, index.shape[0]), _new_indices(index, index.shape[0])


def _index_sort(index: Tensor) -> tuple[Tensor, Tensor]:
    values, order = _allocate_index_sort(index)
    _native.index_sort(index, values, order)
    return values, order


index_sort = Primitive(
    "index_sort",
    "(Tensor index) -> (Tensor, Tensor)",
    native=_index_sort,
    allocate=_allocate_index_sort,
    portable=portable.index_sort,
)


def _allocate_coalesce(edge_index: Tensor, bound: int, by_row: bool) -> tuple[Tensor, Tensor]:
    kept = unknown_size()
    return _new_indices(edge_index, 2, kept), _new_indices(edge_index, edge_index.shape[1])


def _coalesce(edge_index: Tensor, bound: int, by_row: bool) -> tuple[Tensor, Tensor]:
    count = edge_index.shape[1]
    edges, places = _new_indices(edge_index, 2, count), _new_indices(edge_index, count)
    kept = _native.coalesce(edge_index, by_row, bound, edges, places)
    return edges if kept == count else edges.view(-1)[: 2 * kept].view(2, kept).clone(), places


# The distinct edges in order, and the place of each input edge among them.
coalesce = Primitive(
    "coalesce",
    "(Tensor edge_index, SymInt bound, bool by_row) -> (Tensor, Tensor)",
    native=_coalesce,
    allocate=_allocate_coalesce,
    portable=portable.coalesce,
)
