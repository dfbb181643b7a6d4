"""The stand-ins on a simulated GPU, beside fake packages. `test_borrowing.py` runs this."""

import contextlib

import pytest
import torch
from fake_kernels import CALLS
from packages import SparseTensor, pyg_lib, torch_cluster, torch_scatter, torch_sparse
from simulated_gpu import DEVICE, STATE
from torch.utils._pytree import tree_leaves, tree_map_only

from edgewise.dispatch import routes
from edgewise.dispatch.checking import Choice
from edgewise.standins.gpu import borrowing, kernels, products

pytestmark = pytest.mark.filterwarnings("error:edgewise")
torch.manual_seed(0)
SIZES = torch.tensor([130, 0, 2, 28])
BATCH = torch.repeat_interleave(SIZES)
PTR = torch.cat([torch.tensor([0]), SIZES.cumsum(0)])
X, Y = torch.rand(160, 3), torch.rand(9, 3)
BATCH_Y = torch.tensor([0, 0, 0, 0, 2, 2, 3, 3, 3])
LATTICE = (X * 3).floor()  # with ties, and coincident points
CLOUDS = {
    "random": X,
    "lattice": LATTICE,
    "far apart": X * 1e7,
    "half": X.half(),
    "a line": X[:, 0],
    "strided": X.t().contiguous().t(),
}


@pytest.fixture(params=["torch_cluster", "pyg_lib"])
def lender(request, monkeypatch):
    """Only this one lends the kernels that both have."""
    monkeypatch.setattr(
        borrowing, "_lenders", lambda name: {request.param} & {*kernels.LENDERS[name]}
    )
    return request.param


def moved(values):
    return tree_map_only(torch.Tensor, lambda x: x.detach().to(DEVICE), values)


@contextlib.contextmanager
def staying(*kernels):
    """Nothing but a few sizes goes to the host, and just these kernels are borrowed."""
    CALLS.clear()
    STATE["copied"] = 0
    yield
    assert set(CALLS) == set(kernels)
    assert STATE["copied"] <= 6


def assert_same(found, expected):
    assert all(x.device == DEVICE for x in tree_leaves(found) if isinstance(x, torch.Tensor))
    torch.testing.assert_close(tree_map_only(torch.Tensor, torch.Tensor.cpu, found), expected)


def check_served(function, *arguments, by=()):
    function(*moved(arguments))  # An op's first use on a device copies its check's results.
    with staying(*by):
        found = function(*moved(arguments))
    CALLS.clear()
    assert_same(found, function(*arguments))
    assert not CALLS


def check_same(function, *arguments):
    assert_same(function(*moved(arguments)), function(*arguments))


@pytest.mark.usefixtures("lender")
@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("batch", [None, BATCH.int()], ids=["one", "several"])
def test_searches(cloud, batch):
    x = CLOUDS[cloud]
    y, batch_y, r = x[::18], None if batch is None else batch[::18], float(x.max()) / 2
    capped = ["radius" if batch is None else "knn"]
    check_served(torch_cluster.knn, x, y, 5, batch, batch_y, by=["knn"])
    check_served(torch_cluster.nearest, y, x, batch_y, batch, by=["knn"])
    for loop, flow in (False, "source_to_target"), (True, "target_to_source"):
        check_served(torch_cluster.knn_graph, x, 3, batch, loop, flow, by=["knn"])
        check_served(torch_cluster.radius_graph, x, r, batch, loop, 11, flow, by=capped)
        check_served(torch_cluster.radius_graph, x, r, batch, loop, 500, flow, by=["radius"])
    check_served(torch_cluster.radius, x, y, r, batch, batch_y, 12, 1, None, True, by=capped)


def test_a_crowded_radius_keeps_the_nearest():
    check_served(torch_cluster.radius_graph, LATTICE, 2.5, None, False, 2, by=["radius", "knn"])
    check_served(torch_cluster.radius_graph, X, 2.0, None, False, 110, by=["radius"])
    check_served(torch_cluster.radius, X, Y + 5, 0.1, by=["radius"])


