"""PyG's data sets by name, each with one split, and a generated graph."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from edgewise.pyg.datasets import load_graphs
from edgewise.store.splits import random_parts


class Split(NamedTuple):
    train: Tensor
    validation: Tensor
    test: Tensor


class Task(NamedTuple):
    """The nodes of one graph to classify, or else many graphs."""

    graphs: list[Data]
    split: Split
    classes: int
    split_origin: str


def _task_of(graphs: list[Data], seed: int) -> Task:
    labels = torch.cat([graph.y for graph in graphs])
    classes, first = int(labels.max()) + 1, graphs[0]
    if "train_mask" not in first:
        split = Split(*random_parts(len(labels), seed))
        return Task(graphs, split, classes, "a seeded 60/20/20 split")
    masks = first.train_mask, first.val_mask, first.test_mask
    split = Split(*(mask.reshape(len(mask), -1)[:, 0].nonzero()[:, 0] for mask in masks))
    return Task(
        graphs, split, classes, "its own split" if first.train_mask.ndim == 1 else "its first split"
    )


def load(name: str, root: str, seed: int) -> Task:
    return _task_of(load_graphs(name, root), seed)


def generate(nodes: int, edges: int, features: int, classes: int, seed: int) -> Task:
    """Communities whose members' features are too noisy to classify without their neighbours."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(nodes) % classes
    sources, anywhere = torch.randint(nodes - nodes % classes, (2, edges // 2), generator=generator)
    fellows = anywhere - labels[anywhere] + labels[sources]
    targets = torch.where(torch.rand(edges // 2, generator=generator) < 0.5, fellows, anywhere)
    centres = torch.randn(classes, features, generator=generator) / features**0.5
    x = centres[labels] + torch.randn(nodes, features, generator=generator)
    edge_index = torch.stack([torch.cat([sources, targets]), torch.cat([targets, sources])])
    return _task_of([Data(x=x, edge_index=edge_index, y=labels)], seed)
