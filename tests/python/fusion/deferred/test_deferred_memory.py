"""The copies that an expression holds are freed at once, with no help from the cyclic collector."""

import weakref

import pytest
import torch
from deferral import NODES, Model, as_stock, features, sampled_edges, without_collector
from torch_geometric import nn

from edgewise.fusion.deferred import cells, copies, operands
from edgewise.fusion.deferred.tensor import is_deferred

pytestmark = pytest.mark.usefixtures("deferring")


@pytest.fixture
def live_copies(monkeypatch):
    """Counts the copies of features and parameters whose memory is still held."""
    storages, copy_of = [], copies.copy_of

    def recording(tensor):
        copy = copy_of(tensor)
        storages.append(weakref.ref(copy.untyped_storage()))
        return copy

    def count():
        assert storages
        return sum(each() is not None for each in storages)

    monkeypatch.setattr(copies, "copy_of", recording)
    with without_collector():
        yield count


def trained(rows):
    loss = rows.square().sum()
    loss.backward()
    return loss


def slice_after_training(out):
    trained(rows := out[:5])
    return rows


def one_of_two_slices(out):
    first, second = out[:5], out[5:9]
    trained(first.sum() + second.sum())
    return first


def exposed_later(out):
    loss = out[:5].sum()
    out.retain_grad()
    loss.backward()
    return loss


# Each gives what the program then keeps.
TRAINING = [
    lambda out: None,
    lambda out: out[:5].sum().item(),
    lambda out: out[:5].detach(),
    lambda out: out.detach()[:5],
    lambda out: out[:5].argmax(1),
    lambda out: trained(out[:5]),
    lambda out: trained(out[torch.arange(0, NODES, 50)]),
    lambda out: trained(out.log_softmax(1).view(NODES, 2, -1)[:5]),
    lambda out: trained(out.t()),
    slice_after_training,
    one_of_two_slices,
    exposed_later,
]
INFERENCE = [
    lambda out: None,
    lambda out: out[:5],
    lambda out: out[:5].cpu(),
    lambda out: out[:5][1:].view(-1),
    lambda out: out.relu_().squeeze()[3],
    lambda out: (out[:5], out[5:9])[0],
    lambda out: out[torch.arange(5)],
]


@pytest.mark.parametrize("kind", [nn.SAGEConv, nn.GATConv])
@pytest.mark.parametrize(
    ("mode", "use"),
    [
        *((torch.enable_grad, use) for use in TRAINING),
        *((mode, use) for use in INFERENCE for mode in (torch.no_grad, torch.inference_mode)),
    ],
)
def test_what_a_program_keeps_holds_no_copy(kind, mode, use, live_copies):
    model, x, edges, before = Model(kind), features(), sampled_edges(NODES, NODES), {*cells.pending}
    with mode():
        kept = use(model(x, edges))
    assert not is_deferred(kept)
    assert live_copies() == 0
    assert {*cells.pending} <= before


def test_a_running_total_of_losses_holds_no_copy(live_copies):
    model, total = Model(), 0
    for _ in range(3):
        out = model(features(), sampled_edges(NODES, NODES))
        total += trained(out[:5])
    del out
    assert total.requires_grad
    assert live_copies() == 0


def test_calls_on_the_same_features_share_one_copy(live_copies):
    layer, x, edges = nn.LGConv(), features(), sampled_edges(NODES, NODES)
    outs = [layer(x, edges) for _ in range(5)]
    assert all(map(is_deferred, outs))
    assert live_copies() == 1


@pytest.mark.parametrize(("limit", "value"), [("_LEAST_BUDGET", 0), ("_MOST_PENDING", 4)])
def test_unread_results_stay_within_the_budget(limit, value, live_copies, monkeypatch):
    monkeypatch.setattr(operands, limit, value)
    layer, edges, xs = nn.LGConv(), sampled_edges(NODES, NODES), [features() for _ in range(12)]
    outs = []
    for x in xs:
        outs.append(layer(x, edges))
        assert live_copies() <= 5
    assert is_deferred(outs[-1])
    with as_stock():
        torch.testing.assert_close(outs, [layer(x, edges) for x in xs])


@pytest.mark.parametrize("step", [torch.add, torch.mul, lambda x, _: torch.dropout(x, 0.1, True)])
def test_a_loop_over_plain_operands_stays_within_the_budget(step, live_copies, monkeypatch):
    monkeypatch.setattr(operands, "_LEAST_BUDGET", 0)
    xs, edges = [features() for _ in range(12)], sampled_edges(NODES, NODES)

    def outcome():
        torch.manual_seed(0)
        out = nn.LGConv()(xs[0], edges)
        for x in xs:
            out = step(out, x)
            assert live_copies() <= 5
        return out

    found = outcome()
    with as_stock():
        torch.testing.assert_close(found, outcome())
