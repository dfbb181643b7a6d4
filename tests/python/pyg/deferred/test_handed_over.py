"""Code that knows nothing of deferred tensors gets their values, and may write to them."""

import io
import multiprocessing

import numpy as np
import pytest
import scipy.sparse
import torch
from deferral import always_deferring
from sklearn import metrics, preprocessing
from torch.utils import dlpack
from torch.utils.data import DataLoader, TensorDataset
from torch_geometric import nn, utils
from torch_geometric.data import Batch, Data
from trimming import sparse_graph

from edgewise.fusion.deferred.tensor import is_deferred

PARTS = {"whole": lambda out: out, "slice": lambda out: out[:6], "view": lambda out: out[2:8, 1:]}


def assert_as_stock(use, part, learns):
    """`use` may write to its tensor, so the whole is compared afterwards too."""
    conv, graph = nn.SAGEConv(8, 4).double().requires_grad_(learns), sparse_graph(60)

    def outcome(is_ours):
        out = conv(*graph)
        given = PARTS[part](out)
        assert is_deferred(given) == is_ours
        result = use(given)
        is_learned = isinstance(result, torch.Tensor) and result.requires_grad
        grads = is_learned and torch.autograd.grad(result.sin().sum(), [*conv.parameters()])
        return result, is_learned, grads, out

    expected = outcome(is_ours=False)
    with always_deferring():
        torch.testing.assert_close(outcome(is_ours=True), expected)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.from_numpy(2 * x.detach().numpy())

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


@torch.library.custom_op("handed_over::total", mutates_args=(), schema="(Tensor[] x) -> Tensor")
def total(parts):
    return torch.tensor(sum(part.detach().numpy().sum() for part in parts))


def _saved_and_loaded(x):
    torch.save({"x": x}, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=True)["x"].detach()


def _copied_into(x):
    table = torch.zeros(100, x.shape[1], dtype=x.dtype)
    table[torch.arange(len(x))] = x
    return table


WITH_GRADIENTS = {
    "pybind": lambda x: torch._C._nn.flatten_dense_tensors([x, x]),
    "dispatcher": lambda x: torch.ops.aten.mul.Tensor(x, x),
    "dispatcher, in a list": lambda x: torch.ops.aten.cat([x, x], 1),
    "dispatcher, by keyword": lambda x: torch.ops.aten.add(torch.ones(1), other=x),
    "custom op": lambda x: total([x, x]).detach(),
    "autograd function": Doubled.apply,
    "foreach": lambda x: torch._foreach_mul([x, x], 2)[1],
    "as_tensor": torch.as_tensor,
    "asarray": lambda x: torch.asarray(x, requires_grad=True),
    "parameter": lambda x: torch.nn.Parameter(x).detach(),
    "assigned": _copied_into,
    "packed": lambda x: torch.nn.utils.rnn.pad_sequence([x, x[:2]]),
    "vmap": torch.vmap(torch.sin),
    "grad": torch.func.grad(lambda x: x.sin().sum()),
    "saved": _saved_and_loaded,
    "scatter": lambda x: utils.scatter(x, torch.arange(len(x)) % 3),
    "pool": lambda x: nn.global_max_pool(x, torch.arange(len(x)) // 2),
    "batch": lambda x: Batch.from_data_list([Data(x=x), Data(x=x)]).x,
    "collated": lambda x: torch.utils.data.default_collate([x, x]),
    "distribution": lambda x: torch.distributions.Normal(x, 1).log_prob(x.new_ones(1)),
}


def _through_a_queue(x):
    queue = multiprocessing.get_context("fork").SimpleQueue()
    queue.put(x)
    received = queue.get().add_(1)
    queue.close()
    return received


def _through_a_worker(x):
    loader = DataLoader(TensorDataset(x), 4, num_workers=1, multiprocessing_context="fork")
    return list(loader)


WITHOUT_GRADIENTS = {
    "ufunc": np.exp,
    "ufunc of two": lambda x: np.maximum(np.zeros(x.shape), x),
    "NumPy's list": lambda x: np.concatenate([x, x]),
    "NumPy's write": lambda x: np.asarray(x).fill(3),
    "NumPy's DLPack": np.from_dlpack,
    "capsule": lambda x: dlpack.from_dlpack(dlpack.to_dlpack(x)).add_(1),
    "torch.tensor": lambda x: torch.tensor([x[0, 0], x[1, 1]]),
    "Tensor": lambda x: torch.Tensor(x).add_(1),
    "set_": lambda x: torch.empty(0, dtype=x.dtype).set_(x).add_(1),
    "scipy": lambda x: scipy.sparse.csr_matrix(x).toarray(),
    "scaler": lambda x: preprocessing.StandardScaler().fit_transform(x),
    "metric": lambda x: metrics.roc_auc_score(np.arange(len(x)) % 2, x[:, 0]),
    "queue": _through_a_queue,
}


@pytest.mark.parametrize("use", WITH_GRADIENTS)
def test_with_gradients(use):
    for part in PARTS:
        assert_as_stock(WITH_GRADIENTS[use], part, learns=True)


@pytest.mark.filterwarnings("ignore:__array")
@pytest.mark.parametrize("use", WITHOUT_GRADIENTS)
def test_without_gradients(use):
    for part in PARTS:
        assert_as_stock(WITHOUT_GRADIENTS[use], part, learns=False)


@pytest.mark.lengthy
@pytest.mark.filterwarnings("ignore:This process")
@pytest.mark.parametrize("part", ["whole", "slice"])
def test_a_loaders_worker(part):
    assert_as_stock(_through_a_worker, part, learns=False)
