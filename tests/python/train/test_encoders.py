"""However a model sees the graph, and however the features are stored, it is the same model."""

import copy

import pytest
import torch
from runs import communities
from torch_geometric.nn import GATConv, GCNConv, GINConv, GraphConv, SAGEConv

import edgewise as ew
from edgewise.dispatch.devices import set_up
from edgewise.distributed.features import Features
from edgewise.distributed.placement import Placement
from edgewise.distributed.ranks import Ranks
from edgewise.ops.sparse.pattern import Pattern
from edgewise.store.rows import SparseRows
from edgewise.train.adam import Adam
from edgewise.train.encoders import new_encoder
from edgewise.train.inputs import Block, Standardiser
from edgewise.train.links import Links
from edgewise.train.rowwise import Dropout
from edgewise.train.views.base import Site
from edgewise.train.views.sampled import Sampled
from edgewise.train.views.whole import Whole

CPU = torch.device("cpu")
MODELS = [
    *((model, False) for model in ("sage", "gcn", "gat", "gin", "sage-ri", "mlp")),
    *((model, True) for model in ("sage", "gcn", "gat")),
]


def outputs_by_view(path, kind, model, seeds):
    placement = Placement(path, Ranks(), True)
    standardise = Standardiser(torch.tensor([[1000.0] * 3, [50.0] * 3]), CPU)
    site = Site(placement, set_up("cpu"), kind, 2, Features(placement), standardise)
    links = Links.of(placement.store)
    for view in Whole(site, links), Sampled(site, links, (-1, -1), None):
        ((inputs, places),) = view.steps(links, [seeds], 0)
        yield model(inputs.x, inputs.blocks)[places]


@pytest.mark.parametrize(("kind", "is_weighted"), MODELS[:5] + MODELS[6:])
def test_every_neighbour_gives_what_the_whole_graph_does(folder, kind, is_weighted):
    model = new_encoder(kind, [3, 16, 4], 0.5, is_weighted).eval()
    path, seeds = folder / ("weighted" if is_weighted else "store"), torch.tensor([200, 5, 9, 5])
    torch.testing.assert_close(*outputs_by_view(path, kind, model, seeds), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["store", "weighted"])
def test_gcn_is_pygs(folder, name):
    data, model = ew.Store(folder / name).data(), new_encoder("gcn", [3, 8, 4], 0)
    weights = data.get("edge_weight", torch.ones(data.num_edges))
    edges = torch.cat([data.edge_index.long(), torch.arange(300).expand(2, -1)], 1)
    x = (data.x - 1000) / 50
    for depth, layer in enumerate(model.layers):
        stock = GCNConv(*layer.lin.weight.shape[::-1], add_self_loops=False)
        stock.load_state_dict(layer.state_dict())
        x = stock(x.relu() if depth else x, edges, torch.cat([weights, torch.ones(300)]))
    found = next(outputs_by_view(folder / name, "gcn", model, torch.arange(300)))
    torch.testing.assert_close(found, x, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("width", "targets"), [(40, None), (16, 50)])
@pytest.mark.parametrize(("kind", "is_weighted"), MODELS)
def test_sparse_features_give_what_dense_ones_do(kind, is_weighted, width, targets):
    edges = communities(60, 300, 1, 3).edge_index
    edges = edges[:, edges[1] < (targets or 60)]
    x = torch.randn(60, width) * (torch.rand(60, width) < 0.1)
    statistics = torch.stack([torch.zeros(width), torch.rand(width) + 0.5])
    x[1:, 3], statistics[0, 3] = 5 + torch.randn(59), 5
    csr = x.to_sparse_csr()
    sparse = SparseRows(Pattern(csr.crow_indices(), csr.col_indices().int(), width), csr.values())
    weights = torch.rand(edges.shape[1]) if is_weighted else None
    blocks = [Block(edges, targets, weights, torch.rand(60, 2) + 1)]
    model, found = new_encoder(kind, [width, 16], 0, is_weighted), []
    for rows in (x, sparse):
        out = model(Standardiser(statistics, CPU)(rows), blocks)
        found.append([out, *torch.autograd.grad(out.sin().sum(), list(model.parameters()))])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_is_unbiased_in_every_position(p):
    out = Dropout(p)(torch.ones(50_001, 7))
    torch.testing.assert_close((out == 0).float().mean(0), torch.full((7,), p), atol=0.01, rtol=0)
    assert out.max().item() == pytest.approx(1 / (1 - p), rel=1e-3)


@pytest.mark.parametrize("widths", [(40, 8, 8), (4, 16, 8)])
@pytest.mark.parametrize(
    ("kind", "is_weighted", "stock"),
    [
        ("sage", False, lambda own, *sizes: SAGEConv(*sizes)),
        ("sage", True, lambda own, *sizes: GraphConv(*sizes, aggr="mean")),
        ("gin", False, lambda own, *sizes: GINConv(copy.deepcopy(own.nn))),
        ("gat", True, lambda own, a, b: GATConv(a, own.out_channels, own.heads, edge_dim=1)),
    ],
)
def test_layers_have_the_names_and_the_results_of_pygs(kind, is_weighted, stock, widths):
    graph, model = communities(60, 300, widths[0], 3), new_encoder(kind, widths, 0, is_weighted)
    weights = [torch.rand(300)] * is_weighted
    out = model(graph.x, [Block(graph.edge_index, None, *weights)] * 2)
    x, theirs = graph.x, torch.nn.ModuleList(map(stock, model.layers, widths, widths[1:]))
    theirs.load_state_dict(model.layers.state_dict())
    for depth, layer in enumerate(theirs):
        x = layer(x.relu() if depth else x, graph.edge_index, *weights)
    found = []
    for result, layers in (out, model.layers), (x, theirs):
        result.sin().sum().backward()
        found.append({"out": result} | {name: p.grad for name, p in layers.named_parameters()})
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


def test_adam_is_torchs():
    ours, x = torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs = copy.deepcopy(ours)
    stock = torch.optim.Adam(theirs.parameters(), 0.1, weight_decay=0.2)
    for model, optimizer in [(ours, Adam(ours, 0.1, 0.2)), (theirs, stock)] * 3:
        optimizer.zero_grad()
        model(x).sin().sum().backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
