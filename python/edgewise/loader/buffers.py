"""Memory for batches. It is torch's own, so that they can be resized, and is used again."""

import ctypes
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from math import prod

import torch
from torch import Tensor

from edgewise.loader import transfer

# malloc recycles anything smaller by itself, and torch copies its ids without waking a thread.
_LEAST_KEPT_BYTES = 1 << 18
_SIZES_REMEMBERED = 8
# A tensor that fills less of its room than one part in this many moves out.
_MOST_WASTE = 2
_CPU = torch.device("cpu")
# Older builds of torch without CUDA lack it. No room is then known to be free.
_use_count = getattr(torch._C, "_storage_Use_Count", None)


def _new_bytes(size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device=_CPU)


class Room:
    """Bytes that one tensor after another lies in."""

    def __init__(self, size: int, pins: bool) -> None:
        self._storage = (transfer.new_pinned if pins else _new_bytes)(size).untyped_storage()
        self.address, self.size, self._written = self._storage.data_ptr(), size, size
        self._own_holders = self._holders()

    def _holders(self) -> tuple[int, int]:
        tensors = 0 if _use_count is None else _use_count(self._storage._cdata)
        return tensors, sys.getrefcount(self._storage)

    def is_free(self) -> bool:
        return self._holders() == self._own_holders

    def is_intact(self) -> bool:
        """Not once it was resized, shared or given to NumPy, or if its end is being waited for."""
        storage = self._storage
        is_in_place = storage.data_ptr() == self.address and storage.nbytes() == self.size
        return is_in_place and storage.resizable() and not weakref.getweakrefcount(storage)

    def whole(self) -> Tensor:
        return _new_bytes(0).set_(self._storage)

    def tensor(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        tensor = torch.empty(0, dtype=dtype, device=_CPU)
        tensor.set_(self._storage, 0, shape)  # type: ignore[call-overload]
        size = tensor.nbytes
        if size < self._written:  # A pickle holds the whole storage, where nothing old should show.
            ctypes.memset(self.address + size, 0, self._written - size)
        self._written = size
        return tensor


class Buffers:
    """A `purpose` names tensors that are about one size, such as each batch's features.

    Pinned memory is left to torch's allocator, which alone knows when a copy out of it is over.
    """

    def __init__(self, spares: int, pins: bool) -> None:
        self._pins, self._least_bytes = pins, 1 if pins else _LEAST_KEPT_BYTES
        # The rooms that were given out. One that is being filled, or looked at, is in no queue.
        self._rooms: dict[Hashable, deque[Room]] = defaultdict(
            lambda: deque(maxlen=0 if pins or _use_count is None else spares)
        )
        self._sizes: dict[Hashable, deque[int]] = defaultdict(
            lambda: deque(maxlen=_SIZES_REMEMBERED)
        )

    def _room(self, purpose: Hashable, least: int) -> Room:
        rooms = self._rooms[purpose]
        with suppress(IndexError):  # Another thread has emptied the queue.
            for _ in range(len(rooms)):
                room = rooms.popleft()
                if room.size < least or not room.is_intact():
                    continue
                if room.size <= 2 * least and room.is_free():
                    return room
                rooms.append(room)
        return Room((least + least // 8 + 63) // 64 * 64, self._pins)

    def _given_out(
        self, purpose: Hashable, room: Room, shape: Sequence[int], dtype: torch.dtype
    ) -> Tensor:
        tensor = room.tensor(shape, dtype)
        self._rooms[purpose].append(room)
        return tensor

    def reserve(self, purpose: Hashable) -> Room | None:
        """Room for a tensor whose size is not known yet, going by the latest ones."""
        least = max(self._sizes[purpose]) if purpose in self._sizes else 0
        return self._room(purpose, least) if least >= self._least_bytes else None

    def empty(self, purpose: Hashable, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        size = prod(shape) * dtype.itemsize
        if size < self._least_bytes:
            return torch.empty(shape, dtype=dtype, device=_CPU)
        return self._given_out(purpose, self._room(purpose, size), shape, dtype)

    def claim(self, purpose: Hashable, made: Tensor, room: Room | None) -> Tensor:
        """What the core has made, in `room` if it fitted there, as a tensor like any other."""
        size = made.nbytes
        if room is None and size < self._least_bytes:
            return made.clone()
        self._sizes[purpose].append(size)
        if room is not None and made.data_ptr() == room.address:
            made = self._given_out(purpose, room, made.shape, made.dtype)
            if self._pins or room.size <= _MOST_WASTE * size:
                return made
        if size < self._least_bytes:
            return made.clone()
        tensor = self.empty(purpose, made.shape, made.dtype)
        ctypes.memmove(tensor.data_ptr(), made.data_ptr(), size)  # copy_ would wake torch's threads
        return tensor