def test_operators_and_pyg_reach_the_kernels():
    from torch_geometric import nn

    check_served(torch.ops.pyg.knn, X, X, PTR, PTR, 4, True, 1, by=["knn"])
    check_served(torch.ops.torch_cluster.radius, X, X, PTR, PTR, 0.3, 8, 1, by=["knn"])
    check_served(torch.ops.pyg.fps, X, PTR, 0.25, False, by=["fps"])
    check_served(lambda x: torch_cluster.knn(x=x, y=x, k=2), X, by=["knn"])
    check_served(nn.knn_graph, LATTICE, 3, BATCH, by=["knn"])
    check_served(nn.knn, X, Y, 3, BATCH, BATCH_Y, by=["knn"])
    check_served(nn.radius_graph, X, 0.3, BATCH, by=["knn"])
    check_served(nn.fps, X, BATCH, 0.5, False, by=["fps"])
    for pos in X, X.bfloat16():
        check_served(nn.voxel_grid, pos, pos.new_full((3,), 0.2), BATCH)


@pytest.mark.parametrize(
    "arguments",
    [
        (torch_cluster.knn_graph, X, 3, BATCH.flip(0)),
        (torch_cluster.knn_graph, X, 120),
        (torch_cluster.knn_graph, X, 0),
        (torch_cluster.knn_graph, X[:0], 3),
        (torch_cluster.knn_graph, LATTICE.long(), 3),
        (torch_cluster.knn_graph, LATTICE, 3, None, False, "source_to_target", True),
        (torch_cluster.knn, X, Y, 3, BATCH * 0, None),
        (torch_cluster.radius_graph, X, 0.0),
        (torch_cluster.fps, LATTICE, None, 0.9, False),
        (torch_cluster.fps, X, BATCH.flip(0), 0.5, False),
        (torch_cluster.grid_cluster, X, Y[0], Y[1], Y[1] + 0.5),
        (torch_cluster.grid_cluster, X, Y[0].double()),
    ],
)
def test_calls_beyond_the_real_kernels_keep_our_answers(arguments):
    check_same(*arguments)


ROW, COL = torch.randint(12, (2, 60))
ROWPTR = torch.ops.torch_sparse.ind2ptr(ROW.sort().values, 14)  # with two dead ends


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, (torch_cluster.knn_graph, X.log().log(), 3)),
        (ValueError, (torch_cluster.knn_graph, X, 3, None, False, "sideways")),
        (ValueError, (torch_cluster.knn, X, Y[:, :2], 3)),
        (ValueError, (torch_cluster.nearest, X, Y, BATCH, BATCH_Y * 0)),
        (ValueError, (torch.ops.pyg.knn, X, X, PTR + 1, PTR, 1)),
        (ValueError, (torch_cluster.fps, X, None, 1.5)),
        (ValueError, (torch_cluster.grid_cluster, X, -Y[0])),
        (IndexError, (torch.ops.pyg.random_walk, ROWPTR, COL + 5, ROW, 2)),
        (IndexError, (torch.ops.pyg.random_walk, ROWPTR, COL, ROW - 1, 2)),
        (ValueError, (torch.ops.torch_sparse.ind2ptr, ROW, 12)),
        (IndexError, (SparseTensor, ROW, None, COL, None, (12, 5), False, True)),
        (IndexError, (torch_sparse.coalesce, torch.stack([ROW, COL]), None, 5, 5)),
        (ValueError, (torch_scatter.segment_coo, X, BATCH.flip(0))),
        (
            ValueError,
            (lambda x, w: torch.ops.pyg.segment_matmul(x, PTR + 1, w), X, X[:12].view(4, 3, 3)),
        ),
    ],
)
def test_bad_input_is_refused_as_on_the_cpu(error, arguments):
    function, *given = arguments
    for each in given, moved(given):
        with pytest.raises(error):
            function(*each)


@pytest.mark.usefixtures("lender")
@pytest.mark.parametrize("ratio", [0.1, 3 / 28, 1.0, torch.tensor([0.1, 0.5, 1.0, 0.3])])
@pytest.mark.parametrize("cloud", ["random", "far apart"])
def test_farthest_points(ratio, cloud):
    check_served(torch_cluster.fps, CLOUDS[cloud], BATCH, ratio, False, by=["fps"])


def test_kernels_that_ignore_streams_serve_only_the_default_one(monkeypatch):
    monkeypatch.setitem(STATE, "stream", "side")
    CALLS.clear()
    check_same(torch_cluster.fps, X, BATCH, 0.5, False)
    assert not CALLS


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_voxels(dtype):
    x, size = (LATTICE / 10).to(dtype), torch.tensor([0.1, 0.05, 0.3], dtype=dtype)
    check_served(torch_cluster.grid_cluster, x, size)
    check_served(torch_cluster.grid_cluster, x, size, -size, size + 1)


