import copy
import pickle

import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import FLOATS, LINEAR_AND_EXTREME, assert_matches, random_edges

import edgewise as ew
from edgewise import geot


@given(
    seed=st.integers(0, 2**31),
    size=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    count=st.integers(0, 60),
    features=st.lists(st.sampled_from([0, 1, 2, 5, 17]), max_size=3),
    weight_ndim=st.integers(0, 3),
    is_sorted=st.booleans(),
    dtype=st.sampled_from(FLOATS),
)
@pytest.mark.parametrize("reduce", LINEAR_AND_EXTREME)
def test_values_and_gradients(
    route, reduce, seed, size, count, features, weight_ndim, is_sorted, dtype
):
    torch.manual_seed(seed)
    edge_index = random_edges(*size, count)
    if is_sorted:
        edge_index = edge_index[:, edge_index[1].argsort()]
    # Few distinct values, so that ties are common and products are exact.
    x = torch.randint(-3, 4, (size[0], *features, 2)).to(dtype)[..., 0].requires_grad_()
    weight = None
    if weight_ndim:
        shape = (count, *features[: weight_ndim - 1])
        weight = (torch.randint(-4, 5, shape) / 4).to(dtype).requires_grad_()
    inputs = [x] if weight is None else [x, weight]
    expected = reference.spmm(edge_index, x, weight, size[1], reduce)
    grad = torch.randn(expected.shape).to(dtype)
    expected_grads = torch.autograd.grad(expected, inputs, grad.double())
    for graph in (ew.Graph(edge_index, size), edge_index.int()):
        out = ew.spmm(graph, x, weight, reduce, size=size)
        assert_matches(out, expected, dtype)
        for actual, wanted in zip(
            torch.autograd.grad(out, inputs, grad), expected_grads, strict=True
        ):
            # Both sides are rounded, perhaps to neighbouring values.
            torch.testing.assert_close(actual, wanted, rtol=2 * torch.finfo(dtype).eps, atol=1e-4)


@pytest.mark.parametrize("reduce", LINEAR_AND_EXTREME)
@pytest.mark.parametrize("width", [1, 31, 32, 33, 150])
def test_hubs_and_empty_rows(isa, reduce, width):
    edge_index = random_edges(50, 3, 9000)
    edge_index[1] = torch.where(
        torch.rand(9000) < 0.02, torch.randint(40, (9000,)), edge_index[1] * 7
    )
    x = torch.randn(50, width, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(9000, dtype=torch.float64, requires_grad=True)
    out = ew.spmm(edge_index, x, weight, reduce)
    expected = reference.spmm(edge_index, x, weight, 50, reduce)
    assert_matches(out, expected)
    grad = torch.randn_like(out)
    torch.testing.assert_close(
        torch.autograd.grad(out, (x, weight), grad),
        torch.autograd.grad(expected, (x, weight), grad),
    )


@pytest.mark.lengthy
@pytest.mark.parametrize(("nodes", "degree", "width"), [(60_000, 14, 144), (100_000, 3, 100)])
def test_features_larger_than_the_cache(nodes, degree, width):
    edge_index = random_edges(nodes, nodes, nodes * degree)
    x, weight = torch.randn(nodes, 2, width // 2), torch.randn(nodes * degree, 2)
    out = ew.spmm(edge_index, x, weight)
    for head in range(2):
        matrix = torch.sparse_coo_tensor(edge_index.flip(0), weight[:, head], (nodes, nodes))
        assert_matches(out[:, head], matrix @ x[:, head].contiguous())


def test_integers_and_promotion(route):
    edge_index, x = torch.tensor([[0, 1, 1], [0, 0, 1]]), torch.tensor([2**60, 1])
    assert ew.spmm(edge_index, x, torch.tensor([2, 3, -4])).tolist() == [2**61 + 3, -4]
    assert ew.spmm(edge_index, torch.tensor([1, 2], dtype=torch.int8), reduce="mean").tolist() == [
        1,
        2,
    ]
    assert ew.spmm(edge_index, torch.ones(2).bfloat16(), torch.ones(3)).dtype == torch.float32


def test_a_column_of_weights_is_one_weight_for_each_edge():
    edge_index, x, weight = random_edges(4, 4, 9), torch.randn(4, 3), torch.randn(9)
    assert torch.equal(ew.spmm(edge_index, x, weight[:, None]), ew.spmm(edge_index, x, weight))


@pytest.mark.parametrize("op", ["dot", "add", "sub", "mul", "div"])
@pytest.mark.parametrize("features", [(), (1,), (7,), (33,), (3, 10), (2, 0), (4, 64)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_sddmm(route, op, features, dtype):
    edge_index = random_edges(6, 9, 1100)
    a, b = torch.randn(6, *features).to(dtype), (torch.rand(9, *features) + 1).to(dtype)
    left, right = a.double()[edge_index[0]], b.double()[edge_index[1]]
    expected = getattr(torch, "mul" if op == "dot" else op)(left, right)
    if op == "dot" and features:
        expected = expected.sum(-1)
    assert_matches(ew.sddmm(ew.Graph(edge_index, (6, 9)), a, b, op), expected, dtype)
    assert_matches(ew.sddmm(edge_index, a, b, op), expected, dtype)


def test_sddmm_dot_counts_an_infinity_in_the_overlap_once(isa):
    a = torch.ones(1, 19)
    a[0, 15] = torch.inf
    assert ew.sddmm(torch.zeros(2, 1, dtype=torch.int64), a, torch.ones(1, 19)).item() == torch.inf


def test_graph_owns_its_edges():
    edge_index = torch.tensor([[0, 1], [2, 2]])
    graph = ew.Graph(edge_index)
    edge_index.zero_()
    graph.edge_index.zero_()
    assert (graph.size, graph.num_edges, graph.device.type) == ((3, 3), 2, "cpu")
    assert graph.to("cpu") is graph
    for twin in (graph, copy.deepcopy(graph), pickle.loads(pickle.dumps(graph))):
        assert twin.edge_index.tolist() == [[0, 1], [2, 2]]
        assert ew.spmm(twin, torch.ones(3)).tolist() == [0, 0, 2]


@pytest.mark.parametrize("reduce", LINEAR_AND_EXTREME)
def test_geot_interface(reduce):
    edge_index = random_edges(9, 5, 40)
    sources, targets = edge_index[:, edge_index[1].argsort()]
    x = torch.randn(9, 3, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(40, dtype=torch.float64, requires_grad=True)
    edges = torch.stack([sources, targets])
    assert_matches(
        geot.gather_scatter(sources, targets, x, reduce), reference.spmm(edges, x, None, 5, reduce)
    )
    assert_matches(
        geot.gather_weight_scatter(sources, targets, weight, x, reduce),
        reference.spmm(edges, x, weight, 5, reduce),
    )
    torch.autograd.gradcheck(
        lambda w, x: geot.gather_weight_scatter(sources, targets, w, x, reduce), (weight, x)
    )
    src = torch.randn(2, 45, dtype=torch.float64, requires_grad=True)
    for index, is_sorted in [(targets, True), (targets.flip(0), False)]:
        expected = reference.scatter(src[:, :40], index, 5, reduce, 1)
        assert_matches(geot.index_scatter(1, index, src, reduce, sorted=is_sorted), expected)
    torch.autograd.gradcheck(lambda src: geot.index_scatter(1, targets, src, reduce), src)
