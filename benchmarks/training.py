"""The training step that every contender runs, from the same weights and data."""

from itertools import pairwise

import numpy as np
import torch
from case import random_values
from torch.nn.functional import cross_entropy

WIDTHS = {"cora": (1433, 16, 7), "mutag": (7, 64, 64, 2)}
DEFAULT_WIDTHS = (128, 64, 64, 40)
MOLECULES_PER_BATCH = 32
HEADS = 4


class Network(torch.nn.Module):
    """`make_layer(inputs, outputs, first, second)` gets two [outputs, inputs] weights."""

    def __init__(self, case, make_layer):
        super().__init__()
        self.widths = WIDTHS.get(case.graph.name, DEFAULT_WIDTHS)
        self.layers = torch.nn.ModuleList()
        for inputs, outputs in pairwise(self.widths):
            weights = [random_values(outputs, inputs, seed=seed) / inputs for seed in (3, 4)]
            self.layers.append(make_layer(inputs, outputs, *weights))
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                torch.nn.init.zeros_(parameter)

    def forward(self, x, convolve):
        for depth, layer in enumerate(self.layers):
            x = convolve(layer, x.relu() if depth else x)
        return x


def attention_vectors(outputs):
    """Two [1, heads, columns] vectors."""
    return random_values(2, 1, HEADS, outputs // HEADS, seed=5) / 4


def with_loops(nodes, edges):
    return torch.cat([edges[:, edges[0] != edges[1]], torch.arange(nodes).repeat(2, 1)], 1)


def batches(case):
    """(nodes, edge_index) for each step: the whole graph, or runs of small graphs."""
    graph = case.graph
    starts = graph.saved["ptr"] if graph.name == "mutag" else np.array([0, graph.nodes])
    for first, last in pairwise(np.unique([*starts[::MOLECULES_PER_BATCH], starts[-1]]).tolist()):
        inside = (graph.edges[0] >= first) & (graph.edges[0] < last)
        yield last - first, graph.edges[:, inside] - first


def training_run(case, network, prepare, forward=None):
    """`prepare(nodes, edge_index)` gives a batch's `convolve(layer, x)`. The run returns scores.

    A mini-batch is new at each step, so it is prepared within the run.
    """
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    steps = [
        (random_values(nodes, network.widths[0]), torch.arange(nodes) % network.widths[-1], edges)
        for nodes, edges in batches(case)
    ]
    whole = prepare(len(steps[0][0]), steps[0][2]) if len(steps) == 1 else None

    def run():
        for x, labels, edges in steps:
            optimizer.zero_grad()
            scores = (forward or network)(x, whole or prepare(len(x), edges.clone()))
            cross_entropy(scores, labels).backward()
            optimizer.step()
        return scores.detach()

    return run


def _length_and_projection(tensors):
    """The second depends on where each value stands, and is offset so as not to lie near zero."""
    values = torch.cat([torch.zeros(1), *(tensor.flatten() for tensor in tensors)]).double()
    length = values.norm().item()
    return [length, 8 * length + values.dot(random_values(len(values), seed=6).double()).item()]


def fingerprint(result):
    """Numbers that the driver compares between contenders, of scores or of lists of tensors."""
    if isinstance(result, tuple):
        return [number for tensors in result for number in _length_and_projection(tensors)]
    return [result.double().square().mean().sqrt().item()]
