"""The B-spline basis, in float32 or float64."""

from collections.abc import Mapping

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import ROWS, constant, sample_of


def _pieces(t: Tensor, degree: int) -> list[Tensor]:
    u = 1 - t
    if degree == 1:
        return [u, t]
    if degree == 2:
        return [u * u / 2, 0.5 + t * u, t * t / 2]
    return [u**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t**3 / 6]


class Basis(Fused[tuple[Tensor, Tensor]], name="spline_basis"):
    pseudo: Tensor
    sizes: Tensor
    is_open: Tensor
    degree: int

    outputs = "values", "index"
    learned = ("pseudo",)

    def allocate(self) -> tuple[Tensor, Tensor]:
        shape = self.pseudo.shape[0], (self.degree + 1) ** int(self.pseudo.shape[1])
        return new_output(self.name, self.pseudo, shape), new_output(self.name, self.sizes, shape)

    def native(self) -> tuple[Tensor, Tensor]:
        values, index = self.allocate()
        _native.spline_basis(
            self.pseudo, self.sizes, self.is_open, self.degree, None, values, index
        )
        return values, index

    def portable(self) -> tuple[Tensor, Tensor]:
        pseudo, sizes, degree = self.pseudo, self.sizes, self.degree
        # In float64 where there is one, so that a point falls in the same cell as in the kernel.
        exact = pseudo.double() if pseudo.is_cpu else pseudo
        scaled = exact * (sizes - degree * self.is_open.long())
        whole = scaled.detach().floor()
        pieces = torch.stack(_pieces((scaled - whole).to(pseudo.dtype), degree), -1)
        steps = torch.arange(degree + 1, device=pseudo.device)
        points = (whole.long().unsqueeze(-1) + steps) % sizes.unsqueeze(-1)
        values = pseudo.new_ones(pseudo.shape[0], 1)
        index, stride = torch.zeros_like(values, dtype=torch.int64), sizes.new_ones(())
        for dim in range(pseudo.shape[1]):
            values = (pieces[:, dim, :, None] * values.unsqueeze(1)).flatten(1)
            index = (points[:, dim, :, None] * stride + index.unsqueeze(1)).flatten(1)
            stride = stride * sizes[dim]  # XLA would run a cumprod on the CPU.
        return values, index


class BasisBackward(Backward, name="spline_basis_backward"):
    forward: Basis
    grad: Tensor

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        call = self.forward
        grid = call.sizes, call.is_open, call.degree
        _native.spline_basis(call.pseudo, *grid, self.grad, gradients["pseudo"], None)


@sample_of(Basis, constant(4, 5), ROWS)
def _sample(sizes: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    return Basis(x / 2.1 + 0.51, sizes, sizes > 4, 2).run()
