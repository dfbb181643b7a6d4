"""The first derivative, in passes of the core.

With g the gradient of the sums, H = A^T g gives both dX = H W and dW = H^T x, so one pass over the
rows of an x serves all of its terms. Where the aggregate was kept, dW comes from that instead.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise import _native
from edgewise.ops.combination.passes import Step, backward_step, tail_of, walk_against
from edgewise.ops.combination.saved import Saved, SavedTerm

BIAS_SLOT = 1
# Leaving out the edges of rows that are zero takes a pass of its own.
_MOST_LIVE_ROWS = 0.85


class _Passes:
    def __init__(self, needs: Sequence[bool]) -> None:
        self.needs = needs
        self.found: list[Tensor | None] = [None] * len(needs)
        self.over_sources: dict[int, tuple[torch.Size, list[Step]]] = {}
        self.over_targets: list[Step] = []

    def add(self, term: SavedTerm, grad: Tensor, live: Tensor | None) -> None:
        outline, x, matrix, places, aggregate, has_edges, neighbours = term
        needs_x, out = self.needs[outline.x_slot], None
        if outline.matrix_slot is not None and self.needs[outline.matrix_slot]:
            out = self.found[outline.matrix_slot] = grad.new_empty(
                grad.shape[1], outline.x_shape[1]
            )
        elif not needs_x:
            return
        pairing = None if out is None or x is None else (x, None, out)
        if outline.multiplies_at_targets:
            flags = live
            if out is not None and aggregate is not None and has_edges is not None:
                pairing = aggregate, None, out
                flags = has_edges if live is None else has_edges & live
            step = backward_step(grad, matrix, flags, pairing)
            if not needs_x:
                self.over_targets.append(step)
                return
            grad, matrix, pairing = grad.new_empty(len(grad), outline.x_shape[1]), None, None
            _native.combine(len(grad), [step], grad)
        elif neighbours is None and pairing is not None and not needs_x:
            self.over_targets.append(
                backward_step(grad, None, live, (pairing[0], places, pairing[2]))
            )
            return
        walk = None if neighbours is None else walk_against(neighbours, grad)
        _, steps = self.over_sources.setdefault(outline.x_slot, (outline.x_shape, []))
        steps.append(backward_step(grad, matrix, live, pairing, walk, places))

    def run(self, grad: Tensor) -> list[Tensor | None]:
        if self.over_targets:
            _native.combine(len(grad), self.over_targets, None)
        for slot, (shape, steps) in self.over_sources.items():
            first = steps[0]
            is_bare = len(steps) == 1 and first.matrix is None and first.walk is None
            if is_bare and shape == grad.shape:
                self.found[slot] = first.x
                continue
            out = self.found[slot] = grad.new_empty(*shape) if self.needs[slot] else None
            _native.combine(shape[0], steps, out)
        return self.found


def native_gradients(
    saved: Saved, needs: Sequence[bool], grad: Tensor
) -> list[Tensor | None] | None:
    """One for each of the Function's inputs, or None if `grad` is not finite."""
    outline, grad, passes = saved.outline, grad.contiguous(), _Passes(needs)
    rows, width = grad.shape
    has_tail = outline.activation != "none" or saved.drops is not None
    sums = grad.new_empty(rows, width) if has_tail else None
    bias = passes.found[BIAS_SLOT] = grad.new_empty(width) if needs[BIAS_SLOT] else None
    live = grad.new_empty(rows, dtype=torch.uint8)
    tail = tail_of(outline.activation, outline.slope, saved.drops)
    count = _native.tail_gradient(grad, tail, saved.trace, sums, bias, live)
    if count is None:
        return None
    for term in saved.terms:
        passes.add(
            term, grad if sums is None else sums, live if count < rows * _MOST_LIVE_ROWS else None
        )
    if saved.residual is not None:
        passes.add(saved.residual, grad, None)
    return passes.run(grad)
