"""Comparing an accelerated layer with its stock twin."""

import copy
import itertools

import torch
from reference import random_edges
from torch.utils._pytree import tree_leaves

import edgewise as ew

BOTH = [False, True]
FLOWS = ["source_to_target", "target_to_source"]
AGGRS = ["add", "mean", "min", "max"]


def combinations(**options):
    return [
        dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())
    ]


def twins(layer):
    """A stock layer, with no parameter left at 0, and its accelerated copy."""
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    return layer, ew.accelerate(copy.deepcopy(layer))


def awkward_edges():
    """Ten nodes, with duplicate edges, a loop, a double loop and an isolated node."""
    return torch.cat([random_edges(9, 9, 30), torch.tensor([[2, 3, 3, 4, 4], [2, 3, 3, 5, 5]])], 1)


def leaf(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def results(layer, *args, **kwargs):
    """The outputs, and the gradients of the inputs and parameters. Each call draws the same."""
    with torch.random.fork_rng(devices=[]):
        out = layer(*args, **kwargs)
    given = (*tree_leaves((args, kwargs)), *layer.parameters())
    leaves = [t for t in given if getattr(t, "requires_grad", False)]
    outputs = [t for t in tree_leaves(out) if t.requires_grad]
    grads = [torch.linspace(-1, 1, t.numel()).to(t.dtype).reshape(t.shape) for t in outputs]
    if not outputs:
        return out, ()
    retains = getattr(layer, "cached", False)  # Its cache may hold part of the graph.
    found = torch.autograd.grad(outputs, leaves, grads, allow_unused=True, retain_graph=retains)
    return out, [
        torch.zeros_like(t) if g is None else g for t, g in zip(leaves, found, strict=True)
    ]


def assert_same(stock, fused, *args, **kwargs):
    torch.testing.assert_close(results(fused, *args, **kwargs), results(stock, *args, **kwargs))


def assert_fused(model):
    layers = ew.report(model).layers
    assert layers
    assert all(layer.fused and layer.calls for layer in layers), layers
