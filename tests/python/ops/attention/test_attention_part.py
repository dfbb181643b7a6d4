"""Attention on some targets' edges gives what the whole graph gives at those targets."""

import pytest
import torch
from torch.testing import assert_close

from edgewise.graph.edges import Edges
from edgewise.ops.attention.part import AttentionOfPart
from edgewise.ops.attention.primitives import Attention


def derivatives(out, inputs):
    first = torch.autograd.grad(out.square().sum(), inputs, create_graph=True)
    second = torch.autograd.grad(sum(each.square().sum() for each in first), inputs)
    return out, first, second


@pytest.mark.parametrize("score", ["gat", "gatv2", "dot"])
def test_a_part_draws_the_dropout_of_the_whole(score):
    torch.manual_seed(0)
    edge_index = torch.randint(20, (2, 300))
    ids = (edge_index[1] < 7).nonzero().view(-1)
    shape = (20, 3) if score == "gat" else (20, 3, 4)
    inputs = [torch.randn(s).double().requires_grad_() for s in (shape, shape, (20, 3, 4))]
    query, key, value = inputs
    vector = torch.randn(1, 3, 4).double() if score == "gatv2" else None
    options = {
        "vector": vector,
        "score": score,
        "factor": 0.2,
        "dropout": 0.4,
        "seed": torch.tensor(5),
    }
    whole = Attention(Edges(edge_index, 20, 20), query, key, value, **options)
    edges = Edges(edge_index[:, ids], 20, 7)
    part = AttentionOfPart(edges, query[:7], key, value, **options, edge_ids=ids)
    assert_close(part.portable()[0], whole.run()[0][:7])
    assert_close(derivatives(part.run()[0], inputs), derivatives(whole.run()[0][:7], inputs))
