"""A sum or mean commutes with a linear map, so the two can run in the cheaper order.

That holds for finite numbers only: a product can overflow that the sum would have cancelled, and
a NaN in a row that no edge reads would reach the weights' gradient. So the map goes first only
where its result can be checked, and PyG's order is taken if that is not finite.
"""

import copy
import math

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import Linear

from edgewise.dispatch.dtypes import autocast_dtype, cast
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.fusion.deferred.combined import MESSAGE_COST
from edgewise.graph.rows import Rows
from edgewise.ops.zeros.linear import can_skip_rows, linear_sum, skips_in_backward, suits_nonzeros
from edgewise.ops.zeros.receivers import receivers_of
from edgewise.pyg.deferring import is_pending
from edgewise.pyg.propagation import Propagation
from edgewise.pyg.sublayers import applied, is_plain, mapped

# With more edge features than this, torch's BLAS outruns the kernels' own projection.
_MAX_PROJECTED_INPUTS = 16


def is_finite(tensor: Tensor) -> bool:
    return math.isfinite(tensor.detach().sum())


def may_go_first(weight: Tensor, x: Tensor, propagate: Propagation) -> bool:
    if is_pending(x):  # Its order is chosen when it is computed.
        return False
    # float16 is so narrow that the backward pass could overflow, and that cannot be checked now.
    return (
        propagate.is_linear and is_eager_cpu(x) and autocast_dtype(weight.dtype, x) != torch.float16
    )


def is_cheaper_first(weight: Tensor, x: Tensor, propagate: Propagation, copies_x: bool) -> bool:
    """Whether to multiply by `weight` before propagating. Ties do, as they save a pass."""
    outputs, inputs = weight.shape
    x_learns, weight_learns = learns(x), learns(weight)
    saved_features = inputs * (2 if x_learns else 1) - outputs * (
        2 if x_learns or weight_learns else 1
    )
    saved = saved_features * propagate.edges.num_edges - (x.shape[-2] * inputs if copies_x else 0)
    products = 1 + x_learns + weight_learns
    extra_products = (x.shape[-2] - propagate.edges.num_targets) * inputs * outputs * products
    return saved * MESSAGE_COST >= extra_products


def sent_first(
    linear: Linear, x: Tensor, propagate: Propagation, is_kept: bool = False
) -> Tensor | None:
    """x times a plain `linear`'s matrix, if that should go first.

    `is_kept` says that PyG's backward pass would read x too, so that no program overwrites it.
    """
    weight = linear.weight
    copies_x = learns(weight) and not is_kept
    if not (
        may_go_first(weight, x, propagate) and is_cheaper_first(weight, x, propagate, copies_x)
    ):
        return None
    x = propagate.to_keep(x) if copies_x else x
    sent = linear_sum(x, weight) if skips_in_backward(x, weight) else functional.linear(x, weight)
    return sent if is_finite(sent) else None


def edge_operands(
    linear: Linear, attr: Tensor, *, takes_bias: bool = False
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """`linear(attr)` for a kernel: features, any projection still to apply, and any bias to add."""
    is_projected = (
        is_plain(linear)
        and (takes_bias or linear.bias is None)
        and attr.shape[1] == linear.weight.shape[1]
        and attr.shape[1] <= min(_MAX_PROJECTED_INPUTS, linear.weight.shape[0] - 1)
    )
    if not is_projected:
        return applied(linear, attr), None, None
    weight = linear.weight
    dtype = autocast_dtype(weight.dtype, attr)
    # The kernel keeps both, where PyG keeps each only for the other's gradient.
    attr = attr.to(dtype, copy=torch.is_grad_enabled() and not weight.requires_grad)
    return attr, cast(weight, dtype).t().clone(memory_format=torch.contiguous_format), linear.bias


def _can_accumulate(out: Tensor, linear: Linear, x: Tensor) -> bool:
    """Whether a plain `linear(x)` can be added within its product, which saves two passes."""
    return (
        linear.bias is None
        and is_eager_cpu(out)
        and out.ndim == x.ndim == 2
        and out.shape == (x.shape[0], linear.weight.shape[0])
        and out.dtype == x.dtype == linear.weight.dtype
    )


def _into_receivers(propagate: Propagation) -> tuple[Propagation, Rows | None]:
    """Into only the targets that have edges, and which those are, if the others are many."""
    gives_others_zeros = (
        propagate.loop_weight is None
        and all(scale is None for scale in propagate.scales)
        and (propagate.is_linear or type(propagate) is Propagation)
    )
    receivers = receivers_of(propagate.edges) if gives_others_zeros else None
    if receivers is None:
        return propagate, None
    narrowed = copy.copy(propagate)
    narrowed.edges = receivers.edges
    return narrowed, receivers.rows


def _joins_product(root_linear: Linear, root: Tensor, weight: Tensor, targets: int) -> bool:
    """Whether a plain `root_linear(root)` can be a term of `linear_sum`."""
    return (
        root_linear.bias is None
        and can_skip_rows(root, root_linear.weight, None)
        and (root.shape[0], root_linear.weight.shape[0]) == (targets, weight.shape[0])
        and root.dtype == weight.dtype
    )


def neighbours_and_root(
    propagate: Propagation,
    linear: Linear,
    x: Tensor,
    root_linear: Linear | None,
    root: Tensor | None,
) -> Tensor:
    """linear(A @ x) + root_linear(root)"""
    if root is None or root_linear is None:
        has_plain_root = is_kept = False
    else:
        has_plain_root = is_plain(root_linear)
        is_kept = has_plain_root and learns(root_linear.weight) and (root is x or root._base is x)
    if is_kept:
        propagate.borrowed = tuple([each for each in propagate.borrowed if each is not x])
    weight = propagate.weight
    is_rewritable = x.is_cpu and is_plain(linear) and (weight is None or weight.dtype == x.dtype)
    targets = propagate.edges.num_targets
    skips = (
        is_rewritable
        and propagate.reduce != "several"
        and can_skip_rows(x, linear.weight, linear.bias, targets)
    )
    narrowed, rows = _into_receivers(propagate) if skips else (propagate, None)
    sent = sent_first(linear, x, narrowed, is_kept) if is_rewritable else None
    if sent is not None:
        # Under autocast, everything takes the product's dtype, as it would afterwards.
        if weight is not None and weight.dtype != sent.dtype:
            propagate = propagate.weighted(weight.to(sent.dtype))
        return propagate.times(
            sent,
            addend=None if root is None or root_linear is None else mapped(root_linear, root),
            bias=None if linear.bias is None else cast(linear.bias, sent.dtype),
        )
    reduced = narrowed.reduced(x)
    if not skips or suits_nonzeros(reduced):
        out = mapped(linear, reduced if rows is None else rows.spread(reduced))
    elif (
        has_plain_root
        and root is not None
        and root_linear is not None
        and _joins_product(root_linear, root, linear.weight, targets)
    ):
        return linear_sum(reduced, linear.weight, linear.bias, root, root_linear.weight, rows)
    else:
        out = linear_sum(reduced, linear.weight, linear.bias, rows=rows)
    if root is None or root_linear is None:
        return out
    if is_rewritable and has_plain_root and _can_accumulate(out, root_linear, root):
        return out.addmm_(root, root_linear.weight.t())
    return out + mapped(root_linear, root)
