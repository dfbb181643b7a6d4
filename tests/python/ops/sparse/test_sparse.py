import pickle

import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

from edgewise import SparseMatrix

SIZES = st.sampled_from([0, 1, 7, 70])
DTYPES = st.sampled_from([torch.float32, torch.float64, torch.int64, torch.int32, torch.float16])


def random_matrix(height, width, dtype=torch.float64, density=0.3, wide=False):
    count = int(height * width * density + 0.5)
    edges = torch.stack([torch.randint(max(size, 1), (count,)) for size in (height, width)])
    values = torch.randint(-3, 4, (count,)).to(dtype)
    matrix = SparseMatrix.from_edges(edges, values, (height, width))
    if wide:
        matrix = SparseMatrix(
            matrix.ptr.int(), matrix.columns.long(), matrix.values, num_columns=width
        )
    dense = torch.zeros(height, width).double().index_put(tuple(edges), values.double(), True)
    return matrix, dense


def check(matrix, dense):
    """The constructor checks that the rows are sorted and distinct."""
    again = SparseMatrix(matrix.ptr, matrix.columns, matrix.values, num_columns=matrix.shape[1])
    assert again.to_dense().double().equal(dense)


@given(height=SIZES, inner=SIZES, width=SIZES, dtype=DTYPES, wide=st.booleans())
@pytest.mark.usefixtures("route")
def test_algebra(height, inner, width, dtype, wide):
    a, dense_a = random_matrix(height, inner, dtype, wide=wide)
    b, dense_b = random_matrix(inner, width, dtype, wide=wide)
    c, dense_c = random_matrix(height, inner, dtype)
    check(a, dense_a)
    check(a.t(), dense_a.t())
    check(a + c, dense_a + dense_c)
    check(a @ b, dense_a @ dense_b)
    assert (a @ b).values.dtype == dtype
    assert (a.with_values(a.values.double()) @ dense_b).equal(dense_a @ dense_b)
    check(pickle.loads(pickle.dumps(a)), dense_a)


@given(height=SIZES, width=SIZES, offset=st.integers(-9, 9), wide=st.booleans())
def test_indexing(height, width, offset, wide):
    a, dense = random_matrix(height, width, wide=wide)
    rows, columns = (torch.randint(max(n, 1), (min(2 * n, 20),)) for n in (height, width))
    mask = torch.rand(width) < 0.5
    check(a.select(rows), dense[rows])
    check(a.select(columns=mask), dense[:, mask])
    check(a.select(rows.tolist(), columns.int()), dense[rows][:, columns])
    check(a.select_entries(a.values > 0), dense.relu())
    assert a.diagonal(offset).equal(dense.diagonal(offset))
    line = torch.rand_like(dense.diagonal(offset))
    for edited, new in [
        (a.without_diagonal(offset), 0),
        (a.with_diagonal(2, offset), 2),
        (a.with_diagonal(line, offset), line),
    ]:
        dense.diagonal(offset)[:] = new
        check(edited, dense)
    square, dense = random_matrix(height, height)
    order = torch.randperm(height)
    check(square.permute(order), dense[order][:, order])


@pytest.mark.parametrize(("nodes", "count"), [(3000, 100_000), (300, 150_000), (400_000, 200_000)])
@pytest.mark.usefixtures("isa")
def test_large_matrices_equal_scipy(nodes, count):
    """These take the bucketed sort, and both ways of ranking a product's columns."""
    edges, values = torch.randint(nodes, (2, count)), torch.randint(1, 4, (count,)).float()
    a = SparseMatrix.from_edges(edges, values, nodes)
    peer = scipy.sparse.csr_array((values.numpy(), tuple(edges.numpy())), (nodes, nodes))
    again = SparseMatrix.from_edges(
        a.edge_index.repeat_interleave(2, 1), a.values.repeat_interleave(2), nodes, reduce="max"
    )
    for ours, theirs in [(a, peer), (again, peer), (a.t(), peer.T.tocsr()), (a @ a, peer @ peer)]:
        theirs.sort_indices()
        assert ours.ptr.equal(torch.tensor(theirs.indptr).long())
        assert ours.columns.equal(torch.tensor(theirs.indices).int())
        assert ours.values.equal(torch.tensor(theirs.data))


