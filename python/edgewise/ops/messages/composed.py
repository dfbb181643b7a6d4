"""A pass as one op after another, which has derivatives of every order."""

from collections.abc import Sequence

from torch import Tensor

from edgewise.ops.indexing.rows import TakeRows
from edgewise.ops.messages.passes import Pass, Reduction, Targets
from edgewise.ops.messages.terms import Term, in_order
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce


def rows_of(roots: Sequence[Term], given: dict[Term, Tensor] | None = None) -> list[Tensor]:
    """`given` has rows to use in place of those of some terms without operands."""
    rows = dict(given or {})
    for term in in_order(roots):
        if term not in rows:
            rows[term] = term.composed(*[rows[operand] for operand in term.operands])
    return [rows[root] for root in roots]


def _reduced(rows: Tensor, reduction: Reduction, targets: Targets | None) -> Tensor:
    if reduction == "each":
        return rows.clone()
    if targets is None:
        summed = rows if reduction == "sum" else (rows - rows.mean(0)).square()
        return summed.sum(0, keepdim=True)
    ids, count = targets.index.ids, targets.count
    if reduction != "squares":
        return Reduce(rows, Groups(ids), count, reduction).run()
    centred = rows - TakeRows(Reduce(rows, Groups(ids), count, "mean").run(), ids).run()
    return Reduce(centred.square(), Groups(ids), count).run()


def composed(call: Pass) -> list[Tensor]:
    found = rows_of([output.term for output in call.outputs])
    return [
        _reduced(rows.expand(call.num_edges, -1), output.reduction, call.targets)
        for rows, output in zip(found, call.outputs, strict=True)
    ]
