"""Keeping freed memory for the next tensor, which only a program that owns its process may do."""

import ctypes
import os
import platform
import re
import sys
from importlib.util import find_spec

_ALLOCATOR_SETTING = re.compile(
    r"MALLOC_(MMAP|TRIM)_|GLIBC_TUNABLES=.*malloc\.(mmap|trim)_|LD_PRELOAD=.*malloc"
)


def pool_library() -> str | None:
    """The library that pools large tensors, unless the user has chosen how to allocate."""
    is_chosen = any(_ALLOCATOR_SETTING.match(f"{name}={text}") for name, text in os.environ.items())
    spec = find_spec("edgewise._tensor_pool")  # It is built only for Linux.
    return None if is_chosen or spec is None or platform.libc_ver()[0] != "glibc" else spec.origin


def keep_freed_memory() -> None:
    """torch binds its allocation functions as it loads, so afterwards it is too late."""
    if "torch" not in sys.modules and (library := pool_library()):
        ctypes.CDLL(library, os.RTLD_GLOBAL)


def is_out_of_memory(error: Exception) -> bool:
    """torch raises a RuntimeError, which on a CPU has no class of its own."""
    words = "can't allocate memory", "out of memory"
    return isinstance(error, MemoryError) or any(each in str(error) for each in words)
