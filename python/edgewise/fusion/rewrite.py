"""Replacing a match with the fused op.

The nodes that made the messages stay, as other code may ask for their shape. Nothing reads their
values any more, so Inductor drops them.
"""

from collections.abc import Callable

import torch
from torch import Tensor, fx
from torch.fx.node import Argument

from edgewise.fusion import fused
from edgewise.fusion.matching import Match, match_at
from edgewise.fusion.nodes import reshaped_in_place
from edgewise.fusion.precision import weight_dtype


def _replace(graph: fx.Graph, match: Match, dtype: torch.dtype) -> None:
    gather, steps, scatter = match

    def before(place: fx.Node, function: Callable[..., Tensor], *args: Argument) -> fx.Node:
        with graph.inserting_before(place):
            return graph.call_function(function, args)

    # Each operand is copied where it was read, in case it changes before the scatter. Inductor
    # removes the copies that turn out to be needless.
    x = before(gather.node, torch.clone, gather.x)
    sources = before(gather.node, fused.row_index, gather.sources)
    if gather.wraps:
        sources = before(gather.node, fused.wrapped, sources, x)
    weights, has_heads = [], False
    for step in steps:
        if step.kind == "columns":
            x = before(step.node, fused.scaled_sources, x, sources, step.factor)
        elif step.kind != "reshape":
            weights.append(before(step.node, fused.as_weight, step.factor, dtype))
            has_heads |= step.is_per_edge
        elif not has_heads:
            x = before(step.node.next, fused.shaped_like, x, step.node)
    targets = before(scatter.node, fused.row_index, scatter.targets)
    operands = scatter.base, x, weights, sources, targets, scatter.reduce, scatter.include_self
    result = before(scatter.node, fused.scattered, *operands)
    if scatter.in_place:
        with graph.inserting_before(scatter.node):
            result = graph.call_method("copy_", (scatter.base, result))
    result.meta.update(scatter.node.meta)
    scatter.node.replace_all_uses_with(result)
    graph.erase_node(scatter.node)


def fuse_message_passing(module: fx.GraphModule) -> int:
    """Rewrites the module and its subgraphs in place, and returns the number of patterns fused."""
    count = 0
    for part in module.modules():
        if isinstance(part, fx.GraphModule):
            reshaped = reshaped_in_place(part.graph)
            for node in list(part.graph.nodes):
                match = match_at(node, reshaped)
                if match is not None and (dtype := weight_dtype(match)) is not None:
                    _replace(part.graph, match, dtype)
                    count += 1
            part.recompile()
    return count
