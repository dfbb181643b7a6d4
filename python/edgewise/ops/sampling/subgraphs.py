"""Induced and k-hop subgraphs. The arguments and results are those of torch_geometric.utils'."""

import torch
from torch import Tensor

from edgewise.dispatch.checks import Selection, as_selection, as_size, check_values, is_outward
from edgewise.graph.graph import Graph
from edgewise.ops.sampling.drawing import NodesWithin
from edgewise.ops.sorting.primitives import IndexSort
from edgewise.ops.sparse.adjacency import Adjacency
from edgewise.ops.sparse.compressing import edge_index_of
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix


def edges_among(
    graph: Adjacency, nodes: Tensor, *, outward: bool = True, ends: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The edges among distinct `nodes`, in the caller's order: by place in `nodes`, and by number.

    `ends` are places that limit the edges' sources, or their targets if not `outward`.
    """
    pattern, ids = graph.rows(outward)
    rows = nodes if ends is None else nodes[ends]
    ptr, columns, positions = Submatrix(graph.op, pattern, rows, nodes, sorts=False).run()
    near, far = edge_index_of(graph.op, Pattern(ptr, columns, nodes.shape[0])).unbind()
    near = near if ends is None else ends[near]
    numbers, order = IndexSort(ids[positions]).run()
    return torch.stack([near[order], far[order]] if outward else [far[order], near[order]]), numbers


def _mask_of(graph: Adjacency, numbers: Tensor) -> Tensor:
    mask = torch.zeros(graph.edges.shape[1], dtype=torch.bool, device=graph.device)
    return mask.index_fill_(0, numbers.to(graph.device), True)


def _in_kind(edges: Tensor, given: Graph | Tensor, graph: Adjacency) -> Tensor:
    return edges.to(graph.device, torch.int64 if isinstance(given, Graph) else given.dtype)


def subgraph(
    subset: Selection,
    edge_index: Graph | Tensor,
    edge_attr: Tensor | None = None,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    *,
    return_edge_mask: bool = False,
) -> tuple[Tensor | None, ...]:
    """The edges with both ends in `subset`, which is indices or a mask, and their attributes."""
    op = "subgraph"
    if num_nodes is None and isinstance(subset, Tensor) and subset.dtype == torch.bool:
        num_nodes = subset.numel()
    graph = Adjacency(op, edge_index, num_nodes)
    given = as_selection(op, "subset", subset, graph.num_nodes, graph.edges).long()
    nodes = given.unique()
    if relabel_nodes:
        torch._check_value(
            nodes.shape[0] == given.shape[0], lambda: "subgraph: subset repeats a node"
        )
        nodes = given
    places, numbers = edges_among(graph, nodes)
    if edge_attr is not None:
        check_values(op, "edge_attr", edge_attr)
        if edge_attr.shape[0] != graph.edges.shape[1]:
            raise ValueError(
                f"{op}: edge_attr has {edge_attr.shape[0]} rows, but there are "
                f"{graph.edges.shape[1]} edges"
            )
        edge_attr = edge_attr[numbers.to(edge_attr.device)]
    edges = _in_kind(places if relabel_nodes else nodes[places], edge_index, graph)
    return (edges, edge_attr, _mask_of(graph, numbers)) if return_edge_mask else (edges, edge_attr)


def k_hop_subgraph(
    node_idx: Selection,
    num_hops: int,
    edge_index: Graph | Tensor,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    flow: str = "source_to_target",
    directed: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """What can send a message to `node_idx` within `num_hops`.

    Returns the nodes, ascending; the edges among them, or if `directed` only those that were
    followed; the places of `node_idx` among the nodes; and a mask of the edges.
    """
    op = "k_hop_subgraph"
    graph, outward = Adjacency(op, edge_index, num_nodes), is_outward(op, flow)
    seeds = as_selection(op, "node_idx", node_idx, graph.num_nodes, graph.edges).long()
    hops = as_size(op, "num_hops", num_hops)
    pattern, _ = graph.rows(outward)
    nodes, distances = NodesWithin(op, pattern, seeds, hops).run()
    ends = (distances < hops).nonzero().view(-1) if directed else None
    places, numbers = edges_among(graph, nodes, outward=outward, ends=ends)
    return (
        nodes.to(graph.device),
        _in_kind(places if relabel_nodes else nodes[places], edge_index, graph),
        torch.searchsorted(nodes, seeds.contiguous()).to(graph.device),
        _mask_of(graph, numbers),
    )
