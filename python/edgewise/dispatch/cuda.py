"""Calling the CUDA kernels on torch's current stream, with workspace from torch's allocator.

`src/kernels/cuda/ops.h` describes each call.
"""

from collections.abc import Callable
from importlib import import_module
from math import prod
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

DTYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 3}
REDUCTIONS = {"sum": 0, "mean": 1, "min": 2, "max": 3}
PAIRINGS = {"copy": 0, "add": 1, "sub": 2, "div": 3, "dot": 4}
RULE = (False, 0)  # A tile shape of no steps leaves the choice to the rule.

Argument = Tensor | int | float | tuple["Argument", ...] | None


class Ids(NamedTuple):
    values: Tensor | None
    is_wide: bool
    bound: int


NO_IDS = Ids(None, False, 0)


class Messages(NamedTuple):
    x: Tensor
    dtype: int
    width: int
    weight: Tensor | None
    heads: int
    scale: Tensor | None


class Finish(NamedTuple):
    """How a reduction's rows are completed, and where they go."""

    reduction: int
    out: Tensor
    arg: Tensor | None = None
    target_scale: Tensor | None = None
    self_scale: Tensor | None = None
    addend: Tensor | None = None
    bias: Tensor | None = None


class _Driver:
    """The tests replace these, to run the kernels under their emulator."""

    def extension(self) -> ModuleType:
        return import_module("edgewise._cuda")

    def stream(self, device: torch.device) -> int:
        return torch.cuda.current_stream(device).cuda_stream

    address: Callable[[Tensor], int] = staticmethod(Tensor.data_ptr)


driver = _Driver()


def call(name: str, device: torch.device, *arguments: Argument) -> None:
    """A struct is a tuple. Outputs must be contiguous already."""
    # The allocator reuses memory in stream order, so these may be let go once the work is queued.
    held: list[Tensor] = []

    def lowered(value: Argument) -> Argument:
        if isinstance(value, Tensor):
            held.append(value.resolve_neg().contiguous())
            return driver.address(held[-1])
        if isinstance(value, tuple):
            return tuple(map(lowered, value))
        return 0 if value is None else value

    def allocate(size: int) -> Argument:
        return lowered(torch.empty(size, dtype=torch.uint8, device=device))

    op = getattr(driver.extension(), name)
    op(device.index, driver.stream(device), allocate, lowered(arguments))


def fits(nodes: int) -> bool:
    """In compiled code the count may be unknown, and is tested again when the op runs."""
    return torch.compiler.is_compiling() or nodes < 1 << 31


def ids(index: Tensor, bound: int) -> Ids:
    return Ids(index, index.dtype == torch.int64, bound)


def width_of(rows: Tensor) -> int:
    return prod(rows.shape[1:])


def as_floats(values: Tensor | None) -> Tensor | None:
    return None if values is None else values.float()


def messages(x: Tensor, weight: Tensor | None = None, scale: Tensor | None = None) -> Messages:
    heads = 1 if weight is None else max(width_of(weight), 1)
    return Messages(x, DTYPES[x.dtype], width_of(x), as_floats(weight), heads, as_floats(scale))


def prefers_atomics(width: int) -> bool:
    return driver.extension().prefers_atomics(width)
