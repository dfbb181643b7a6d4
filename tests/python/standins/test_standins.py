"""The stand-ins on their own, against plain loops and dense tensors."""

import pickle
from math import inf
from pathlib import Path

import pytest
import torch
from distributions import assert_drawn_from
from hypothesis import given
from hypothesis import strategies as st
from packages import SparseTensor, pyg_lib, torch_cluster, torch_scatter, torch_sparse
from torch.autograd import gradgradcheck

from edgewise import SparseMatrix
from edgewise.graph import plans

needs_script = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch cannot script")

PLAIN = {"sum": torch.sum, "mean": torch.mean, "min": torch.amin, "max": torch.amax}


@pytest.mark.parametrize("reduce", PLAIN)
@pytest.mark.parametrize("shape", [(9,), (2, 9), (2, 3, 9)])
def test_three_ways_of_grouping_agree_with_a_loop(reduce, shape):
    src, index = torch.randn(*shape, 2).double(), torch.randint(5, shape).sort().values
    ptr = torch.searchsorted(index, torch.arange(7).expand(*shape[:-1], 7).contiguous())
    expected = torch.zeros(*shape[:-1], 6, 2).double()
    for rows, groups, out in zip(
        src.view(-1, 9, 2), index.view(-1, 9), expected.view(-1, 6, 2), strict=True
    ):
        for group in groups.unique():
            out[group] = PLAIN[reduce](rows[groups == group], 0)
    torch.testing.assert_close(torch_scatter.scatter(src, index, -2, None, 6, reduce), expected)
    torch.testing.assert_close(torch_scatter.segment_coo(src, index, None, 6, reduce), expected)
    torch.testing.assert_close(torch_scatter.segment_csr(src, ptr, None, reduce), expected)
    assert torch_scatter.gather_csr(expected, ptr).equal(torch_scatter.gather_coo(expected, index))
    if reduce == "max":
        args = (
            torch_scatter.segment_max_csr(src, ptr)[1],
            torch_scatter.scatter_max(src, index, -2, None, 6)[1],
        )
        assert args[0].equal(args[1])
    assert gradgradcheck(
        lambda x: torch_scatter.segment_csr(x, ptr, None, reduce) ** 2,
        src.requires_grad_(),
        fast_mode=True,
    )


SRC, INDEX, PTR = torch.tensor([1.0, 5, 2]), torch.tensor([0, 0, 2]), torch.tensor([0, 2, 2, 3])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda out: torch_scatter.scatter_add(SRC, INDEX, out=out), [9, 3, 5]),
        (lambda out: torch_scatter.scatter_mul(SRC, INDEX, out=out), [15, 3, 6]),
        (lambda out: torch_scatter.scatter_mean(SRC, INDEX, out=out), [4.5, 3, 5]),
        (lambda out: torch_scatter.scatter_max(SRC, INDEX, out=out)[0], [5, 3, 3]),
        (lambda out: torch_scatter.segment_sum_csr(SRC, PTR, out), [6, 0, 2]),
        (lambda out: pyg_lib.ops.segment_sum_csr(SRC, PTR, out), [9, 3, 5]),
        (lambda out: torch.ops.torch_scatter.gather_coo(SRC, INDEX, out), [1, 1, 2]),
    ],
)
def test_out(call, expected):
    out = torch.full((3,), 3.0)
    assert call(out) is out
    assert out.tolist() == expected


@pytest.mark.parametrize("dtype", [torch.int64, torch.int8])
def test_integer_means_round_as_in_the_real_packages(dtype):
    src, index = torch.tensor([-1, -2, 3, 4, -128, -127], dtype=dtype), torch.arange(6) // 2
    ptr, truncated = torch.tensor([0, 2, 4, 6]), [-1, 3, -127]
    assert torch_scatter.scatter_mean(src, index).tolist() == [-2, 3, -128]
    assert torch_scatter.segment_mean_coo(src, index).tolist() == truncated
    assert torch_scatter.segment_mean_csr(src[None], ptr[None]).tolist() == [truncated]
    assert torch_scatter.segment_mean_coo(src[:4], index[:4], src[:2] * 0).tolist() == [-1, 3]
    mean = SparseTensor(index, col=torch.arange(6)).matmul(src[:, None], "mean")
    assert (mean.dtype, mean.flatten().tolist()) == (dtype, truncated)
    assert SparseTensor(index, col=index, value=src).mean(1).tolist() == truncated


