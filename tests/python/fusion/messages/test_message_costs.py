"""Deferred messages store nothing wide, free what they hold at once, and repeat little work."""

import gc
import weakref

import pytest
import torch
from deferral import deferring_every_gather, without_collector
from on_edges import Graph, agreeing, floats
from torch.nn import functional
from torch.nn.functional import linear
from torch.profiler import ProfilerActivity, profile
from torch_geometric import nn

from edgewise.fusion.deferred import cells, copies
from edgewise.fusion.messages import evaluation, splitting
from edgewise.ops.messages.terms import Product, Term, in_order

WIDTH = 48


def largest_allocation(work):
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        work()
    return max(event.self_cpu_memory_usage for event in profiler.events())


def test_nnconv_builds_no_matrix_for_each_edge():
    g, network = Graph(40, 100), nn.MLP([3, 4, 16 * 16], norm=None)
    layer, edges = nn.NNConv(16, 16, network), torch.stack([g.j, g.i])

    def step():
        layer(torch.randn(40, 16), edges, torch.randn(g.count, 3)).square().sum().backward()

    stock = largest_allocation(step)
    with deferring_every_gather():
        assert largest_allocation(step) < stock / 16


MESSAGES = {
    "moved": lambda g, a, w: linear(a[g.j], w).tanh() * a[g.i],
    "split": lambda g, a, w: linear(a[g.j] - a[g.i], w),
    "overflowing": lambda g, a, w: linear(a[g.j] + a[g.i], w / 0),
    "attention": lambda g, a, w: g.softmax(linear(a[g.j] * a[g.i], w[:1])) * a[g.j],
    "views": lambda g, a, w: torch.mul(*linear(a[g.j] * a[g.i], w).chunk(2, 1)),
    "no instruction": lambda g, a, w: linear(a[g.j] * a[g.i], w).erf(),
    "batch norm": lambda g, a, w: functional.batch_norm(a[g.j], None, None, w[0], w[1], True),
}


def trained(rows):
    loss = rows.square().sum()
    loss.backward()
    return loss


# Each gives what the program then keeps.
USES = {
    "unread": lambda g, messages: None,
    "aggregate unread": lambda g, messages: g.scatter(messages).shape,
    "read": lambda g, messages: g.scatter(messages).sum().item(),
    "trained": lambda g, messages: trained(g.scatter(messages)),
    "trained on some": lambda g, messages: trained(g.scatter(messages)[:3]),
    "trained on edges": lambda g, messages: trained(messages),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", MESSAGES)
def test_all_is_freed_without_the_collector(name, use, monkeypatch):
    g, held, copy_of = Graph(), [], copies.copy_of

    def recording(tensor):
        held.append(weakref.ref((copy := copy_of(tensor)).untyped_storage()))
        return copy

    monkeypatch.setattr(copies, "copy_of", recording)
    a, w = floats(40, WIDTH).requires_grad_(), floats(WIDTH, WIDTH).requires_grad_()
    gc.collect(0)
    with deferring_every_gather(), without_collector():
        pending = len(cells.pending)
        kept = USES[use](g, MESSAGES[name](g, a, w))
        assert held
        assert not any(each() for each in held), kept
        assert len(cells.pending) == pending
        assert not any(isinstance(each, Term) for each in gc.get_objects(0))


@pytest.fixture
def products(monkeypatch):
    """The linear maps on edges, once for each forward pass that computes them."""
    found, fused = [], evaluation.fused

    def counting(call, known=None):
        terms = in_order([output.term for output in call.outputs])
        found.extend(term.width for term in terms if type(term) is Product and known is None)
        return fused(call, known)

    monkeypatch.setattr(evaluation, "fused", counting)
    return found


UPDATES = {
    "residual": lambda g, x, e, w: e + linear(x[g.j] + x[g.i] + e, w).tanh(),
    "linear": lambda g, x, e, w: e + linear(x[g.j] - e, w) / 4,
    "normalized": lambda g, x, e, w: functional.batch_norm(
        linear(x[g.j] * e, w), None, None, training=True
    ),
    "softmax": lambda g, x, e, w: g.softmax(linear(x[g.j] + e, w)) + e,
}


@pytest.mark.parametrize("is_aggregated", [True, False])
@pytest.mark.parametrize("name", UPDATES)
def test_edge_features_through_many_layers(name, is_aggregated, products):
    g, layers = Graph(degree=8), 30

    def program(x, e, w):
        for _ in range(layers):
            e = UPDATES[name](g, x, e, w)
            x = (x + g.scatter(e, "mean")).tanh() if is_aggregated else x
        return g.scatter(e)

    agreeing(program, floats(40, WIDTH) + 1, floats(g.count, WIDTH), floats(WIDTH, WIDTH) / 2)
    assert layers / 2 <= len(products) <= 4 * layers


def test_a_sum_that_is_used_twice_is_not_split_twice(monkeypatch):
    g, steps, one_step = Graph(), [], splitting._Splitter._one_step
    monkeypatch.setattr(
        splitting._Splitter, "_one_step", lambda *given: steps.append(1) or one_step(*given)
    )

    def program(a, w):
        x = a[g.j] + a[g.i]
        for _ in range(12):
            x = x + x
        return g.scatter(linear(x, w).tanh())

    agreeing(program, floats(40, WIDTH) / 4096, floats(WIDTH, WIDTH))
    assert len(steps) < 500
