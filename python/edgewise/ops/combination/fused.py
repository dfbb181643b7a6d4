"""A combination in one pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.dispatch.runtime import new_output
from edgewise.ops.combination.composed import finished, summed
from edgewise.ops.combination.composed_gradients import composed_gradients
from edgewise.ops.combination.gradients import native_gradients
from edgewise.ops.combination.passes import Kept, Step, tail_of, walk_along
from edgewise.ops.combination.saved import Outline, TermOutline, restored, tensors_to_save
from edgewise.ops.combination.terms import Combination, Term

_MOST_NODES = (1 << 31) - 1
_SPARSE_PRODUCTS_PAY_FROM = 128 * 128  # elements of a matrix
# So few rows do not repay packing so many elements, and torch's own product is faster.
_FEW_ROWS, _LARGE_MATRIX = 256, 512 * 512


class _NotFiniteError(Exception):
    pass


def _evaluated(
    call: Combination, kept: Sequence[Kept | None] | None = None
) -> tuple[Tensor, Tensor | None]:
    """The result; and with `kept`, which has an entry for each term, the activation's trace."""
    rows, terms, bias, activation, slope, drops, residual = call
    x, matrix = terms[0][:2]
    width = x.shape[1] if matrix is None else matrix.shape[0]
    steps = []
    for i, (x, matrix, neighbours, places, maps_first) in enumerate(terms):
        if neighbours is None:
            steps.append(Step(x, matrix, None, places))
            continue
        if maps_first and matrix is not None:
            mapped = new_output("combine", x, (x.shape[0], width))
            if not _native.combine(x.shape[0], [Step(x, matrix)], mapped):
                raise _NotFiniteError
            x, matrix = mapped, None
        steps.append(Step(x, matrix, walk_along(neighbours), None, kept[i] if kept else None))
    out, trace = new_output("combine", x, (rows, width)), None
    if kept and activation != "none":
        trace = out.new_empty(_native.trace_bytes(activation, out), dtype=torch.uint8)
    added, places = (None, None) if residual is None else (residual.x, residual.places)
    tail = tail_of(activation, slope, drops)
    if not _native.combine(rows, steps, out, bias, tail, added, places, trace):
        raise _NotFiniteError
    return out, trace


def _multiplies_at_targets(call: Combination, term: Term) -> bool:
    x, matrix, neighbours, _, maps_first = term
    if matrix is None or neighbours is None or maps_first:
        return False
    (outputs, inputs), has_zeros = matrix.shape, call.activation == "relu" or call.drops is not None
    return (
        not x.requires_grad
        or 2 * call.num_rows <= x.shape[0]
        or inputs < outputs
        or (has_zeros and inputs * outputs >= _SPARSE_PRODUCTS_PAY_FROM)
    )


def _room_for_aggregate(term: Term, outline: TermOutline, rows: int) -> Kept | None:
    x, matrix, *_ = term
    if not outline.multiplies_at_targets or matrix is None or not matrix.requires_grad:
        return None
    return new_output("combine", x, (rows, x.shape[1])), x.new_empty(rows, dtype=torch.uint8)


class _Fused(torch.autograd.Function):
    """After the call and its outline come the bias, and each distinct x and each matrix."""

    @staticmethod
    def forward(ctx: Any, described: tuple[Combination, Outline], *_: Tensor | None) -> Tensor:
        call, outline = described
        # The ELU's second derivative needs the sums again.
        saves_all = call.activation == "elu"
        kept: list[Kept | None] = []
        saved: list[Tensor | None] = []
        for term, own in zip(call.terms, outline.terms, strict=False):
            kept.append(_room_for_aggregate(term, own, call.num_rows))
            saved += tensors_to_save(term, kept[-1], saves_all)
        if call.residual is not None:
            saved += tensors_to_save(call.residual, None, False)
        out, trace = _evaluated(call, kept)
        drawn = (None, None) if call.drops is None else (call.drops.seed, call.drops.rows)
        ctx.save_for_backward(call.bias if saves_all else None, trace, *drawn, *saved)
        ctx.set_materialize_grads(False)
        ctx.outline = outline
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad
        if grad is None:
            return (None,) * len(needs)
        saved, found = restored(ctx.outline, ctx.saved_tensors), None
        if not torch.is_grad_enabled() and is_eager_cpu(grad):
            found = native_gradients(saved, needs, grad)
        return tuple(found or composed_gradients(saved, needs, grad))


# What `apply` does first is only for transforms.
_apply_plainly = super(torch.autograd.Function, _Fused).apply  # type: ignore[misc]


def _recorded(call: Combination) -> Tensor:
    inputs, slots, terms = [call.bias], dict[int, int](), []
    for term in call.terms if call.residual is None else (*call.terms, call.residual):
        x, matrix, neighbours, _, maps_first = term
        if id(x) not in slots:
            inputs.append(x)
            slots[id(x)] = len(inputs)
        matrix_slot = graph = None
        if matrix is not None:
            inputs.append(matrix)
            matrix_slot = len(inputs)
        if neighbours is not None:
            edges = neighbours.edges
            graph = edges.num_rows, edges.num_columns, edges.reverse, neighbours.reduce
        order = _multiplies_at_targets(call, term)
        terms.append(TermOutline(slots[id(x)], x.shape, matrix_slot, graph, maps_first, order))
    if not learns(*inputs):
        return _evaluated(call)[0]
    drops = None if call.drops is None else (call.drops.chance, call.drops.scale)
    outline = Outline(terms, call.residual is not None, call.activation, call.slope, drops)
    return _apply_plainly((call, outline), *inputs)


def _suits_the_core(term: Term, rows: int) -> bool:
    x, matrix, neighbours, _, maps_first = term
    multiplied = x.shape[0] if maps_first else rows
    if multiplied <= _FEW_ROWS and matrix is not None and matrix.numel() >= _LARGE_MATRIX:
        return False
    return neighbours is None or (
        max(neighbours.edges.num_rows, neighbours.edges.num_columns) <= _MOST_NODES
        and not learns(neighbours.weight)
    )


def _one_op_at_a_time(call: Combination) -> Tensor | None:
    sums = summed(call)
    # A sum is a much faster check than `isfinite`. If it overflows, that only costs time.
    matrices = [term.matrix for term in call.terms if term.matrix is not None]
    is_finite = all(each.detach().sum().isfinite() for each in (sums, *matrices))
    return finished(call, sums) if is_finite else None


def fused(call: Combination) -> Tensor | None:
    """A new contiguous tensor, which the backward pass does not read.

    It is None if a sum, before the activation, or a matrix holds an infinity or a NaN. Then the
    order of the steps, and the products of zeros that are skipped, would matter.

    A row has the same bits whatever other rows there are, except where torch's ops do the work:
    for an edge weight that needs a gradient, and for a few rows times a large matrix.
    """
    if not all(_suits_the_core(term, call.num_rows) for term in call.terms):
        return _one_op_at_a_time(call)
    try:
        return _recorded(call) if torch.is_grad_enabled() else _evaluated(call)[0]
    except _NotFiniteError:
        return None