def test_rows_may_be_overwritten_after_their_max():
    leaf = SRC.clone().requires_grad_()
    rows = leaf * 1
    rows -= torch_scatter.scatter(rows, INDEX, reduce="max")[INDEX]
    rows.sum().backward()
    assert leaf.grad.tolist() == [1, -1, 0]


def test_more_conventions_of_the_real_packages():
    kept = torch_scatter.gather_csr(SRC[:2], torch.tensor([1, 2, 4]), torch.full((5,), 9.0))
    assert kept.tolist() == [9, 1, 5, 5, 9]
    assert torch_scatter.scatter_std(SRC.long(), INDEX, unbiased=False).tolist() == [2, 0, 0]
    assert SparseTensor(INDEX, col=INDEX).max(1).tolist() == [1, 1, 1]


def test_conventions_stay_and_faults_go():
    assert torch_scatter.scatter_max(SRC, INDEX)[1].tolist() == [1, 3, 2]
    assert torch_scatter.scatter_logsumexp(torch.tensor([-inf, -inf, 1]), INDEX).tolist() == [
        -inf,
        0,
        1,
    ]
    assert torch_scatter.scatter_max(torch.tensor([1, torch.nan, 2]), INDEX)[0][0].isnan()
    assert torch_scatter.scatter_sum(SRC * 1j, INDEX).tolist() == [6j, 0, 2j]
    assert torch_scatter.segment_csr(SRC, PTR[:1]).shape == (0,)
    ties = torch.ones(3, requires_grad=True)
    torch_scatter.scatter(ties, INDEX, reduce="max").mul_(2).sum().backward()
    assert ties.grad.tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (IndexError, lambda out: torch_scatter.scatter_sum(SRC, INDEX + 1, out=out)),
        (IndexError, lambda out: torch.ops.pyg.scatter_max(SRC, INDEX - 1, 0, out)),
        (ValueError, lambda out: torch_scatter.segment_coo(SRC, INDEX.flip(0), out)),
        (ValueError, lambda out: torch_scatter.segment_csr(SRC, PTR + 1, out)),
        (ValueError, lambda out: torch_scatter.segment_csr(SRC.expand(2, 3), PTR[None] * 2, out)),
        (TypeError, lambda out: torch_scatter.scatter_sum(SRC.double(), INDEX, out=out)),
        (IndexError, lambda _: SparseTensor(INDEX, col=INDEX, sparse_sizes=(3, 2))),
        (ValueError, lambda _: SparseTensor(INDEX.flip(0), col=INDEX, is_sorted=True).csr()),
        (
            IndexError,
            lambda _: torch.ops.torch_sparse.spmm_sum(
                None, PTR, INDEX, None, None, None, torch.ones(2, 2)
            ),
        ),
        (
            ValueError,
            lambda _: torch.ops.torch_sparse.spmm_max(PTR + 1, INDEX, None, torch.ones(3, 2)),
        ),
        (IndexError, lambda _: pyg_lib.sampler.neighbor_sample(PTR, INDEX, INDEX + 1, [1])),
        (ValueError, lambda _: pyg_lib.sampler.neighbor_sample(PTR * 2, INDEX, INDEX, [1])),
        (ValueError, lambda _: pyg_lib.sampler.neighbor_sample(PTR, INDEX, INDEX, [1], INDEX)),
        (IndexError, lambda _: torch.ops.pyg.random_walk(PTR, INDEX + 1, INDEX, 2, 1, 1)),
        (ValueError, lambda _: torch_cluster.random_walk(INDEX, INDEX, INDEX, 2, p=0)),
        (ValueError, lambda _: torch.ops.pyg.knn(SRC, SRC, PTR + 1, PTR, 1, False, 1)),
        (IndexError, lambda _: pyg_lib.ops.edge_sample(INDEX + 1, PTR)),
    ],
)
def test_bad_input_is_refused_as_both_kinds_of_error_and_leaves_out_alone(error, call):
    out = torch.zeros(3)
    with pytest.raises(error) as caught:
        call(out)
    assert isinstance(caught.value, RuntimeError)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), error)
    assert not out.any()


