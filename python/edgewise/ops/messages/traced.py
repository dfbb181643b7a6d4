"""The calls of `native` as registered ops, for compiled code, and the check of their indices.

An op returns only the tensors that exist. Compiled code may also come with no edges.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise.graph.edges import Edges
from edgewise.ops.messages import native
from edgewise.ops.messages.native import Evaluated, Tensors
from edgewise.ops.messages.programs import Operands, Program

_PASS = (
    "int[] code, float[] numbers, int[] results, SymInt num_edges, "
    "Tensor[] tables, Tensor[] indices, Tensor[] seeds, "
    "Tensor? edges, SymInt sources, SymInt targets"
)


def _register(
    name: str, schema: str, kernel: Callable[..., object], fake: Callable[..., object]
) -> None:
    name = f"edgewise::{name}"
    torch.library.define(name, schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(name, "cpu", kernel)
    torch.library.register_fake(name, fake)


def _arguments(program: Program, operands: Operands) -> tuple[object, ...]:
    *tensors, edges = operands
    graph = (None, 0, 0) if edges is None else (edges.edge_index, edges.num_rows, edges.num_columns)
    return *program, *tensors, *graph


def _restored(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """The program, its operands, and then the op's other arguments."""
    tables, indices, seeds, pairs, sources, targets, *others = arguments[4:]
    edges = None if pairs is None else Edges(pairs, sources, targets)
    return Program(*arguments[:4]), Operands(tables, indices, seeds, edges), *others


def _present(found: Evaluated) -> list[Tensor]:
    return [each for group in found for each in group if each is not None]


def _new_outputs(*arguments: object) -> list[Tensor]:
    return _present(native.new_outputs(*_restored(arguments)))


def _evaluate(*arguments: object) -> list[Tensor]:
    program, *others = _restored(arguments)
    if program.num_edges == 0:
        return [each.zero_() for each in _new_outputs(*arguments)]
    return _present(native.evaluated(program, *others))


def _new_gradients(*arguments: object) -> list[Tensor]:
    _, operands, needs, *_ = _restored(arguments)
    pairs = zip(operands.tables, needs, strict=True)
    return [table.new_empty(table.shape) for table, is_needed in pairs if is_needed]


def _differentiate(*arguments: object) -> list[Tensor]:
    program, operands, needs, *others = _restored(arguments)
    found: Tensors = [None] * len(needs)
    if program.num_edges:
        found = native.native_gradients(program, operands, needs, *others)
    return [
        table.new_zeros(table.shape) if each is None else each
        for table, is_needed, each in zip(operands.tables, needs, found, strict=True)
        if is_needed
    ]


def _check_ids(ids: Tensor, rows: int, wraps: bool) -> Tensor:
    least, greatest = map(int, ids.aminmax()) if ids.numel() else (0, -1)
    if greatest >= rows or least < (-rows if wraps else 0):
        bad = greatest if greatest >= rows else least
        raise IndexError(f"messages: an index is {bad}, but there are {rows} rows")
    return (ids % rows if least < 0 else ids.clone()).contiguous()


_register(
    "evaluate_pass", f"({_PASS}, int[] widths, bool[] learns) -> Tensor[]", _evaluate, _new_outputs
)
_register(
    "differentiate_pass",
    f"({_PASS}, bool[] needs, Tensor?[] grads, Tensor?[] values, Tensor?[] notes) -> Tensor[]",
    _differentiate,
    _new_gradients,
)
_register(
    "check_ids",
    "(Tensor ids, SymInt rows, bool wraps) -> Tensor",
    _check_ids,
    lambda ids, *_: ids.new_empty(ids.shape),
)


def checked_ids(ids: Tensor, rows: int, wraps: bool) -> Tensor:
    """As a pass needs them. With `wraps`, a negative id counts from the end."""
    return torch.ops.edgewise.check_ids.default(ids, rows, wraps)


def evaluated(
    program: Program, operands: Operands, widths: Sequence[int], learns: Sequence[bool]
) -> Evaluated:
    for table in operands.tables:
        int(table.shape[-1])  # The program holds it, so it becomes a condition of compiled code.
    call = *_arguments(program, operands), widths, learns
    found = iter(torch.ops.edgewise.evaluate_pass.default(*call))
    values = [next(found) for _ in widths]
    return values, [next(found) if has else None for has in native.have_notes(program, learns)]


def gradients(
    program: Program,
    operands: Operands,
    needs: Sequence[bool],
    grads: Tensors,
    values: Tensors,
    notes: Tensors,
) -> list[Tensor | None]:
    call = *_arguments(program, operands), needs, grads, values, notes
    found = iter(torch.ops.edgewise.differentiate_pass.default(*call))
    return [next(found) if is_needed else None for is_needed in needs]
