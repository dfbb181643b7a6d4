"""The public data sets if they are under EDGEWISE_DATA, or else generated data of their shape."""

import csv
import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch_geometric import datasets
from torch_geometric.data import HeteroData

from common import generated

# Nodes, edges, words in the vocabulary, words in a paper, and classes.
_CITATIONS = {"Cora": (2708, 10_556, 1433, 18, 7), "CiteSeer": (3327, 9104, 3703, 32, 6)}
# Graphs, mean nodes, mean degree, and kinds of node and of edge.
_SMALL_GRAPHS = {"MUTAG": (188, 18, 2.1, 7, 4), "PROTEINS": (1113, 39, 4.1, 3, 0)}


def _real(relative):
    root = os.environ.get("EDGEWISE_DATA")
    if root and Path(root, relative).is_dir():
        print(f"data: {Path(relative).name}")
        return Path(root, relative)
    return None


def _from_copy(folder, family, *names, **options):
    """PyG writes beside the raw files, and would download any that are missing."""
    missing = FileNotFoundError(f"{folder} lacks some of its raw files")
    with tempfile.TemporaryDirectory() as root:
        for file in (folder / "raw").rglob("*.*"):
            copy = Path(root, *names, file.relative_to(folder))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        with patch.object(family, "download", side_effect=missing):
            return family(root, *names, **options)


def citations(name):
    if folder := _real(f"Planetoid/{name}"):
        return _from_copy(folder, datasets.Planetoid, name)[0]
    return generated.papers(*_CITATIONS[name])


def small_graphs(name):
    if folder := _real(f"TUDataset/{name}"):
        return _from_copy(folder, datasets.TUDataset, name)
    return generated.labelled_graphs(*_SMALL_GRAPHS[name])


def shapes(transform):
    """One mesh for each of 40 classes."""
    if folder := _real("GeometricShapes"):
        return _from_copy(folder, datasets.GeometricShapes, transform=transform)
    return generated.meshes(40, transform)


def _rows(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.reader(lines))[1:]


def _read_movie_lens(folder):
    movies, ratings = _rows(folder / "movies.csv"), np.array(_rows(folder / "ratings.csv"), float)
    listed = [genres.split("|") for _, _, genres in movies]
    names = sorted(set().union(*listed))
    genres = np.array([[name in each for name in names] for each in listed], np.float32)
    user = np.unique(ratings[:, 0], return_inverse=True)[1]
    movie = np.searchsorted([int(row[0]) for row in movies], ratings[:, 1])
    return np.stack([user, movie]), ratings[:, 2], genres


def movie_ratings():
    if folder := _real("MovieLens"):
        pairs, stars, genres = _read_movie_lens(folder / "raw" / "ml-latest-small")
    else:
        pairs, stars, genres = generated.ratings(610, 9742, 100_836, 20)
    data = HeteroData()
    data["user"].num_nodes = int(pairs[0].max()) + 1
    data["movie"].x = torch.from_numpy(genres)
    data["user", "rates", "movie"].edge_index = torch.from_numpy(pairs)
    data["user", "rates", "movie"].edge_label = torch.from_numpy(stars).float()
    return data


# The originals of these would take hours, so they keep only the widths and the mean degree.
def like_arxiv(nodes):
    return generated.embedded_nodes(nodes, degree=14, features=128, classes=40, train_share=0.54)


def like_products(nodes):
    return generated.embedded_nodes(
        nodes, degree=50, features=100, classes=47, train_share=0.08, signal=3
    )


def like_flickr(nodes):
    return generated.embedded_nodes(nodes, degree=10, features=500, classes=7, train_share=0.5)


def like_zinc(graphs):
    return generated.molecules(graphs, atom_kinds=28, bond_kinds=4)


def like_mnist(images):
    return generated.images(images, classes=10)
