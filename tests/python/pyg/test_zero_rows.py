"""Layers that skip targets without edges, and rows without a gradient, against stock PyG."""

import copy

import pytest
import torch
from switching import switched_on
from torch.testing import assert_close
from torch_geometric import nn

import edgewise
from edgewise.graph.edges import planned_edges
from edgewise.ops.zeros import edges, linear
from edgewise.ops.zeros.receivers import receivers_of
from edgewise.pyg.sublayers import mapped

NODES, EDGES = 200, 500
RECEIVERS = {
    "prefix": torch.arange(40),
    "scattered": torch.arange(3, NODES, 5),
    "all": torch.arange(NODES),
}
LAYERS = {
    "mean": lambda: nn.SAGEConv(24, 32),
    "max": lambda: nn.SAGEConv(24, 32, "max"),
    "several": lambda: nn.SAGEConv(24, 32, ["mean", "max"]),
    "narrowing": lambda: nn.SAGEConv(24, 2),
    "rootless": lambda: nn.SAGEConv(24, 32, root_weight=False, bias=False),
    "backwards": lambda: nn.SAGEConv(24, 32, flow="target_to_source"),
    "weighted": lambda: nn.GraphConv(24, 32),
    "gcn": lambda: nn.GCNConv(24, 32),
    "gat": lambda: nn.GATConv(24, 8, 3),
    "transformer": lambda: nn.TransformerConv(24, 8, 3),
}


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr(edges, "_LEAST_ELEMENTS", 1)
    monkeypatch.setattr(linear, "_LEAST_PRODUCTS", 1)
    torch.manual_seed(0)


def edges_into(receivers):
    targets = RECEIVERS[receivers]
    return torch.stack(
        [torch.randint(NODES, (EDGES,)), targets[torch.randint(len(targets), (EDGES,))]]
    )


@pytest.mark.parametrize("receivers", RECEIVERS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_loss_on_some_rows(name, receivers):
    stock = LAYERS[name]().double()
    ours = edgewise.accelerate(copy.deepcopy(stock))
    edge_index = edges_into(receivers).flip(0) if name == "backwards" else edges_into(receivers)
    x, weight = (torch.rand(s).double().requires_grad_() for s in [(NODES, 24), (EDGES,)])
    inputs = [x, weight] if name in ("weighted", "gcn") else [x]

    def results(layer, read):
        out = layer(x, edge_index, *inputs[1:])
        return out, torch.autograd.grad(out[read].sin().sum(), [*inputs, *layer.parameters()])

    for read in (slice(10), slice(None, None, 13), slice(None)):
        assert_close(results(ours, read), results(stock, read))


@pytest.mark.parametrize("receivers", ["prefix", "scattered"])
def test_an_infinite_weight_reaches_targets_without_edges(receivers):
    stock, x, edge_index = nn.SAGEConv(24, 32), torch.randn(NODES, 24), edges_into(receivers)
    stock.lin_l.weight.data[2, 3] = torch.inf
    ours = edgewise.accelerate(copy.deepcopy(stock))
    assert_close(ours(x, edge_index), stock(x, edge_index), equal_nan=True)


def test_receivers_are_found_where_they_are_few():
    found = {
        name: receivers_of(planned_edges("test", edges_into(name), NODES, NODES))
        for name in RECEIVERS
    }
    assert found["prefix"].rows == (40, NODES, None)
    assert torch.equal(found["scattered"].rows.ids, RECEIVERS["scattered"])
    assert found["all"] is None


def test_a_row_without_a_gradient_is_not_read():
    layer, x = nn.Linear(24, 32), torch.randn(NODES, 24)
    x[-1] = torch.nan
    mapped(layer, x)[:10].sum().backward()
    assert_close(layer.weight.grad, x[:10].sum(0).expand(32, 24))


def test_mostly_zero_features_are_left_to_their_hook():
    layer, x = nn.Linear(512, 64), (torch.rand(512, 512) < 0.01).float()
    with switched_on():
        assert mapped(layer, x).grad_fn.name() == "NonzeroProductBackward"


def test_hooks_and_autocast_get_the_module_itself():
    layer, x = nn.Linear(24, 32), torch.randn(NODES, 24)
    with torch.autocast("cpu"):
        assert mapped(layer, x).dtype == torch.bfloat16
    layer.register_forward_hook(lambda *arguments: arguments[-1] * 0)
    assert not mapped(layer, x).any()
