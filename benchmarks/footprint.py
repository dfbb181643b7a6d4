"""How much memory a call needs, in a process whose allocator keeps what was freed. glibc only."""

import ctypes
import os
import re
from contextlib import contextmanager
from pathlib import Path

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype, LIBC.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
LIBC.free.argtypes = [ctypes.c_void_p]
_M_MMAP_MAX, _USUAL_MMAP_MAX = -4, 65536
_IS_MAPPED = 2  # a bit of the word before each block


def status_bytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def reset_peak():
    LIBC.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def _plug_holes():
    """Takes every free stretch of the heap that is large enough to be mapped instead."""
    for size in (1 << power for power in range(30, 16, -1)):
        while block := LIBC.malloc(size):
            if ctypes.c_size_t.from_address(block - 8).value & _IS_MAPPED:
                LIBC.free(block)
                break
            yield block


@contextmanager
def giving_memory_back():
    """Within it a large block goes back to the system once freed, so the peak is what was live."""
    if os.environ.get("MALLOC_MMAP_MAX_") != "0":
        yield
        return
    LIBC.mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)
    plugs = list(_plug_holes())
    yield
    for block in plugs:
        LIBC.free(block)
    LIBC.mallopt(_M_MMAP_MAX, 0)
