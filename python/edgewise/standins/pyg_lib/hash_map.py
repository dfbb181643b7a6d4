"""The hash maps of `torch.classes.pyg`."""

import torch
from torch import Tensor

from edgewise.ops.sorting.lookup import SortedKeys


class CPUHashMap:
    """Each key's position, or -1."""

    def __init__(self, key: Tensor, num_submaps: int = 0) -> None:
        self._keys = key.clone()
        self._sorted = SortedKeys(type(self).__name__, key)

    def __getstate__(self) -> dict[str, Tensor]:
        return {"_keys": self._keys}

    def __setstate__(self, state: dict[str, Tensor]) -> None:
        self._keys = state["_keys"]
        self._sorted = SortedKeys(type(self).__name__, self._keys)

    def get(self, query: Tensor) -> Tensor:
        return self._sorted.positions_of(query.to(self._keys.device))

    def keys(self) -> Tensor:
        return self._keys.clone()

    def size(self) -> int:
        return self._keys.shape[0]

    def dtype(self) -> int:
        """TorchScript's number for it."""
        return {torch.int16: 2, torch.int32: 3, torch.int64: 4}[self._keys.dtype]

    def device(self) -> torch.device:
        return self._keys.device


class CUDAHashMap(CPUHashMap):
    """The same, for keys on a GPU, where they stay."""

    def __init__(self, key: Tensor, load_factor: float = 0.5) -> None:
        super().__init__(key)
