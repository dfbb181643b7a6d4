"""Values that a rule could lose by rearranging PyG's arithmetic, or by misreading an option."""

import math

import pytest
import torch
from layers import FLOWS, assert_fused, assert_same, awkward_edges, leaf, results, twins
from reference import random_edges
from torch_geometric import EdgeIndex, nn

import edgewise as ew
from edgewise.graph import plans


def dense(edges, weights=None):
    weights = torch.ones(edges.shape[1], dtype=torch.float64) if weights is None else weights
    return weights.new_zeros(10, 10).index_put((edges[1], edges[0]), weights, accumulate=True)


@pytest.mark.parametrize("shape", [(), (10, 1)])
def test_a_learnable_alpha_against_a_dense_formula(shape):
    alpha = torch.nn.Parameter(torch.rand(shape, dtype=torch.float64))
    layer, x, edges = ew.accelerate(nn.APPNP(4, alpha)), leaf(10, 3), awkward_edges()
    matrix = dense(edges).fill_diagonal_(1)
    scale = matrix.sum(1).rsqrt()
    expected = x
    for _ in range(4):
        expected = (1 - alpha) * (scale[:, None] * matrix * scale @ expected) + alpha * x
    found = [torch.autograd.grad(out.square().sum(), alpha) for out in (layer(x, edges), expected)]
    torch.testing.assert_close(*found)
    assert_fused(layer)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_nodes_own_loops_are_left_out(route, is_weighted):
    layer = ew.accelerate(nn.APPNP(1, 0.0))
    edges = torch.cat([torch.zeros(2, 50_000).long(), torch.tensor([[1, 2, 2], [0, 0, 2]])], 1)
    weight = torch.ones(50_003) if is_weighted else None
    out = layer(torch.tensor([[1000.0], [1], [1]]), edges, weight)
    assert out[0].item() == pytest.approx(1000 / 3 + 2 / math.sqrt(3), rel=1e-6)
    layer.alpha = 0.1
    out = layer(torch.tensor([[math.inf], [1], [1]]), edges, weight)
    assert out.flatten().tolist() == [math.inf, 1, 1]
    assert_fused(layer)


def test_normalising_does_not_overflow(route):
    layer, edges = ew.accelerate(nn.LGConv()), torch.ones(100, 100).nonzero().T
    x = torch.full((100, 1), 2e38, requires_grad=True)
    out = layer(x, edges)
    torch.testing.assert_close((out, *torch.autograd.grad(out, x, x)), (x, x))
    tiny = torch.full((10_000,), 1e-42)
    torch.testing.assert_close(layer(torch.ones(100, 1), edges, tiny), torch.ones(100, 1))


NARROWING = {
    "sage": lambda: nn.SAGEConv(40, 1, root_weight=False),
    "sg": lambda: nn.SGConv(40, 1, add_self_loops=False),
    "tag": lambda: nn.TAGConv(40, 1, 1, normalize=False),
    "rgcn": lambda: nn.RGCNConv(40, 1, 1, root_weight=False),
}


@pytest.fixture(params=NARROWING)
def narrowing(request):
    """Twins that would multiply first, and their graph. No edge reads the last node."""
    edges = torch.ones(16, 16).nonzero().T
    graph = (edges, torch.zeros(256).long()) if request.param == "rgcn" else (edges,)
    return *twins(NARROWING[request.param]()), graph


@pytest.mark.parametrize(("dtype", "large"), [(torch.float16, 3e4), (torch.float32, 1e38)])
def test_a_product_does_not_overflow_where_the_sum_cancels(narrowing, route, dtype, large):
    stock, fused, graph = narrowing
    x = torch.zeros(17, 40, dtype=dtype)
    x[0], x[1] = large, -large
    for layer in (stock, fused):
        for name, parameter in layer.to(dtype).named_parameters():
            torch.nn.init.constant_(parameter, 0 if name == "lins.0.weight" else 1)
    if isinstance(fused, nn.RGCNConv) and route == "portable":
        pytest.skip("RGCNConv is fused on the CPU kernels only")
    assert (fused(x, *graph) == 1).all()  # the bias
    assert_fused(fused)


