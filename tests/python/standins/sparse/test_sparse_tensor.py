"""SparseTensor, against dense tensors."""

import pickle
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packages import INDEX, SparseTensor, random_pair, torch_sparse
from torch.autograd import gradgradcheck

from edgewise import SparseMatrix


@given(height=st.integers(2, 9), width=st.integers(2, 9), k=st.integers(-3, 3))
def test_sparse_tensor_equals_its_dense_form(height, width, k):
    (a, dense), (b, other) = random_pair(height, width), random_pair(height, width)
    rows, mask, scale = (
        torch.randint(-height, height, (4,)),
        torch.rand(width) < 0.5,
        torch.rand(height, 1).double(),
    )
    a.fill_cache_(), b.fill_cache_()
    order, square = torch.randperm(height), dense @ other.t()
    for ours, expected in [
        (a.t(), dense.t()),
        (a.t().t().clone(), dense),
        (a + b, dense + other),
        (a * b, dense * other),
        (scale * a, scale * dense),
        (a + scale, (dense + scale) * (dense != 0)),
        (a @ b.t(), square),
        ((a @ b.t()).permute(order), square[order][:, order]),
        ((a @ b.t()).to_symmetric("max"), square.maximum(square.t())),
        (a[rows, mask], dense[rows][:, mask]),
        (a[1:, ::2], dense[1:, ::2]),
        (a[..., -1], dense[:, -1:]),
        (a.remove_diag(k), dense.diagonal_scatter(dense.diagonal(k) * 0, k)),
        (a.fill_diag(7, k), dense.diagonal_scatter(dense.diagonal(k) * 0 + 7, k)),
        (a.masked_select_nnz(a.csc()[2] > 4, "csc"), dense * (dense > 4)),
        (a.index_select_nnz((a.csc()[2] > 4).nonzero().view(-1), "csc"), dense * (dense > 4)),
        (a.set_value(a.csc()[2], "csc"), dense),
        (a.mul_nnz(a.csc()[2], "csc"), dense**2),
        (a.sparse_reshape(width, -1), dense.view(width, height)),
        (torch_sparse.cat([a, b], 1), torch.cat([dense, other], 1)),
        (torch_sparse.cat([a, b], (0, 1)), torch.block_diag(dense, other)),
        (torch_sparse.cat([a, b], [0, 1]).__narrow_diag__((height, width), (height, width)), other),
        (SparseTensor.from_scipy(a.to_scipy("csc")), dense),
        (SparseTensor.from_torch_sparse_csr_tensor(a.to_torch_sparse_csr_tensor()), dense),
    ]:
        assert ours.is_coalesced()
        fresh = ours.copy().clear_cache_()
        for key in ours.storage.cached_keys():
            assert getattr(ours.storage, key)().equal(getattr(fresh.storage, key)())
        torch.testing.assert_close(ours.to_dense(), expected)
    x = torch.randn(2, width, 3).double()
    torch.testing.assert_close(a @ x, dense @ x)
    torch.testing.assert_close(
        torch_sparse.spmm(torch.stack(a.coo()[:2]), a.coo()[2], height, width, x), dense @ x
    )
    torch.testing.assert_close(
        [a.sum(0), a.max(1), a.sum(), a.get_diag()],
        [dense.sum(0), dense.amax(1), dense.sum(), dense.diagonal()],
    )


@pytest.mark.parametrize("has_value", [False, True])
def test_every_form_adds_up_repeated_entries(has_value):
    index, value = torch.randint(4, (2, 30)), torch.randint(1, 9, (30,)).float()
    a = SparseTensor.from_edge_index(index, value if has_value else None, (4, 4))
    dense = torch.zeros(4, 4)
    for (row, col), entry in zip(index.t(), value, strict=True):
        dense[row, col] += entry if has_value else 1
    for found in [
        a.to_dense(),
        a @ torch.eye(4),
        torch.sparse.mm(a, torch.eye(4)),
        a.t().to_dense().t(),
        (a @ SparseTensor.eye(4)).to_dense(),
        a.to_torch_sparse_coo_tensor().to_dense(),
        a.to_torch_sparse_csr_tensor().to_dense(),
        a.to_torch_sparse_csc_tensor().to_dense(),
        a.remove_diag().to_dense() + a.get_diag().diag(),
        *(torch.tensor(a.to_scipy(layout).toarray()) for layout in ("coo", "csr", "csc")),
        SparseMatrix.from_edges(index, value if has_value else None, 4).to_dense(),
    ]:
        assert found.equal(dense)
    assert a.sum(0).equal(dense.sum(0))
    ends = torch.tensor([0, 0, 1])
    assert SparseTensor(ends, None, 1 - ends, torch.tensor([1, 2, 3])).is_symmetric()
    assert not SparseTensor(ends, None, 1 - ends).is_symmetric()
    many = torch.zeros(512, dtype=torch.int64)
    assert SparseTensor(many, col=many).to_dense(torch.bfloat16).item() == 512


def test_a_diagonal_is_set_on_a_matrix_without_values():
    a = SparseTensor(torch.tensor([0, 0, 1]), col=torch.tensor([1, 1, 1]))
    assert a.fill_diag(0.5).to_dense().tolist() == [[0.5, 2], [0, 0.5]]
    assert a.set_diag(torch.tensor([3, 4])).to_dense().tolist() == [[3, 2], [0, 4]]
    assert not a.fill_diag(1).has_value()
    assert not a.set_diag().has_value()


def test_the_dense_form_has_true_derivatives():
    value = torch.randn(3).double().requires_grad_()
    assert gradgradcheck(lambda v: SparseTensor(INDEX, None, INDEX, v).to_dense() ** 2, value)


def test_data_saved_by_the_real_package_loads():
    saved = torch.load(
        Path(__file__).parents[2] / "data" / "saved_by_torch_sparse.pt", weights_only=False
    )
    assert saved["adj"].t().to_dense().tolist() == [[0, 3], [2, 0], [0, 1]]
    assert b"torch_sparse.storage" in pickle.dumps(saved)
    assert pickle.loads(pickle.dumps(saved["adj"])) == saved["adj"]
