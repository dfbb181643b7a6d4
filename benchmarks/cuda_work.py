"""What a duel times: a layer or a hooked function, forward and backward, or a training step.

`step(index)` returns the outputs and the gradients. It takes the `index` of the graph, or a
`shifted` one, which has the same shape and other contents.
"""

from functools import partial

import torch
from case import random_values
from contenders.layers import EDGE_WIDTH, HEADS, POOLED_NODES, RELATIONS, layers_of
from torch.nn.functional import cross_entropy
from torch_geometric import nn, utils

MODELS = {
    "GCN": nn.GCN,
    "GCN-cached": partial(nn.GCN, cached=True),
    "GAT": partial(nn.GAT, heads=HEADS),
}
_FEATURES, _LAYERS, _CLASSES = 128, 3, 40


def _layers_of(width):
    """With the forms that have thresholds of their own in tuning.json."""
    return layers_of(width) | {
        "GCNConv-cached": (partial(nn.GCNConv, width, width, cached=True), "edges"),
        "GCNConv-weighted": (partial(nn.GCNConv, width, width), "edges weights"),
    }


class Work:
    def __init__(self, graph, width, device):
        self.nodes, self.width, self.device = graph.nodes, width, device
        self.index = graph.edges.to(device)
        self.count = self.index.shape[1]

    def values(self, rows, width=None, seed=0):
        return random_values(rows, width or self.width, seed=seed).to(self.device)

    def shifted(self, shift):
        return (self.index + shift) % self.nodes


class Layer(Work):
    def __init__(self, name, *place):
        super().__init__(*place)
        make, names = _layers_of(self.width)[name]
        self.module, self.names = make().to(self.device), names.split()
        self.x, self.grad = (
            self.values(self.nodes).requires_grad_(),
            self.values(self.nodes, seed=2),
        )
        self.leaves = [self.x, *self.module.parameters()]
        self.given = {"initial": self.x.detach()}
        if "attr" in self.names:
            self.given["attr"] = self.values(self.count, EDGE_WIDTH, seed=1)
        if "weights" in self.names:
            self.given["weights"] = self.values(self.count, 1, seed=1)[:, 0].abs()
        if "types" in self.names:
            self.given["types"] = torch.randint(RELATIONS, (self.count,)).to(self.device)

    def step(self, index):
        out = self.module(self.x, *(self.given.get(name, index) for name in self.names))
        return [out], torch.autograd.grad(out, self.leaves, self.grad[: len(out)])


class Pooling(Layer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.index = self.shifted(0)

    def shifted(self, shift):
        return (torch.arange(self.nodes, device=self.device) + shift % POOLED_NODES) // POOLED_NODES


class Function(Work):
    """One of PyG's, with any reduction after a slash."""

    def __init__(self, name, *place):
        super().__init__(*place)
        self.module, self.index = torch.nn.Module(), self.index[1].clone()
        (kind, _, reduce), nodes, count = name.partition("/"), self.nodes, self.count
        self.function, rows, rows_out = {
            "gather": (nn.SimpleConv()._index_select_safe, nodes, count),
            "scatter": (partial(utils.scatter, dim_size=nodes, reduce=reduce), count, nodes),
            "segment": (partial(utils.segment, reduce=reduce), count, nodes),
            "softmax": (partial(utils.softmax, num_nodes=nodes), count, count),
        }[kind]
        self.x, self.grad = self.values(rows).requires_grad_(), self.values(rows_out, seed=2)

    def step(self, index):
        out = self.function(self.x, index)
        return [out], torch.autograd.grad(out, self.x, self.grad)


class Segments(Function):
    def __init__(self, name, graph, width, device):
        super().__init__(name, graph, width, device)
        self.index = graph.ptr.to(device)

    def shifted(self, shift):
        return self.index.clone()  # Nothing is kept for a `ptr`.


class Training(Work):
    def __init__(self, name, *place):
        super().__init__(*place)
        self.module = MODELS[name](_FEATURES, self.width, _LAYERS, _CLASSES).to(self.device)
        self.x = self.values(self.nodes, _FEATURES)
        self.labels = (torch.arange(self.nodes) % _CLASSES).to(self.device)
        self.parameters = list(self.module.parameters())
        # Adam would blow a gradient's rounding up to a whole step, and the sides would part.
        self.optimizer = torch.optim.Adam(self.parameters, 1e-6)

    def step(self, index):
        self.optimizer.zero_grad()
        scores = self.module(self.x, index)
        cross_entropy(scores, self.labels).backward()
        self.optimizer.step()
        return [scores], [parameter.grad for parameter in self.parameters]


def work_named(name, graph, width, device):
    if name in MODELS:
        kind = Training
    elif name in _layers_of(width):
        kind = Pooling if name.endswith("_pool") else Layer
    else:
        kind = Segments if name.startswith("segment") else Function
    return kind(name, graph, width, device)
