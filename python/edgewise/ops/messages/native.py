"""The calls of the core that evaluate a pass and differentiate it."""

from collections.abc import Sequence

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.runtime import new_output
from edgewise.ops.messages.programs import Operands, Program
from edgewise.ops.reduce.primitives import EXTREMES

Tensors = Sequence[Tensor | None]
Evaluated = tuple[list[Tensor], list[Tensor | None]]


def have_notes(program: Program, learns: Sequence[bool]) -> list[bool]:
    return [
        reduction == "squares" or (is_learned and reduction in EXTREMES)
        for reduction, is_learned in zip(program.reductions(), learns, strict=True)
    ]


def new_outputs(
    program: Program, operands: Operands, widths: Sequence[int], learns: Sequence[bool]
) -> Evaluated:
    """The outputs; and their notes, for a "squares" and for a "min" or "max" that learns."""
    tables, _, _, edges = operands
    groups = 1 if edges is None else edges.num_targets
    values: list[Tensor] = []
    notes: list[Tensor | None] = []
    noted = have_notes(program, learns)
    for reduction, width, has_notes in zip(program.reductions(), widths, noted, strict=True):
        shape = program.num_edges if reduction == "each" else groups, width
        values.append(new_output("pass", tables[0], shape))
        notes.append(new_output("pass", tables[0], shape) if has_notes else None)
    return values, notes


def evaluated(
    program: Program, operands: Operands, widths: Sequence[int], learns: Sequence[bool]
) -> Evaluated:
    tables, indices, seeds, edges = operands
    values, notes = new_outputs(program, operands, widths, learns)
    plan = None if edges is None else edges.plan()
    _native.evaluate_pass(program, tables, indices, seeds, plan, values, notes)
    return values, notes


def native_gradients(
    program: Program,
    operands: Operands,
    needs: Sequence[bool],
    grads: Tensors,
    values: Tensors,
    notes: Tensors,
) -> list[Tensor | None]:
    """For each table, or None if no gradient reaches it. Only extremes need their `values`."""
    tables, indices, seeds, edges = operands
    found = [
        new_output("pass", table, table.shape) if is_needed else None
        for table, is_needed in zip(tables, needs, strict=True)
    ]
    plan = None if edges is None else edges.plan()
    written = _native.differentiate_pass(
        program, tables, indices, seeds, plan, grads, values, notes, found
    )
    return [each if is_written else None for each, is_written in zip(found, written, strict=True)]
