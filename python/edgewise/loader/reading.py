"""Taking the counts, edges, times and weights out of a Data or HeteroData, and checking them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import BaseStorage
from torch_geometric.typing import SparseTensor

from edgewise.dispatch.checks import as_edge_index, check_values
from edgewise.loader.pyg_types import GraphData


class Ends(NamedTuple):
    sources: Tensor
    targets: Tensor


def is_readable(data: object) -> bool:
    return isinstance(data, (Data, HeteroData)) and all(
        "adj" not in store and ("adj_t" not in store or isinstance(store.adj_t, SparseTensor))
        for store in data.edge_stores
    )


def _check_numbers(name: str, values: Tensor) -> None:
    check_values("sample", name, values)
    if values.numel() != values.shape[0]:
        raise ValueError(f"sample: {name} has the shape {list(values.shape)}, but it must be [*]")


def as_numbers(name: str, values: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """One float64 or int64 for each row. Widening to those changes no value."""
    _check_numbers(name, values)
    dtype = dtype or (torch.float64 if values.is_floating_point() else torch.int64)
    return values.detach().reshape(-1).to("cpu", dtype)


def numbers_in(store: BaseStorage, name: str | None) -> Tensor | None:
    """The program's own tensor, once it is known that `as_numbers` takes it."""
    if not name or name not in store:
        return None
    _check_numbers(name, store[name])
    return store[name]


def ends_in(store: BaseStorage) -> Ends:
    if "adj_t" in store:
        targets, sources, _ = store.adj_t.coo()
    elif "edge_index" in store:
        edge_index = as_edge_index("sample", store.edge_index)
        sources, targets = edge_index[0], edge_index[1]
    else:
        sources = targets = torch.empty(0, dtype=torch.int64, device="cpu")
    return Ends(sources.cpu(), targets.cpu())


def node_count(store: BaseStorage) -> int:
    count = store.num_nodes
    if count is None:
        raise ValueError(
            f"sample: the number of {store._key or 'the'} nodes is unknown; set num_nodes"
        )
    return int(count)


def time_holders(data: GraphData, name: str | None) -> tuple[bool, bool]:
    """Whether the nodes hold the times, and whether the edges do."""
    if name is None:
        return False, False
    if isinstance(data, Data):
        of_nodes = name in data and data.is_node_attr(name)
        of_edges = name in data and not of_nodes and data.is_edge_attr(name)
    else:
        of_nodes = any(name in store for store in data.node_stores)
        of_edges = any(name in store for store in data.edge_stores)
    if of_nodes == of_edges:
        held = "both the nodes and the edges" if of_nodes else "neither the nodes nor the edges"
        raise ValueError(f"sample: time_attr is {name!r}, which {held} hold")
    return of_nodes, of_edges