def test_uniform_walks_follow_edges(lender):
    row, col, start = moved((ROW, COL, torch.arange(14)))
    with staying("random_walk"):
        walks = torch_cluster.random_walk(row, col, start, 6, num_nodes=14)
    edges = {*zip(ROW.tolist(), COL.tolist(), strict=True), (12, 12), (13, 13)}
    assert {*map(tuple, walks.cpu().unfold(1, 2, 1).reshape(-1, 2).tolist())} <= edges
    CALLS.clear()
    walks, ids = torch_cluster.random_walk(row, col, start, 6, 1, 1, False, 14, True)
    assert bool(CALLS) == (lender == "torch_cluster")
    assert COL[ids.cpu()[:12]].equal(walks.cpu()[:12, 1:])
    assert (ids.cpu()[12:] == -1).all()
    CALLS.clear()
    assert torch_cluster.random_walk(row, col, start, 6, 0.5).shape == (14, 7)
    assert not CALLS


def test_only_a_plain_undirected_graph_is_matched_by_the_real_kernel(lender):
    row, col = (x[ROW != COL] for x in (ROW, COL))
    both = torch.cat([row, col]), torch.cat([col, row])
    torch.manual_seed(1)
    with staying("graclus" if lender == "torch_cluster" else "graclus_cluster"):
        labels = torch_cluster.graclus_cluster(*moved(both))
    torch.manual_seed(1)
    assert_same(torch_cluster.graclus_cluster(*moved(both)), labels.cpu())
    assert labels.cpu().bincount().max() == 2
    CALLS.clear()
    with_loops = torch.cat([ROW, COL]), torch.cat([COL, ROW])
    for graph in (row, col), with_loops, (*both, torch.rand(2 * len(row))):
        assert torch_cluster.graclus_cluster(*moved(graph)).shape == (12,)
    assert not CALLS


def matrix(row, col, value):
    return SparseTensor(row, None, col, value, (14, 12))


PICKED = torch.tensor([3, -1, 3, 0, 7])
ON_MATRICES = {
    "sorted": lambda a, _: a,
    "transposed": lambda a, _: a.t(),
    "coalesced": lambda a, _: a.coalesce("max"),
    "symmetric": lambda a, _: a.to_symmetric(),
    "with a diagonal": lambda a, _: a.fill_diag(2.0),
    "rows": lambda a, picked: a.index_select(0, picked),
    "columns": lambda a, picked: a.index_select(1, picked),
    "no entries": lambda a, picked: a.index_select(0, picked[1:2]),
    "permuted": lambda a, picked: a[:12].permute(picked),
    "narrowed": lambda a, _: a.narrow(1, 2, 5),
    "product": lambda a, _: a.t() @ a,
    "product with ones": lambda a, _: a.set_value(None) @ a.t(),
}


@pytest.mark.parametrize("name", ON_MATRICES)
@pytest.mark.parametrize("value", [None, torch.rand(60)], ids=["ones", "values"])
def test_sparse_structure_needs_no_package(name, value):
    def parts(row, col, value, picked):
        out = ON_MATRICES[name](matrix(row, col, value), picked)
        return out.csr(), out.storage.row(), out.is_coalesced(), out.csc()

    check_served(parts, ROW, COL, value, PICKED)


def test_coordinates_and_hash_maps_need_no_package():
    index = torch.stack([ROW, COL]).int()
    check_served(torch_sparse.coalesce, index, torch.rand(60, 2), 14, 12, "mean")
    check_served(
        lambda keys, query: torch.classes.pyg.CUDAHashMap(keys, 0.5).get(query), PTR[2:], PTR
    )


