"""A graph on disk."""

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
from edgewise.store.folder import Array, StoreError
from edgewise.store.mapping import StoredEdges, copy_on_write, listed, note_stored_edges, read_only
from edgewise.store.rows import Rows, SparseRows
from edgewise.store.splits import TEST, TRAIN, UNUSED, VALIDATION, random_split, split_by_time

if TYPE_CHECKING:
    from pyarrow import LargeStringArray
    from torch_geometric.data import Data

KIND = "edgewise-store"
SPARSE_FEATURES = ("feature_ptr", "feature_columns", "feature_values")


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
        """Of the nodes. One without a label takes no part."""
        labels = self._arrays.get("values")
        is_labelled = self._arrays["labels"] >= 0 if labels is None else ~np.isnan(labels)
        if "split" in self._arrays:
            return np.where(is_labelled, self._arrays["split"], np.int8(UNUSED))
        split = np.full(self.num_nodes, UNUSED, np.int8)
        if "node_times" in self._arrays:
            split[is_labelled] = split_by_time(self._arrays["node_times"][is_labelled])
        else:
            split[is_labelled] = random_split(int(is_labelled.sum()), seed)
        return split

    def _features(self) -> Rows | None:
        """For reading only. A part has only the rows that it holds."""
        arrays = self._arrays
        if "feature_ptr" not in arrays:
            return read_only(arrays["features"]) if "features" in arrays else None
        ptr, columns, values = (read_only(arrays[name]) for name in SPARSE_FEATURES)
        return SparseRows(Pattern(ptr, columns, len(self._manifest["features"] or ())), values)

    def _has_labels(self) -> bool:
        return "labels" in self._arrays or "values" in self._arrays

    def data(self, *, seed: int = 0) -> "Data":
        """PyG's `Data`, with no copy of the features or the edges. Writes stay in this process.

        It has an int32 `edge_index`, and whichever of `x`, `edge_weight`, `y` and the three masks
        the store can give. Without a split of its own, `seed` draws a 60/20/20 one.
        Features that exceed a limit on private memory (`ulimit -d`) are a read-only NumPy array.
        """
        if "partition" in self._manifest:
            raise StoreError(f"{self.path} is one part of a partition, with some features only")
        import_pyg()
        from torch_geometric.data import Data

        data = Data(num_nodes=self.num_nodes)
        data.edge_index = self._edge_index(copy_on_write(self._mapped["edge_index"]))
        for key, name in (("edge_weight", "weights"), ("y", "values"), ("y", "labels")):
            if name in self._mapped:
                data[key] = copy_on_write(self._mapped[name])
        if "features" in self._mapped:
            try:
                data.x = copy_on_write(self._mapped["features"])
            except OSError:  # Such a limit counts every page that could be written.
                data.x = self._arrays["features"]
        if self._has_labels():
            split = torch.from_numpy(self._split(seed))
            for key, part in (("train_mask", TRAIN), ("val_mask", VALIDATION), ("test_mask", TEST)):
                data[key] = split == part
        return data

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, {self.num_nodes:,} nodes, {self.num_edges:,} edges)"
