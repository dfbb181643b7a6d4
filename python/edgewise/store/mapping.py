"""Tensors that show a store's files, and the way back from such a tensor to its file."""

import mmap
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from edgewise import _native
from edgewise.store.folder import Array, Mapped, StoreError
from edgewise.store.rows import SparseRows, runs_of_rows

# Without it, Linux refuses a private mapping that is larger than memory.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
# Where each `edge_index` that a store gave out lies on disk. A copy of one has no such place.
_PLACES = WeakIdKeyDictionary()
_ARRAYS_BY_ADDRESS: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


class StoredEdges(NamedTuple):
    path: Path
    ptr: Array
    edge_index: Mapped


def read_only(array: Array) -> Tensor:
    """For our own use: a write into it would crash."""
    # Shown as writeable, since silencing torch's warning would make every other one repeat.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=interface, base=array)))


def copy_on_write(mapped: Mapped) -> Tensor:
    pages = mmap.mmap(mapped.file.fileno(), 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    array = np.frombuffer(pages, mapped.array.dtype, offset=mapped.offset)
    return torch.from_numpy(listed(array.reshape(mapped.array.shape)))


def mapped_copy(rows: SparseRows, dtype: np.dtype[np.floating], store: Path) -> Mapped:
    """Dense, in a file with no name. It lies by the store if it may, since /tmp can be memory."""
    folder = store if os.access(store, os.W_OK) else Path(tempfile.gettempdir())
    (height, width), (ptr, columns, _) = rows.shape, rows.pattern
    size = height * width * dtype.itemsize
    # Pages that hold only zeros take no room, and writing others to a full disk would be a crash.
    if min(size, len(rows.values) * mmap.PAGESIZE) > shutil.disk_usage(folder).free:
        raise StoreError(
            f"{folder} has no room for {height:,} dense rows of {width:,}; use data(sparse=True)"
        )
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    file.truncate(max(1, size))
    out, sizes = np.memmap(file, dtype, "r+", shape=rows.shape), rows.sizes().numpy()
    for part in runs_of_rows(ptr.numpy()):
        entries = slice(int(ptr[part.start]), int(ptr[part.stop]))
        own = np.arange(part.start, part.stop).repeat(sizes[part])
        out[own, columns[entries].numpy()] = rows.values[entries].numpy()
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    array = np.frombuffer(pages, dtype).reshape(rows.shape)
    weakref.finalize(array, file.close)
    return Mapped(file, 0, listed(array))


def listed(array: Array) -> Array:
    """The same array, which `stored_array_at` now finds."""
    _ARRAYS_BY_ADDRESS[array.ctypes.data] = array
    return array


def is_any_store_open() -> bool:
    return bool(_ARRAYS_BY_ADDRESS)


def stored_array_at(address: int) -> Array | None:
    """The array of a store that starts there. Holding it keeps those pages mapped, whatever
    becomes of the tensors that show them. Unless it is writeable, they never change."""
    return _ARRAYS_BY_ADDRESS.get(address)


def note_stored_edges(edge_index: Tensor, stored: StoredEdges) -> None:
    _PLACES[edge_index] = stored


def mapped_graph(edge_index: object, nodes: int) -> _native.SamplingGraph | None:
    """A store's edges are sampled from its file, unless they have been changed."""
    if not isinstance(edge_index, Tensor) or edge_index not in _PLACES:
        return None
    path, ptr, mapped = _PLACES[edge_index]
    stored = read_only(mapped.array)
    if len(ptr) != nodes + 1 or not edge_index.is_cpu:
        return None
    # Compared, since a tensor's version misses writes through NumPy and in inference mode.
    if edge_index.data_ptr() != stored.data_ptr() and not torch.equal(edge_index, stored):
        return None
    try:
        return _native.mapped_graph(ptr, mapped.file.fileno(), mapped.offset, stored.shape[1])
    except (IndexError, ValueError) as error:
        raise StoreError(f"{path} has a damaged edge_index or ptr ({error})") from None