def test_a_nan_that_no_edge_reads_reaches_no_gradient(narrowing):
    stock, fused, graph = narrowing
    x = torch.randn(17, 40)
    x[16] = math.nan
    actual, expected = results(fused, x, *graph), results(stock, x, *graph)
    assert actual[1][-1].isfinite().all()
    torch.testing.assert_close(actual, expected, equal_nan=True, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("make", "extra"),
    [
        (lambda: nn.SGConv(8, 8, 2), ()),
        (lambda: nn.SGConv(8, 1, 2), ()),
        (lambda: nn.SAGEConv(8, 1, root_weight=False), ()),
        (lambda: nn.LGConv(aggr="max"), (300,)),
        (lambda: nn.GINEConv(torch.nn.Linear(8, 8)), (300, 8)),
    ],
)
def test_a_residual_added_in_place(make, extra):
    given = [torch.rand(extra, dtype=torch.float64)] if extra else []
    x, edges, found = leaf(10, 8), random_edges(10, 10, 300), []
    for layer in twins(make().double()):
        h = x * 2
        h += layer(h, edges, *given)
        found.append(torch.autograd.grad(h.square().sum(), [x, *layer.parameters()]))
    torch.testing.assert_close(*found)
    assert_fused(layer)


@pytest.mark.parametrize("flow", FLOWS)
def test_sorted_edges_against_a_dense_formula(flow):
    """PyG ignores `flow` here, and with torch_sparse loses part of the second derivative."""
    layer, edges = ew.accelerate(nn.GraphConv(3, 4, flow=flow).double()), awkward_edges()
    edges = EdgeIndex(edges[:, edges[1].argsort()], sparse_size=(10, 10), sort_order="col")
    x, weight = leaf(10, 3), leaf(35)
    matrix = dense(edges.as_tensor() if flow == FLOWS[0] else edges.as_tensor().flip(0), weight)

    def derivatives(out):
        first = torch.autograd.grad(out.tanh().sum(), (x, weight), create_graph=True)
        return out, first, torch.autograd.grad(sum(g.square().sum() for g in first), (x, weight))

    expected = derivatives(layer.lin_rel(matrix @ x) + layer.lin_root(x))
    torch.testing.assert_close(derivatives(layer(x, edges, weight)), expected)
    assert_fused(layer)


def test_second_derivatives_of_attention_on_sorted_edges():
    """PyG has none there, so the reference is its own result on the same edges as a tensor."""
    stock, fused = twins(nn.TransformerConv(3, 2).double())
    x, edges = leaf(10, 3), awkward_edges()
    edges = edges[:, edges[1].argsort()]
    ordered = EdgeIndex(edges, sparse_size=(10, 10), sort_order="col")
    torch.testing.assert_close(
        torch.autograd.functional.hessian(
            lambda x: fused(x, ordered).tanh().sum(), x, vectorize=True
        ),
        torch.autograd.functional.hessian(lambda x: stock(x, edges).tanh().sum(), x),
    )


def test_a_changing_eigenvalue_keeps_one_laplacian():
    stock, fused = twins(nn.ChebConv(2, 2, 2).double())
    x, edges, held = leaf(10, 2), awkward_edges(), []
    for step in range(6):
        assert_same(stock, fused, x, edges, lambda_max=2 + step / 10)
        held.append(sum(plans._bytes_of(entry.plan) for entry in plans._cache.values()))
    assert held[-1] <= held[1]


def test_a_cache_without_loops_holds_the_callers_own_edges():
    stock, fused = twins(nn.GCNConv(2, 2, cached=True, add_self_loops=False).double())
    x, edges = leaf(10, 2), awkward_edges()
    for _ in range(2):
        assert_same(stock, fused, x, edges)
        edges.numpy()[1, :5] = 0
    assert_fused(fused)


def test_a_sublayer_of_another_width_is_left_to_pyg():
    layer = nn.GATConv((4, 4), 2).double()
    layer.lin_dst = torch.nn.Identity()
    assert_same(*twins(layer), leaf(10, 4), awkward_edges())


@pytest.mark.parametrize("adds_loops", [True, False])
def test_a_cache_from_inference_mode_lets_an_addend_train(adds_loops):
    x, initial, edges = torch.rand(10, 4), torch.rand(10, 4, requires_grad=True), awkward_edges()
    found = []
    for layer in twins(nn.GCN2Conv(4, 0.1, cached=True, add_self_loops=adds_loops)):
        with torch.inference_mode():
            layer(x, initial, edges)
        found += torch.autograd.grad(layer(x, initial, edges).sum(), initial)
    torch.testing.assert_close(*found)
