"""Graphs that come whole: PyG's data sets, OGB's folders, and archives of arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow.csv
from numpy.typing import ArrayLike

from edgewise.ingest import edges, files
from edgewise.ingest.features import ARRAY_NAMES
from edgewise.ingest.files import Archive, InputError, Matrix, Scratch
from edgewise.store.folder import Array
from edgewise.store.splits import TRAIN, UNUSED

if TYPE_CHECKING:
    from torch_geometric.data import Data


class Bundle(NamedTuple):
    path: Path
    edges: edges.Edges
    features: "Matrix | None" = None
    labels: Array | None = None
    split: Array | None = None
    graph_ptr: Array | None = None  # With it, the labels are the graphs'.


def _split_of(path: Path, nodes: int, parts: Sequence[ArrayLike | None]) -> Array | None:
    """Each part is a mask, several masks of which the first counts, or a list of nodes."""
    if parts[TRAIN] is None:
        return None
    split = np.full(nodes, UNUSED, np.int8)
    for number, given in enumerate(parts):
        part = np.zeros(nodes, bool) if given is None else np.asarray(given)
        if part.ndim == 2 and part.size:
            part = part[:, 0] if len(part) == nodes else part[0]
        fits = (
            part.shape == (nodes,) if part.dtype == bool else ((part >= 0) & (part < nodes)).all()
        )
        if not fits:
            raise InputError(f"{path}: its split does not fit its {nodes:,} labels")
        split[part] = number
    return split


def from_archive(path: Path, listed: edges.Edges, scratch: Scratch) -> Bundle:
    archive = Archive(path, scratch)
    labels, split = archive.find("y", "labels", "node_labels"), None
    if labels is not None and labels.ndim > 0:
        masks = (archive.find(f"{part}_mask", f"{part}_masks") for part in ("train", "val", "test"))
        split = _split_of(path, len(labels), [None if m is None else m != 0 for m in masks])
    features = archive.find(*ARRAY_NAMES)
    return Bundle(path, listed, features, labels, split)


def _numbers(path: Path, dtype: type[np.int64 | np.float32], scratch: Scratch) -> Array:
    """One of OGB's CSV files, through the disk."""
    spool, width = scratch(path.name.partition(".")[0].replace("-", "_")), 0
    with files.reading(path), spool.open("wb") as file:
        with files.open_bytes(path) as text:
            names = [str(i) for i in range(text.readline().count(b",") + 1)]
        types = dict.fromkeys(names, pyarrow.from_numpy_dtype(dtype))
        batches = pyarrow.csv.open_csv(
            str(path),
            read_options=pyarrow.csv.ReadOptions(column_names=names),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types),
        )
        for batch in batches:
            columns = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
            file.write(np.stack(columns, 1).astype(dtype).data)
            width = len(columns)
    if width == 0:
        raise InputError(f"{path} has no rows")
    return np.memmap(spool, dtype, "r").reshape(-1, width)


def _from_ogb(name: str, root: Path, scratch: Scratch) -> Bundle:
    folder = root / name.lower().replace("-", "_")
    raw = folder / "raw"
    labels: Array | None
    if (raw / "data.npz").is_file():
        archive = Archive(raw / "data.npz", scratch)
        ends, features = list(archive.main("edge_index")), archive.find("node_feat")
        labels = Archive(raw / "node-label.npz", scratch).main("node_label")
    elif (raw / "edge.csv.gz").is_file():
        ends = list(_numbers(raw / "edge.csv.gz", np.int64, scratch).T)
        paths = raw / "node-feat.csv.gz", raw / "node-label.csv.gz"
        features, labels = (
            _numbers(p, np.float32, scratch) if p.is_file() else None for p in paths
        )
    else:
        raise InputError(
            f"{raw} has no edge.csv.gz or data.npz; download {name} with the ogb package"
        )
    parts = [sorted(folder.glob(f"split/*/{part}.csv.gz")) for part in ("train", "valid", "test")]
    split = None
    if labels is not None and all(parts):
        split = _split_of(
            folder, len(labels), [_numbers(found[0], np.int64, scratch)[:, 0] for found in parts]
        )
    counts = raw / "num-node-list.csv.gz"
    ids = range(_numbers(counts, np.int64, scratch)[0, 0]) if counts.is_file() else None
    return Bundle(raw, edges.from_ends(raw, ends, None, ids), features, labels, split)


def _from_graphs(path: Path, graphs: Sequence["Data"]) -> Bundle:
    ptr = np.cumsum([0, *(graph.num_nodes for graph in graphs)])
    ends = np.hstack([g.edge_index.numpy() + n for g, n in zip(graphs, ptr[:-1], strict=True)])
    features, labels = (np.concatenate([graph[key].numpy() for graph in graphs]) for key in "xy")
    listed = edges.from_ends(path, list(ends), None, range(ptr[-1]))
    return Bundle(path, listed, features, labels, graph_ptr=ptr)


def from_dataset(name: str, root: str, scratch: Scratch) -> Bundle:
    if name.lower().startswith(("ogbn-", "ogbl-", "ogbn_", "ogbl_")):
        return _from_ogb(name, Path(root), scratch)
    from edgewise.pyg.datasets import load_graphs

    graph, *others = load_graphs(name, root)
    if others:
        return _from_graphs(Path(name), [graph, *others])
    masks = [graph.get(mask) for mask in ("train_mask", "val_mask", "test_mask")]
    listed = edges.from_ends(
        Path(name), list(graph.edge_index.numpy()), None, range(graph.num_nodes)
    )
    return Bundle(
        Path(name),
        listed,
        graph.x.numpy(),
        graph.y.numpy(),
        _split_of(Path(name), graph.num_nodes, masks),
    )
