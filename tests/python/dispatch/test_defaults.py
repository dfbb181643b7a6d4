"""Torch's default device and dtype change nothing about an op on given tensors."""

import sys

import pytest
import torch
from op_cases import CASES, make
from torch.utils._pytree import tree_leaves

import edgewise as ew
from edgewise import geot
from edgewise.dispatch.samples import UTILITIES
from edgewise.fusion.compiled.rewrite import fuse_message_passing

NODES, RELATION = 30, ("a", "to", "a")
KERNEL, IS_OPEN, CELL = torch.tensor([2, 2, 2]), torch.tensor([True, True, False]), torch.eye(3)
NOT_OPS = {
    *("LinkNeighborLoader", "NeighborLoader", "Store", "StoreError", "accelerate", "compare"),
    *("install", "instruction_set", "report", "set_route"),
}


def sparse_algebra(x, edges):
    matrix = ew.SparseMatrix.from_edges(edges, x[edges[0], 0], NODES)
    results = [matrix @ matrix.t(), matrix.with_diagonal(), matrix.select(edges[0], edges[1])]
    return [(part.ptr, part.columns, part.values) for part in results], matrix @ x


def graph_ops(x, edges):
    graph = ew.Graph(edges)
    return graph.edge_index, ew.spmm(graph, x[: graph.size[0]], reduce="mean")


def spline_weighting(x, _):
    basis = ew.spline_basis(x, KERNEL, IS_OPEN)
    return ew.spline_weighting(x, x[:24].view(8, 3, 3), *basis)


CALLS = {
    "Graph": graph_ops,
    "SparseMatrix": sparse_algebra,
    "coalesce": lambda x, e: (ew.coalesce(e), ew.coalesce(e, x[e[0]], reduce="max")),
    "ego_networks": lambda x, e: ew.ego_networks(e, e[0, :9], 2, 2),
    "fps": lambda x, e: (ew.fps(x, None, 0.3), ew.fps(x, e[0, :NODES] % 3, 0.1)),
    "gat_attention": lambda x, e: ew.gat_attention(e, x[..., None], x, x, dropout=0.5),
    "geot": lambda x, e: geot.gather_weight_scatter(*e, x[e[0], 0], x, "mean"),
    "graclus": lambda x, e: (ew.graclus(e), ew.graclus(e, x[e[0], 0])),
    "grouped_matmul": lambda x, e: ew.grouped_matmul([x, x.T], [x.T, x]),
    "hgt_sample": lambda x, e: ew.hgt_sample(
        {RELATION: e, ("b", "to", "a"): e}, {"a": e[0, :9]}, [9, 9]
    ),
    "index_sort": lambda x, e: ew.index_sort(e[0]),
    "k_hop_subgraph": lambda x, e: ew.k_hop_subgraph([0, 1], 2, e, True),
    "knn": lambda x, e: (ew.knn(x, x[:9], 3), ew.knn(x, x[:9], 3, cosine=True)),
    "knn_graph": lambda x, e: ew.knn_graph(x, 3, e[0, :NODES] % 3),
    "metapath_walk": lambda x, e: ew.metapath_walk([e, e.flip(0)], e[0], 3),
    "nearest": lambda x, e: ew.nearest(x, x[:9]),
    "partition": lambda x, e: ew.partition(e, 3),
    "radius": lambda x, e: ew.radius(x, x, 0.3),
    "radius_graph": lambda x, e: (ew.radius_graph(x, 0.3), ew.radius_graph(x, 0.3, cell=CELL)),
    "random_walk": lambda x, e: (
        ew.random_walk(e, e[0], 3, weight=x[e[0], 0]),
        ew.random_walk(e, e[0], 3, p=2.0, return_edge_ids=True),
    ),
    "reorder": lambda x, e: ew.reorder(e),
    "reverse_cuthill_mckee": lambda x, e: ew.reverse_cuthill_mckee(e),
    "saint_subgraph": lambda x, e: [
        ew.saint_subgraph(e, 9, method=method) for method in ("node", "edge", "walk")
    ],
    "scatter": lambda x, e: (ew.scatter(x[e[0]], e[1]), ew.scatter(*e, reduce="mean")),
    "spline_basis": lambda x, e: ew.spline_basis(x, KERNEL, IS_OPEN, 2),
    "spline_weighting": spline_weighting,
    "subgraph": lambda x, e: ew.subgraph([4, 0, 7, 9], e, x[e[0]], relabel_nodes=True),
    "voxel_grid": lambda x, e: (ew.voxel_grid(x, 0.1), ew.voxel_grid(x, [0.1, 0.2, 0.3], start=0)),
}


def results(function, inputs):
    """The outputs, and their first and second derivatives."""
    torch.manual_seed(3)
    found = level = [x for x in tree_leaves(function(*inputs)) if isinstance(x, torch.Tensor)]
    leaves = [x for x in inputs if x.requires_grad]
    for _ in range(2):
        if terms := [x.square().sum() for x in level if x.requires_grad]:
            level = torch.autograd.grad(terms, leaves, create_graph=True, materialize_grads=True)
            found = [*found, *level]
    return found


def assert_defaults_change_nothing(function, inputs):
    found = []
    with torch.device("meta"):  # First, so that no cache hides what it does.
        found.append(results(function, inputs))
    for dtype in (torch.float64, torch.bfloat16):
        torch.set_default_dtype(dtype)
        try:
            found.append(results(function, inputs))
        finally:
            torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, [results(function, inputs)] * 3, rtol=0, atol=0)


def points_and_edges():
    return torch.rand(NODES, 3, requires_grad=True), torch.randint(NODES, (2, 300))


def test_every_public_op_is_called():
    called, inputs = set(), (torch.rand(100, 3), torch.randint(100, (2, 300)))
    calls = [*map(make, CASES), *((utility.run, inputs) for utility in UTILITIES.values())]
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        for function, arguments in calls:
            function(*arguments)
    finally:
        sys.setprofile(None)
    functions = {name: getattr(ew, name) for name in set(ew.__all__) - NOT_OPS - set(CALLS)}
    assert [name for name, function in functions.items() if function.__code__ not in called] == []


@pytest.mark.parametrize("name", CASES)
def test_differentiable_ops(route, name):
    assert_defaults_change_nothing(*make(name, torch.float32))


@pytest.mark.parametrize("name", CALLS)
def test_other_ops(route, name):
    assert_defaults_change_nothing(CALLS[name], points_and_edges())


@pytest.mark.parametrize("name", UTILITIES)
def test_utilities(name):
    points = torch.rand(100, 3, requires_grad=True)
    assert_defaults_change_nothing(UTILITIES[name].run, (points, torch.randint(100, (2, 300))))


@pytest.mark.lengthy
def test_the_compile_backend():
    def backend(module, _):
        assert fuse_message_passing(module) == 1
        return module

    def function(x, edges):
        messages = x[edges[0]] * 0.1 * x[0]
        return x.scatter_reduce(0, edges[1, :, None].expand_as(messages), messages, "mean")

    assert_defaults_change_nothing(torch.compile(function, backend=backend), points_and_edges())
