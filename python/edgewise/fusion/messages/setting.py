"""The circumstances of one evaluation."""

from dataclasses import dataclass, field

from torch import Tensor

from edgewise.fusion.messages.account import Account


class NotFiniteError(Exception):
    """Only finite numbers may be added and multiplied in another order than the program's."""


@dataclass
class Setting:
    num_edges: int
    account: Account = field(default_factory=Account)
    # Off for compiled code, which cannot look at values, and where some were not finite.
    may_reorder: bool = True

    def moved(self, what: str) -> None:
        self.account.moved[what] = None

    def fused(self, how: str) -> None:
        self.account.fused[how] = None


def finite(rows: Tensor) -> Tensor:
    # A sum is a much faster check than `isfinite`. If it overflows, that only costs time.
    if not rows.detach().sum().isfinite():
        raise NotFiniteError
    return rows
