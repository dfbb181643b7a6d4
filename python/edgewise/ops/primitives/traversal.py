"""Walks, subgraph samplers and node orders, on patterns whose rows list a node's neighbours."""

from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.ops.primitives.patterns import OTHER_PATTERN, PATTERN

_WALKS = "Tensor starts, SymInt length, Tensor seed, bool with_edges"

weight_sums = HostOp(
    "weight_sums",
    f"({PATTERN}, Tensor weights) -> Tensor",
    lambda *args: _native.accumulate_row_weights(args[:3], args[3])[0].view(torch.float64),
    lambda ptr, columns, *args: integers(columns.shape[0], dtype=torch.float64),
)


def _walk(
    relations: Any, bias: Any, starts: Tensor, length: int, seed: Tensor, with_edges: bool
) -> tuple[Tensor, Tensor]:
    nodes, edges = _native.walk(relations, starts, length, bias, int(seed), with_edges)
    count = starts.shape[0]
    return nodes.view(count, length + 1), edges.view(count, length) if with_edges else integers(0)


def _fake_walk(*args: Any) -> tuple[Tensor, Tensor]:
    starts, length, _, with_edges = args[-4:]
    count = starts.shape[0]
    return integers(count, length + 1), integers(count, length) if with_edges else integers(0)


# With p or q, the rows must be sorted.
random_walk = HostOp(
    "random_walk",
    f"({PATTERN}, Tensor? sums, Tensor? ids, float p, float q, {_WALKS}) -> (Tensor, Tensor)",
    lambda *args: _walk([(args[:3], *args[3:5])], args[5:7], *args[7:]),
    _fake_walk,
)


def _metapath_walk(*args: Any) -> tuple[Tensor, Tensor]:
    relations = [(step[:3], *step[3:]) for step in zip(*args[:5], strict=True)]
    return _walk(relations, None, *args[5:])


metapath_walk = HostOp(
    "metapath_walk",
    "(Tensor[] ptrs, Tensor[] columns, SymInt[] widths, Tensor?[] sums, Tensor[] ids, "
    f"{_WALKS}) -> (Tensor, Tensor)",
    _metapath_walk,
    _fake_walk,
)


def _fake_within(*args: Any) -> tuple[Tensor, Tensor]:
    count = unknown_size()
    return integers(count), integers(count)


# The nodes, ascending, and their distances.
nodes_within = HostOp(
    "nodes_within",
    f"({PATTERN}, Tensor seeds, SymInt hops) -> (Tensor, Tensor)",
    lambda *args: tuple(_native.nodes_within(args[:3], args[3], args[4])),
    _fake_within,
)

nodes_by_degree = HostOp(
    "nodes_by_degree",
    f"({PATTERN}, SymInt draws, Tensor seed) -> Tensor",
    lambda *args: _native.draw_nodes_by_degree(args[:3], args[3], int(args[4]))[0],
    lambda *args: integers(unknown_size()),
)

edge_ends = HostOp(
    "edge_ends",
    f"({PATTERN}, {OTHER_PATTERN}, SymInt draws, Tensor seed) -> Tensor",
    lambda *args: _native.draw_edge_ends(args[:3], args[3:6], args[6], int(args[7]))[0],
    lambda *args: integers(unknown_size()),
)


def _ego_networks(*args: Any) -> tuple[Tensor, ...]:
    seeds, depth, fanout, replace, seed = args[3:]
    return tuple(_native.ego_networks(args[:3], seeds, depth, fanout, replace, int(seed)))


def _fake_ego_networks(*args: Any) -> tuple[Tensor, ...]:
    seeds, nodes, edges = args[3].shape[0], unknown_size(), unknown_size()
    return tuple(integers(n) for n in (nodes, seeds + 1, seeds, nodes + 1, edges, edges))


# The nodes, the networks' ptr, the roots, and the edges' ptr, columns and positions.
ego_networks = HostOp(
    "ego_networks",
    f"({PATTERN}, Tensor seeds, SymInt depth, SymInt fanout, bool replace, Tensor seed) "
    f"-> ({', '.join(['Tensor'] * 6)})",
    _ego_networks,
    _fake_ego_networks,
)


def _by_budget(seeds: list[Tensor], counts: Tensor, ends: list[int], *args: Any) -> list[Tensor]:
    ptrs, columns, widths, row_limit, seed = args
    rows = zip(ptrs, columns, widths, strict=True)
    relations = list(zip(ends[::2], ends[1::2], rows, strict=True))
    types = list(zip(seeds, counts.tolist(), strict=True))
    return _native.sample_by_budget(types, relations, row_limit, int(seed))


def _fake_by_budget(
    seeds: list[Tensor], counts: Tensor, ends: list[int], *args: Any
) -> list[Tensor]:
    edges = [unknown_size() for _ in ends[::2]]
    return [integers(unknown_size()) for _ in seeds] + [
        integers(n) for n in edges for _ in range(3)
    ]


# `ends` has each relation's source type and target type. The result has each type's nodes, and then
# each relation's sources, targets and positions.
by_budget = HostOp(
    "sample_by_budget",
    "(Tensor[] seeds, Tensor counts, int[] ends, Tensor[] ptrs, Tensor[] columns, SymInt[] widths, "
    "int row_limit, Tensor seed) -> Tensor[]",
    _by_budget,
    _fake_by_budget,
)


some_entries = HostOp(
    "sample_entries",
    "(Tensor ptr, Tensor rows, SymInt count, float factor, Tensor seed) -> Tensor",
    lambda *args: _native.sample_entries(args[0], args[1], args[2], args[3], int(args[4]))[0],
    lambda *args: integers(unknown_size()),
)


def for_each_row(ptr: Tensor, *args: Any) -> Tensor:
    return integers(ptr.shape[0] - 1)


order = HostOp(
    "order_nodes",
    f"({PATTERN}, bool by_bandwidth) -> Tensor",
    lambda *args: _native.order_nodes(args[:3], args[3])[0],
    for_each_row,
)

match = HostOp(
    "match_greedily",
    f"({PATTERN}, Tensor? weights, Tensor seed) -> Tensor",
    lambda *args: _native.match_greedily(args[:3], args[3], int(args[4]))[0],
    for_each_row,
)
