"""What became of the calls of each layer, and of each hooked function."""

import weakref
from collections import Counter
from itertools import count

from edgewise.fusion.deferred.ledger import Ledger

FUSED = ""  # Every other outcome is the reason why a call was not fused.
# For a layer that has no rule.
NOT_DEFERRED = "its messages were too few, or of a kind that is not deferred"
STOPPED = "an op needed its messages before they were aggregated"

# Kept outside the layers, so that they reach neither copies nor pickles.
_by_layer: dict[int, Counter[str]] = {}
_kinds: dict[int, str] = {}
_of_freed_layers: dict[str, Counter[str]] = {}
_by_function: dict[str, Counter[str]] = {}
_latest_by_layer: dict[int, str] = {}
# With a name that tells layers of one size apart. A freed layer's name is used again.
_ledgers: dict[int, tuple[str, Ledger]] = {}
_freed_ledgers: dict[str, Ledger] = {}
# Why each hook last left a call to PyG, or "" if it did not say.
latest_reasons: dict[str, str] = {}


def _retire(key: int) -> None:
    _latest_by_layer.pop(key, None)
    if key in _kinds:  # Two threads may both have made a layer's first call.
        _of_freed_layers.setdefault(_kinds.pop(key), Counter()).update(_by_layer.pop(key))


def record(layer: object, outcome: str) -> None:
    outcomes = _by_layer.get(id(layer))
    if outcomes is None:
        _kinds[id(layer)] = type(layer).__name__
        outcomes = _by_layer[id(layer)] = Counter()
        weakref.finalize(layer, _retire, id(layer)).atexit = False
    outcomes[outcome] += 1
    _latest_by_layer[id(layer)] = outcome


def _retire_ledger(key: int) -> None:
    if key in _ledgers:
        name, ledger = _ledgers.pop(key)
        _freed_ledgers.setdefault(name, Ledger()).absorb(ledger)


def ledger_of(layer: object) -> Ledger:
    if id(layer) not in _ledgers:
        sizes = (getattr(layer, name, None) for name in ("in_channels", "out_channels"))
        given = ", ".join(str(size) for size in sizes if size)
        kind = type(layer).__name__ + (given and f"({given})")
        taken = {name for name, _ in _ledgers.copy().values()}
        names = (kind if number == 1 else f"{kind} #{number}" for number in count(1))
        _ledgers[id(layer)] = next(name for name in names if name not in taken), Ledger()
        weakref.finalize(layer, _retire_ledger, id(layer)).atexit = False
    return _ledgers[id(layer)][1]


def rows_of(layer: object) -> Ledger:
    """Empty if no call has been deferred."""
    return _ledgers.get(id(layer), ("", Ledger()))[1]


def aggregations_of(layer: object) -> int:
    """Of deferred messages."""
    found = _ledgers.get(id(layer))
    return 0 if found is None else found[1].messages.aggregations


def outcome_without_rule(layer: object, aggregations_before: int) -> str:
    if aggregations_of(layer) > aggregations_before:
        return FUSED
    found = _ledgers.get(id(layer))
    return STOPPED if found is not None and found[1].messages.stopped else NOT_DEFERRED


def rows_by_name() -> dict[str, Ledger]:
    totals: dict[str, Ledger] = {}
    for name, ledger in (*_freed_ledgers.copy().items(), *_ledgers.copy().values()):
        totals.setdefault(name, Ledger()).absorb(ledger)
    return totals


def latest_outcome_of(layer: object) -> str:
    """A layer without a rule has none until its first call ends."""
    return _latest_by_layer.get(id(layer), outcome_without_rule(layer, 0))


def calls_of(layer: object) -> int:
    outcomes = _by_layer.get(id(layer))
    return 0 if outcomes is None else outcomes.total()


def outcomes_of(layer: object) -> Counter[str]:
    return _by_layer.get(id(layer), Counter())


def outcomes_by_kind() -> dict[str, Counter[str]]:
    """Of every call so far, by the name of its layer's class."""
    totals = {kind: outcomes.copy() for kind, outcomes in _of_freed_layers.copy().items()}
    for key, kind in _kinds.copy().items():
        totals.setdefault(kind, Counter()).update(_by_layer.get(key))
    return totals


def of_function(key: str) -> Counter[str]:
    """Its hook counts each outcome in this."""
    return _by_function.setdefault(key, Counter())