GRID = torch.tensor([5, 4, 4]), torch.tensor([1, 0, 1], dtype=torch.uint8)
# The kernel, the op of ours that it replaces, a function, its floats, and its other arguments.
DIFFERENTIABLE = {
    "basis": (
        "spline_basis",
        "spline_basis",
        lambda x, *grid: pyg_lib.ops.spline_basis(x, *grid, 2)[0],
        [X],
        GRID,
    ),
    "weighting": (
        "spline_weighting",
        "spline_weighting",
        torch.ops.pyg.spline_weighting,
        [Y, torch.rand(12, 3, 2), torch.rand(9, 2)],
        [ROW[:18].view(9, 2).int()],
    ),
    "matmul": (
        "segment_matmul",
        "segment_matmul",
        lambda x, weights, ptr: pyg_lib.ops.segment_matmul(x, ptr, weights),
        [X / 9, torch.rand(4, 3, 2)],
        [PTR],
    ),
    "part of the rows": (
        "segment_sum_csr",
        "reduce",
        lambda x, ptr: pyg_lib.ops.segment_csr(x, ptr, None, "mean"),
        [X],
        [torch.tensor([3, 9, 9, 100])],
    ),
    "csr": ("segment_sum_csr", "reduce", torch_scatter.segment_sum_csr, [X / 99], [PTR]),
    "coo": ("segment_sum_csr", "reduce", torch_scatter.segment_mean_coo, [X], [BATCH]),
    "gather": ("gather_csr", "gather", torch_scatter.gather_csr, [Y[:4] / 9], [PTR]),
    "spmm": (
        "spmm_sum",
        "spmm",
        lambda value, x, row, col: matrix(row, col, value).matmul(x, "mean"),
        [torch.rand(60), X[:12]],
        [ROW, COL],
    ),
}


def derivatives(function, floats, others):
    floats = [x.clone().requires_grad_() for x in floats]
    loss = function(*floats, *others).mul_(2).sin().sum()
    plain = torch.autograd.grad(loss, floats, retain_graph=True)
    first = torch.autograd.grad(loss, floats, create_graph=True)
    return plain, torch.autograd.grad(sum(x.square().mean() for x in first), floats)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_sums_and_products_keep_both_derivatives(name):
    kernel, _, function, floats, others = DIFFERENTIABLE[name]
    check_served(function, *floats, *others, by=[kernel])
    found = tree_map_only(
        torch.Tensor, torch.Tensor.cpu, derivatives(function, *moved((floats, others)))
    )
    torch.testing.assert_close(found, derivatives(function, floats, others), atol=1e-4, rtol=1e-4)
    with torch.no_grad(), staying(kernel):
        function(*(x.requires_grad_() for x in moved(floats)), *moved(others))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("route", ["native", "host"])
def test_nothing_is_borrowed_where_ours_is_native_or_sent_to_the_host(name, route, monkeypatch):
    kernel, op, *_ = DIFFERENTIABLE[name]
    kernel = {"segment_sum_csr": "segment_csr", "spmm_sum": "spmm"}.get(kernel, kernel)
    assert borrowing.borrowed(kernel, DEVICE, op)
    monkeypatch.setitem(routes.choices, (DEVICE.type, op), Choice(route))
    assert borrowing.borrowed(kernel, DEVICE, op) is None


def test_half_precision_is_added_in_float32_and_max_is_ours():
    ones, ptr = torch.ones(5000, 2, dtype=torch.bfloat16), torch.tensor([0, 5000])
    check_served(pyg_lib.ops.segment_csr, ones, ptr, by=["segment_sum_csr"])
    check_served(pyg_lib.ops.segment_csr, X, PTR, None, "max")


@pytest.mark.usefixtures("lender")
def test_segments_that_outnumber_the_cards_threads():
    x = torch.rand(160, 2**14)
    check_same(pyg_lib.ops.segment_csr, x, PTR)
    check_same(torch_scatter.gather_csr, x[:4], PTR)


def test_a_ptr_that_descends_reaches_no_kernel():
    ptr, x, col = moved((torch.tensor([0, 9, 3, 60]), X[:60], COL))
    CALLS.clear()
    with pytest.raises(RuntimeError):
        products.segment_csr(DEVICE, x, ptr, None, "sum")
    with pytest.raises(RuntimeError):
        products.spmm(DEVICE, ptr, col, None, x, "sum")
    assert not CALLS


def test_forcing_the_host_route_turns_the_forms_off(monkeypatch):
    monkeypatch.setitem(routes._forced, (None, None), "host")
    CALLS.clear()
    check_same(torch_cluster.knn_graph, X, 3)
    assert not CALLS


def test_a_kernel_that_raises_costs_a_warning(monkeypatch):
    def failing(*arguments):
        raise RuntimeError("no kernel image")

    monkeypatch.setitem(borrowing._lent_by("torch_cluster", DEVICE), "knn", failing)
    with pytest.warns(UserWarning, match="falls back to its own code, after: no kernel image"):
        check_same(torch_cluster.knn_graph, X, 3)
