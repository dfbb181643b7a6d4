"""A graph argument as sorted rows on the CPU, kept with the graph's plan."""

from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.checks import as_edge_index, check_device, check_values, count_from
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph import plans
from edgewise.graph.graph import Graph, as_graph_size, edges_for
from edgewise.ops.primitives import patterns, traversal
from edgewise.ops.primitives.patterns import Pattern


def own_size(op: str, graph: Graph | Tensor) -> tuple[int, ...]:
    """A bare `edge_index` has, on each side, one more node than its largest index."""
    if isinstance(graph, Graph):
        return graph.size
    return tuple(map(count_from, as_edge_index(op, graph)))


class Adjacency:
    """`size` is as for Graph. Unless it is `bipartite`, both sides have the same nodes."""

    def __init__(
        self, op: str, graph: Graph | Tensor, size: Any = None, *, bipartite: bool = False
    ) -> None:
        if isinstance(graph, Graph):
            edges, self.size = graph._edges, graph.size
            if size is not None and as_graph_size(op, size) != self.size:
                raise ValueError(f"{op}: num_nodes is {size}, but the graph's size is {self.size}")
        else:
            edges = as_edge_index(op, graph)
            if size is None:
                size = own_size(op, edges) if bipartite else count_from(edges)
            self.size = as_graph_size(op, size)
        if not bipartite and self.size[0] != self.size[1]:
            raise ValueError(f"{op}: the graph's size is {self.size}, but it must be square")
        self.op, self.given, self.device = op, edges, edges.device
        if edges.is_cpu:
            self.edges = edges if isinstance(graph, Graph) else edges_for(op, edges, *self.size)
        else:
            self.edges = plans.planned_copy(edges.cpu(), *self.size)

    @property
    def num_nodes(self) -> int:
        return self.size[0]

    def rows(self, outward: bool) -> tuple[Pattern, Tensor]:
        """Each source's destinations, or the other way round, and each entry's edge number."""

        def sort() -> tuple[Pattern, Tensor]:
            near, far = (0, 1) if outward else (1, 0)
            ends = self.edges[near], self.edges[far], self.size[near], self.size[far]
            ptr, columns, ids = patterns.sort(self.op, *ends, None, False)
            return Pattern(ptr, columns, self.size[far]), ids

        return plans.derived(self.edges, *self.size, ("rows", outward), sort)

    def per_edge(self, name: str, values: Tensor) -> Tensor:
        """One number for each edge, as float64 on the CPU."""
        return self.per_item(name, values, self.edges.shape[1], "edges").double()

    def per_item(self, name: str, values: Tensor, count: int, items: str) -> Tensor:
        check_values(self.op, name, values)
        check_device(self.op, name, values, "the graph", self.given)
        if values.shape != (count,):
            raise ValueError(
                f"{self.op}: {name} is {list(values.shape)}, but there are {count} {items}"
            )
        return values.detach().cpu()

    def weight_sums(self, weight: Tensor) -> Tensor:
        """For weighted steps along the edges. The latest are kept, since walks come in batches."""
        weight = self.per_item("weight", weight, self.edges.shape[1], "edges")
        latest: list[Tensor] = plans.derived(self.edges, *self.size, "weight sums", list)
        held = latest.copy()
        if (
            held
            and is_eager_cpu(weight)
            and held[0].dtype == weight.dtype
            and held[0].equal(weight)
        ):
            return held[1]
        pattern, ids = self.rows(outward=True)
        sums = traversal.weight_sums(self.op, *pattern, weight[ids].to(torch.float64))
        if is_eager_cpu(weight):
            latest[:] = weight.clone(), sums
        return sums