def test_a_product_needs_no_memory_for_unused_columns():
    b = SparseMatrix(torch.tensor([0, 2, 3]), torch.tensor([5, 10**12, 5]))
    product = SparseMatrix(torch.tensor([0, 2]), torch.tensor([0, 1])) @ b
    assert (product.columns.tolist(), product.values.tolist()) == ([5, 10**12], [2, 1])


def test_half_precision_is_rounded_once():
    row = SparseMatrix(torch.tensor([0, 10_000]), torch.arange(10_000), torch.ones(10_000).half())
    assert (row @ row.t()).values.item() == 10_000


@pytest.mark.parametrize(
    "operation",
    [
        lambda a, b: a @ b,
        lambda a, b: a @ a.t(),
        lambda a, b: a + b.t(),
        lambda a, b: (
            a.select([1, 1, 0], [3, 0, 3]).with_diagonal(b.diagonal()[:3]) @ b.select([0, 1, 2])
        ),
        lambda a, b: SparseMatrix.from_edges(
            a.edge_index // 2, a.values * b.values[0], reduce="mean"
        ),
    ],
)
@pytest.mark.usefixtures("route")
def test_first_and_second_derivatives(operation):
    a, b = random_matrix(4, 5, density=0.6)[0], random_matrix(5, 4, density=0.6)[0]
    inputs = [torch.randn_like(matrix.values).requires_grad_() for matrix in (a, b)]

    def function(first, second):
        return operation(a.with_values(first), b.with_values(second)).values

    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)
    expected = torch.autograd.functional.jacobian(function, tuple(inputs))
    torch.testing.assert_close(torch.func.jacrev(function, (0, 1))(*inputs), expected)


def test_entries_may_be_rows():
    a = SparseMatrix.from_edges(torch.tensor([[1, 0, 1], [0, 1, 0]]), torch.arange(6.0).view(3, 2))
    assert (a + a.t()).with_diagonal(9).values.tolist() == [[9, 9], [6, 9], [6, 9], [9, 9]]


PTR, COLUMNS = torch.tensor([0, 2, 3]), torch.tensor([0, 2, 1])
A = SparseMatrix(PTR, COLUMNS)


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, "must ascend", lambda: SparseMatrix(PTR, COLUMNS[[1, 0, 2]])),
        (ValueError, "must ascend", lambda: SparseMatrix(PTR, COLUMNS * 0)),
        (ValueError, "ptr", lambda: SparseMatrix(PTR + 1, COLUMNS)),
        (ValueError, "ptr", lambda: SparseMatrix(PTR[:0], COLUMNS)),
        (ValueError, "ptr", lambda: SparseMatrix(torch.tensor([0, 9, 3]), COLUMNS)),
        (IndexError, " is 2", lambda: SparseMatrix(PTR, COLUMNS, num_columns=2)),
        (IndexError, " is -1", lambda: SparseMatrix.from_edges(A.edge_index.flip(1) - 1)),
        (IndexError, " is 2", lambda: SparseMatrix.from_edges(A.edge_index.flip(1), shape=2)),
        (MemoryError, "SparseMatrix", lambda: SparseMatrix.from_edges(A.edge_index, shape=10**15)),
        (ValueError, "3 columns, but the right one has 2 rows", lambda: A @ A),
        (ValueError, "shapes are 2 x 3 and 3 x 2", lambda: A + A.t()),
        (IndexError, "rows.0. is 2", lambda: A.select([2])),
        (IndexError, "columns.0. is -1", lambda: A.select(columns=[-1])),
        (ValueError, "mask", lambda: A.select([True])),
        (ValueError, "mask has 1", lambda: A.select_entries(torch.tensor([True]))),
        (ValueError, "repeats", lambda: (A @ A.t()).permute(torch.tensor([0, 0]))),
        (ValueError, "with_diagonal", lambda: A.with_diagonal(torch.ones(3))),
        (ValueError, "3 entries", lambda: A.with_values(torch.ones(2))),
    ],
)
def test_bad_input(error, text, call):
    with pytest.raises(error, match=text):
        call()
