"""The benchmark graphs, each saved once as `edges` ([2, E], in its natural order) and `nodes`."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from message_cases import name_and_share
from scipy.spatial import KDTree


def _symmetrised(edges):
    nodes = edges.max() + 1
    keys = np.unique(np.concatenate([edges[0] * nodes + edges[1], edges[1] * nodes + edges[0]]))
    return np.stack(np.divmod(keys, nodes))


def _mutual_pairs(path, scratch):
    return {"edges": _symmetrised(np.loadtxt(path, delimiter=",", skiprows=1, dtype=np.int64).T)}


def _sparse_matrix(path, scratch):
    return {"edges": np.stack(scipy.sparse.load_npz(path).nonzero()).astype(np.int64)}


def _slashdot(path, scratch):
    return {"edges": np.loadtxt(path, dtype=np.int64).T}


def _tolokers(path, scratch):
    return {"edges": _symmetrised(np.load(path)["edges"].T)}


def _through_pyg(family, path, scratch):
    from stock_pyg import import_pyg

    import_pyg()
    from torch_geometric import datasets
    from torch_geometric.data import Batch

    # PyG writes beside the raw files, so it gets a copy.
    shutil.copytree(path, scratch / path.name, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in [scratch / path.name, *(scratch / path.name).rglob("*/")]:
        folder.chmod(0o755)
    whole = Batch.from_data_list(list(getattr(datasets, family)(str(scratch), path.name)))
    return {"edges": whole.edge_index.numpy(), "ptr": whole.ptr.numpy()}


def _ogb(path, scratch):
    return {"edges": _symmetrised(np.loadtxt(path, delimiter=",", dtype=np.int64).T)}


# Where each real graph lies under EDGEWISE_DATA, and its reader.
REAL = {
    "cora": ("Planetoid/Cora", partial(_through_pyg, "Planetoid")),
    "mutag": ("TUDataset/MUTAG", partial(_through_pyg, "TUDataset")),
    "facebook": ("FacebookPagePage/facebook_edges.csv", _mutual_pairs),
    "github": ("GitHub/git_edges.csv", _mutual_pairs),
    "slashdot": ("SNAP/soc-slashdot0922/raw/soc-Slashdot0902.txt.gz", _slashdot),
    "tolokers": ("Heterophilous/tolokers/raw/tolokers.npz", _tolokers),
    "gowalla": ("Gowalla/s_adj_mat.npz", _sparse_matrix),
    "ogbn-arxiv": ("ogbn_arxiv/raw/edge.csv.gz", _ogb),
    "ogbn-products": ("ogbn_products/raw/edge.csv.gz", _ogb),
    "reddit": ("Reddit/raw/reddit_graph.npz", _sparse_matrix),
}


def _skewed(nodes, edges, share=1):
    nodes, edges = round(nodes * share), round(edges * share)
    random = np.random.default_rng(0)
    odds = (np.arange(nodes) + max(10, nodes / 20_000)) ** -0.6
    counts = random.multinomial(edges, odds / odds.sum(), size=2)
    ids = random.permutation(nodes)
    return {
        "edges": np.stack([random.permutation(ids.repeat(end)) for end in counts]),
        "nodes": nodes,
    }


def _communities(nodes, edges, members=1000):
    """Nine edges in ten stay within a community. Ids are shuffled, so that hides the locality."""
    random = np.random.default_rng(0)
    sources, anywhere = random.integers(nodes, size=(2, edges))
    fellows = sources - sources % members + anywhere % members
    targets = np.where(random.random(edges) < 0.9, fellows, anywhere)
    return {"edges": random.permutation(nodes)[np.stack([sources, targets])], "nodes": nodes}


def _side_by_side(graphs):
    """A batch of (positions, edges) pairs."""
    positions, edges = zip(*graphs, strict=True)
    sizes = list(map(len, positions))
    firsts = np.cumsum(sizes) - sizes
    return {
        "edges": np.hstack([each + first for each, first in zip(edges, firsts, strict=True)]),
        "nodes": sum(sizes),
        "pos": np.vstack(positions).astype(np.float32),
        "batch": np.arange(len(sizes)).repeat(sizes),
    }


def _ellipsoids(share):
    """32 clouds of 1,024 points, on surfaces about as large as those of normalised meshes."""
    random = np.random.default_rng(0)
    points = random.standard_normal((max(1, round(32 * share)), 1024, 3))
    axes = random.uniform(0.3, 1, (len(points), 1, 3))
    return points / np.linalg.norm(points, axis=2, keepdims=True) * axes


def _nearest(share=1):
    def graph(points):
        sources = KDTree(points).query(points, 20)[1]
        return points, np.stack([sources.ravel(), np.arange(len(points)).repeat(20)])

    return _side_by_side(map(graph, _ellipsoids(share)))


def _balls(share=1):
    """Half of the points hear from at most 64 within 0.2. Those centres are numbered first."""

    def graph(points):
        found = KDTree(points).query(points[::2], 64, distance_upper_bound=0.2)[1]
        centres, ranks = np.nonzero(found < len(points))
        return points, np.stack([found[centres, ranks], 2 * centres])

    batch = _side_by_side(map(graph, _ellipsoids(share)))
    order = np.argsort(np.arange(batch["nodes"]) % 2, kind="stable")
    edges = np.argsort(order)[batch["edges"]]
    return {"edges": edges, "nodes": batch["nodes"], "pos": batch["pos"][order]}


def _cliques(share=1):
    """256 molecules of QM9's sizes, in which every atom hears from every other."""
    random = np.random.default_rng(0)
    return _side_by_side(
        (random.normal(0, 1.5, (atoms, 3)), np.stack(np.nonzero(1 - np.eye(atoms)))[::-1])
        for atoms in random.integers(12, 25, max(1, round(256 * share)))
    )


