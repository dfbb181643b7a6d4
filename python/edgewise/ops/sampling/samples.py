"""Samples of the walks and the subgraphs."""

from torch import Tensor

from edgewise.dispatch.runtime import draw_seed
from edgewise.dispatch.samples import add_utility
from edgewise.ops.sampling.drawing import SampleEntries
from edgewise.ops.sampling.subgraph_samplers import ego_networks, hgt_sample, saint_subgraph
from edgewise.ops.sampling.subgraphs import k_hop_subgraph, subgraph
from edgewise.ops.sampling.walks import metapath_walk, random_walk
from edgewise.ops.sparse.compressing import sorted_pattern


def _weighted_walks(x: Tensor, edges: Tensor) -> object:
    return random_walk(edges, edges[0], 3, num_nodes=x.shape[0], weight=x[edges[0], 0])


def _biased_walks(x: Tensor, edges: Tensor) -> object:
    return random_walk(edges, edges[0], 3, num_nodes=x.shape[0], p=2.0, return_edge_ids=True)


def _saint(x: Tensor, edges: Tensor) -> object:
    methods = "node", "edge"
    return [saint_subgraph(edges, 999, method=method, num_nodes=x.shape[0]) for method in methods]


def _entries(x: Tensor, edges: Tensor) -> Tensor:
    pattern, _ = sorted_pattern("sample", edges[0], edges[1], x.shape[0], x.shape[0])
    return SampleEntries("sample", pattern.ptr, edges[0, :99], 2, 0.0, draw_seed()).run()


def _by_budget(x: Tensor, edges: Tensor) -> object:
    return hgt_sample({("a", "to", "a"): edges}, {"a": edges[0, :9]}, [9, 9])


add_utility("walk", _weighted_walks)
add_utility("node2vec", _biased_walks)
add_utility("k_hop", lambda x, edges: k_hop_subgraph(edges[0, :9], 2, edges, True, x.shape[0]))
add_utility("saint", _saint)
add_utility("ego", lambda x, edges: ego_networks(edges, edges[0, :99], 2, 2, num_nodes=x.shape[0]))
add_utility("entries", _entries)
add_utility("metapath", lambda x, e: metapath_walk([e, e.flip(0)], e[0], 3), compiles_whole=False)
add_utility("subgraph", lambda x, e: subgraph(e[0, :999], e, e[0]), compiles_whole=False)
add_utility("hgt", _by_budget, compiles_whole=False)
