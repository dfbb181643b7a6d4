import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from torch.autograd import gradcheck, gradgradcheck

import edgewise as ew

SIZES, IS_OPEN = torch.tensor([5, 4]), torch.tensor([1, 0], dtype=torch.uint8)


def along(values, size, is_open, degree):
    """Every basis function at each value, from SciPy's B-splines on uniform knots."""
    spans = size - degree * is_open
    knots = np.arange(-degree, spans + degree + 1.0)
    full = torch.tensor(BSpline.design_matrix(values.numpy() * spans, knots, degree).toarray())
    return (
        torch.zeros(len(values), size)
        .double()
        .index_add(1, torch.arange(spans + degree) % size, full)
    )


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.usefixtures("route")
def test_basis(degree):
    pseudo = torch.cat([torch.rand(30, 2), torch.eye(2)]).double()
    basis, index = ew.spline_basis(pseudo, SIZES, IS_OPEN, degree)
    expected = (
        along(pseudo[:, 1], 4, 0, degree)[:, :, None] * along(pseudo[:, 0], 5, 1, degree)[:, None]
    )
    torch.testing.assert_close(
        torch.zeros(32, 20).double().scatter_add(1, index, basis), expected.flatten(1)
    )
    outside = ew.spline_basis(pseudo * 50 - 25, SIZES, IS_OPEN, degree)[1]
    assert 0 <= outside.min() <= outside.max() < 20


@pytest.mark.parametrize(
    ("edges", "inputs", "outputs"), [(0, 2, 2), (5, 0, 3), (300, 3, 1), (70, 9, 47)]
)
@pytest.mark.usefixtures("isa")
def test_weighting_and_its_gradients(edges, inputs, outputs):
    shapes = (edges, inputs), (6, inputs, outputs), (edges, 4)
    x, weight, basis = operands = [torch.randn(shape).double().requires_grad_() for shape in shapes]
    index, grad = torch.randint(5, (edges, 4)), torch.randn(edges, outputs).double()
    results = (
        ew.spline_weighting(*operands, index),
        torch.einsum("ei,esio,es->eo", x, weight[index], basis),
    )
    torch.testing.assert_close(
        *([out, *torch.autograd.grad(out, operands, grad)] for out in results)
    )


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.usefixtures("route")
def test_first_and_second_derivatives(degree):
    inputs = [torch.rand(shape).double().requires_grad_() for shape in [(3, 2), (3, 2), (20, 2, 1)]]

    def convolve(pseudo, x, weight):
        return ew.spline_weighting(x, weight, *ew.spline_basis(pseudo, SIZES, IS_OPEN, degree))

    assert gradcheck(convolve, inputs)
    assert gradgradcheck(convolve, inputs, fast_mode=True)


def test_bad_input():
    x, index = torch.rand(3, 2), torch.full((3, 2), 4)
    with pytest.raises(ValueError, match="row 0 of pseudo holds inf"):
        ew.spline_basis(x / 0, SIZES, IS_OPEN)
    with pytest.raises(ValueError, match="kernel_size holds 0"):
        ew.spline_basis(x, SIZES * 0, IS_OPEN)
    with pytest.raises(ValueError, match="degree is 4"):
        ew.spline_basis(x, SIZES, IS_OPEN, 4)
    with pytest.raises(IndexError, match=r"weight_index\[0\] is 4"):
        ew.spline_weighting(x, torch.rand(4, 2, 2), x, index)
