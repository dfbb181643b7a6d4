"""Graphs that come whole: PyG's data sets, and archives of arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edgewise.ingest.datasets.bundle import Bundle, split_of_parts
from edgewise.ingest.datasets.ogb import from_ogb
from edgewise.ingest.edges.batches import Edges, from_ends
from edgewise.ingest.edges.reading import EDGE_NAMES, WEIGHT_NAMES
from edgewise.ingest.features.arrays import ARRAY_NAMES
from edgewise.ingest.files import InputError, Scratch
from edgewise.ingest.limits import check_nodes
from edgewise.ingest.numpy_files import Archive
from edgewise.ingest.options import Options
from edgewise.store.splits import TRAIN

if TYPE_CHECKING:
    from torch_geometric.data import Data

_MASKS = [
    [f"{part}_{noun}" for part in parts for noun in ("mask", "masks")]
    for parts in (["train"], ["val", "valid"], ["test"])
]


def from_archive(path: Path, listed: Edges, scratch: Scratch) -> Bundle:
    archive = Archive(path, scratch)
    labels, split = archive.find("y", "labels", "node_labels"), None
    if labels is not None and labels.ndim > 0:
        check_nodes(path, len(labels))
        masks = [archive.find(*names) for names in _MASKS]
        if masks[TRAIN] is None and any(mask is not None for mask in masks):
            raise InputError(f"{path} holds nodes out, but has no train_mask; add it")
        split = split_of_parts(path, len(labels), [None if m is None else m != 0 for m in masks])
    features = archive.find(*ARRAY_NAMES)
    if unused := archive.others(*EDGE_NAMES, *WEIGHT_NAMES):
        listed = listed._replace(description=f"{listed.description}; not using {', '.join(unused)}")
    return Bundle(path, listed, features, labels, split)


def _from_graphs(path: Path, graphs: Sequence["Data"]) -> Bundle:
    ptr = np.cumsum([0, *(graph.num_nodes for graph in graphs)])
    ends = np.hstack([g.edge_index.numpy() + n for g, n in zip(graphs, ptr[:-1], strict=True)])
    features, labels = (np.concatenate([graph[key].numpy() for graph in graphs]) for key in "xy")
    listed = from_ends(path, list(ends), None, int(ptr[-1]))._replace(description="from PyG")
    return Bundle(path, listed, features, labels, graph_ptr=ptr)


def from_dataset(options: Options, scratch: Scratch) -> Bundle:
    name = str(options.dataset)
    columns = options.source, options.target, options.weight, options.edge_split
    if options.nodes or options.features or options.adjacency or any(columns):
        raise InputError("--dataset comes whole, so it takes no other files and no columns")
    if options.bipartite:
        raise InputError(f"{name} has one set of ids, so it cannot be --bipartite")
    if name.lower().startswith("ogb"):
        return from_ogb(options, scratch)
    from edgewise.pyg.datasets import load_graphs

    path, (graph, *others) = Path(name), load_graphs(name, options.root)
    if others:
        return _from_graphs(path, [graph, *others])
    masks = [graph.get(mask) for mask in ("train_mask", "val_mask", "test_mask")]
    listed = from_ends(path, list(graph.edge_index.numpy()), None, graph.num_nodes)._replace(
        description="from PyG"
    )
    split = split_of_parts(path, graph.num_nodes, masks)
    return Bundle(path, listed, graph.x.numpy(), graph.y.numpy(), split)
