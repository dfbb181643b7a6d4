"""Running a program as stock PyG would, and again with every layer deferred."""

import copy

import torch
from deferral import always_deferring

import edgewise as ew


def sparse_graph(nodes=400, width=8):
    """Features, and so few edges that three hops from a few nodes reach a small share."""
    return torch.randn(nodes, width, dtype=torch.float64), torch.randint(nodes, (2, nodes * 3 // 2))


def _outcome(model, program):
    torch.manual_seed(1)
    out = program(model)
    if out.requires_grad:
        (out * torch.linspace(-1, 2, out.numel()).view(out.shape)).sum().backward()
    grads = {name: each.grad for name, each in model.named_parameters()}
    return out.detach(), grads, dict(model.named_buffers())


def shares_computed(model, program):
    """Of each layer's rows, once `program(model)` has given stock's values and gradients."""
    twin = copy.deepcopy(model.double()).double()  # PyG 2.5 copies a lazy weight as float32.
    expected = _outcome(twin, program)
    with always_deferring():
        torch.testing.assert_close(_outcome(model, program), expected)
        return ew.report(model)


def assert_trimmed(model, program, first=0, most=0.6):
    """Each layer, from the `first` on, computes at `most` this share of its rows."""
    report = shares_computed(model, program)
    layers = report.layers[first:]
    assert layers
    assert all(each.computed is not None and each.computed <= most for each in layers), report
