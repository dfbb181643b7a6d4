"""Calling the CUDA kernels on torch's current stream, with workspace from torch's allocator.

`src/kernels/cuda/ops.h` describes each call.
"""

import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from math import prod
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

DTYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 3}
REDUCTIONS = {"sum": 0, "mean": 1, "min": 2, "max": 3}
PAIRINGS = {"copy": 0, "add": 1, "sub": 2, "div": 3, "dot": 4}
SCORES = {"gat": 0, "gatv2": 1, "dot": 2}
RULE = (False, 0)  # A tile shape of no steps leaves the choice to the rule.

Argument = Tensor | int | float | tuple["Argument", ...] | None


class Ids(NamedTuple):
    address: int | None
    is_wide: bool = False
    bound: int = 0
    stride: int = 1


NO_IDS = Ids(None)


class Segments(NamedTuple):
    ptr: Tensor
    rows: int
    length: int
    order: Tensor | None = None
    owners: Tensor | None = None
    sources: Tensor | None = None


class Messages(NamedTuple):
    x: Tensor
    dtype: int
    width: int
    weight: Tensor | None
    heads: int
    source_scale: Tensor | None
    target_scale: Tensor | None
    skips_loops: bool


class Finish(NamedTuple):
    """How a reduction's rows are completed, and where they go."""

    reduction: int
    out: Tensor
    arg: Tensor | None = None
    self_scale: Tensor | None = None
    addend: Tensor | None = None
    bias: Tensor | None = None


@cache
def _extension() -> ModuleType:
    return import_module("edgewise._cuda")


class _Driver:
    """The tests replace these, to run the kernels under their emulator."""

    extension: Callable[[], ModuleType] = staticmethod(_extension)
    address: Callable[[Tensor], int] = staticmethod(Tensor.data_ptr)

    def stream(self, device: torch.device) -> int:
        # As Inductor's code does: `torch.cuda.current_stream` takes longer than a launch.
        return torch._C._cuda_getCurrentRawStream(device.index)

    def is_capturing(self) -> bool:
        """Whether a CUDA graph is recording the current stream."""
        return torch.cuda.is_current_stream_capturing()

    def multiply(self, ptr: Tensor, columns: Tensor, values: Tensor, x: Tensor) -> Tensor:
        """A CSR matrix's product, which torch hands to cuSPARSE."""
        shape = ptr.shape[0] - 1, x.shape[0]
        return torch.sparse_csr_tensor(ptr, columns, values, shape, check_invariants=False) @ x


class _Thread(threading.local):
    is_in_registered_op = False


driver, thread = _Driver(), _Thread()


def call(name: str, device: torch.device, *arguments: Argument) -> None:
    """A struct is a tuple. Outputs must be contiguous already."""
    # The allocator reuses memory in stream order, so these may be let go once the work is queued.
    held: list[Tensor] = []

    def locate(tensor: Tensor) -> int:
        held.append(tensor.resolve_neg().contiguous())
        return driver.address(held[-1])

    def allocate(size: int) -> int:
        held.append(torch.empty(size, dtype=torch.uint8, device=device))
        return driver.address(held[-1])

    op = getattr(driver.extension(), name)
    op(device.index, driver.stream(device), locate, allocate, arguments)


def fits(count: int) -> bool:
    """Of nodes or sorted edges. In compiled code it may be unknown, and is tested at the call."""
    return torch.compiler.is_compiling() or count < (1 << 31) - 1


def ids(index: Tensor, bound: int, row: int = 0) -> Ids:
    """A 1-D index, or one row of a 2-D one, where it lies. The caller must keep it alive."""
    strides, size = index.stride(), index.element_size()
    return Ids(driver.address(index) + row * strides[0] * size, size == 8, bound, strides[-1])


def width_of(rows: Tensor) -> int:
    return prod(rows.shape[1:])


def as_floats(values: Tensor | None) -> Tensor | None:
    return values if values is None or values.dtype == torch.float32 else values.float()


def messages(
    x: Tensor,
    weight: Tensor | None = None,
    source_scale: Tensor | None = None,
    target_scale: Tensor | None = None,
    skips_loops: bool = False,
) -> Messages:
    heads = 1 if weight is None else max(width_of(weight), 1)
    factors = as_floats(weight), heads, as_floats(source_scale), as_floats(target_scale)
    return Messages(x, DTYPES[x.dtype], width_of(x), *factors, skips_loops)
