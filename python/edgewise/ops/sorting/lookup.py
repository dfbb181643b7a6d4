"""Finding keys among distinct ones."""

import torch
from torch import Tensor

from edgewise.ops.sorting.functions import index_sort


class SortedKeys:
    def __init__(self, op: str, keys: Tensor) -> None:
        self._sorted, self._order = index_sort(keys.int() if keys.dtype == torch.int16 else keys)
        if (self._sorted[1:] == self._sorted[:-1]).any():
            raise RuntimeError(f"{op}: a key is repeated")

    def positions_of(self, query: Tensor) -> Tensor:
        """Where each stood among the keys as they were given, or -1."""
        count = self._sorted.shape[0]
        if count == 0:
            return torch.full_like(query, -1, dtype=torch.int64)
        places = torch.searchsorted(self._sorted, query.contiguous()).clamp_(max=count - 1)
        return torch.where(self._sorted[places] == query, self._order[places], -1)
