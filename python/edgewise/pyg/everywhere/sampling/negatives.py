"""The three kinds of negative sampling."""

import math
from typing import TypeVar

import torch_geometric
from torch import Tensor
from torch_geometric.utils import _negative_sampling

from edgewise.dispatch.host import HostOp
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.negatives.primitives import (
    AbsentEdges,
    AbsentEdgesByGraph,
    AbsentTargets,
    HasAbsentTargets,
)
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.everywhere.sampling.arguments import (
    LARGEST,
    natural,
    plain_edges,
    plain_index,
    seed_from_python,
)
from edgewise.pyg.refusal import Unfused, require

Found = TypeVar("Found")

_TAKES_RATIOS = not torch_geometric.__version__.startswith(("2.5.", "2.6."))


def _if_in_range(call: HostOp[Found]) -> Found:
    try:
        return call.run()
    except IndexError:
        raise Unfused("an index is out of range") from None


def _count_or_ratio(given: object) -> tuple[int | None, float]:
    if given is None:
        return None, 1.0
    if not isinstance(given, float):
        return natural(given), 0.0
    require(_TAKES_RATIOS and 0 <= given < math.inf, "a count is not a natural number")
    return None, float(given)


def _pairs(is_bipartite: bool, method: object, force_undirected: object) -> str:
    require(method in ("sparse", "dense"), "its method is unknown")
    return "bipartite" if is_bipartite else "mirrored" if force_undirected else "directed"


def _two(given: object) -> tuple[object, object]:
    if not isinstance(given, (tuple, list)) or len(given) != 2:
        raise Unfused("it was given neither one side nor two")
    return given[0], given[1]


def _node_count(edge_index: Tensor, num_nodes: object) -> int:
    return natural(_negative_sampling.maybe_num_nodes(edge_index, num_nodes))


def draw_negatives(edges: Tensor, size: tuple[int, int], pairs: str, count: int) -> Tensor:
    op, count = "negative_sampling", min(count, LARGEST)
    return _if_in_range(AbsentEdges(op, edges, *size, pairs, count, seed_from_python()))


def negative_sampling(
    edge_index: Tensor,
    num_nodes: object = None,
    num_neg_samples: object = None,
    method: object = "sparse",
    force_undirected: object = False,
) -> Tensor:
    edges = plain_edges(edge_index)
    is_bipartite = num_nodes is not None and not isinstance(num_nodes, int)
    pairs = _pairs(is_bipartite, method, force_undirected)
    sources, targets = _two(num_nodes) if is_bipartite else [_node_count(edge_index, num_nodes)] * 2
    count, ratio = _count_or_ratio(num_neg_samples)
    count = int(ratio * edges.shape[1]) if count is None else count
    return draw_negatives(edges, (natural(sources), natural(targets)), pairs, count)


def batched_negative_sampling(
    edge_index: Tensor,
    batch: object,
    num_neg_samples: object = None,
    method: object = "sparse",
    force_undirected: object = False,
) -> Tensor:
    edges, is_bipartite = plain_edges(edge_index), not isinstance(batch, Tensor)
    pairs = _pairs(is_bipartite, method, force_undirected)
    sides = _two(batch) if is_bipartite else (batch, batch)
    sources, targets = (plain_index(side, 1) for side in sides)
    require(edges.device == sources.device == targets.device, "its tensors are on several devices")
    op, (count, ratio) = "batched_negative_sampling", _count_or_ratio(num_neg_samples)
    return _if_in_range(
        AbsentEdgesByGraph(op, edges, sources, targets, pairs, count, ratio, seed_from_python())
    )


def structured_negative_sampling(
    edge_index: Tensor, num_nodes: object = None, contains_neg_self_loops: object = True
) -> tuple[Tensor, Tensor, Tensor]:
    op, edges = "structured_negative_sampling", plain_edges(edge_index)
    nodes, allows_loops = _node_count(edge_index, num_nodes), bool(contains_neg_self_loops)
    require(nodes > 0, "there are no nodes")
    targets = _if_in_range(AbsentTargets(op, edges, nodes, allows_loops, draw_seed()))
    return edge_index[0], edge_index[1], targets


def structured_negative_sampling_feasible(
    edge_index: Tensor, num_nodes: object = None, contains_neg_self_loops: object = True
) -> bool:
    op, edges = "structured_negative_sampling_feasible", plain_edges(edge_index)
    require(edges.shape[1] > 0, "there are no edges")
    nodes, allows_loops = _node_count(edge_index, num_nodes), bool(contains_neg_self_loops)
    return bool(_if_in_range(HasAbsentTargets(op, edges, nodes, allows_loops)))


def hook() -> None:
    for attempt in (
        negative_sampling,
        batched_negative_sampling,
        structured_negative_sampling,
        structured_negative_sampling_feasible,
    ):
        before_function(_negative_sampling, attempt.__name__, attempt)
