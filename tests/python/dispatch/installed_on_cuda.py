"""A program for a GPU or the emulated one, under `install`. `on_cuda.py` runs it."""

# ruff: noqa: E402 - PyG must be imported after the stand-ins are switched on.
import os
from unittest import mock

import edgewise as ew

ew.install()

import torch
import torch_scatter
from device_steps import LAYERS, arguments_for, counted_hooks, moved
from torch_geometric import EdgeIndex, edge_index, utils
from torch_sparse import SparseTensor

from edgewise.dispatch import cuda, tuning
from edgewise.dispatch.checking import departure, pull_evenly

DEVICE = torch.device("cuda")
if os.environ["TEST_DEVICE"] == "emulated":
    import emulated  # noqa: F401
    from restricted import DEVICE

tuning.hooks = counted_hooks() | {"scatter/max": None}
torch.manual_seed(0)
X, EDGES, WEIGHTS = arguments_for("weights", "tiny", 8, "cpu")
NODES = len(X)


def kernels_of(function):
    """Checks `function` of the features against the CPU, and gives the kernels that it called."""

    def results(device):
        x = X.detach().to(device).requires_grad_()
        out = function(x)
        return out, torch.autograd.grad(pull_evenly([out]), x)[0]

    assert max(map(departure, results(DEVICE), results("cpu"))) < 1e-4
    extension = mock.Mock(wraps=cuda.driver.extension())
    with mock.patch.object(cuda.driver, "extension", return_value=extension):
        results(DEVICE)
    return {name for name, _, _ in extension.method_calls}


def check_matrices():
    def layer_on(matrix, layer):
        def function(x):
            copy = moved(layer, x.device)
            out = copy(x, matrix.to(x.device))
            assert ew.report(copy).layers[0].fused, ew.report(copy)
            return out

        return function

    for name in LAYERS.keys() - {"ChebConv", "GCN2Conv", "GINEConv"}:
        for values in (None, WEIGHTS):
            matrix = SparseTensor.from_edge_index(EDGES, values, (NODES, NODES))
            assert "plan" in kernels_of(layer_on(matrix, LAYERS[name][0](8))), name
    assert kernels_of(lambda x: matrix.to(x.device) @ x) == {"plan", "reduce"}


def check_sums_left_to_torch():
    index, ptr = EDGES[1, :NODES], torch.tensor([0, 7, 7, NODES])
    for how in ("sum", "mean", "mul"):
        assert not kernels_of(
            lambda x, how=how: torch_scatter.scatter(x, index.to(x.device), 0, reduce=how)
        )
    for how in ("sum", "mean", "max"):
        assert not kernels_of(lambda x, how=how: utils.segment(x, ptr.to(x.device), how))
        assert not kernels_of(lambda x, how=how: utils.scatter(x, index.to(x.device), reduce=how))
    assert kernels_of(lambda x: torch_scatter.segment_csr(x, ptr.to(x.device)))


def check_sorted_edges_left_to_cusparse():
    def densely(edges, x, weights, reduce, transpose):
        """The emulated GPU has no sparse layouts."""
        return edge_index._scatter_spmm(edges, x, weights, reduce, transpose)

    def product(x, how):
        given = EdgeIndex(in_order.to(x.device), sparse_size=(NODES, NODES), sort_order="row")
        return given.matmul(x, WEIGHTS.to(x.device), reduce=how)

    in_order = utils.sort_edge_index(EDGES)
    apply = edge_index._TorchSPMM.apply if DEVICE.type == "cuda" else densely
    for how in ("sum", "mean"):
        with mock.patch.object(edge_index._TorchSPMM, "apply", wraps=apply) as spy:
            assert not kernels_of(lambda x, how=how: product(x, how))
        assert any(call.args[1].is_cuda for call in spy.call_args_list)


def check_products_that_torch_would_refuse():
    def product(x, size=(NODES, NODES)):
        return EdgeIndex(in_order.to(x.device), sparse_size=size, sort_order="row") @ x

    in_order, x = utils.sort_edge_index(EDGES), X.detach().to(DEVICE)
    expected = product(X.detach())
    with mock.patch.object(edge_index._TorchSPMM, "apply", side_effect=AssertionError):
        found = [product(x.double()).float(), product(torch.cat([x, x]), (NODES, None))]
        with mock.patch.object(torch, "is_autocast_enabled", return_value=True):
            found.append(product(x))
        with torch.autograd.forward_ad.dual_level():
            found.append(product(x))
    assert max(departure(each, expected) for each in found) < 1e-4


check_matrices()
check_sums_left_to_torch()
check_sorted_edges_left_to_cusparse()
check_products_that_torch_would_refuse()
print("agreed")
