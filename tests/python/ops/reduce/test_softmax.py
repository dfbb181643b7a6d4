import math

import pytest
import torch
from reference import FLOATS, assert_matches, gradients, hub_edges, ptr_of

import edgewise as ew


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_exponentials_are_right_to_the_last_places(isa, dtype):
    """Beside a 0, the softmax of a very negative x is exp(x)."""
    limits = torch.finfo(dtype)
    x = torch.linspace(math.log(limits.tiny) + 1, 0, 20_001, dtype=torch.float64).to(dtype)
    out = ew.softmax(torch.stack([x, torch.zeros_like(x)]), torch.tensor([0, 0]))
    torch.testing.assert_close(out[0].double(), x.double().sigmoid(), rtol=3 * limits.eps, atol=0)


@pytest.mark.parametrize("shape", [(), (3,), (4,), (2, 9)])
@pytest.mark.parametrize("form", ["unsorted", "sorted", "ptr"])
@pytest.mark.parametrize("batch", [1, 2])
def test_hubs_and_short_groups(isa, shape, form, batch):
    index = torch.cat([hub_edges(50, 40)[1], torch.randint(40, 900, (6000,))])
    index = index if form == "unsorted" else index.sort().values
    src = (torch.randn(batch, len(index), *shape) * 3).requires_grad_()
    groups = {"ptr": ptr_of(index, 900)} if form == "ptr" else {"index": index}
    exponentials = src.double().exp()
    totals = exponentials.new_zeros(batch, 900, *shape).index_add(1, index, exponentials)
    actual, expected = ew.softmax(src, dim=1, **groups), exponentials / totals[:, index]
    assert_matches(actual.detach(), expected.detach())
    assert_matches(gradients([actual], src)[0], gradients([expected], src)[0])


def test_rows_outside_the_ptr_are_zero_whatever_they_hold(route):
    src = torch.tensor([math.nan, 1, 1, math.inf], requires_grad=True)
    out = ew.softmax(src, ptr=torch.tensor([1, 3]))
    assert out.tolist() == [0, 0.5, 0.5, 0]
    grad = torch.tensor([math.inf, 1, 0, math.nan])
    assert torch.autograd.grad(out, src, grad)[0].tolist() == [0, 0.25, -0.25, 0]


@pytest.mark.parametrize("form", ["unsorted", "sorted", "ptr"])
@pytest.mark.parametrize("width", [1, 3, 8])
@pytest.mark.parametrize("odd", [-1e9, -200, 41, 90, 1e30, -math.inf, math.inf, math.nan])
def test_one_immoderate_group_among_many(route, form, width, odd):
    src = torch.randn(300, 10, width)
    src[7, :4], src[250] = odd, odd
    expected = src.double().softmax(1)
    expected[250] = 0 if odd == -math.inf else expected[250]
    order = torch.randperm(3000) if form == "unsorted" else torch.arange(3000)
    groups = {"ptr": torch.arange(301) * 10} if form == "ptr" else {"index": order // 10}
    out = ew.softmax(src.flatten(0, 1)[order], **groups)
    assert_matches(out, expected.flatten(0, 1)[order])


def test_a_group_too_long_for_one_thread():
    src, ptr = torch.randn(300_010, 4), torch.tensor([0, 10, 300_010])
    expected = torch.cat([part.double().softmax(0) for part in src.split([10, 300_000])])
    torch.testing.assert_close(ew.softmax(src, ptr=ptr).double(), expected, rtol=1e-5, atol=0)
