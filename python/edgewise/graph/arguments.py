"""An op's `graph` argument, which is a `Graph` or a bare `edge_index`, as `Edges`."""

from torch import Tensor

from edgewise.dispatch.checks import as_edge_index, check_device, count_from
from edgewise.graph.edges import Edges, planned_edges
from edgewise.graph.graph import Graph, Size, as_graph_size


class _TooFewRowsError(IndexError, ValueError):
    """Without a size, either the index or the features may be at fault."""


def _check_rows(op: str, name: str, features: Tensor, nodes: int, side: str) -> None:
    if features.shape[0] != nodes:
        raise ValueError(
            f"{op}: {name} has {features.shape[0]} rows, but the graph has {nodes} {side} nodes"
        )


def _sized_by_features(
    op: str, edge_index: Tensor, names: tuple[str, str], sources: int, targets: int
) -> Edges:
    edge_index = as_edge_index(op, edge_index)
    try:
        return planned_edges(op, edge_index, sources, targets)
    except IndexError as error:
        for row, (name, rows) in enumerate(zip(names, (sources, targets), strict=True)):
            if count_from(edge_index[row]) > rows:
                raise _TooFewRowsError(f"{error}, as {name} has {rows} rows") from None
        raise


def edges_leaving(op: str, graph: Graph | Tensor, x: Tensor, size: Size | None) -> Edges:
    """Given the sources' features."""
    if isinstance(graph, Graph):
        edges = Edges(graph._edges, *graph._size)
        if size is not None and as_graph_size(op, size) != graph._size:
            raise ValueError(f"{op}: size is {size}, but the graph's is {graph._size}")
    elif size is None:
        edges = _sized_by_features(op, graph, ("x", "x"), x.shape[0], x.shape[0])
    else:
        sources, targets = as_graph_size(op, size)
        edges = planned_edges(op, as_edge_index(op, graph), sources, targets)
    _check_rows(op, "x", x, edges.num_rows, "source")
    check_device(op, "the graph", edges.edge_index, "x", x)
    return edges


def edges_between(
    op: str, graph: Graph | Tensor, names: tuple[str, str], of_sources: Tensor, of_targets: Tensor
) -> Edges:
    """Given features for both ends."""
    source_name, target_name = names
    sources, targets = of_sources.shape[0], of_targets.shape[0]
    if isinstance(graph, Graph):
        _check_rows(op, source_name, of_sources, graph._size[0], "source")
        _check_rows(op, target_name, of_targets, graph._size[1], "target")
        edges = Edges(graph._edges, sources, targets)
    else:
        edges = _sized_by_features(op, graph, names, sources, targets)
    check_device(op, "the graph", edges.edge_index, source_name, of_sources)
    return edges
