"""What a program may write in place between the forward and the backward pass."""

from copy import deepcopy

import pytest
import torch
from reference import BASIC, COMPOSED, LINEAR_AND_EXTREME, gradients
from torch_geometric import nn, utils

import edgewise as ew
from edgewise.dispatch import samples
from edgewise.ops.summary.functions import SUMMARIES

INDEX, PTR = samples.INDEX(), samples.PTR()
ELEMENTWISE = torch.stack([INDEX, INDEX.flip(0)], 1)
LINEAR = ["sum", "mean"]


def _ops():
    """Each call, and whether its input may be overwritten too."""
    for how in BASIC + COMPOSED:
        is_free = how in (*LINEAR, *COMPOSED)
        yield f"scatter-{how}", lambda x, h=how: [ew.scatter(x, INDEX, 0, 4, h)], is_free
        yield f"elementwise-{how}", lambda x, h=how: [ew.scatter(x, ELEMENTWISE, 0, 4, h)], is_free
        yield f"segment-{how}", lambda x, h=how: [ew.segment(x, PTR[2:], h)], is_free
    for how in LINEAR_AND_EXTREME:
        yield f"spmm-{how}", lambda x, h=how: [ew.spmm(ELEMENTWISE.T, x, None, h)], how in LINEAR
    yield "argmax", lambda x: ew.scatter(x, INDEX, reduce="max", return_arg=True)[:1], True
    yield "gather", lambda x: [ew.gather(x, INDEX), ew.gather(x[:4], ptr=PTR)], True
    yield "softmax", lambda x: [ew.softmax(x, INDEX), ew.softmax(x, ptr=PTR)], True
    yield "log_softmax", lambda x: [ew.log_softmax(x, INDEX)], True
    yield "multi_scatter", lambda x: ew.multi_scatter(x, INDEX, [*SUMMARIES, "sum"]), False
    yield "multi_scatter-linear", lambda x: ew.multi_scatter(x, INDEX, LINEAR), True
    yield "multi_spmm", lambda x: ew.multi_spmm(ELEMENTWISE.T, x, SUMMARIES), False


OPS = {name: (call, is_free) for name, call, is_free in _ops()}


def doubled_gradient(call, leaf, overwritten):
    x = leaf.clone()
    outputs = call(x)
    doubled = [out.mul_(2) if overwritten == "output" else out * 2 for out in outputs]
    if overwritten == "input":
        x.fill_(torch.nan)
    return gradients(doubled, leaf)


@pytest.mark.parametrize("name", OPS)
def test_ops(route, name):
    (call, is_free), leaf = OPS[name], torch.randn(7, 2, requires_grad=True)
    expected = doubled_gradient(call, leaf, None)
    for overwritten in ("output", "input")[: 1 + is_free]:
        torch.testing.assert_close(doubled_gradient(call, leaf, overwritten), expected)


class Caller(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return [self.function(x)]


class Lifting(nn.MessagePassing):
    def forward(self, x):
        return self.propagate(ELEMENTWISE.T, x=x)

    def message(self, x_j):
        return x_j.mul_(3)


def _several(*names):
    aggregation = nn.MultiAggregation(list(names))
    return lambda x: aggregation(x, INDEX)


HOOKED = {
    **{how: (lambda x, how=how: utils.scatter(x, INDEX, reduce=how), True) for how in LINEAR},
    "softmax": (lambda x: utils.softmax(x, INDEX), True),
    "gather": (Lifting(), True),
    "sum and mean": (_several(*LINEAR), True),
    "extremes": (_several("min", "max", "std", "sum"), False),
}


@pytest.mark.parametrize("name", HOOKED)
def test_hooks_allow_what_pyg_allows(route, name):
    (function, is_free), leaf = HOOKED[name], torch.randn(7, 2, requires_grad=True)
    for overwritten in ("output", "input")[: 1 + is_free]:
        stock = Caller(deepcopy(function))
        expected = doubled_gradient(stock, leaf, overwritten)
        actual = doubled_gradient(ew.accelerate(stock), leaf, overwritten)
        torch.testing.assert_close(actual, expected)


def test_an_overwritten_index_is_refused_as_in_pyg(route):
    x = torch.randn(7, 2, requires_grad=True)
    for op in (ew.scatter, ew.gather, ew.softmax, utils.scatter, utils.softmax):
        index = INDEX.clone()
        out = op(x, index)
        index.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            out.sum().backward()
