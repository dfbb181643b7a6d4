"""A graph that is checked and planned once."""

from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.checks import (
    as_edge_index,
    as_size,
    check_bounds,
    check_device,
    count_from,
    in_the_name_of,
)
from edgewise.dispatch.cuda import fits
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.primitive import is_eager_on_kernels
from edgewise.graph import device_plans, plans

Size = int | tuple[int, int]


def as_graph_size(op: str, size: Any) -> tuple[int, int]:
    if not isinstance(size, (tuple, list)):
        nodes = as_size(op, "size", size)
        return nodes, nodes
    if len(size) != 2:
        raise ValueError(f"{op}: size is {size}, but it must be n or (sources, destinations)")
    return as_size(op, "size[0]", size[0]), as_size(op, "size[1]", size[1])


def edges_for(op: str, edge_index: Tensor, sources: int, targets: int) -> Tensor:
    """A bare `edge_index` as the primitives take it: planned through the cache, if possible."""
    if not is_eager_cpu(edge_index):
        return edge_index
    try:
        return plans.cached_planned_edges(edge_index, sources, targets)
    except (IndexError, MemoryError) as error:
        raise in_the_name_of(op, error) from None


class Graph:
    """An immutable copy of `edge_index`, planned once for any number of ops.

    Args:
        edge_index: [2, E], int32 or int64. Row 0 holds the sources, row 1 the destinations. Loops
            and duplicate edges are kept.
        size: the number of nodes, or (sources, destinations) for a bipartite graph. By default,
            one more than the largest index.
    """

    def __init__(self, edge_index: Tensor, size: Size | None = None) -> None:
        edge_index = as_edge_index("Graph", edge_index)
        self._size = as_graph_size("Graph", count_from(edge_index) if size is None else size)
        self._plan = None
        if is_eager_cpu(edge_index):
            self._plan, self._edges = plans.build(edge_index, *self._size)
        else:
            check_bounds("Graph", "edge_index[0]", edge_index[0], self._size[0])
            check_bounds("Graph", "edge_index[1]", edge_index[1], self._size[1])
            self._edges = edge_index.clone(memory_format=torch.contiguous_format)
            if is_eager_on_kernels("spmm", self._edges) and fits(max(self._size)):
                device_plans.keep(self._edges, *self._size)

    @property
    def size(self) -> tuple[int, int]:
        """The number of source nodes and of destination nodes."""
        return self._size

    @property
    def num_edges(self) -> int:
        """The number of edges, with loops and duplicates."""
        return self._edges.shape[1]

    @property
    def device(self) -> torch.device:
        """Where the edges are held."""
        return self._edges.device

    @property
    def edge_index(self) -> Tensor:
        """A new int64 copy of the edges, in the order they were given."""
        return self._edges.to(torch.int64, copy=True)

    def to(self, device: torch.device | str) -> "Graph":
        """This graph on `device`."""
        edges = self._edges.to(device)
        return self if edges is self._edges else Graph(edges, self._size)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.edge_index, self._size)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Graph":
        return self

    def __repr__(self) -> str:
        return f"Graph(size={self._size}, num_edges={self.num_edges})"


Graph.__module__ = "edgewise"  # Pickles then hold the public name.


class _TooFewRowsError(IndexError, ValueError):
    """Without a size, either the index or the features may be at fault."""


def _check_rows(op: str, name: str, features: Tensor, nodes: int, side: str) -> None:
    if features.shape[0] != nodes:
        raise ValueError(
            f"{op}: {name} has {features.shape[0]} rows, but the graph has {nodes} {side} nodes"
        )


def _edges_sized_by_features(
    op: str, edge_index: Tensor, names: tuple[str, str], sources: int, targets: int
) -> Tensor:
    edge_index = as_edge_index(op, edge_index)
    try:
        return edges_for(op, edge_index, sources, targets)
    except IndexError as error:
        for row, (name, rows) in enumerate(zip(names, (sources, targets), strict=True)):
            if count_from(edge_index[row]) > rows:
                raise _TooFewRowsError(f"{error}, as {name} has {rows} rows") from None
        raise


def edges_leaving(
    op: str, graph: Graph | Tensor, x: Tensor, size: Size | None
) -> tuple[Tensor, int, int]:
    """The edges of an op's `graph` argument and their node counts, given the sources' features."""
    if isinstance(graph, Graph):
        edges, (sources, targets) = graph._edges, graph._size
        if size is not None and as_graph_size(op, size) != graph._size:
            raise ValueError(f"{op}: size is {size}, but the graph's is {graph._size}")
    elif size is None:
        sources = targets = x.shape[0]
        edges = _edges_sized_by_features(op, graph, ("x", "x"), sources, targets)
    else:
        sources, targets = as_graph_size(op, size)
        edges = edges_for(op, as_edge_index(op, graph), sources, targets)
    _check_rows(op, "x", x, sources, "source")
    check_device(op, "the graph", edges, "x", x)
    return edges, sources, targets


def edges_between(
    op: str, graph: Graph | Tensor, names: tuple[str, str], of_sources: Tensor, of_targets: Tensor
) -> Tensor:
    """The edges of an op's `graph` argument, given features for both ends."""
    if isinstance(graph, Graph):
        edges = graph._edges
        _check_rows(op, names[0], of_sources, graph._size[0], "source")
        _check_rows(op, names[1], of_targets, graph._size[1], "destination")
    else:
        edges = _edges_sized_by_features(op, graph, names, of_sources.shape[0], of_targets.shape[0])
    check_device(op, "the graph", edges, names[0], of_sources)
    return edges
