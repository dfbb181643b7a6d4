"""Skipping the rows without a gradient changes no derivative."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from edgewise.graph.edges import Edges, planned_edges
from edgewise.graph.rows import Rows
from edgewise.ops.attention.head_scores import HeadScores
from edgewise.ops.attention.part import AttentionOfPart
from edgewise.ops.spmm.loopless import SpmmWithoutLoops
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.zeros import edges as zero_edges
from edgewise.ops.zeros.edges import live_edges
from edgewise.ops.zeros.linear import linear_sum
from edgewise.ops.zeros.rows import live_rows

NODES, EDGES = 300, 1500
READ = {
    "prefix": torch.arange(20),
    "scattered": torch.arange(7, NODES, 17),
    "none": torch.arange(0),
    "all": torch.arange(NODES),
}
each_reading = pytest.mark.parametrize("read", READ)


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(zero_edges, "_LEAST_ELEMENTS", 1)
    torch.manual_seed(0)


def learned(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def graph(reverse=False):
    return planned_edges("test", torch.randint(NODES, (2, EDGES)), NODES, NODES, reverse)


def gradient_like(out, read):
    grad = -torch.zeros_like(out)
    grad[READ[read]] = torch.randn_like(grad[READ[read]])
    return grad


def assert_same_derivatives(ours, theirs, inputs, read):
    grad = gradient_like(theirs, read)

    def derivatives(out):
        first = torch.autograd.grad(out, inputs, grad, retain_graph=True)
        varied = grad.clone().requires_grad_()
        again = torch.autograd.grad(out, inputs, varied, create_graph=True)
        total = sum(each.cos().sum() + each.sum() for each in again)
        return out, first, torch.autograd.grad(total, [varied, *inputs], materialize_grads=True)

    assert_close(derivatives(ours), derivatives(theirs))


@pytest.mark.parametrize("reverse", [False, True])
def test_the_live_edges_follow_each_gradient(reverse):
    edges = graph(reverse)
    with torch.no_grad():
        for first in (0, 1, 0):
            grad = torch.zeros(NODES, 64)
            grad[first::20, -1] = torch.nan
            live = live_edges(edges, grad, 2)
            assert torch.equal(live.ids, (edges.targets % 20 == first).nonzero().view(-1))
            assert torch.equal(live.edges.edge_index, edges.edge_index[:, live.ids])
        assert live_edges(edges, grad, 2).ids is live.ids
        assert live_edges(edges, torch.ones(NODES, 64), 2) is None


def test_the_first_rows_are_not_copied():
    grad = torch.zeros(NODES, 5)
    grad[:30] = 1
    grad[3] = 0
    assert live_rows(grad, 0.5) == (30, NODES, None)
    assert live_rows(grad, 0.01) is None


@each_reading
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("product", "reduce"), [(Spmm, "sum"), (Spmm, "mean"), (SpmmWithoutLoops, "sum")]
)
def test_spmm(product, reduce, reverse, read):
    inputs = x, weight, addend, bias = learned((NODES, 2, 24), (EDGES, 2), (NODES, 2, 24), (2, 24))
    scales = torch.rand(3, NODES, dtype=torch.float64)
    call = product(graph(reverse), x, weight, reduce, *scales, addend, bias)
    plain = call.portable() if product is Spmm else _without_loops(call)
    assert_same_derivatives(call.run(), plain, inputs, read)


def _without_loops(call):
    edges, is_other = call.edges, ~call.edges.is_loop()
    others = edges.replaced(edges.edge_index[:, is_other])
    return Spmm.portable(replace(call, edges=others, weight=call.weight[is_other]))


@each_reading
@pytest.mark.parametrize("score", ["gat", "gatv2", "dot"])
def test_attention(score, read):
    wide = NODES, 2, 8
    if score == "gat":
        inputs = learned(wide[:2], wide[:2], wide, (EDGES, 2))
    elif score == "gatv2":
        inputs = learned(wide, wide, wide, (EDGES, 3), (3, 2, 8), (1, 2, 8))
    else:
        inputs = learned(wide, wide, wide, (EDGES, 2, 8))
    ids = torch.randperm(EDGES) if score == "dot" else None
    options = {"score": score, "factor": 0.2, "dropout": 0.3, "seed": torch.tensor(3)}
    call = AttentionOfPart(graph(score == "gatv2"), *inputs, **options, edge_ids=ids)
    assert_same_derivatives(call.run()[0], call.portable()[0], inputs, read)


def test_reported_weights_have_a_gradient_where_the_result_has_none():
    inputs = learned(*[(NODES, 2, 8)] * 3)
    call = AttentionOfPart(Edges(torch.randint(NODES, (2, EDGES)), NODES, NODES), *inputs)
    call.report = "applied"
    found, expected = (
        torch.autograd.grad(out[:5].sum() + weights.square().sum(), inputs)
        for out, _, weights in (call.run(), call.portable())
    )
    assert_close(found, expected)


@each_reading
def test_head_scores(read):
    inputs = learned((NODES, 2, 5), (2, 2, 5))
    ours, theirs = HeadScores(*inputs).run(), HeadScores(*inputs).portable()
    assert_same_derivatives(ours.transpose(0, 1), theirs.transpose(0, 1), inputs, read)


@each_reading
@pytest.mark.parametrize("terms", [0, 1, 3])
@pytest.mark.parametrize(
    "rows", [None, Rows(50, NODES), Rows(100, NODES, torch.arange(1, NODES, 3))]
)
def test_linear_sum(rows, terms, read):
    shapes = (rows.size if rows else NODES, 30), (20, 30), (20,), (NODES, 9), (20, 9)
    inputs = learned(*shapes[: 2 + terms])
    x, weight, *others = inputs
    expected = functional.linear(rows.spread(x) if rows else x, weight, *others[:1])
    if terms == 3:
        expected = expected + functional.linear(*others[1:])
    assert_same_derivatives(linear_sum(*inputs, rows=rows).relu_(), expected.relu(), inputs, read)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_reach_the_rows_left_out(value):
    x, weight, rows = torch.randn(50, 30), torch.randn(20, 30), Rows(50, NODES)
    weight[3, 4] = value
    assert_close(linear_sum(x, weight, rows=rows), rows.spread(x) @ weight.t(), equal_nan=True)


def test_linear_sum_keeps_only_what_torch_keeps():
    (x,), weight = learned((NODES, 30)), torch.randn(20, 30, dtype=torch.float64)
    hidden = x * 1
    out = linear_sum(hidden, weight)
    hidden.zero_()
    assert_close(torch.autograd.grad(out[0].sum(), x)[0][0], weight.sum(0))


def test_linear_sum_in_a_checkpoint_and_with_batched_gradients():
    inputs = learned((NODES, 30), (20, 30))
    expected = functional.linear(*inputs)
    grads = torch.stack([gradient_like(expected, read) for read in READ])
    wanted = torch.autograd.grad(expected, inputs, grads, is_grads_batched=True)
    found = torch.autograd.grad(linear_sum(*inputs), inputs, grads, is_grads_batched=True)
    assert_close(found, wanted)
    out = checkpoint(linear_sum, *inputs, use_reentrant=False)
    assert_close(torch.autograd.grad(out, inputs, grads[0]), [each[0] for each in wanted])
