"""What became of one layer's messages, or of those that start at one line of a program."""

from collections import Counter
from functools import cached_property

_MOST_CAUSES = 20
_TRIALS = 4


class Account:
    def __init__(self) -> None:
        # Each is a set of phrases, in the order in which they first applied.
        self.moved: dict[str, None] = {}
        self.fused: dict[str, None] = {}
        self.stopped: Counter[str] = Counter()  # the ops that needed a row for each edge
        self.aggregations = 0
        self.fused_gathers = self.bare_gathers = 0
        # Whether the program has asked for a tensor that a fused pass had done without.
        self.is_read_late = False
        # With a gradient, or without: where a read of some rows was followed by another.
        self.read_in_parts: set[bool] = set()

    @cached_property
    def of_summaries(self) -> "Account":
        return Account()

    @property
    def gains_nothing(self) -> bool:
        """Whether nearly every gather so far had to be computed as it was."""
        return self.bare_gathers >= _TRIALS * (1 + self.fused_gathers)

    def stop(self, cause: str) -> None:
        if cause in self.stopped or len(self.stopped) < _MOST_CAUSES:
            self.stopped[cause] += 1

    def absorb(self, other: "Account") -> None:
        self.moved |= other.moved
        self.fused |= other.fused
        self.stopped.update(other.stopped)
