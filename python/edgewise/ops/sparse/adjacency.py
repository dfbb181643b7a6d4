"""A graph argument as sorted rows on the CPU, kept with the graph's plan."""

from torch import Tensor

from edgewise.dispatch.checks import as_edge_index, check_device, check_values, count_from
from edgewise.graph import plans
from edgewise.graph.edges import planned_edges
from edgewise.graph.graph import Graph, Size, as_graph_size
from edgewise.ops.sparse.compressing import sorted_pattern
from edgewise.ops.sparse.pattern import Pattern


def own_size(op: str, graph: Graph | Tensor) -> tuple[int, int]:
    """A bare `edge_index` has, on each side, one more node than its largest index."""
    if isinstance(graph, Graph):
        return graph.size
    sources, targets = as_edge_index(op, graph)
    return count_from(sources), count_from(targets)


class Adjacency:
    """`size` is as for Graph. Unless it is `bipartite`, both sides have the same nodes."""

    def __init__(
        self, op: str, graph: Graph | Tensor, size: Size | None = None, *, bipartite: bool = False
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
            self.edges = (
                edges
                if isinstance(graph, Graph)
                else planned_edges(op, edges, *self.size).edge_index
            )
        else:
            self.edges = plans.planned_copy(edges.cpu(), *self.size)

    @property
    def num_nodes(self) -> int:
        return self.size[0]

    def rows(self, outward: bool) -> tuple[Pattern, Tensor]:
        """Each source's targets, or the other way round, and each entry's edge number."""
        return plans.derived(
            self.edges, *self.size, ("rows", outward), lambda: self._sorted(outward)
        )

    def _sorted(self, outward: bool) -> tuple[Pattern, Tensor]:
        near, far = (0, 1) if outward else (1, 0)
        ends = self.edges[near], self.edges[far]
        return sorted_pattern(self.op, *ends, self.size[near], self.size[far])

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
