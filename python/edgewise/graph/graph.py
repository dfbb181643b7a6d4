"""A graph that is checked and planned once."""

from functools import partial

import torch
from torch import Tensor
from torch.compiler import is_compiling

from edgewise.dispatch.checks import (
    as_edge_index,
    as_size,
    check_bounds,
    count_from,
)
from edgewise.dispatch.cuda import fits
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.routes import is_eager_on_kernels
from edgewise.graph import device_plans, plans

Size = int | tuple[int, int]


def as_graph_size(op: str, size: Size) -> tuple[int, int]:
    if not isinstance(size, (tuple, list)):
        nodes = as_size(op, "size", size)
        return nodes, nodes
    if len(size) != 2:
        raise ValueError(f"{op}: size is {size}, but it must be n or (sources, targets)")
    return as_size(op, "size[0]", size[0]), as_size(op, "size[1]", size[1])


class Graph:
    """An immutable copy of `edge_index`, sorted once for any number of ops.

    Args:
        edge_index: [2, E], int32 or int64. Row 0 holds the sources, row 1 the targets. Loops
            and duplicate edges are kept.
        size: the number of nodes, or (sources, targets) for a bipartite graph. By default,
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
            copy = partial(self._copied, edge_index)
            self._edges = copy() if is_compiling() else plans.outside_inference_mode(copy)

    def _copied(self, edge_index: Tensor) -> Tensor:
        if is_eager_on_kernels("spmm", edge_index) and fits(edge_index.shape[1] + sum(self._size)):
            return device_plans.planned_for_good(edge_index, self._size)
        return edge_index.clone(memory_format=torch.contiguous_format)

    @property
    def size(self) -> tuple[int, int]:
        """The number of source nodes and of target nodes."""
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

    def __reduce__(self) -> tuple[type["Graph"], tuple[Tensor, tuple[int, int]]]:
        return Graph, (self.edge_index, self._size)

    def __deepcopy__(self, memo: dict[int, object]) -> "Graph":
        return self

    def __repr__(self) -> str:
        return f"Graph(size={self._size}, num_edges={self.num_edges})"


Graph.__module__ = "edgewise"  # Pickles then hold the public name.
