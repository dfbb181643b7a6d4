"""Layers and products on torch's sparse matrices. The differential test draws many more."""

import copy
from functools import partial
from unittest import mock

import pytest
import torch
from draws import as_matrix, sorted_for
from layers import assert_fused, assert_same, awkward_edges, leaf, twins
from switching import switched_on
from torch_geometric import nn, utils
from torch_geometric.nn.conv import gcn_conv

import edgewise as ew
from edgewise.graph import plans
from edgewise.pyg import eligibility

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LAYERS = {
    "gcn": partial(nn.GCNConv, 2, 2),
    "gcn's max": partial(nn.GCNConv, 2, 2, aggr="max", improved=True),
    "light": nn.LGConv,
    "appnp": partial(nn.APPNP, 2, 0.1, dropout=0.5),
    "sage": partial(nn.SAGEConv, 2, 2),
}
each_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


def by_hand(x, matrix):
    return matrix @ x


def by_spmm(x, matrix):
    return utils.spmm(matrix, x)


def matrix_of(form):
    edges = sorted_for(form, sorted_for("coo", awkward_edges()))
    values = torch.rand(edges.shape[1], dtype=torch.float64) + 0.5
    return as_matrix(form, edges, (10, 10), values)


@each_layer
@pytest.mark.parametrize("form", ["coo", "uncoalesced", "csr"])
def test_a_leaf_gets_the_gradient_that_pyg_gives_a_csr_leaf(make, form):
    """PyG itself cannot differentiate the normalisation of a COO matrix."""
    (stock, fused), x, given = twins(make().double()), leaf(10, 2), matrix_of("coo")
    if form == "uncoalesced":
        halves = given.indices().flip(1).repeat(1, 2), given.values().flip(0).repeat(2) / 2
        ours = torch.sparse_coo_tensor(*halves, given.shape)
    else:
        ours = given.clone() if form == "coo" else given.to_sparse_csr()
    theirs = given.to_sparse_csr()
    for layer, matrix in ((stock, theirs), (fused, ours)):
        torch.manual_seed(0)
        layer(x, matrix.requires_grad_()).square().sum().backward()
    assert ours.grad.layout == ours.layout
    torch.testing.assert_close(ours.grad.to_dense(), theirs.grad.to_dense())
    assert_fused(fused)


@pytest.mark.parametrize("form", ["csr", "uncoalesced"])
@pytest.mark.parametrize("make", [*LAYERS.values(), lambda: by_hand, lambda: by_spmm])
def test_no_gradient_is_dense(make, form):
    """It would take 160 GB."""
    nodes, layer = 200_000, make()
    edges, values = sorted_for("coo", torch.randint(nodes, (2, 50))), torch.rand(50) + 1
    with switched_on():
        matrix = as_matrix(form, edges, (nodes, nodes), values.requires_grad_())
        layer(torch.rand(nodes, 2), matrix).sum().backward()
    assert values.grad.isfinite().all()


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("layout", [torch.strided, torch.sparse_coo, torch.sparse_csr])
def test_a_constructor_takes_any_gradient(form, layout):
    edges = sorted_for(form, awkward_edges())
    values, grad = leaf(edges.shape[1]), torch.randint(2, (10, 10)) * torch.rand(10, 10).double()
    with switched_on():
        matrix = as_matrix(form, edges, (10, 10), values)
    given = grad if layout == torch.strided else grad.to_sparse(layout=layout)
    assert torch.equal(matrix.grad_fn.apply(given)[0], grad[edges[1], edges[0]])


def test_a_gradient_that_the_program_looks_at_stays_dense():
    values = leaf(3)
    with switched_on():
        matrix = torch.sparse_coo_tensor(torch.arange(3).expand(2, 3), values, (300, 300))
        matrix.retain_grad()
        (matrix @ torch.ones(300, 1).double()).sum().backward()
    assert torch.equal(matrix.grad, torch.ones(300, 300).double())


@pytest.mark.parametrize("form", ["csr", "coo"])
def test_a_cache_serves_pyg_too(form):
    stock, fused = twins(nn.GCNConv(2, 2, cached=True).double())
    x, matrix = leaf(10, 2), matrix_of(form)
    fused(x, matrix)
    other = copy.deepcopy(stock)
    other._cached_edge_index = fused._cached_edge_index
    expected = stock(x, matrix)
    for layer in (fused, other):
        torch.testing.assert_close(layer(x, torch.zeros(2, 0).long()), expected)
    assert_fused(fused)


@pytest.mark.parametrize("form", ["csr", "coo", "uncoalesced", "csc"])
def test_each_of_many_matrices_is_planned_once(form):
    layer, x = ew.accelerate(nn.SAGEConv(2, 2, aggr="sum").double()), leaf(10, 2)
    matrices = [matrix_of(form) for _ in range(12)]
    with mock.patch.object(plans, "build", wraps=plans.build) as build:
        for matrix in matrices * 2:
            layer(x, matrix)
    assert build.call_count <= len(matrices)


@each_layer
@pytest.mark.parametrize("form", ["csr", "coo", "uncoalesced"])
def test_training_after_inference_mode(make, form):
    (stock, fused), x, matrix = twins(make().double()), leaf(10, 2), matrix_of(form)
    with torch.inference_mode():
        fused(x, matrix)
        fused(x, matrix_of(form))
    assert_same(stock, fused, x, matrix)
    assert_fused(fused)


def test_code_that_only_matrices_reach_is_guarded_for_them_alone(monkeypatch):
    stock, fused = twins(nn.GCNConv(2, 2).double())
    real = gcn_conv.set_sparse_value
    monkeypatch.setattr(gcn_conv, "set_sparse_value", lambda adj, value: real(adj, 2 * value))
    assert_same(stock, fused, leaf(10, 2), matrix_of("csr"))
    assert ew.report(fused).layers[0].reason == "`set_sparse_value` has been replaced"
    assert not eligibility.objection_to_layer(fused, nn.GCNConv)
