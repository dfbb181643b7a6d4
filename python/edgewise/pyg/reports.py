"""The report of which layers are fused, and why any is not."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from edgewise.fusion.deferred import gathers
from edgewise.fusion.deferred.ledger import Ledger
from edgewise.fusion.messages.account import Account
from edgewise.pyg import hooks, records, scope
from edgewise.pyg.eligibility import objection_to_layer
from edgewise.pyg.records import FUSED
from edgewise.pyg.rules import RULES

_MOST_CAUSES = 3


class LayerReport(NamedTuple):
    name: str
    kind: str
    fused: bool  # whether every call so far was; before any, whether the layer allows it
    reason: str  # why not, or else ""
    calls: int  # not counting those in compiled code
    fused_calls: int
    computed: float | None = None  # the share of its rows, in the calls that were deferred
    forced_by: str = ""  # the op and the line that made it compute rows without selecting them
    # Of a `message` that was deferred: what left the edges, what ran the rest, and the ops, with
    # their lines, that needed a row for each edge.
    moved: tuple[str, ...] = ()
    fused_by: tuple[str, ...] = ()
    stopped_by: tuple[str, ...] = ()

    def _status(self) -> str:
        if self.fused:
            return "fused" if self.calls else "can be fused"
        share = f" in {self.calls - self.fused_calls} of them" if self.fused_calls else ""
        return f"not fused{share}: {self.reason}"


def _rows_computed(ledger: Ledger) -> tuple[float | None, str]:
    cause = next((cause for cause, _ in ledger.forced.most_common(1)), "")
    return min(ledger.computed / ledger.rows, 1) if ledger.rows else None, cause


def _table_of_rows(shares: Iterable[tuple[str, float | None, str]]) -> str:
    rows = [(name, share, cause) for name, share, cause in shares if share is not None]
    width = max((len(name) for name, _, _ in rows), default=0)
    lines = [
        f"{name:{width}}  {share:6.1%}" + (cause and f"  all were needed by {cause}")
        for name, share, cause in rows
    ]
    return (
        "\n".join(["", "", "rows computed, where the layer was deferred", *lines]) if rows else ""
    )


_Fate = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]


def _fate_of(messages: Account) -> _Fate:
    causes = [cause for cause, _ in messages.stopped.most_common(_MOST_CAUSES)]
    return tuple(messages.moved), tuple(messages.fused), tuple(causes)


def _table_of_messages(fates: Iterable[tuple[str, _Fate]]) -> str:
    lines = []
    for name, fate in fates:
        labelled = zip(("moved", "fused by", "stopped by"), fate, strict=True)
        found = [f"  {label:10}  {phrase}" for label, phrases in labelled for phrase in phrases]
        lines += [name, *found] if found else []
    return "\n".join(["", "", "messages that were deferred", *lines]) if lines else ""


@dataclass(frozen=True, repr=False)
class Report:
    layers: tuple[LayerReport, ...]

    def __repr__(self) -> str:
        if not self.layers:
            return "no message-passing layers"
        shares = ((row.name or row.kind, row.computed, row.forced_by) for row in self.layers)
        fates = (
            (row.name or row.kind, (row.moved, row.fused_by, row.stopped_by)) for row in self.layers
        )
        return self._table_of_calls() + _table_of_messages(fates) + _table_of_rows(shares)

    def _table_of_calls(self) -> str:
        rows = [("layer", "class", "calls", "status")]
        rows += [(row.name, row.kind, str(row.calls), row._status()) for row in self.layers]
        if not any(row.name for row in self.layers):
            rows = [("", *row[1:]) for row in rows]
        name, kind, calls = (max(len(row[column]) for row in rows) for column in range(3))
        lines = (f"{a:{name}}  {b:{kind}}  {c:>{calls}}  {d}" for a, b, c, d in rows)
        return "\n".join(line if name else line[2:] for line in lines)


def _row(name: str, kind: str, outcomes: Counter[str], expected: str, rows: Ledger) -> LayerReport:
    """`expected` is the outcome to give if there has been no call."""
    reasons: Iterable[str] = outcomes or [expected]
    reason = "; ".join(reason for reason in reasons if reason != FUSED)
    calls, details = outcomes.total(), (*_rows_computed(rows), *_fate_of(rows.messages))
    return LayerReport(name, kind, not reason, reason, calls, outcomes[FUSED], *details)


def _expected_outcome(layer: MessagePassing) -> str:
    if not scope.covers(layer):
        return "it has not been accelerated"
    kind = hooks.hooked_class_of(layer)
    if kind is None:
        return "its `forward` has been replaced" if type(layer) in RULES else FUSED
    return objection_to_layer(layer, kind) or FUSED


def of_model(model: Module) -> Report:
    return Report(
        tuple(
            _row(
                name,
                type(layer).__name__,
                records.outcomes_of(layer),
                _expected_outcome(layer),
                records.rows_of(layer),
            )
            for name, layer in model.named_modules()
            if isinstance(layer, MessagePassing)
        )
    )


def of_process() -> str:
    """Every call so far, by the class of its layer, and then deferred messages and rows."""
    totals = records.outcomes_by_kind()
    calls = Report(tuple(_row("", kind, totals[kind], FUSED, Ledger()) for kind in sorted(totals)))
    ledgers = records.rows_by_name()
    accounts = {name: each.messages for name, each in ledgers.items()} | gathers.accounts_of_lines
    fates = ((name, _fate_of(account)) for name, account in accounts.items())
    shares = ((name, *_rows_computed(rows)) for name, rows in ledgers.items())
    return f"{calls}{_table_of_messages(fates)}{_table_of_rows(shares)}"
