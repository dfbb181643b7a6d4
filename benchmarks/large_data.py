"""The data of programs/large/: a graph of workloads.py, with features that tell a node's class."""

from typing import NamedTuple

import numpy as np
import workloads


class Shape(NamedTuple):
    graph: str
    features: int
    classes: int
    is_undirected: bool = False


SHAPES = {
    "products": Shape("large", 100, 47),
    "reddit": Shape("medium", 602, 41),
    # On a directed graph, DGL's GCN and PyG's normalise differently.
    "arxiv": Shape("small", 128, 40, is_undirected=True),
}


def _half_both_ways(edges):
    half = edges[:, : edges.shape[1] // 2]
    half = half[:, half[0] != half[1]]
    return np.concatenate([half, half[::-1]], axis=1)


def prepare(name, root, graph=None):
    """The folder of a data set, which is generated once. `graph` replaces the usual one."""
    shape = SHAPES[name]
    graph = graph or shape.graph
    folder = root / f"{name}-{graph}"
    if folder.exists():
        return folder
    generated, random = workloads.GENERATED[graph](), np.random.default_rng(0)
    edges = _half_both_ways(generated["edges"]) if shape.is_undirected else generated["edges"]
    y = random.integers(shape.classes, size=generated["nodes"])
    x = random.standard_normal((len(y), shape.features), np.float32)
    x += (random.standard_normal((shape.classes, shape.features), np.float32) / 4)[y]
    unfinished = folder.with_suffix(".part")
    unfinished.mkdir(parents=True, exist_ok=True)
    for field, array in {"edge_index": np.ascontiguousarray(edges), "x": x, "y": y}.items():
        np.save(unfinished / f"{field}.npy", array)
    return unfinished.rename(folder)
