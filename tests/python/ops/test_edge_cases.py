"""The right answer at awkward values."""

from math import inf, nan, prod

import pytest
import torch
from reference import (
    BASIC,
    COMPOSED,
    FLOATS,
    LINEAR_AND_EXTREME,
    assert_matches,
    gradients,
    scatter,
)

import edgewise as ew


def one_group_forms(reduce):
    """Functions that reduce all the rows of their argument, each through a different kernel."""

    def zeros(src):
        return torch.zeros(len(src), dtype=torch.int64)

    def unsorted(src):
        index = torch.cat([torch.ones(1, dtype=torch.int64), zeros(src)])
        return ew.scatter(torch.cat([torch.ones_like(src[:1]), src]), index, reduce=reduce)[0]

    def edges(src):
        return ew.Graph(torch.stack([torch.arange(len(src)), zeros(src)]), (len(src), 1))

    forms = [
        lambda src: ew.scatter(src, zeros(src), reduce=reduce)[0],
        unsorted,
        lambda src: ew.segment(src, torch.tensor([0, len(src)]), reduce)[0],
    ]
    if reduce in LINEAR_AND_EXTREME:
        forms.append(lambda src: ew.spmm(edges(src), src, reduce=reduce)[0])
        forms.append(lambda src: ew.spmm(edges(src), src, src.new_ones(len(src)), reduce)[0])
    return forms


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 4, 19])
@pytest.mark.parametrize(
    ("reduce", "values", "expected"),
    [
        ("max", [1, nan], nan),
        ("max", [nan, 1], nan),
        ("min", [1, nan, 0], nan),
        ("max", [1] * 3000 + [nan] + [2] * 3000, nan),
        ("max", [-inf], -inf),
        ("min", [inf, inf], inf),
        ("logsumexp", [-inf, -inf], -inf),
        ("logsumexp", [inf, 1], inf),
        ("logsumexp", [nan, 1], nan),
        ("std", [nan, 1], nan),
        ("mul", [0, inf], nan),
    ],
)
def test_non_finite_values(route, dtype, width, reduce, values, expected):
    src = torch.tensor(values, dtype=dtype)[:, None].repeat(1, width)
    for form in one_group_forms(reduce):
        assert_matches(form(src), torch.full((width,), expected), dtype)


def test_the_first_nan_is_the_arg(route):
    src, index = torch.tensor([5, nan, 9, nan, -inf, -inf]), torch.tensor([0, 0, 0, 0, 1, 1])
    for reduce in ("min", "max"):
        assert ew.scatter(src, index, reduce=reduce, return_arg=True)[1].tolist() == [1, 4]


@pytest.mark.parametrize("reduce", BASIC + COMPOSED)
def test_empty_groups_and_inputs(route, reduce):
    empty = {"mul": 1, "logsumexp": -inf}.get(reduce, 0)
    nothing = torch.zeros(0, dtype=torch.int64)
    assert ew.scatter(-torch.ones(2), torch.tensor([2, 0]), reduce=reduce)[1] == empty
    assert ew.scatter(torch.zeros(0, 2), nothing, 0, 1, reduce).tolist() == [[empty, empty]]
    assert ew.scatter(torch.zeros(0, 2), nothing, reduce=reduce).shape == (0, 2)
    assert ew.segment(torch.zeros(0, 2), torch.tensor([0]), reduce).shape == (0, 2)
    assert ew.segment(torch.ones(3, 2), torch.tensor([0]), reduce).shape == (0, 2)
    if reduce in LINEAR_AND_EXTREME:
        graph = ew.Graph(nothing.reshape(2, 0), (0, 2))
        assert ew.spmm(graph, torch.zeros(0, 1), reduce=reduce).tolist() == [[0], [0]]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("reduce", "values", "expected"),
    [
        ("max", [0, -1, -2], [1, 0, 0]),
        ("max", [0, 0, -2, 0, 0], [0.25, 0.25, 0, 0.25, 0.25]),
        ("min", [1, 0, 0], [0, 0.5, 0.5]),
        ("max", [-inf, -inf], [0.5, 0.5]),
        ("max", [1, inf], [0, 1]),
        ("mul", [2, 0, 3], [0, 6, 0]),
        ("mul", [2, 0, 0], [0, 0, 0]),
        ("std", [3, 3, 3], [0, 0, 0]),
        ("std", [3], [0]),
        ("logsumexp", [-inf, -inf], [0, 0]),
        ("logsumexp", [-inf, 7], [0, 1]),
    ],
)
def test_gradients_at_awkward_points(route, create_graph, reduce, values, expected):
    src = torch.tensor(values, dtype=torch.float32, requires_grad=True)
    for form in one_group_forms(reduce):
        (grad,) = torch.autograd.grad(form(src), src, create_graph=create_graph)
        assert grad.tolist() == expected


