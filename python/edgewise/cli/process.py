"""Settings that only a program which owns its process may change."""

import ctypes
import platform

import torch

from edgewise.runtime import instruction_set

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the system, and the next one faults it back."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def describe_kernels() -> str:
    threads = torch.get_num_threads()
    return f"{instruction_set()}, {threads} thread{'' if threads == 1 else 's'}"
