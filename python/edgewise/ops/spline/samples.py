"""Samples of the public B-spline ops."""

import torch
from torch import Tensor

from edgewise.dispatch.samples import add_utility
from edgewise.ops.spline.functions import spline_basis, spline_weighting


def _convolve(x: Tensor, edges: Tensor) -> Tensor:
    sizes = torch.full((3,), 3, device="cpu")
    basis = spline_basis(x, sizes, torch.arange(3, device="cpu") < 2)
    return spline_weighting(x, x[:81].view(27, 3, 3), *basis)


add_utility("spline", _convolve)
