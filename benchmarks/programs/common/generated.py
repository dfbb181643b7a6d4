"""Data that a model can learn from. It is drawn by NumPy, and is the same whatever the seed."""

import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset


class Graphs(InMemoryDataset):
    def __init__(self, graphs, transform=None):
        super().__init__(transform=transform)
        self.data, self.slices = self.collate(graphs)


def _both_ways(sources, targets, nodes):
    """Sorted by source, without loops or duplicates, as PyG's data sets are."""
    keys = np.concatenate([sources * nodes + targets, targets * nodes + sources])
    keys.sort()
    edges = np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], nodes))
    return torch.from_numpy(edges[:, edges[0] != edges[1]].copy())


def _skewed(random, choices, count):
    odds = (np.arange(choices) + 10.0) ** -0.6
    return random.permutation(
        np.arange(choices).repeat(random.multinomial(count, odds / sum(odds)))
    )


def _communities(random, nodes, edges, classes):
    """Skewed degrees and shuffled ids. Seven edges in ten stay in a community of one class."""
    groups = classes * max(1, nodes // classes // 300)
    sources, anywhere = (_skewed(random, nodes - nodes % groups, edges // 2) for _ in range(2))
    fellows = anywhere - anywhere % groups + sources % groups
    targets = np.where(random.random(len(sources)) < 0.7, fellows, anywhere)
    ids = random.permutation(nodes)
    return _both_ways(ids[sources], ids[targets], nodes), ids.argsort() % classes


def _with_split(x, edge_index, y, train, test):
    position = torch.arange(len(y))
    return Data(
        x=torch.from_numpy(x),
        edge_index=edge_index,
        y=torch.from_numpy(y),
        train_mask=position < train,
        val_mask=(position >= train) & (position < len(y) - test),
        test_mask=position >= len(y) - test,
    )


def embedded_nodes(nodes, degree, features, classes, train_share, signal=2):
    """Dense features, too noisy to tell a node's class without its neighbours."""
    random = np.random.default_rng(0)
    edge_index, y = _communities(random, nodes, nodes * degree, classes)
    centres = random.standard_normal((classes, features), np.float32) * (signal / features**0.5)
    x = centres[y] + random.standard_normal((nodes, features), np.float32)
    return _with_split(x, edge_index, y, int(nodes * train_share), nodes // 4)


def papers(nodes, edges, vocabulary, words, classes):
    """Bags of words, of which a quarter are among 15 that are typical of the paper's class."""
    random = np.random.default_rng(0)
    edge_index, y = _communities(random, nodes, edges, classes)
    common = random.integers(vocabulary, size=(nodes, words))
    typical = common % 15 * classes + y[:, None]
    x = np.zeros((nodes, vocabulary), np.float32)
    np.put_along_axis(x, np.where(random.random(common.shape) < 0.25, typical, common), 1, axis=1)
    return _with_split(x, edge_index, y, 20 * classes, 1000)


def _chain_with_rings(random, mean_nodes, degree):
    nodes = 4 + int(random.gamma(4, (mean_nodes - 3.5) / 4))
    chain = np.arange(1, nodes)
    closing = random.integers(3, nodes, size=round(nodes * (degree / 2 - 1)) + 1)
    partners = np.maximum(closing - random.integers(2, 8, size=len(closing)), 0)
    return nodes, _both_ways(np.r_[chain, closing], np.r_[chain - 1, partners], nodes)


def labelled_graphs(count, mean_nodes, degree, node_kinds, edge_kinds):
    """One-hot features. In the second of two classes, nodes of the first kind are commoner."""
    random, graphs = np.random.default_rng(0), []
    for label in random.integers(2, size=count).tolist():
        nodes, edge_index = _chain_with_rings(random, mean_nodes, degree)
        kinds = random.integers(node_kinds, size=nodes) * (random.random(nodes) > 0.3 * label)
        graph = Data(x=torch.eye(node_kinds)[kinds], edge_index=edge_index, y=torch.tensor([label]))
        if edge_kinds:
            graph.edge_attr = torch.eye(edge_kinds)[edge_index.sum(0) % edge_kinds]
        graphs.append(graph)
    return Graphs(graphs)


def molecules(count, atom_kinds, bond_kinds):
    """Sized like ZINC's. The target sums, over bonds, a term of the bond and one of its atoms."""
    random, graphs = np.random.default_rng(0), []
    atom_terms, bond_terms = random.normal(size=atom_kinds), random.normal(1, 1, bond_kinds)
    for _ in range(count):
        nodes, edge_index = _chain_with_rings(random, 23, 2.1)
        sources, targets = edge_index.numpy()
        atoms, halves = random.integers([[atom_kinds], [bond_kinds]], size=(2, nodes))
        bonds = (halves[sources] + halves[targets]) % bond_kinds
        y = torch.tensor([atom_terms[atoms[sources]] @ bond_terms[bonds] / 10], dtype=torch.float)
        graphs.append(Data(torch.tensor(atoms), edge_index, torch.tensor(bonds), y))
    return Graphs(graphs)


def meshes(classes, transform):
    """For each class, one surface of triangles between a few corners."""
    random, shapes = np.random.default_rng(0), []
    for label in range(classes):
        corners = random.uniform(-1, 1, (8, 3)) * random.uniform(0.1, 1, 3)
        face = torch.tensor(random.random((8, 280)).argsort(axis=0)[:3])
        shapes.append(Data(pos=torch.tensor(corners).float(), face=face, y=torch.tensor([label])))
    return Graphs(shapes, transform)


def ratings(users, movies, count, genres):
    """Who rated what, the ratings, and each movie's genres. Each user has favourite genres."""
    random = np.random.default_rng(0)
    kinds = (random.random((movies, genres)) < 0.11).astype(np.float32)
    user = np.sort(random.permutation(users)[_skewed(random, users, count)])
    movie = random.permutation(movies)[_skewed(random, movies, count)]
    tastes = random.normal(0, 0.3, (users, genres)) + random.normal(0, 0.3, genres)
    liking = random.normal(3.5, 0.4, users)[user] + (tastes[user] * kinds[movie]).sum(1)
    stars = (np.round(2 * random.normal(liking, 0.6)) / 2).clip(0.5, 5)
    return np.stack([user, movie]), stars, kinds


def images(count, classes):
    """Sized like MNIST's: a coarse pattern for each class, under noise."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=count)
    patterns = random.standard_normal((classes, 1, 7, 7), np.float32).repeat(4, 2).repeat(4, 3)
    pixels = 0.3 * patterns[labels] + random.standard_normal((count, 1, 28, 28), np.float32)
    return torch.from_numpy(pixels), torch.from_numpy(labels)
