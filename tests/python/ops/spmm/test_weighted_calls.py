"""Weighted calls that repeat: the plan keeps their weights, and the plainest skip `run`."""

import pytest
import torch

import edgewise as ew

NODES, EDGES = 30, 200
FORMS = {"graph": lambda edge_index: ew.Graph(edge_index, NODES), "bare": lambda same: same}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def drawn(dtype=torch.float32):
    """Small integers, whose sums are exact in any dtype."""
    generator = torch.Generator().manual_seed(0)
    edge_index = torch.randint(NODES, (2, EDGES), generator=generator)
    x, weight = (
        torch.randint(-2, 3, shape, generator=generator).to(dtype)
        for shape in ((NODES, 12), (EDGES,))
    )
    return edge_index, x, weight


def summed(edge_index, x, weight):
    return torch.zeros_like(x).index_add(0, edge_index[1], x[edge_index[0]] * weight[:, None])


@each_form
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_a_write_that_leaves_no_trace_is_seen(form, dtype):
    edge_index, x, weight = drawn(dtype)
    graph = form(edge_index)
    for edge in range(0, EDGES, 7):
        for _ in range(3):
            assert torch.equal(ew.spmm(graph, x, weight), summed(edge_index, x, weight))
        weight.data[edge] += 1


@each_form
def test_gradients_follow_weights_that_repeat_and_then_change(form):
    edge_index, x, weight = drawn()
    graph, inputs = form(edge_index), (x.requires_grad_(), weight.requires_grad_())
    for step in range(9):
        ours = torch.autograd.grad(ew.spmm(graph, x, weight).square().sum(), inputs)
        expected = torch.autograd.grad(summed(edge_index, x, weight).square().sum(), inputs)
        torch.testing.assert_close(ours, expected)
        weight.data[1] += step % 3 == 2


@each_form
def test_weights_of_another_kind_take_the_general_path(form):
    edge_index, x, weight = drawn()
    graph, expected = form(edge_index), summed(edge_index, x, weight)
    for other in (
        weight[:, None],
        weight.repeat_interleave(2)[::2],
        weight.long(),
        (-weight)._neg_view(),
    ):
        assert torch.equal(ew.spmm(graph, x, other), expected)
    assert ew.spmm(graph, x, weight.double()).dtype == torch.float64
    assert ew.spmm(graph, x, weight.clone().requires_grad_()).requires_grad
    with pytest.raises(ValueError, match="weight has 199 rows, but the graph has 200 edges"):
        ew.spmm(graph, x, weight[1:])


def test_a_bare_index_is_compared_in_all_its_bits():
    edge_index, x, weight = drawn()
    ew.spmm(edge_index, x, weight)
    edge_index.numpy()[0, 5] += 1 << 32
    with pytest.raises(IndexError, match="as x has 30 rows"):
        ew.spmm(edge_index, x, weight)
