"""Noticing writes into a tensor that the core has a copy of."""

import torch
from torch import Tensor

from edgewise.dispatch.modes import version_of

# Comparing this many values takes less time than the Python around a batch.
_FEW_VALUES = 1 << 15


class Watched:
    """A tensor's version misses writes through NumPy and `.data`, so its contents are compared."""

    def __init__(self, source: Tensor) -> None:
        self.source, self._version = source, version_of(source)
        self.kept = source.detach().clone()

    @property
    def is_small(self) -> bool:
        return self.kept.numel() <= _FEW_VALUES

    def _is_recast(self) -> bool:
        now, kept = self.source, self.kept
        return (now.shape, now.dtype, now.device) != (kept.shape, kept.dtype, kept.device)

    def differs(self, rows: Tensor | None = None) -> bool:
        if self._is_recast():
            return True
        if rows is not None:
            return not torch.equal(self.source.detach()[rows], self.kept[rows])
        if not torch.equal(self.source, self.kept):
            return True
        self._version = version_of(self.source)
        return False

    def visibly_differs(self) -> bool:
        """It reads a large tensor only if torch knows of a write."""
        is_suspect = self.is_small or version_of(self.source) != self._version or self._is_recast()
        return is_suspect and self.differs()