def random_pair(height, width):
    dense = torch.randint(1, 9, (height, width)).double() * (torch.rand(height, width) < 0.4)
    index = dense.nonzero()[torch.randperm(int(dense.count_nonzero()))].t()
    return SparseTensor.from_edge_index(index, dense[tuple(index)], (height, width)), dense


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


@pytest.mark.parametrize("width", [3, 3000])
def test_spmm_max_names_its_winners(width):
    """The wider one is done in blocks."""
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


def test_data_saved_by_the_real_package_loads():
    saved = torch.load(
        Path(__file__).parents[1] / "data" / "saved_by_torch_sparse.pt", weights_only=False
    )
    assert saved["adj"].t().to_dense().tolist() == [[0, 3], [2, 0], [0, 1]]
    assert b"torch_sparse.storage" in pickle.dumps(saved)
    assert pickle.loads(pickle.dumps(saved["adj"])) == saved["adj"]


STAR = torch.tensor([0, 4, 4, 4, 4, 4]), torch.tensor([1, 2, 3, 4])


@pytest.mark.parametrize(
    ("options", "odds"),
    [
        ({}, {1: 1, 2: 1, 3: 1, 4: 1}),
        ({"replace": True}, {1: 1, 2: 1, 3: 1, 4: 1}),
        ({"edge_weight": torch.tensor([1.0, 0, 2, 5])}, {1: 1, 3: 2, 4: 5}),
        ({"edge_weight": torch.tensor([1, 0, 2, 5]), "replace": True}, {1: 1, 3: 2, 4: 5}),
        ({"node_time": torch.tensor([2.5, 9, 2.5, 0, 3])}, {2: 1, 3: 1}),
        ({"node_time": torch.tensor([3, 9, 2, 0, 1]), "temporal_strategy": "last"}, {2: 1}),
    ],
)
def test_sampling_has_the_exact_distribution(options, odds):
    seeds = torch.zeros(6000, dtype=torch.int64)
    row, col, nodes, ids, *counts = pyg_lib.sampler.neighbor_sample(
        *STAR, seeds, [1], disjoint=True, **options
    )
    assert counts == [[6000, 6000], [6000]]
    assert nodes[row, 0].equal(nodes[col, 0])
    assert nodes[col, 1].equal(STAR[1][ids])
    assert_drawn_from(nodes[col, 1].tolist(), odds)


def test_repeated_seeds_get_only_real_edges_in_both_packages():
    graph, seeds = (torch.tensor([0, 1, 2, 2]), torch.tensor([1, 2])), torch.tensor([0, 0, 1])
    row, col, nodes, ids, *_ = torch.ops.pyg.neighbor_sample(*graph, seeds, [-1], csc=True)
    assert [part.tolist() for part in (nodes, row, col, ids)] == [
        [0, 0, 1, 2],
        [2, 2, 3],
        [0, 1, 2],
        [0, 0, 1],
    ]
    torch.testing.assert_close(
        torch.ops.torch_sparse.neighbor_sample(*graph, seeds, [-1], False, True),
        (nodes, row, col, ids),
    )


def test_typed_sampling_follows_rows_or_columns():
    key, graph = ("a", "to", "b"), (torch.tensor([0, 2, 3]), torch.tensor([5, 7, 7]))
    for csc, (near, far) in [(False, "ab"), (True, "ba")]:
        found = pyg_lib.sampler.hetero_neighbor_sample(
            {key: graph[0]}, {key: graph[1]}, {near: torch.tensor([1, 0])}, {key: [-1]}, csc=csc
        )
        assert found[2][far].tolist() == [7, 5]
        assert [found[csc][key].tolist(), found[not csc][key].tolist()] == [[0, 1, 1], [0, 1, 0]]
        assert found[4:] == ({near: [2, 0], far: [0, 2]}, {key: [3]})


