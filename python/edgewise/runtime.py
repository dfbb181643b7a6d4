"""The bridge to the C++ core: its threads, its instruction set, and how tensors reach it."""

import sys
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from edgewise import _native

_CHECKED_FROM_ELEMENTS = 1 << 27


def instruction_set() -> str:
    """The CPU kernels in use: "avx512", "avx2", "neon" or "baseline"."""
    return _native.active_isa()


def borrow_threads(preference: str = "torch") -> str:
    """Runs the kernels on torch's pool, and returns how: "torch", "openmp", or failing both "own"."""
    name = "libtorch_cpu.dylib" if sys.platform == "darwin" else "libtorch_cpu.so"
    # Conda keeps the library elsewhere; its bare name finds the loaded copy.
    bundled = Path(torch.__file__).parent / "lib" / name
    library = str(bundled) if bundled.exists() else name
    return _native.borrow_torch_threads(library, torch.get_num_threads, preference)


def capsule(tensor: Tensor | None) -> Any:
    """A capsule crosses several times faster than a tensor."""
    return None if tensor is None else to_dlpack(tensor.contiguous())


def new_output(op: str, like: Tensor, shape: Sequence[int]) -> Tensor:
    """An uninitialised tensor, or a MemoryError where an overcommitting system would crash later."""
    elements = prod(shape)
    if type(elements) is int and elements > _CHECKED_FROM_ELEMENTS:
        _native.require_memory(op, float(elements * like.element_size()))
    return like.new_empty(shape)


borrow_threads()
