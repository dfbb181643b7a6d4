"""B-spline kernels in plain torch ops."""

from typing import Any

import torch
from torch import Tensor

from edgewise.dispatch.checks import check_bounds


def _pieces(t: Tensor, degree: int) -> list[Tensor]:
    u = 1 - t
    if degree == 1:
        return [u, t]
    if degree == 2:
        return [u * u / 2, 0.5 + t * u, t * t / 2]
    return [u**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t**3 / 6]


def basis(pseudo: Tensor, sizes: Tensor, is_open: Tensor, degree: int) -> tuple[Tensor, Tensor]:
    # In float64 where there is one, so that a point falls in the same cell as in the kernel.
    scaled = (pseudo.double() if pseudo.is_cpu else pseudo) * (sizes - degree * is_open.long())
    whole = scaled.detach().floor()
    pieces = torch.stack(_pieces((scaled - whole).to(pseudo.dtype), degree), -1)
    steps = torch.arange(degree + 1, device=pseudo.device)
    points = (whole.long().unsqueeze(-1) + steps) % sizes.unsqueeze(-1)
    points = points * (sizes.cumprod(0) // sizes).unsqueeze(-1)
    values = pseudo.new_ones(pseudo.shape[0], 1)
    index = torch.zeros_like(values, dtype=torch.int64)
    for dim in range(pseudo.shape[1]):
        values = (pieces[:, dim, :, None] * values.unsqueeze(1)).flatten(1)
        index = (points[:, dim, :, None] + index.unsqueeze(1)).flatten(1)
    return values, index


def weighting(index: Tensor, matrices: int, x: Any, weight: Any, basis: Any, out: Any) -> Tensor:
    """Whichever of the last four is None."""
    if index.is_cpu:
        check_bounds("spline_weighting", "weight_index", index, matrices)
    if weight is None:
        terms = torch.einsum("ei,es,eo->esio", x, basis, out).flatten(0, 1)
        return terms.new_zeros(matrices, *terms.shape[1:]).index_add(0, index.flatten(), terms)
    if x is None:
        return torch.einsum("esio,es,eo->ei", weight[index], basis, out)
    if basis is None:
        return torch.einsum("ei,esio,eo->es", x, weight[index], out)
    return torch.einsum("ei,esio,es->eo", x, weight[index], basis)
