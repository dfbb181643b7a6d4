import pytest
import torch
from reference import assert_matches

import edgewise as ew

PTR = torch.tensor([0, 3, 3, 4, 9])


@pytest.mark.parametrize("ptr", [PTR, PTR.int()])
def test_segment_matmul(route, ptr):
    x, weights, bias = torch.randn(5, 9).T, torch.randn(4, 5, 6), torch.randn(4, 6)
    types = torch.arange(4).repeat_interleave(PTR.diff())
    expected = torch.einsum("nk,nkm->nm", x.double(), weights[types].double()) + bias[types]
    assert_matches(ew.segment_matmul(x, ptr, weights, bias), expected)


def test_both_follow_autocast(route):
    x, weights = torch.randn(9, 5, requires_grad=True), torch.randn(4, 5, 6)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        out = ew.segment_matmul(x, PTR, weights)
        parts = ew.grouped_matmul(x.split(PTR.diff().tolist()), weights)
    assert out.dtype == torch.bfloat16
    torch.testing.assert_close(out, torch.cat(parts))
    assert torch.autograd.grad(out.sum(), x)[0].dtype == torch.float32


def test_grouped_matmul():
    shapes = [(3, 2), (0, 4), (2, 5), (4, 1), (5,), (1,)]
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def products(*given):
        return ew.grouped_matmul(given[:2], given[2:4], given[4:])

    expected = [leaves[g] @ leaves[2 + g] + leaves[4 + g] for g in range(2)]
    torch.testing.assert_close(products(*leaves), expected)
    assert torch.autograd.gradcheck(lambda *given: tuple(products(*given)), leaves)


@pytest.mark.parametrize("ptr", [[0, 5, 3, 9, 9], [1, 3, 3, 4, 9], [0, 3, 3, 4, 10], [0, 9], [0]])
def test_a_bad_ptr_is_refused(route, ptr):
    with pytest.raises(ValueError, match=r"segment_matmul: (ptr|other has the shape)"):
        ew.segment_matmul(torch.ones(9, 5), torch.tensor(ptr), torch.ones(4, 5, 6))


def test_bad_groups_are_refused():
    with pytest.raises(ValueError, match="2 inputs, but 1 others"):
        ew.grouped_matmul([torch.ones(1, 2)] * 2, [torch.ones(2, 2)])
    with pytest.raises(ValueError, match=r"others\[0\] has the shape \[3, 2\]"):
        ew.grouped_matmul([torch.ones(1, 2)], [torch.ones(3, 2)])
