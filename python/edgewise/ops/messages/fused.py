"""A pass in the core."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.modes import is_eager_cpu, is_intercepted
from edgewise.graph.edges import Edges
from edgewise.ops.messages import traced
from edgewise.ops.messages.composed import composed
from edgewise.ops.messages.native import Evaluated, Tensors, evaluated, native_gradients
from edgewise.ops.messages.passes import Pass
from edgewise.ops.messages.programs import Flat, Operands, Program, flattened, rebuilt
from edgewise.ops.reduce.primitives import EXTREMES


def composed_gradients(
    program: Program, operands: Operands, needs: Sequence[bool], grads: Tensors
) -> list[Tensor | None]:
    """The same, themselves differentiable."""
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views keep apart the uses of one tensor.
        tables = [table.view_as(table) for table in operands.tables]
        outputs = zip(
            composed(rebuilt(program, operands._replace(tables=tables))), grads, strict=True
        )
        pairs = [(out, grad) for out, grad in outputs if grad is not None and out.requires_grad]
        found = iter(
            torch.autograd.grad(
                [out for out, _ in pairs],
                [table for table, is_needed in zip(tables, needs, strict=True) if is_needed],
                [grad for _, grad in pairs],
                create_graph=keeps_graph,
                allow_unused=True,
            )
        )
    return [next(found) if is_needed else None for is_needed in needs]


def _from_known(flat: Flat, known: Sequence[Tensor] | None) -> Evaluated | None:
    """It is None if the gradient needs notes that they do not give."""
    if known is None:
        return None
    outputs = list(zip(flat.program.results[::2], flat.program.reductions(), strict=True))
    notes: list[Tensor | None] = []
    for (term, reduction), learns in zip(outputs, flat.learns, strict=True):
        if not learns or reduction in ("each", "sum"):
            notes.append(None)
        elif reduction == "squares" and (term, "sum") in outputs:
            notes.append(known[outputs.index((term, "sum"))].clone())
        else:
            return None
    return [each.clone(memory_format=torch.contiguous_format) for each in known], notes


def _evaluated(flat: Flat) -> Evaluated:
    return traced.evaluated(*flat) if is_intercepted() else evaluated(*flat)


class _Fused(torch.autograd.Function):
    """After the pass and what is known come its tables."""

    @staticmethod
    def forward(ctx: Any, given: tuple[Flat, Sequence[Tensor] | None], *_: Tensor) -> Any:
        flat, known = given
        values, notes = _from_known(flat, known) or _evaluated(flat)
        tables, indices, seeds, edges = flat.operands
        kept = [
            value if note is not None and reduction in EXTREMES else None
            for value, note, reduction in zip(values, notes, flat.program.reductions(), strict=True)
        ]
        groups: list[Tensors] = [tables, indices, seeds, kept, notes]
        pairs = None if edges is None else edges.edge_index
        ctx.save_for_backward(pairs, *(tensor for group in groups for tensor in group))
        ctx.program, ctx.counts = flat.program, [len(group) for group in groups]
        ctx.nodes = None if edges is None else (edges.num_sources, edges.num_targets)
        ctx.is_traced = is_intercepted()
        ctx.set_materialize_grads(False)
        if not all(flat.learns):
            learned = zip(values, flat.learns, strict=True)
            ctx.mark_non_differentiable(*(value for value, learns in learned if not learns))
        return tuple(values)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        given = [grad for grad in grads if grad is not None]
        if not given:
            return (None,) * len(ctx.needs_input_grad)
        saved, needs = iter(ctx.saved_tensors), ctx.needs_input_grad[1:]
        pairs = next(saved)
        tables, indices, seeds, values, notes = [list(islice(saved, n)) for n in ctx.counts]
        operands = Operands(tables, indices, seeds, ctx.nodes and Edges(pairs, *ctx.nodes))
        if ctx.is_traced and not torch.is_grad_enabled():
            return None, *traced.gradients(ctx.program, operands, needs, grads, values, notes)
        if torch.is_grad_enabled() or not all(map(is_eager_cpu, given)):
            return None, *composed_gradients(ctx.program, operands, needs, grads)
        return None, *native_gradients(ctx.program, operands, needs, grads, values, notes)


# What `apply` does first is only for transforms.
_apply_plainly = super(torch.autograd.Function, _Fused).apply  # type: ignore[misc]


def fused(call: Pass, known: Sequence[Tensor] | None = None) -> list[Tensor]:
    """A new contiguous tensor for each output. The backward pass reads those of "min" and "max".

    `known` has what an earlier call gave for the same values, so only the gradient is recorded.
    That spares the pass, unless a "min" or "max" learns, or a "squares" without its "sum".
    """
    flat = flattened(call)
    if flat is None:
        return composed(call)
    if torch.is_grad_enabled() and any(flat.learns):
        return list(_apply_plainly((flat, known), *flat.operands.tables))
    if known is not None:
        return [each.detach().clone(memory_format=torch.contiguous_format) for each in known]
    return _evaluated(flat._replace(learns=[False] * len(flat.widths)))[0]
