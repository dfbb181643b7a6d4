"""The report of which layers are fused, and why any is not."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from edgewise.pyg import hooks, records, scope
from edgewise.pyg.eligibility import objection_to_layer
from edgewise.pyg.records import FUSED, NO_RULE
from edgewise.pyg.rules import RULES


class LayerReport(NamedTuple):
    name: str
    kind: str
    fused: bool  # whether every call so far was; before any, whether the layer allows it
    reason: str  # why not, or else ""
    calls: int  # not counting those in compiled code
    fused_calls: int

    def _status(self) -> str:
        if self.fused:
            return "fused" if self.calls else "can be fused"
        share = f" in {self.calls - self.fused_calls} of them" if self.fused_calls else ""
        return f"not fused{share}: {self.reason}"


@dataclass(frozen=True, repr=False)
class Report:
    layers: tuple[LayerReport, ...]

    def __repr__(self) -> str:
        if not self.layers:
            return "no message-passing layers"
        rows = [("layer", "class", "calls", "status")]
        rows += [(row.name, row.kind, str(row.calls), row._status()) for row in self.layers]
        if not any(row.name for row in self.layers):
            rows = [("", *row[1:]) for row in rows]
        name, kind, calls = (max(len(row[column]) for row in rows) for column in range(3))
        lines = (f"{a:{name}}  {b:{kind}}  {c:>{calls}}  {d}" for a, b, c, d in rows)
        return "\n".join(line if name else line[2:] for line in lines)


def _row(name: str, kind: str, outcomes: Counter[str], expected: str) -> LayerReport:
    """`expected` is the outcome to give if there has been no call."""
    reasons: Iterable[str] = outcomes or [expected]
    reason = "; ".join(reason for reason in reasons if reason != FUSED)
    return LayerReport(name, kind, not reason, reason, outcomes.total(), outcomes[FUSED])


def _expected_outcome(layer: MessagePassing) -> str:
    if not scope.covers(layer):
        return "it has not been accelerated"
    kind = hooks.hooked_class_of(layer)
    if kind is None:
        return "its `forward` has been replaced" if type(layer) in RULES else NO_RULE
    return objection_to_layer(layer, kind) or FUSED


def of_model(model: Module) -> Report:
    return Report(
        tuple(
            _row(name, type(layer).__name__, records.outcomes_of(layer), _expected_outcome(layer))
            for name, layer in model.named_modules()
            if isinstance(layer, MessagePassing)
        )
    )


def of_process() -> Report:
    """Every call so far, by the class of its layer."""
    totals = records.outcomes_by_kind()
    return Report(tuple(_row("", kind, totals[kind], FUSED) for kind in sorted(totals)))
