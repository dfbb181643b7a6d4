"""Heads that share their rows give what `Attention` gives on a copy for each head."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from edgewise.graph.edges import Edges
from edgewise.ops.attention.part import AttentionOfPart
from edgewise.ops.attention.shared import attend_to_rows


def on_copies(edges, query, key, x, edge, slope, dropout, seed, ids):
    value = x.unsqueeze(1).expand(-1, key.shape[1], -1)
    options = {"score": "gat", "factor": slope, "dropout": dropout, "seed": seed, "edge_ids": ids}
    return AttentionOfPart(edges, query, key, value, edge, **options).portable()[0].transpose(0, 1)


def drawn(count, heads, width, dtype, is_full):
    torch.manual_seed(count + width)
    edge_index = torch.stack([torch.randint(40, (count,)), torch.randint(1, 30, (count,))])
    edge_index[1, ::2] = 7  # a hub
    edges = Edges(edge_index.flip(0), 30, 40, True) if is_full else Edges(edge_index, 40, 30)
    shapes = (30, heads), (40, heads), (40, width), (count, heads)
    query, key, x, edge = (torch.randn(s, dtype=dtype, requires_grad=True) for s in shapes)
    if not is_full:
        return (edges, query, key, x.detach(), None, 0.2, 0.0, None, None), [query, key]
    dropout = 0.3, torch.tensor(11), torch.randperm(3 * count)[:count]
    return (edges, query, key, x, edge, 0.1, *dropout), [query, key, x, edge]


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("count", "heads", "width"), [(0, 2, 3), (90, 1, 1), (700, 4, 100), (5000, 3, 9)]
)
def test_values_and_gradients(count, heads, width, dtype, is_full):
    arguments, learned = drawn(count, heads, width, dtype, is_full)
    out, expected = attend_to_rows(*arguments), on_copies(*arguments)
    assert out.is_contiguous()
    grad = torch.randn_like(out)
    found, wanted = ((y, torch.autograd.grad(y, learned, grad)) for y in (out, expected))
    assert_close(found, wanted, **({"atol": 1e-4, "rtol": 1e-4} if dtype is torch.float32 else {}))


def test_second_derivatives():
    arguments, learned = drawn(90, 2, 5, torch.float64, True)

    def second(form):
        first = torch.autograd.grad(form(*arguments).square().sum(), learned, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in first), learned)

    assert_close(second(attend_to_rows), second(on_copies))


def test_a_mode_that_starts_before_the_backward_pass_sees_plain_ops():
    arguments, learned = drawn(90, 2, 5, torch.float64, True)
    loss = attend_to_rows(*arguments).square().sum()
    expected = torch.autograd.grad(loss, learned, retain_graph=True)
    with FlopCounterMode(display=False):
        assert_close(torch.autograd.grad(loss, learned), expected)