def product_without(values, *places):
    return prod((value for i, value in enumerate(values) if i not in places), start=1.0)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        *([1e-30, 1e-30], [1e30, 1e30], [1e-30, 1e-30, 1, 1, 1], [1e30, 1e30, 1e-30, 1e-30]),
        *([1e-30, 1, 1e30, 1e30], [0, 1e30, 1e30, 1e30], [1e30, 1e30, 0, 5], [0, 0, 1e30, 1e30]),
        *([inf], [inf, 2], [2, -3, inf], [inf, -inf, 2], [0, inf, 2], [nan, 2, 3]),
    ],
    ids=str,
)
def test_product_gradient_at_extreme_values(route, create_graph, values):
    src = torch.tensor(values, requires_grad=True)
    expected = torch.tensor([product_without(values, i) for i in range(len(values))])
    for form in one_group_forms("mul"):
        (grad,) = torch.autograd.grad(form(src), src, create_graph=create_graph)
        torch.testing.assert_close(grad, expected, rtol=1e-6, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        *((torch.float32, v) for v in ([1e-30, 1e-30, 3], [1e30, 1e30, 1e-30, 1e-30], [inf, 2])),
        *((torch.float64, v) for v in ([1e-200, 1e-200, 3], [1e200, 1e200, 2], [0, 0, 5, 1e200])),
    ],
    ids=str,
)
def test_product_hessian_at_extreme_values(route, dtype, values):
    places = range(len(values))
    expected = [[0 if i == j else product_without(values, i, j) for i in places] for j in places]
    for form in one_group_forms("mul"):
        hessian = torch.autograd.functional.hessian(form, torch.tensor(values, dtype=dtype))
        torch.testing.assert_close(hessian, torch.tensor(expected, dtype=dtype), rtol=1e-6, atol=0)


@pytest.mark.parametrize("width", [1, 33, 70])
def test_product_gradient_in_groups_of_every_size(route, width):
    index = torch.arange(20).repeat_interleave(torch.arange(20))[torch.randperm(190)]
    src = (torch.rand(2, 190, width) + 0.5).requires_grad_()
    actual, expected = ew.scatter(src, index, 1, 21, "mul"), scatter(src, index, 21, "mul", 1)
    assert_matches(actual.detach(), expected.detach())
    assert_matches(gradients([actual], src)[0], gradients([expected], src)[0])


def test_arg_forms_give_the_gradient_to_the_first_winner(route):
    src = torch.tensor([1.0, 4.0, 4.0], requires_grad=True)
    out, _ = ew.scatter(src, torch.tensor([1, 1, 1]), reduce="max", return_arg=True)
    assert torch.autograd.grad(out.sum(), src)[0].tolist() == [0, 1, 0]


def test_products_that_only_tie_once_rounded_are_not_ties(route):
    x = torch.tensor([1 + 2**-7, 1 + 2**-6], dtype=torch.bfloat16, requires_grad=True)
    weight = torch.tensor([1 + 2**-7, 1], dtype=torch.bfloat16)
    out = ew.spmm(torch.tensor([[0, 1], [0, 0]]), x, weight, "max")
    assert torch.autograd.grad(out[0], x)[0].tolist() == [1 + 2**-7, 0]


@pytest.mark.parametrize(("dtype", "total"), [(torch.float16, 10_000), (torch.bfloat16, 9_984)])
def test_half_precision_is_rounded_once(route, dtype, total):
    ones = torch.ones(10_000, 3, dtype=dtype)
    for form in one_group_forms("sum"):
        assert form(ones).tolist() == [total] * 3
    for form in one_group_forms("mean"):
        assert form(ones * 1024).tolist() == [1024] * 3  # The sum is beyond float16's range.
    row = torch.ones(1, dtype=dtype, requires_grad=True)
    spread = ew.gather(row, torch.zeros(10_000, dtype=torch.int64))
    assert torch.autograd.grad(spread, row, ones[:, 0])[0].item() == total


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("width", [1, 2, 4, 16])
def test_every_half_value_converts_as_torch_does(isa, dtype, width):
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).reshape(-1, width)
    rows = torch.arange(len(every))
    for other in (torch.zeros_like(every), every.roll(3), every[torch.randperm(len(every))]):
        out = ew.scatter(torch.cat([every, other]), rows.repeat(2), reduce="mean")
        expected = ((every.float() + other.float()) / 2).to(dtype)
        torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


def test_softmax_of_a_masked_group(route):
    src = torch.tensor([-inf, -inf, -inf, 3], requires_grad=True)
    index = torch.tensor([0, 0, 1, 1])
    out = ew.softmax(src, index)
    assert out.tolist() == [0, 0, 0, 1]
    assert torch.autograd.grad(out, src, torch.arange(4.0))[0].tolist() == [0, 0, 0, 0]
    assert ew.log_softmax(src, index).tolist() == [-inf, -inf, -inf, 0]


def test_an_unused_zero_divisor_has_no_gradient(route):
    b = torch.tensor([2.0, 0.0], requires_grad=True)
    out = ew.sddmm(torch.tensor([[1], [0]]), torch.tensor([1.0, 8.0]), b, "div")
    assert torch.autograd.grad(out, b)[0].tolist() == [-2, 0]
