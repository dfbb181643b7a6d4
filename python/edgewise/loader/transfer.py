"""Pinned memory, and copies to a device that overlap its work."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from time import perf_counter
from typing import Generic, Protocol, cast

import torch
from torch import Tensor

from edgewise.loader.contents import Batch, dense_tensors_in, map_movables
from edgewise.loader.stats import LoaderStats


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


def _pinned(value: object) -> object:
    if isinstance(value, Tensor) and not value.is_cpu:
        return value
    is_dense = type(value) is Tensor and value.layout == torch.strided
    try:
        pinned = getattr(value, "pin_memory", lambda: value)()
    except RuntimeError:  # Old versions of torch pin no sparse layout.
        if is_dense:
            raise
        return value
    # PyG 2.5 makes a plain tensor of an EdgeIndex.
    return pinned if type(pinned) is type(value) else value


def _to(device: torch.device, may_overlap: bool, value: object) -> object:
    send = cast(Tensor, value).to
    if may_overlap and hasattr(value, "pin_memory"):
        with suppress(TypeError):  # A user's class need not take that option.
            return send(device, non_blocking=True)
    return send(device)


def _sent(device: torch.device, may_overlap: bool, value: object) -> object:
    moved = _to(device, may_overlap, value)
    return value if moved is None else moved  # A user's class may move itself in place.


class Transfer(Generic[Batch]):
    """Gives the batches pinned, or on `device`. With streams, the next is always on its way."""

    def __init__(
        self, batches: Iterator[Batch], device: torch.device | None, pins: bool, stats: LoaderStats
    ) -> None:
        self._batches, self._device, self._pins, self._stats = batches, device, pins, stats
        self._streams = streams_of(device)
        self._side = self._streams.Stream(device) if self._streams else None
        self._ahead: list[Batch] = []
        self._error: Exception | None = None

    def _moved(self, batch: Batch) -> Batch:
        start = perf_counter()
        if self._pins:
            batch = map_movables(_pinned, batch)
        if self._device is not None and self._streams and self._side is not None:
            with self._streams.stream(self._side):
                # Unpinned memory is reused as soon as it is let go, so its copy must be over.
                batch = map_movables(partial(_sent, self._device, self._pins), batch)
        elif self._device is not None:
            batch = map_movables(partial(_sent, self._device, False), batch)
        self._stats.transferring += perf_counter() - start
        return batch

    def __iter__(self) -> "Transfer[Batch]":
        return self

    def __next__(self) -> Batch:
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None
        batch = self._ahead.pop() if self._ahead else self._moved(next(self._batches))
        if self._device is None or not self._streams or self._side is None:
            return batch
        current = self._streams.current_stream(self._device)
        current.wait_stream(self._side)
        for tensor in dense_tensors_in(batch):
            if tensor.device.type == self._device.type:
                tensor.record_stream(current)
        try:
            self._ahead.append(self._moved(next(self._batches)))
        except StopIteration:
            pass
        except Exception as error:  # It belongs to the next batch.
            self._error = error
        return batch
