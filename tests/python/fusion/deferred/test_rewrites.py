"""Each rewrite fires where it should and only there, and agrees with eager code."""

import pytest
import torch
from deferral import NODES, WIDTH, environment, sampled_edges
from torch.nn import functional as F
from torch_geometric import nn

from edgewise.fusion.deferred import rewrites

pytestmark = pytest.mark.usefixtures("deferring")

ROWS = 4 * NODES  # Our dropout leaves smaller tensors to torch.


class Parts:
    """`a()` and `b()` are deferred, and no rule applies within them."""

    def __init__(self):
        self.x = torch.randn(ROWS, WIDTH, dtype=torch.float64, requires_grad=True)
        self.w = torch.randn(WIDTH, WIDTH, dtype=torch.float64, requires_grad=True)
        self.edges, self.held = sampled_edges(ROWS, ROWS), []

    def summed(self, x):
        return nn.LGConv(normalize=False)(x, self.edges)

    def a(self):
        return self.summed(self.x).tanh()

    def b(self):
        return self.summed(self.x).sigmoid()

    def mapped(self, x):
        return F.linear(x, self.w)

    def hold(self, x):
        self.held.append(x)
        return x


def twice(x, use):
    return use(x) * x


def partly_read(x):
    x[torch.arange(3)]
    return x


FIRES = {
    rewrites.sum_of_a_stack: [
        lambda p: torch.stack([p.a(), p.b()]).sum(0),
        lambda p: torch.sum(torch.stack([p.a(), p.x, p.b()], dim=0), dim=0),
    ],
    rewrites.product_with_aggregate: [
        lambda p: p.mapped(p.summed(p.a())),
        lambda p: p.summed(p.mapped(p.a())),
        lambda p: F.linear(p.summed(p.a()), p.w, p.w[0]),
    ],
    rewrites.sum_of_sums: [
        lambda p: p.mapped(p.a()) + p.mapped(p.b()),
        lambda p: (p.a() + p.w[0] + p.w[1]).relu(),
        lambda p: F.dropout(p.a() + p.b(), 0.5),
    ],
    rewrites.dropout_after_activation: [
        lambda p: F.dropout(p.a().relu(), 0.5),
        lambda p: F.dropout(F.elu(p.a()), 0.3),
    ],
    rewrites.residual_after_ending: [
        lambda p: p.a().relu() + p.b(),
        lambda p: p.x + F.dropout(p.a(), 0.5),
    ],
}
STAYS = {
    rewrites.sum_of_a_stack: [
        lambda p: torch.stack([p.a(), p.b()]).sum(2),
        lambda p: torch.stack([p.a(), p.b()], 1).sum(1),
        lambda p: torch.stack([p.a(), p.b()]).mean(0),
        lambda p: torch.stack([p.a(), p.b()]).sum(0, dtype=torch.float32),
        lambda p: torch.stack([p.a(), p.b().float()]).sum(0),
        lambda p: torch.stack([p.a(), p.b()]).tanh().sum(0),
        lambda p: p.hold(torch.stack([p.a(), p.b()])).sum(0),
    ],
    rewrites.product_with_aggregate: [
        lambda p: p.summed(F.linear(p.a(), p.w, p.w[0])),
        lambda p: p.summed(p.mapped(p.a()).relu()),
        lambda p: p.mapped(p.mapped(p.a())),
        lambda p: p.summed(p.summed(p.a())),
        lambda p: p.mapped(p.hold(p.summed(p.a()))),
        lambda p: twice(p.summed(p.a()), p.mapped),
    ],
    rewrites.sum_of_sums: [
        lambda p: F.elu(p.a()).relu(),
        lambda p: p.mapped(p.a() + p.b()),
        lambda p: p.hold(p.a() + p.b()).relu(),
        lambda p: partly_read(p.a() + p.b()).relu(),
        lambda p: twice(p.a() + p.b(), torch.relu),
    ],
    rewrites.dropout_after_activation: [
        lambda p: F.dropout(F.dropout(p.a(), 0.5), 0.5),
        lambda p: F.elu(F.dropout(p.a(), 0.5)),
        lambda p: F.dropout(p.a().relu() + p.b(), 0.5),
        lambda p: F.dropout(p.a().relu() + p.w[0], 0.5),
        lambda p: F.dropout(p.hold(p.a().relu()), 0.5),
    ],
    rewrites.residual_after_ending: [
        lambda p: p.a().relu() + p.w[0],
        lambda p: p.a().relu() + p.mapped(p.b()),
        lambda p: p.hold(p.a().relu()) + p.b(),
    ],
}


def outcome(expression):
    torch.manual_seed(0)
    parts = Parts()
    rows = expression(parts)[:20]
    return rows, torch.autograd.grad(rows.square().sum(), [parts.x, parts.w], allow_unused=True)


def fires(rule, expression, monkeypatch):
    changes = []

    def watched(step):
        new = rule(step)
        changes.append(new is not None and new.parts != getattr(step, "parts", None))
        return new

    rules = [watched if each is rule else each for each in rewrites.RULES]
    monkeypatch.setattr(rewrites, "RULES", rules)
    found = outcome(expression)
    with environment(EDGEWISE_DEFER="0"):
        torch.testing.assert_close(found, outcome(expression))
    assert changes
    return any(changes)


def cases(table):
    return [
        pytest.param(rule, expression, id=f"{rule.__name__}-{place}")
        for rule in rewrites.RULES
        for place, expression in enumerate(table[rule])
    ]


@pytest.mark.parametrize(("rule", "expression"), cases(FIRES))
def test_it_fires(rule, expression, monkeypatch):
    assert fires(rule, expression, monkeypatch)


@pytest.mark.parametrize(("rule", "expression"), cases(STAYS))
def test_it_does_not_fire(rule, expression, monkeypatch):
    assert not fires(rule, expression, monkeypatch)


def test_merged_biases_get_gradients_of_their_own():
    parts = Parts()
    biases = [torch.zeros(WIDTH, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    for _ in range(2):
        sum(biases, parts.a())[:10].sum().backward()
    assert [bias.grad.tolist() for bias in biases] == [[20] * WIDTH] * 3
