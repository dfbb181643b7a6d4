"""`subgraph`, `bipartite_subgraph` and `k_hop_subgraph`."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.utils import _subgraph

from edgewise.dispatch.dtypes import INDEX_DTYPES, cast
from edgewise.ops.sampling import subgraphs as planned
from edgewise.ops.structure.edges import NO_NODES, Chosen, EdgesBetween, EdgesWithinHops
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.everywhere.utilities.accepting import (
    check_size,
    count_edges,
    has_two_rows,
    is_eager,
    is_plain,
    result_of,
    rows_at,
)
from edgewise.pyg.patching import stock_of
from edgewise.pyg.refusal import Unfused, require

Nodes = Tensor | Sequence[int]
Subgraph = tuple[Tensor | None, ...]

_FLOWS = ("source_to_target", "target_to_source")
# Sorting the edges into a plan takes about as long as reading them this often.
_MOST_SCANNED_HOPS = 32
# Before PyG 2.7, `directed` keeps only the edges of the last hop.
_KEEPS_EVERY_HOP = "preserved_edge_mask" in getattr(
    getattr(stock_of(_subgraph.k_hop_subgraph), "__code__", None), "co_varnames", ()
)


def _listed(nodes: object) -> object:
    if isinstance(nodes, (list, tuple)) and all(type(node) is int for node in nodes):
        return torch.tensor(nodes, dtype=torch.int64)
    return nodes


def _chosen(subset: Nodes, num_nodes: int | None) -> Chosen:
    nodes = torch.tensor(subset, dtype=torch.int64) if type(subset) in (list, tuple) else subset
    if not (is_plain(nodes) and nodes.ndim == 1 and nodes.dtype in (torch.bool, *INDEX_DTYPES)):
        raise Unfused("its subset is not a plain list or mask")
    check_size(num_nodes)
    return Chosen(nodes, num_nodes)


def _between(
    sources: Chosen,
    targets: Chosen,
    edge_index: Tensor,
    edge_attr: Tensor | None,
    relabel: bool,
    with_mask: bool,
) -> Subgraph:
    is_wide, with_positions = edge_index.dtype == torch.int64, edge_attr is not None
    options = bool(relabel), is_wide, bool(with_mask), with_positions
    edges, mask, positions = result_of(
        EdgesBetween("subgraph", edge_index, sources, targets, None, *options)
    )
    kept = edges, rows_at(edge_attr, positions)
    return (*kept, mask) if with_mask else kept


def subgraph(
    subset: Nodes,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    *,
    return_edge_mask: bool = False,
) -> Subgraph:
    count_edges(edge_index, edge_attr)
    nodes = _chosen(subset, num_nodes)
    return _between(nodes, NO_NODES, edge_index, edge_attr, relabel_nodes, return_edge_mask)


def bipartite_subgraph(
    subset: tuple[Nodes, Nodes],
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    relabel_nodes: bool = False,
    size: tuple[int, int] | None = None,
    return_edge_mask: bool = False,
) -> Subgraph:
    count_edges(edge_index, edge_attr)
    sizes = (None, None) if size is None else size
    require(
        all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in (subset, sizes)),
        "its subset or its size is not a pair",
    )
    sources, targets = map(_chosen, subset, sizes)
    return _between(sources, targets, edge_index, edge_attr, relabel_nodes, return_edge_mask)


def _searched_in_a_plan(
    seeds: Tensor,
    hops: int,
    edge_index: Tensor,
    relabel: bool,
    num_nodes: int | None,
    flow: str,
    directed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    try:
        return planned.k_hop_subgraph(seeds, hops, edge_index, relabel, num_nodes, flow, directed)
    except (IndexError, MemoryError, TypeError, ValueError):
        raise Unfused("an id or a size is out of range") from None


def k_hop_subgraph(
    node_idx: int | Nodes,
    num_hops: int,
    edge_index: Tensor,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    flow: str = "source_to_target",
    directed: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    require(is_eager(edge_index) and has_two_rows(edge_index), "its edges are not a plain tensor")
    seeds = _listed([node_idx] if type(node_idx) is int else node_idx)
    if not (is_eager(seeds) and seeds.ndim == 1 and seeds.dtype in INDEX_DTYPES):
        raise Unfused("its seeds are not a plain list")
    check_size(num_nodes)
    require(type(num_hops) is int and flow in _FLOWS, "its num_hops or its flow is unknown")
    require(_KEEPS_EVERY_HOP or not directed, "this release of PyG has another `directed`")
    relabel, is_deep = bool(relabel_nodes), num_hops > _MOST_SCANNED_HOPS
    pyg_fails = seeds.shape[0] == 0 or (relabel and edge_index.dtype == torch.int32)
    require((edge_index.is_cpu and seeds.is_cpu) or pyg_fails or is_deep, "it is not on the CPU")
    if not (edge_index.is_cpu and seeds.is_cpu):
        seeds = seeds.to(edge_index.device)
    if is_deep:
        found = _searched_in_a_plan(seeds, num_hops, edge_index, relabel, num_nodes, flow, directed)
    else:
        options = flow == "target_to_source", bool(directed), relabel
        found = result_of(
            EdgesWithinHops("k_hop_subgraph", edge_index, seeds, num_hops, num_nodes, *options)
        )
    nodes, edges, places, mask = found
    is_narrow = seeds.dtype == torch.int32 and (num_hops < 1 or edge_index.dtype == torch.int32)
    return cast(nodes, torch.int32 if is_narrow else torch.int64), edges, places, mask


def hook() -> None:
    for attempt in (subgraph, bipartite_subgraph, k_hop_subgraph):
        before_function(_subgraph, attempt.__name__, attempt)
