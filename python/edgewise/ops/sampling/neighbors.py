"""Neighbour sampling straight from CSR tensors, with nothing kept between calls."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_index, as_integer, check_values
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.host import on_cpu
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.sparse.pattern import Pattern

ANY_WIDTH = 1 << 62


class Relation(NamedTuple):
    """The rows of `edges` are the nodes that draw, and its columns the nodes that are drawn."""

    source_type: int
    target_type: int
    edges: Pattern
    fanouts: Sequence[int]
    edge_times: Tensor | None = None
    source_times: Tensor | None = None
    weights: Tensor | None = None


class Sample(NamedTuple):
    nodes: list[Tensor]
    trees: list[Tensor]
    edges: list[list[Tensor]]  # sources, targets and positions
    nodes_per_hop: list[list[int]]
    edges_per_hop: list[list[int]]


def _as_times(times: Tensor | None) -> Tensor | None:
    if times is None:
        return None
    check_values("sample", "a time", times)
    return cast(times.detach(), torch.float64 if times.is_floating_point() else torch.int64)


def _as_weights(weights: Tensor | None) -> Tensor | None:
    if weights is None:
        return None
    check_values("sample", "edge_weight", weights)
    return full_precision(weights.detach()) if weights.is_floating_point() else weights.double()


def sample(
    relations: Sequence[Relation],
    seeds: Sequence[tuple[int, Tensor, Tensor | None]],
    node_types: int,
    *,
    replace: bool = False,
    disjoint: bool = False,
    most_recent: bool = False,
    induced: bool = False,
) -> Sample:
    """`seeds` has a node type, its nodes and their times."""
    plain = [
        (
            *(relation.source_type, relation.target_type, relation.edges),
            [as_integer("sample", "a fan-out", count) for count in relation.fanouts],
            *(_as_times(relation.edge_times), _as_times(relation.source_times)),
            _as_weights(relation.weights),
        )
        for relation in relations
    ]
    firsts = [
        (kind, as_index("sample", "seed", nodes, 1), _as_times(times))
        for kind, nodes, times in seeds
    ]
    options = bool(replace), bool(disjoint), bool(most_recent), bool(induced), int(draw_seed())
    arguments = plain, firsts, node_types, *options
    is_on_cpu = all(relation.edges.columns.is_cpu for relation in relations)
    run = _native.sample_patterns
    lists, *per_hop = run(*arguments) if is_on_cpu else on_cpu(run, *arguments)
    end = node_types + 3 * len(relations)
    edges = [lists[i : i + 3] for i in range(node_types, end, 3)]
    return Sample(lists[:node_types], lists[end:], edges, *per_hop)
