"""The time of backward passes, on a clock that only the tests move."""

import gc
import sys
import weakref
from collections import Counter
from itertools import count

import pytest
import torch
from switching import switched_on
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import EdgeConv, GCNConv

from edgewise.pyg.profile import backward
from edgewise.pyg.profile.costs import KERNELS, TIMED_BACKWARD, Category

EDGES = torch.tensor([[0, 1, 2], [1, 2, 3]])


@pytest.fixture
def timer(monkeypatch):
    """Every node takes one second. A coverage tool's trace would keep ours out."""
    monkeypatch.setattr(backward, "perf_counter", count().__next__)
    tracer, timer = sys.gettrace(), backward.BackwardTimer()
    sys.settrace(None)
    timer.start()
    yield timer
    timer.stop()
    sys.settrace(tracer)


def costs_after(timer, step, steps=3):
    for _ in range(steps):
        step()
    costs = timer.shared_out(Counter({TIMED_BACKWARD: 60}))
    assert costs.total() == pytest.approx(60)
    return costs


def lines_of(costs, step):
    return {cost.what: cost.line - step.__code__.co_firstlineno for cost in costs if cost.what}


def test_each_node_is_charged_to_the_line_that_made_it(timer):
    weight = torch.randn(3, 3, requires_grad=True)

    def same(x):
        return x

    def step():
        hidden = weight @ weight
        hidden = same(hidden) * 2
        hidden = hidden[EDGES[0]]
        loss = torch.nn.functional.cross_entropy(hidden, EDGES[0])
        loss.backward()

    costs = costs_after(timer, step)
    assert lines_of(costs, step) == {
        "dense products": 1,
        "mul": 2,
        "indexing": 3,
        "cross_entropy": 4,
        "the end of a backward pass": 5,
    }
    seconds = {(cost.category, cost.what): costs[cost] for cost in costs}
    two_nodes = seconds[Category.REST, "cross_entropy"]
    assert seconds[Category.DENSE, "dense products"] == pytest.approx(two_nodes / 2)


def test_a_layers_nodes_are_ours_or_have_its_reason(timer):
    fused, unfused = GCNConv(3, 3), EdgeConv(torch.nn.Linear(6, 3))

    def step():
        hidden = fused(torch.ones(4, 3), EDGES)
        hidden = unfused(hidden, EDGES)
        torch.autograd.grad(hidden, fused.lin.weight, torch.ones(4, 3))

    with switched_on():
        costs = costs_after(timer, step)
    assert lines_of(costs, step).items() >= {("dense products", 1), ("EdgeConv, not fused", 2)}
    assert costs[KERNELS] > 0


def test_an_only_pass_is_charged_to_its_own_line(timer):
    def step():
        torch.ones(2, 2, requires_grad=True).mm(torch.ones(2, 2)).sum().backward()

    assert lines_of(costs_after(timer, step, steps=1), step)["dense products"] == 1


def test_few_passes_are_timed_and_they_stand_for_the_others(timer, monkeypatch):
    monkeypatch.setattr(backward, "_SECONDS_FOR_NODE", 1)
    weight, timed = torch.ones(2, requires_grad=True), []
    stock = backward._TimedPass
    monkeypatch.setattr(backward, "_TimedPass", lambda roots: timed.append(1) or stock(roots))
    costs = costs_after(timer, step := lambda: weight.exp().sum().backward(), steps=300)
    assert 3 <= len(timed) <= 8
    assert lines_of(costs, step).keys() == {"exp", "sum", "the end of a backward pass"}


def test_a_trace_ends_by_itself_and_the_next_is_longer(timer):
    timer._events = 100
    weight = torch.ones(2, requires_grad=True)

    def step():
        sum(each for each in range(100))
        loss = weight.exp().sum()
        loss.backward()

    costs = costs_after(timer, step, steps=6)
    assert {cost.line - step.__code__.co_firstlineno for cost in costs if cost.what == "exp"} == {
        2,
        3,
    }


def test_results_errors_and_the_programs_own_trace_are_unchanged(timer):
    def gradients():
        x = torch.linspace(0, 1, 5, requires_grad=True)
        y = checkpoint(torch.sin, x, use_reentrant=True) + checkpoint(
            torch.cos, x, use_reentrant=False
        )
        y.sum().backward()
        (first,) = torch.autograd.grad(x.pow(3).sum(), x, create_graph=True)
        first.sum().backward()
        with pytest.raises(RuntimeError, match="a second time"):
            y.sum().backward()
        assert sys.gettrace() is None
        return torch.cat([x.grad, torch.func.grad(lambda x: x.tan().sum())(x.detach())])

    watched = [gradients() for _ in range(2)]
    sys.settrace(own := lambda *event: None)
    for _ in range(2):
        torch.ones(1, requires_grad=True).exp().backward()
    timer.stop()
    assert sys.gettrace() is own
    sys.settrace(None)
    assert all(torch.equal(each, gradients()) for each in watched)


def test_it_keeps_no_layer_and_no_graph_alive(timer):
    layer = EdgeConv(torch.nn.Linear(6, 3))
    with switched_on():
        for _ in range(2):
            layer(torch.ones(4, 3), EDGES).sum().backward()
        layer(torch.ones(4, 3), EDGES)
    kept = [weakref.ref(layer), weakref.ref(layer.nn.weight)]
    del layer
    gc.collect()
    assert [each() for each in kept] == [None, None]
