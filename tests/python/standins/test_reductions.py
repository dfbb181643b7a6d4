"""The reductions of torch_scatter and pyg_lib, against plain loops."""

import pytest
import torch
from packages import INDEX, PTR, SRC, SparseTensor, pyg_lib, torch_scatter
from torch.autograd import gradgradcheck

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
