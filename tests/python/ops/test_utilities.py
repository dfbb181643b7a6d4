"""What holds for every graph and point-cloud utility."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves

import edgewise as ew

NODES = 20_000
RELATION = ("a", "to", "a")


def matrix(edges, x):
    return ew.SparseMatrix.from_edges(edges, x[edges[0], 0], NODES)


def parts(sparse):
    return sparse.ptr, sparse.columns, sparse.values


def convolve(x, edges):
    basis = ew.spline_basis(x, torch.tensor([3, 3, 3]), torch.tensor([True, True, False]))
    return ew.spline_weighting(x, x[:81].view(27, 3, 3), *basis)


CALLS = {
    "knn": lambda x, edges: ew.knn(x, x[:999], 3),
    "knn_graph": lambda x, edges: ew.knn_graph(x[:2000].repeat(1, 9), 3),
    "radius": lambda x, edges: ew.radius(x, x, 0.03),
    "periodic": lambda x, edges: ew.radius_graph(x, 0.03, cell=torch.eye(3)),
    "nearest": lambda x, edges: ew.nearest(x, x[:9]),
    "fps": lambda x, edges: ew.fps(x, edges[0, :NODES] % 7, 0.1),
    "voxel_grid": lambda x, edges: ew.voxel_grid(x, 0.1),
    "graclus": lambda x, edges: ew.graclus(edges, num_nodes=NODES),
    "walk": lambda x, edges: ew.random_walk(
        edges, edges[0], 3, num_nodes=NODES, weight=x[edges[0], 0]
    ),
    "node2vec": lambda x, edges: ew.random_walk(
        edges, edges[0], 3, num_nodes=NODES, p=2.0, return_edge_ids=True
    ),
    "partition": lambda x, edges: ew.partition(edges[:, :999], 3, num_nodes=NODES),
    "rcm": lambda x, edges: ew.reverse_cuthill_mckee(edges, num_nodes=NODES),
    "reorder": lambda x, edges: ew.reorder(edges, num_nodes=NODES),
    "product": lambda x, edges: parts(matrix(edges, x) @ matrix(edges, x).t()),
    "diagonal": lambda x, edges: parts(matrix(edges, x).with_diagonal()),
    "select": lambda x, edges: parts(matrix(edges, x).select(edges[0], edges[1, :9999])),
    "k_hop": lambda x, edges: ew.k_hop_subgraph(edges[0, :9], 2, edges, True, NODES),
    "saint": lambda x, edges: ew.saint_subgraph(edges, 999, method="edge", num_nodes=NODES),
    "ego": lambda x, edges: ew.ego_networks(edges, edges[0, :99], 2, 2, num_nodes=NODES),
    "spline": convolve,
}
EAGER_ONLY = {
    "metapath": lambda x, edges: ew.metapath_walk([edges, edges.flip(0)], edges[0], 3),
    "subgraph": lambda x, edges: ew.subgraph(edges[0, :999], edges, edges[0]),
    "hgt": lambda x, edges: ew.hgt_sample({RELATION: edges}, {"a": edges[0, :9]}, [9, 9]),
}


@pytest.fixture(scope="module")
def inputs():
    torch.manual_seed(1)
    return torch.rand(NODES, 3), torch.randint(NODES, (2, 70_000))


def seeded(call, *inputs):
    torch.manual_seed(5)
    return [value.double() for value in tree_leaves(call(*inputs))]


@pytest.mark.parametrize("name", CALLS | EAGER_ONLY)
def test_threads_strides_and_index_width_change_nothing(name, inputs):
    call, threads = (CALLS | EAGER_ONLY)[name], torch.get_num_threads()
    copies = [value.t().contiguous().t() for value in (inputs[0], inputs[1].int())]
    try:
        torch.set_num_threads(1)
        expected = seeded(call, *inputs)
        torch.set_num_threads(3)
        torch.testing.assert_close(seeded(call, *copies), expected, rtol=0, atol=0)
    finally:
        torch.set_num_threads(threads)
    assert all(copy.equal(value.to(copy.dtype)) for copy, value in zip(copies, inputs, strict=True))


@pytest.mark.lengthy
@pytest.mark.parametrize("name", CALLS)
def test_compiles_whole(name, inputs):
    torch._dynamo.reset()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(CALLS[name], fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(seeded(compiled, *inputs), seeded(CALLS[name], *inputs))


@pytest.mark.parametrize("name", CALLS)
def test_results_land_on_the_inputs_device(name, inputs):
    """With fake tensors, which carry a device but no data."""
    with FakeTensorMode(shape_env=ShapeEnv()):
        fakes = [torch.empty(v.shape, dtype=v.dtype, device="meta") for v in inputs]
        assert {value.device.type for value in tree_leaves(CALLS[name](*fakes))} == {"meta"}


def test_neighbours_under_func_transforms():
    def energy(x):
        edges = ew.knn_graph(x, 3)
        return (x[edges[0]] - x[edges[1]]).square().sum()

    x = torch.rand(2, 20, 3, requires_grad=True)
    expected = torch.autograd.grad(energy(x[0]) + energy(x[1]), x)[0]
    torch.testing.assert_close(torch.vmap(torch.func.grad(energy))(x), expected)
