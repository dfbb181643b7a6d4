"""The bridge to the C++ core: its threads, its instruction set, and how tensors reach it."""

import sys
from collections.abc import Sequence
from math import prod
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from edgewise import _native

_CHECKED_FROM_ELEMENTS = 1 << 27
_CPU = torch.device("cpu")


def instruction_set() -> str:
    """The CPU kernels in use: "avx512", "avx2", "neon" or "baseline"."""
    return _native.active_isa()


def borrow_threads(preference: str = "torch") -> str:
    """Runs the kernels on torch's pool, and returns how: "torch", "openmp" or else "own"."""
    name = "libtorch_cpu.dylib" if sys.platform == "darwin" else "libtorch_cpu.so"
    # Conda keeps the library elsewhere; its bare name finds the loaded copy.
    bundled = Path(torch.__file__).parent / "lib" / name
    library = str(bundled) if bundled.exists() else name
    return _native.borrow_torch_threads(library, torch.get_num_threads, preference)


def connect_tensors(use_table: bool = True) -> bool:
    """Tells the core how to read tensors, and returns whether torch has DLPack's C table for it."""
    table = getattr(Tensor, "__dlpack_c_exchange_api__", None) if use_table else None
    return _native.connect_tensors(to_dlpack, table)


def new_output(op: str, like: Tensor, shape: Sequence[int]) -> Tensor:
    """An uninitialised tensor, or a MemoryError where overcommitting would crash later."""
    elements = prod(shape)
    if type(elements) is int and elements > _CHECKED_FROM_ELEMENTS:
        _native.require_memory(op, float(elements * like.element_size()))
    return like.new_empty(*shape)  # A tuple takes far longer to parse.


def _new_integers(count: int, item_bytes: int) -> Tensor:
    return torch.empty(count, dtype=torch.int64 if item_bytes == 8 else torch.int32, device=_CPU)


def draw_seed() -> Tensor:
    """One draw from torch's generator, as a tensor so that compiled code draws anew each time."""
    return torch.randint(1 << 62, (), device=_CPU)


borrow_threads()
connect_tensors()
_native.connect_allocator(_new_integers)
