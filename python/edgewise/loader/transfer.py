"""Pinned memory, and copies to a device that overlap its work."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch_geometric.data.data import BaseData

from edgewise.loader.stats import LoaderStats

_Batch = TypeVar("_Batch")


class Streams(Protocol):
    """A module such as `torch.cuda`."""

    def Stream(self, device: torch.device | None) -> torch.Stream: ...
    def stream(self, stream: torch.Stream) -> AbstractContextManager[None]: ...
    def current_stream(self, device: torch.device | None) -> torch.Stream: ...


def new_pinned(size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)


def can_pin() -> bool:
    try:
        new_pinned(1)
    except RuntimeError:
        return False
    return True


def streams_of(device: torch.device | None) -> Streams | None:
    """torch's module for the device, if that has streams."""
    if device is None or device.type == "cpu":
        return None
    try:
        module = torch.get_device_module(device)
    except RuntimeError:
        return None
    return (
        module if all(hasattr(module, n) for n in ("Stream", "stream", "current_stream")) else None
    )


def _map_tensors(function: Callable[[Tensor], object], batch: _Batch) -> _Batch:
    """A transform may have made the batch into any structure."""

    def mapped(leaf: object) -> object:
        if isinstance(leaf, BaseData):
            return leaf.apply(function)
        return function(leaf) if isinstance(leaf, Tensor) else leaf

    return tree_map(mapped, batch)


def _pinned(value: object) -> object:
    if isinstance(value, Tensor) and value.is_cpu and value.layout == torch.strided:
        return value.pin_memory()
    return value


class Transfer(Generic[_Batch]):
    """Gives the batches pinned, or on `device`. With streams, the next is always on its way."""

    def __init__(
        self, batches: Iterator[_Batch], device: torch.device | None, pins: bool, stats: LoaderStats
    ) -> None:
        self._batches, self._device, self._pins, self._stats = batches, device, pins, stats
        self._streams = streams_of(device)
        self._side = self._streams.Stream(device) if self._streams else None
        self._ahead: list[_Batch] = []
        self._error: Exception | None = None

    def _moved(self, batch: _Batch) -> _Batch:
        start = perf_counter()
        if self._pins:
            batch = _map_tensors(_pinned, batch)
        if self._streams and self._side is not None:
            with self._streams.stream(self._side):
                # Unpinned memory is reused as soon as it is let go, so its copy must be over.
                batch = _map_tensors(lambda t: t.to(self._device, non_blocking=self._pins), batch)
        elif self._device is not None:
            batch = _map_tensors(lambda t: t.to(self._device), batch)
        self._stats.transferring += perf_counter() - start
        return batch

    def __iter__(self) -> "Transfer[_Batch]":
        return self

    def __next__(self) -> _Batch:
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None
        batch = self._ahead.pop() if self._ahead else self._moved(next(self._batches))
        if not self._streams or self._side is None:
            return batch
        current = self._streams.current_stream(self._device)
        current.wait_stream(self._side)

        def recorded(value: object) -> object:
            if isinstance(value, Tensor) and value.layout == torch.strided:
                value.record_stream(current)
            return value

        batch = _map_tensors(recorded, batch)
        try:
            self._ahead.append(self._moved(next(self._batches)))
        except StopIteration:
            pass
        except Exception as error:  # It belongs to the next batch.
            self._error = error
        return batch
