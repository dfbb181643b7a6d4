"""The first derivative one op at a time: for second derivatives, vmap, infinities and NaNs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise.dispatch.composite import pull_back
from edgewise.ops.combination.composed import summed, value_of
from edgewise.ops.combination.gradients import BIAS_SLOT
from edgewise.ops.combination.saved import Saved, SavedTerm
from edgewise.ops.combination.terms import Combination, Term
from edgewise.ops.dropout.rows import dropped_rows

_ROWS_IN_A_WORD = 32


def _term_of(saved: SavedTerm, grad: Tensor) -> Term:
    """A term is linear in x and in the matrix, so zeros can stand for one that was not saved."""
    outline, x, matrix, places, aggregate, has_edges, neighbours = saved

    def zeros(*shape: int) -> Tensor:
        return torch.zeros(shape, dtype=grad.dtype, device=grad.device, requires_grad=True)

    if x is None and aggregate is not None and has_edges is not None:
        x, neighbours = torch.where(has_edges.bool().unsqueeze(1), aggregate, 0), None
    if matrix is None and outline.matrix_slot is not None:
        matrix = zeros(grad.shape[1], outline.x_shape[1])
    x = zeros(*outline.x_shape) if x is None else x
    return Term(x, matrix, neighbours, places, outline.maps_first)


def _through_tail(saved: Saved, grad: Tensor) -> Tensor:
    (rows, width), (_, _, activation, slope, _) = grad.shape, saved.outline
    if saved.drops is not None:
        grad = dropped_rows(grad, *saved.drops)
    if activation == "elu":
        sums = summed(
            Combination(rows, tuple(_term_of(term, grad) for term in saved.terms), saved.bias)
        )
        # torch's own op, since its versions differ in the second derivative at 0.
        return torch.ops.aten.elu_backward(grad, slope, 1, 1, False, sums)
    if saved.trace is None or rows * width == 0:
        return grad
    words = saved.trace.view(torch.int32).view(-1, 1, width)
    bits = words >> torch.arange(_ROWS_IN_A_WORD, dtype=words.dtype, device=words.device).view(
        -1, 1
    )
    is_set = (bits & 1).bool().view(-1, width)[:rows]
    return torch.where(is_set, grad, 0 if activation == "relu" else grad * slope)


def _through_term(saved: SavedTerm, grad: Tensor) -> tuple[Tensor, ...]:
    term = _term_of(saved, grad)
    return pull_back(
        lambda x, matrix: value_of(term._replace(x=x, matrix=matrix), grad.shape[0]),
        [term.x, term.matrix],
        [grad],
    )


def composed_gradients(saved: Saved, needs: Sequence[bool], grad: Tensor) -> list[Tensor | None]:
    """One for each of the Function's inputs."""
    found: list[Tensor | None] = [None] * len(needs)
    sums = _through_tail(saved, grad)
    if needs[BIAS_SLOT]:
        found[BIAS_SLOT] = sums.sum(0)
    for term, own in [*((term, sums) for term in saved.terms), (saved.residual, grad)]:
        if term is None:
            continue
        slots = term.outline.x_slot, term.outline.matrix_slot
        wanted = {i: slot for i, slot in enumerate(slots) if slot is not None and needs[slot]}
        parts = _through_term(term, own) if wanted else ()
        for i, slot in wanted.items():
            before = found[slot]
            found[slot] = parts[i] if before is None else before + parts[i]
    return found