def test_small_operators():
    ops, (ptr, col) = (
        torch.ops.torch_sparse,
        (torch.tensor([0, 2, 3, 5]), torch.tensor([1, 2, 0, 0, 2])),
    )

    def lists(tensors):
        return [None if tensor is None else tensor.tolist() for tensor in tensors]

    assert lists(ops.relabel(col, torch.tensor([2]))) == [[1, 0, 2, 2, 0], [2, 1, 0]]
    assert lists(ops.relabel_one_hop(ptr, col, None, torch.tensor([2]), False)) == [
        [0, 2, 2],
        [1, 0],
        None,
        [2, 0],
    ]
    assert lists(pyg_lib.sampler.subgraph(ptr, col, torch.tensor([2, 0]))) == [
        [0, 2, 3],
        [1, 0, 0],
        [3, 4, 1],
    ]
    assert ops.non_diag_mask(torch.tensor([0, 2]), torch.tensor([1, 0]), 3, 3, 0).tolist() == [
        0,
        1,
        0,
        1,
        0,
    ]
    assert torch_cluster.neighbor_sampler(torch.tensor([1, 0]), ptr, 1.0).tolist() == [2, 0, 1]
    assert_drawn_from(pyg_lib.ops.edge_sample(torch.full((999,), 2), ptr, 1).tolist(), {3: 1, 4: 1})
    assert torch.classes.pyg.CPUHashMap(torch.tensor([30, 10])).get(
        torch.tensor([10, 31])
    ).tolist() == [1, -1]
    x = torch.tensor([0.0, 1, 3, 0.5])
    assert torch_cluster.radius(
        x, x.clone(), 2, max_num_neighbors=1, ignore_same_index=True
    ).tolist() == [[0, 1, 3], [3, 3, 0]]
    assert torch_cluster.fps(x, ptr=[0, 3, 4], ratio=2 / 3, random_start=False).tolist() == [
        0,
        2,
        3,
    ]


def test_node2vec_on_unsorted_rows():
    ptr, col = torch.tensor([0, 2, 5, 7, 8]), torch.tensor([2, 1, 3, 0, 2, 1, 0, 1])
    nodes, ids = torch.ops.torch_cluster.random_walk(
        ptr, col, torch.zeros(9000, dtype=torch.int64), 2, 1, 0.25
    )
    assert col[ids].equal(nodes[:, 1:])
    assert_drawn_from(nodes[nodes[:, 1] == 1, 2].tolist(), {0: 1, 2: 1, 3: 4})


@needs_script
def test_every_function_on_matrices_can_be_scripted():
    for name in set(torch_sparse.__all__) - {
        "SparseStorage",
        "SparseTensor",
        "__version__",
        "matmul",
        "to_scipy",
        "from_scipy",
    }:
        torch.jit.script(getattr(torch_sparse, name))

    @torch.jit.script
    def smoothed(a: SparseTensor, x: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        a = torch_sparse.fill_diag(a, 1.0)
        a = torch_sparse.mul(a, torch_sparse.sum(a, 1).reciprocal().view(-1, 1))
        torch_scatter.scatter_add(x, torch.zeros(5, dtype=torch.int64), 0, out)
        return torch_sparse.matmul(torch_sparse.matmul(a, a), x)

    (a, dense), x, out = random_pair(5, 5), torch.randn(5, 2).double(), torch.zeros(1, 2).double()
    dense = dense.fill_diagonal_(1) / dense.sum(1, keepdim=True)
    torch.testing.assert_close([smoothed(a, x, out), out[0]], [dense @ dense @ x, x.sum(0)])


def test_functions_compile_whole():
    def pooled(x):
        return torch_scatter.scatter_mean(x, INDEX, 0, dim_size=3) + torch_scatter.segment_csr(
            x, PTR
        )

    assert torch.compile(pooled, fullgraph=True, backend="aot_eager")(SRC).equal(pooled(SRC))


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
