"""A graph on disk."""

import errno
import warnings
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from edgewise.compat import import_pyg
from edgewise.ops.sparse.pattern import Pattern
from edgewise.store import folder
from edgewise.store.folder import Array, Mapped, StoreError
from edgewise.store.manifest import KIND
from edgewise.store.mapping import (
    StoredEdges,
    copy_on_write,
    listed,
    mapped_copy,
    note_stored_edges,
    read_only,
)
from edgewise.store.rows import Rows, SparseRows, are_offsets, are_well_formed
from edgewise.store.splits import TEST, TRAIN, VALIDATION, split_of_nodes

if TYPE_CHECKING:
    from pyarrow import LargeStringArray
    from torch_geometric.data import Data

SPARSE_FEATURES = ("feature_ptr", "feature_columns", "feature_values")
_KEYS_IN_DATA = {
    "weights": "edge_weight",
    "values": "y",
    "labels": "y",
    "graph_labels": "y",
    "graph_ptr": "ptr",
    "node_times": "time",
    "edge_times": "edge_time",
}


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
        self._arrays = {name: listed(mapped.array) for name, mapped in self._mapped.items()}
        self._check_shapes()

    def _check_shapes(self) -> None:
        """Another program may have written it, with true checksums."""
        arrays = self._arrays

        def check(name: str, kinds: str, shape: tuple[int | None, ...]) -> None:
            array = arrays.get(name, np.empty((), object))
            if array.dtype.str[1:] not in kinds.split() or not (
                array.ndim == len(shape)
                and all(n in (None, size) for n, size in zip(shape, array.shape, strict=True))
            ):
                raise StoreError(f"{self.path}: {name} is missing, or has the wrong type or shape")

        check("ptr", "i8", (None,))
        check("edge_index", "i4", (2, None))
        nodes, edges = len(arrays["ptr"]) - 1, self.num_edges
        check("id_ends", "i8", (nodes + 1,))
        check("id_text", "u1", (None,))
        optional: dict[str, tuple[str, tuple[int | None, ...]]] = {
            "features": ("f2 f4", (None if "partition" in self._manifest else nodes, None)),
            "weights": ("f4", (edges,)),
            "edge_split": ("i1", (edges,)),
            "labels": ("i8", (nodes,)),
            "values": ("f4", (nodes,)),
            "split": ("i1", (nodes,)),
            "edge_times": ("i8 f8", (edges,)),
            "node_times": ("i8 f8", (nodes,)),
            "graph_ptr": ("i8", (None,)),
            "graph_labels": ("i8", (len(arrays.get("graph_ptr", ())) - 1,)),
            "owners": ("i4", (nodes,)),
            "feature_rows": ("i4", (nodes,)),
        }
        for name in optional.keys() & arrays.keys():
            check(name, *optional[name])
        names = self._manifest.get("features")
        width = len(names) if isinstance(names, list) else None
        if not arrays.keys().isdisjoint(SPARSE_FEATURES):
            check("feature_ptr", "i8", (None if "partition" in self._manifest else nodes + 1,))
            check("feature_columns", "i4", (None,))
            check("feature_values", "f4", arrays["feature_columns"].shape)
            if not are_well_formed(arrays["feature_ptr"], arrays["feature_columns"], width or 0):
                raise StoreError(f"{self.path} has a damaged feature_ptr or feature_columns")
        if "feature_statistics" in arrays:
            check("feature_statistics", "f4", (2, width))
        if "graph_ptr" in arrays and not are_offsets(arrays["graph_ptr"], nodes):
            raise StoreError(f"{self.path} has a damaged graph_ptr")
        if not 0 <= self._manifest.get("kinds", {"sources": 0})["sources"] <= nodes:
            raise StoreError(f"{self.path} has more nodes of the first kind than in all")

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

    @property
    def kinds(self) -> list[tuple[str, range]] | None:
        """In a bipartite graph, each end's name and the numbers of its nodes."""
        kinds = self._manifest.get("kinds")
        if kinds is None:
            return None
        spans = range(kinds["sources"]), range(kinds["sources"], self.num_nodes)
        return list(zip(kinds["names"], spans, strict=True))

    @cached_property
    def ids(self) -> "LargeStringArray":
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
        stored = StoredEdges(self.path, self._arrays["ptr"], self._mapped["edge_index"])
        note_stored_edges(edges, stored)
        return edges

    def _split(self, seed: int) -> Array:
        return split_of_nodes(self._arrays, seed)

    def _features(self) -> Rows | None:
        """For reading only. A part has only the rows that it holds."""
        arrays = self._arrays
        if "feature_ptr" not in arrays:
            return read_only(arrays["features"]) if "features" in arrays else None
        ptr, columns, values = (read_only(arrays[name]) for name in SPARSE_FEATURES)
        return SparseRows(Pattern(ptr, columns, len(self._manifest["features"] or ())), values)

    def _has_labels(self) -> bool:
        return "labels" in self._arrays or "values" in self._arrays

    @cached_property
    def _dense_features(self) -> Mapped:
        features = self._features()
        if not isinstance(features, SparseRows):
            return self._mapped["features"]
        dtype = self._manifest["encoding"]["dtype"] if "encoding" in self._manifest else "float32"
        return mapped_copy(features, np.dtype(dtype), self.path)

    def _x(self, sparse: bool) -> Tensor | Array | None:
        features = self._features()
        if features is None:
            return None
        if not sparse:
            try:
                return copy_on_write(self._dense_features)
            except OSError as error:  # A limit on private memory counts every writable page.
                if error.errno != errno.ENOMEM:
                    raise
                return self._dense_features.array
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
            if isinstance(features, Tensor):
                return features.float().to_sparse_csr()
            ptr, columns, values = (copy_on_write(self._mapped[name]) for name in SPARSE_FEATURES)
            return torch.sparse_csr_tensor(ptr, columns.long(), values, features.shape)

    def data(self, *, seed: int = 0, sparse: bool = False) -> "Data":
        """PyG's `Data`, with no copy of dense features or the edges. Writes stay in this process.

        It has an int32 `edge_index`, and whichever of `x`, `edge_weight`, `y`, the three masks,
        `time`, `edge_time`, `batch` and `ptr` the store can give.
        Features that exceed a limit on private memory (`ulimit -d`) are a read-only NumPy array.

        Args:
            seed: draws a 60/20/20 split, unless the store has one or its nodes have times.
            sparse: give `x` as a float32 CSR tensor. Otherwise sparse features are written out
                to a temporary file, which is mapped.
        """
        if "partition" in self._manifest:
            raise StoreError(f"{self.path} is one part of a partition, with some features only")
        import_pyg()
        from torch_geometric.data import Data

        data = Data(num_nodes=self.num_nodes)
        data.edge_index = self._edge_index(copy_on_write(self._mapped["edge_index"]))
        for name, key in _KEYS_IN_DATA.items():
            if name in self._mapped:
                data[key] = copy_on_write(self._mapped[name])
        if "graph_ptr" in self._mapped:
            data.batch = torch.repeat_interleave(data.ptr.diff())
        data.x = self._x(sparse)
        if self._has_labels():
            split = torch.from_numpy(self._split(seed))
            for key, part in (("train_mask", TRAIN), ("val_mask", VALIDATION), ("test_mask", TEST)):
                data[key] = split == part
        return data

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, {self.num_nodes:,} nodes, {self.num_edges:,} edges)"