def _molecules():
    """32 molecules of ZINC's sizes: chains, with two bonds that close rings."""
    random = np.random.default_rng(0)

    def graph(atoms):
        bonds = np.array([*zip(range(atoms), range(1, atoms), strict=False), (0, 5), (8, 13)]).T
        return random.normal(0, 1.5, (atoms, 3)), _symmetrised(bonds)

    return _side_by_side(map(graph, random.integers(14, 33, 32)))


GENERATED = {
    "nearest": _nearest,
    "balls": _balls,
    "cliques": _cliques,
    "molecules": _molecules,
    "tiny": partial(_skewed, 300, 4000),
    "like-cora": partial(_skewed, 2708, 10_556),
    "mini": partial(_skewed, 16_000, 220_000),
    "small": partial(_skewed, 169_343, 2_315_598),
    "small-x10": partial(_skewed, 1_693_430, 23_155_980),
    "communities": partial(_communities, 200_000, 4_000_000),
    "medium": partial(_skewed, 232_965, 11_461_589),
    "large": partial(_skewed, 1_224_514, 30_929_570),
}


def _bunny():
    file = Path(os.environ.get("EDGEWISE_DATA", "")) / "StanfordBunny" / "bun_zipper.ply"
    if not file.exists():
        return None
    return np.loadtxt(file, np.float32, skiprows=12, max_rows=35_947, usecols=(0, 1, 2))[None]


def _uniform(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


# Each is [clouds, points, dimensions].
CLOUDS = {
    "bunny": _bunny,
    "points-50k": partial(_uniform, 1, 50_000, 3),
    "points-100k": partial(_uniform, 1, 100_000, 3),
    "points-1m": partial(_uniform, 1, 1_000_000, 3),
    "clouds": partial(_uniform, 32, 1024, 3),
    "clouds-64d": partial(_uniform, 32, 1024, 64),
}


def prepare(name, folder):
    """Saves a graph or clouds, and returns (file, nodes, edges); None for absent real data."""
    file = folder / f"{name}.npz"
    folder.mkdir(parents=True, exist_ok=True)
    if name in CLOUDS:
        if (points := CLOUDS[name]()) is None:
            return None
        np.savez(file, points=points, nodes=points[..., 0].size, count=0)
    elif not file.exists():
        whole, share = name_and_share(name)
        if whole in GENERATED:
            arrays = GENERATED[whole]() if share == 1 else GENERATED[whole](share=share)
        else:
            relative, read = REAL[name]
            path = Path(os.environ.get("EDGEWISE_DATA", "")) / relative
            if not path.exists():
                return None
            arrays = read(path, folder)
        edges = arrays["edges"]
        # Cora, which is symmetric, would make no unsorted case.
        if whole in REAL and (np.diff(edges[1]) >= 0).all():
            edges = edges[::-1]
        edges = np.ascontiguousarray(edges)
        nodes = arrays.get("nodes", edges.max() + 1)
        order = np.argsort(edges[1] * nodes + edges[0], kind="stable")
        extras = {"nodes": nodes, "count": edges.shape[1], "by_target": edges[:, order]}
        np.savez(file.with_suffix(".part.npz"), **{**arrays, "edges": edges, **extras})
        file.with_suffix(".part.npz").rename(file)
    with np.load(file) as saved:
        return file, int(saved["nodes"]), int(saved["count"])
