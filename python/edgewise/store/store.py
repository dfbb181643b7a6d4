"""A graph on disk."""

import mmap
import sys
import weakref
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from edgewise import _native
from edgewise.store import folder
from edgewise.store.folder import Array, Mapped, StoreError

KIND = "edgewise-store"
TRAIN, VALIDATION, TEST, UNUSED = 0, 1, 2, -1
# Without it, Linux refuses a private mapping that is larger than memory.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
# Where each `edge_index` that a store gave out lies on disk. A copy of one has no such place.
_PLACES = WeakIdKeyDictionary()
_ARRAYS_BY_ADDRESS: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def read_only(array: Array) -> Tensor:
    """For our own use: a write into it would crash."""
    # Shown as writeable, since silencing torch's warning would make every other one repeat.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=interface, base=array)))


def _copy_on_write(mapped: Mapped) -> Tensor:
    pages = mmap.mmap(mapped.file.fileno(), 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    array = np.frombuffer(pages, mapped.array.dtype, offset=mapped.offset)
    return torch.from_numpy(_listed(array.reshape(mapped.array.shape)))


def _listed(array: Array) -> Array:
    _ARRAYS_BY_ADDRESS[array.ctypes.data] = array
    return array


def is_any_store_open() -> bool:
    return bool(_ARRAYS_BY_ADDRESS)


def stored_array_at(address: int) -> Array | None:
    """The array of a store that starts there. Holding it keeps those pages mapped, whatever
    becomes of the tensors that show them. Unless it is writeable, they never change."""
    return _ARRAYS_BY_ADDRESS.get(address)


def mapped_graph(edge_index: Any, nodes: int) -> _native.SamplingGraph | None:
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


def random_parts(count: int, seed: int) -> tuple[Tensor, ...]:
    """60/20/20, each shuffled."""
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed), device="cpu")
    return order.tensor_split([count * 6 // 10, count * 8 // 10])


def random_split(count: int, seed: int) -> Array:
    split = np.empty(count, np.int8)
    for part, members in zip((TRAIN, VALIDATION, TEST), random_parts(count, seed), strict=True):
        split[members.numpy()] = part
    return split


class Store:
    """A graph that `edgewise import` wrote, mapped into memory.

    Args:
        path: its folder.
        verify: read every file once, to test its checksum. Sizes are always tested.
    """

    __module__ = "edgewise"

    def __init__(self, path: str | PathLike[str], *, verify: bool = True) -> None:
        self.path = Path(path)
        self._manifest, self._mapped = folder.read(self.path, KIND, verify)
        self._arrays = {name: _listed(mapped.array) for name, mapped in self._mapped.items()}
        self._check_shapes()

    def _check_shapes(self) -> None:
        """Another program may have written it, with true checksums."""
        arrays = self._arrays

        def check(name: str, kinds: str, *shape: int | None) -> None:
            array = arrays.get(name, np.empty((), object))
            if array.dtype.str[1:] not in kinds.split() or not (
                array.ndim == len(shape)
                and all(n in (None, size) for n, size in zip(shape, array.shape, strict=True))
            ):
                raise StoreError(f"{self.path}: {name} is missing, or has the wrong type or shape")

        check("ptr", "i8", None)
        check("edge_index", "i4", 2, None)
        nodes, edges = len(arrays["ptr"]) - 1, self.num_edges
        check("id_ends", "i8", nodes + 1)
        check("id_text", "u1", None)
        optional: dict[str, tuple[Any, ...]] = {
            "features": ("f2 f4", None if "partition" in self._manifest else nodes, None),
            "weights": ("f4", edges),
            "edge_split": ("i1", edges),
            "labels": ("i8", nodes),
            "values": ("f4", nodes),
            "split": ("i1", nodes),
            "owners": ("i4", nodes),
            "feature_rows": ("i4", nodes),
        }
        for name in optional.keys() & arrays.keys():
            check(name, *optional[name])

    @property
    def num_nodes(self) -> int:
        """The number of nodes, labelled or not."""
        return len(self._arrays["ptr"]) - 1

    @property
    def num_edges(self) -> int:
        """An undirected edge counts in both directions."""
        return self._arrays["edge_index"].shape[1]

    @property
    def classes(self) -> list[str] | None:
        """The name of each number in `y`."""
        return self._manifest.get("classes")

    @cached_property
    def ids(self) -> Any:
        """Each node's id as it was written, as a pyarrow array."""
        import pyarrow as pa

        buffers = (pa.py_buffer(self._arrays[name]) for name in ("id_ends", "id_text"))
        try:
            ids = pa.LargeStringArray.from_buffers(self.num_nodes, *buffers)
            ids.validate(full=True)
        except pa.ArrowException as error:
            raise StoreError(f"{self.path} has a damaged id_ends or id_text ({error})") from None
        return ids

    def _edge_index(self, edges: Tensor) -> Tensor:
        _PLACES[edges] = self.path, self._arrays["ptr"], self._mapped["edge_index"]
        return edges

    def _split(self, seed: int) -> Array:
        """Of the nodes. One without a label takes no part."""
        labels = self._arrays.get("values")
        is_labelled = self._arrays["labels"] >= 0 if labels is None else ~np.isnan(labels)
        if "split" in self._arrays:
            return np.where(is_labelled, self._arrays["split"], np.int8(UNUSED))
        split = np.full(self.num_nodes, UNUSED, np.int8)
        split[is_labelled] = random_split(int(is_labelled.sum()), seed)
        return split

    def _has_labels(self) -> bool:
        return "labels" in self._arrays or "values" in self._arrays

    def data(self, *, seed: int = 0) -> Any:
        """PyG's `Data`, with no copy of the features or the edges. Writes stay in this process.

        It has an int32 `edge_index`, and whichever of `x`, `edge_weight`, `y` and the three masks
        the store can give. Without a split of its own, `seed` draws a 60/20/20 one.
        Features that exceed a limit on private memory (`ulimit -d`) are a read-only NumPy array.
        """
        from edgewise.compat import import_pyg

        if "partition" in self._manifest:
            raise StoreError(f"{self.path} is one part of a partition, with some features only")
        import_pyg()
        from torch_geometric.data import Data

        data = Data(num_nodes=self.num_nodes)
        data.edge_index = self._edge_index(_copy_on_write(self._mapped["edge_index"]))
        for key, name in (("edge_weight", "weights"), ("y", "values"), ("y", "labels")):
            if name in self._mapped:
                data[key] = _copy_on_write(self._mapped[name])
        if "features" in self._mapped:
            try:
                data.x = _copy_on_write(self._mapped["features"])
            except OSError:  # Such a limit counts every page that could be written.
                data.x = self._arrays["features"]
        if self._has_labels():
            split = torch.from_numpy(self._split(seed))
            data.train_mask, data.val_mask, data.test_mask = (split == i for i in range(3))
        return data

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, {self.num_nodes:,} nodes, {self.num_edges:,} edges)"
