"""GCN's normalisation on the caller's own edges.

PyG builds a new `edge_index` with self-loops on every call, which would need a new plan each time.
Here each node's loop is a term of its own.
"""

from typing import Any

import torch
from torch import Tensor

from edgewise.ops.checks import accumulator_dtype, cast, full_precision
from edgewise.ops.plans import derived
from edgewise.ops.primitives import edges as primitives
from edgewise.ops.primitives import groups
from edgewise.pyg.propagation import Propagation


def _inverse_root(degrees: Tensor) -> Tensor:
    is_zero = degrees == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, degrees).rsqrt())


def _unweighted_scales(graph: Any, adds_loops: bool, dtype: torch.dtype) -> tuple[Tensor, Any]:
    degrees, loops = primitives.count_incoming(*graph)
    if not adds_loops:
        return _inverse_root(degrees.to(dtype)), None
    # A node's own loops stay among the edges; this term makes up their difference from one.
    missing = 1 - loops
    degrees = (degrees + missing).to(dtype)
    return degrees.rsqrt(), missing / degrees


def propagate_normalized(
    layer: Any, propagate: Propagation, x: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    """D^-1/2 (A + I) D^-1/2 x + bias"""
    graph, adds_loops = propagate.graph, layer.add_self_loops
    edges, nodes, _, reverse = graph
    if weight is None:
        dtype = accumulator_dtype(x.dtype)
        node_scale, self_scale = derived(
            *graph[:3],
            ("gcn", reverse, adds_loops, dtype),
            lambda: _unweighted_scales(graph, adds_loops, dtype),
        )
        return propagate(x, node_scale=node_scale, self_scale=self_scale, bias=bias)

    dtype = torch.promote_types(x.dtype, weight.dtype)
    weight, loop_weight = cast(weight, accumulator_dtype(dtype)), None
    if adds_loops:
        is_loop = edges[0] == edges[1]
        # As in PyG, a node keeps the weight of its last loop. The spare slot takes the other edges.
        slots = torch.where(is_loop, edges[0], nodes).long()
        fill = weight.new_full((nodes + 1,), 2.0 if layer.improved else 1.0)
        loop_weight = fill.scatter(0, slots, weight)[:nodes]
        weight = torch.where(is_loop, 0, weight)
    degrees = groups.reduce(weight, edges[0 if reverse else 1], False, 0, nodes, "sum")
    scale = _inverse_root(degrees if loop_weight is None else degrees + loop_weight)
    weight = weight * primitives.sddmm(*graph, scale, scale, "dot", 1, None, None)
    x = full_precision(cast(x, dtype))
    self_scale = None if loop_weight is None else loop_weight * scale * scale
    # Scales are constants to the kernel, which no transform or gradient would reach.
    addend = None if self_scale is None else self_scale.unsqueeze(-1) * x
    out = propagate(x, weight, addend=addend, bias=bias)
    return cast(out, dtype if bias is None else torch.promote_types(dtype, bias.dtype))
