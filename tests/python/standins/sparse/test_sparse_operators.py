"""The operators under SparseTensor."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from packages import SparseTensor, random_pair

from edgewise.graph import plans


@pytest.mark.parametrize("width", [3, 3000])
def test_spmm_max_names_its_winners(width):
    a, _ = random_pair(60, 50)
    a, x = (
        a.sparse_resize((61, 50)).requires_grad_(),
        torch.randn(50, width).double().requires_grad_(),
    )
    out, arg = torch.ops.torch_sparse.spmm_max(*a.csr(), x)
    expected = a.matmul(x, "max")
    assert arg[60].eq(a.nnz()).all()
    assert out[:60].equal(x.gather(0, a.storage.col()[arg[:60]]) * a.storage.value()[arg[:60]])
    torch.testing.assert_close(
        *([y, *torch.autograd.grad(y.sum(), (x, a.storage.value()))] for y in (out, expected))
    )


def test_a_plan_is_reused_until_the_indices_change(monkeypatch):
    builds, build = [], plans.build
    monkeypatch.setattr(plans, "build", lambda *args: builds.append(1) or build(*args))
    a, x = random_pair(40, 40)[0], torch.randn(40, 2).double()
    for matrix in (a, a.set_value(None), a.clone()):
        matrix @ x
    assert len(builds) == 1
    a.storage.col().numpy()[1] = a.storage.col()[1] - 1 if a.storage.col()[1] else 1
    torch.testing.assert_close(a @ x, a.coalesce().to_dense() @ x)


@given(st.lists(st.sampled_from([0, 0, 1, 2, 15, 16, 17, 33, 20_000]), max_size=40), st.booleans())
def test_offsets_and_rows_are_each_others_inverse(sizes, is_narrow):
    sizes = torch.tensor(sizes, dtype=torch.int64)
    ptr, rows = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]), torch.repeat_interleave(sizes)
    ops = torch.ops.torch_sparse
    assert torch.equal(ops.ptr2ind(ptr.int() if is_narrow else ptr, len(rows)), rows)
    assert torch.equal(ops.ind2ptr(rows, len(sizes)), ptr)
    for bad in (ptr + 1, ptr[:0], torch.tensor([0, len(rows) + 1, len(rows)])):
        with pytest.raises(RuntimeError, match="ptr"):
            ops.ptr2ind(bad, len(rows))


def lists(tensors):
    return [None if tensor is None else tensor.tolist() for tensor in tensors]


def test_relabelling():
    ops, first = torch.ops.torch_sparse, torch.tensor([2])
    ptr, col = torch.tensor([0, 2, 3, 5]), torch.tensor([1, 2, 0, 0, 2])
    assert lists(ops.relabel(col, first)) == [[1, 0, 2, 2, 0], [2, 1, 0]]
    found = ops.relabel_one_hop(ptr, col, None, first, False)
    assert lists(found) == [[0, 2, 2], [1, 0], None, [2, 0]]


def test_non_diag_mask():
    mask = torch.ops.torch_sparse.non_diag_mask(torch.tensor([0, 2]), torch.tensor([1, 0]), 3, 3, 0)
    assert mask.tolist() == [0, 1, 0, 1, 0]


def test_an_infinite_minimum_has_a_gradient():
    x = torch.tensor([[torch.inf, 1.0]], requires_grad=True)
    out = SparseTensor.eye(1).matmul(x, "min")
    assert out.tolist() == x.tolist()
    assert torch.autograd.grad(out, x, torch.ones(1, 2))[0].tolist() == [[1, 1]]
