"""GCN's normalisation on the caller's own edges.

PyG builds a new `edge_index` with self-loops on every call, which would need a new plan each time.
Here the graph's own loops are left out, and each node's one loop is a term of its own.
"""

from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import accumulator_dtype, cast
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph.edges import Edges
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Gather, Reduce
from edgewise.ops.spmm.degrees import CountIncoming
from edgewise.pyg.propagation import (
    Propagation,
    Scales,
    plan_propagation,
)


def _inverse_root(degrees: Tensor) -> Tensor:
    is_zero = degrees == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, degrees).rsqrt())


def _unweighted_scales(edges: Edges, adds_loops: bool, dtype: torch.dtype) -> Scales:
    incoming, loops = CountIncoming(edges).run()
    if not adds_loops:
        scale = _inverse_root(incoming.to(dtype))
        return Scales(scale, scale)
    degrees = (incoming - loops + 1).to(dtype)
    scale = degrees.rsqrt()
    return Scales(scale, scale, degrees.reciprocal())


def _weighted(propagate: Propagation, given: Tensor, loop_fill: float | None) -> Propagation:
    edges, nodes = propagate.edges, propagate.edges.num_rows
    weight, loop_weight = cast(given, accumulator_dtype(given.dtype)), None
    if loop_fill is not None:
        is_loop = edges.is_loop()
        # As in PyG, a node keeps the weight of its last loop. The spare slot takes the other edges.
        slots = torch.where(is_loop, edges.sources, nodes).long()
        loop_weight = weight.new_full((nodes + 1,), loop_fill).scatter(0, slots, weight)[:nodes]
        weight = torch.where(is_loop, 0, weight)
    degrees = Reduce(weight, Groups(edges.targets), nodes).run()
    scale = _inverse_root(degrees if loop_weight is None else degrees + loop_weight)
    # One scale at a time: the product of two can overflow where the weights are tiny.
    for end in range(2):
        weight = weight * Gather(scale, Groups(edges.edge_index[end]), edges.num_edges).run()
    loop_weight = None if loop_weight is None else loop_weight * scale * scale
    propagate.weight, propagate.loop_weight, propagate.dtype = weight, loop_weight, given.dtype
    return propagate


class Normalization(NamedTuple):
    """How a layer asks for D^-1/2 (A + I) D^-1/2."""

    home: ModuleType  # the layer's, whose `gcn_norm` is the one that the guard has seen
    adds_loops: bool
    is_improved: bool = False
    has_cache: bool = False  # whether the layer minds `cached` and `_cached_edge_index`
    is_explicit: bool = False  # whether every term must be among the weights, in PyG's order


def _as_pyg_normalizes(
    layer: MessagePassing,
    propagate: Propagation,
    x: Tensor,
    weight: Tensor | None,
    how: Normalization,
) -> tuple[Tensor, Tensor]:
    # On the host, because PyG removes loops with a boolean mask.
    edges = propagate.edges.edge_index.to("cpu", torch.int64, copy=True)
    given = None if weight is None else weight.cpu()
    options = how.is_improved, how.adds_loops, layer.flow, x.dtype
    edges, normalized = how.home.gcn_norm(edges, given, x.shape[-2], *options)
    return edges.to(x.device), normalized.to(x.device)


def adjacency_of(
    layer: MessagePassing,
    x: Tensor,
    edge_index: Tensor,
    weight: Tensor | None,
    how: Normalization | None,
) -> Propagation:
    cache = layer._cached_edge_index if how is not None and how.has_cache else None
    if cache is not None and isinstance(edge_index, Tensor):
        (edge_index, weight), how = cache, None
    propagate = plan_propagation(layer, x, x, edge_index, weight)
    if how is None:
        return propagate
    loops, caches = bool(how.adds_loops), how.has_cache and layer.cached
    if caches or how.is_explicit or propagate.reduce != "sum":

        def normalize() -> tuple[Tensor, Tensor]:
            return _as_pyg_normalizes(layer, propagate, x, weight, how)

        is_shared = weight is None and not caches
        key = "gcn_norm", loops, x.dtype
        looped, normalized = propagate.edges.derived(key, normalize) if is_shared else normalize()
        if caches:
            # With no loops to add, PyG keeps the caller's own tensor, and so sees writes into it.
            layer._cached_edge_index = looped if loops else edge_index, normalized
        return propagate.along(looped, normalized)
    if weight is not None:
        return _weighted(propagate, weight, (2.0 if how.is_improved else 1.0) if loops else None)
    # Without weights, PyG ignores `improved`.
    if not (is_eager_cpu(x) or (x.is_cpu and torch.compiler.is_compiling())):
        # Only the CPU kernel applies both scales before it adds, and so never overflows early.
        return _weighted(propagate, x.new_ones(propagate.edges.num_edges), 1.0 if loops else None)
    exact = accumulator_dtype(x.dtype)
    propagate.scales = propagate.edges.derived(
        ("gcn", loops, exact), lambda: _unweighted_scales(propagate.edges, loops, exact)
    )
    propagate.dtype = x.dtype
    return propagate
