"""Where deferral starts: a layer's features, and its aggregation."""

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.fusion.deferred import (
    aggregates,
    cells,
    context,
    copies,
    forms,
    fusable,
    operands,
    scatters,
    selecting,
    tracers,
)
from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.combined import Combined, Part
from edgewise.fusion.deferred.extents import DTYPES
from edgewise.fusion.deferred.ledger import Ledger
from edgewise.fusion.deferred.nodes import Form, Node, Step, leaves_of, needs_gradient
from edgewise.fusion.deferred.operands import deferred, is_operand, node_of, standing_for, whole_of
from edgewise.fusion.deferred.steps import Aggregated
from edgewise.fusion.deferred.switches import may_defer

__all__ = [
    "forms",
    "fusable",
    "scatters",
    "selecting",
    "tracers",
]  # Each takes effect when it is imported.


def are_features(x: object) -> bool:
    if not is_operand(x) or x.ndim != 2 or x.shape[1] == 0 or x.dtype not in DTYPES:
        return False
    cell = whole_of(x)
    return cell is None or cell.node.form.axis == 0


def entered(x: Tensor, ledger: Ledger | None = None) -> Tensor:
    """Features as a deferred tensor, which only Edgewise's own code may see."""
    with context.lock:
        if whole_of(x):
            return x
        node = node_of(x)
        if ledger is not None and torch.is_grad_enabled() and not x.requires_grad:
            aggregates.note_input(ledger, node.value)
        operands.stay_within_budget()
        return standing_for(node)


def beside_a_layer(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor | None:
    """`F.linear` of features that a deferred layer has just read, as in `conv(x) + skip(x)`."""
    copy = copies.latest_copy_of(x) if cells.pending and are_features(x) else None
    if copy is None or copy.shape != x.shape or not may_defer():
        return None
    are_known = is_operand(weight) and (bias is None or is_operand(bias))
    return functional.linear(entered(x), weight, bias) if are_known else None


def result_of(step: Step, adjacency: Adjacency, like: Node, width: int) -> Tensor:
    targets, is_learned = adjacency.edges.num_targets, any(map(needs_gradient, leaves_of(step)))
    adjacency.ledger.rows += targets
    return deferred(Form(torch.Size([targets, width]), like.form.dtype, is_learned), step)


def aggregate(
    x: Tensor, adjacency: Adjacency, edge: Tensor | None = None, projection: Tensor | None = None
) -> Tensor:
    """With `edge`, as GINE does. The caller must not keep any tensor but `x`."""
    with context.lock:
        node = node_of(x)
        step: Step = Aggregated(node, adjacency, edge, projection)
        if edge is None and adjacency.reduce in ("sum", "mean"):
            step = Combined((Part(node, adjacency=adjacency),))
        return result_of(step, adjacency, node, x.shape[1])
