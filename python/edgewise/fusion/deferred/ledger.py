"""How many rows each layer computed, and which line of the program made it compute all."""

import sys
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from torch import Tensor

from edgewise.fusion.messages.account import Account

_LIBRARIES = ("contextlib", "edgewise", "torch", "torch_geometric")
_MOST_CAUSES = 100

_cause: str | None = None  # It changes only under the lock.


def _programs_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return f" at {frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


@contextmanager
def blaming(what: str) -> Iterator[str]:
    """Rows that are computed within are put down to `what`, and not to a selection."""
    global _cause
    before, _cause = _cause, what + _programs_line()
    try:
        yield _cause
    finally:
        _cause = before


class Ledger:
    """One layer's."""

    def __init__(self) -> None:
        self.rows = 0  # that its deferred calls have returned
        self.computed = 0
        self.forced: Counter[str] = Counter()  # of those, by cause
        # The copy of its last input that needed no gradient, and how many in a row were new.
        self.last_input: weakref.ref[Tensor] | None = None
        self.new_inputs = 0
        self.messages = Account()

    def count(self, rows: int) -> None:
        self.computed += rows
        if _cause is not None and (_cause in self.forced or len(self.forced) < _MOST_CAUSES):
            self.forced[_cause] += rows

    def absorb(self, other: "Ledger") -> None:
        self.rows += other.rows
        self.computed += other.computed
        self.forced.update(other.forced)
        self.messages.absorb(other.messages)
