"""A matrix product for each run of rows. `ptr` runs from 0 to the number of rows."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from edgewise.dispatch.modes import is_transformed
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import PTR, sample_of


def _sizes(ptr: Tensor, rows: int) -> list[int]:
    bounds = list(map(int, ptr)) if is_transformed() else ptr.tolist()  # That fails in torch 2.4.
    sizes = [end - begin for begin, end in pairwise(bounds)]
    if bounds[0] != 0 or bounds[-1] != rows or min(sizes, default=0) < 0:
        raise ValueError(f"segment_matmul: ptr must ascend from 0 to {rows}, but it is {ptr}")
    return sizes


class SegmentMatmul(Primitive[Tensor], name="segment_matmul"):
    x: Tensor
    ptr: Tensor
    weights: Tensor

    def allocate(self) -> Tensor:
        return new_output("segment_matmul", self.x, (self.x.shape[0], self.weights.shape[2]))

    def native(self) -> Tensor:
        sizes, out = _sizes(self.ptr, self.x.shape[0]), self.allocate()
        for rows, weight, place in zip(
            self.x.split(sizes), self.weights, out.split(sizes), strict=True
        ):
            torch.mm(rows, weight, out=place)
        return out

    def portable(self) -> Tensor:
        x, ptr, weights = self.x, self.ptr, self.weights
        if ptr.is_cpu or ptr.is_cuda:  # CUDA compiles nothing for a new shape.
            bounds = pairwise(accumulate(_sizes(ptr, x.shape[0]), initial=0))
            return torch.cat([x[begin:end] @ weights[i] for i, (begin, end) in enumerate(bounds)])
        # A whole product for each run, so that no shape depends on `ptr`.
        rows = torch.arange(x.shape[0], device=x.device).unsqueeze(1)
        out = x.new_zeros(x.shape[0], weights.shape[2])
        for i in range(weights.shape[0]):
            is_inside = (ptr[i] <= rows) & (rows < ptr[i + 1])
            out = torch.where(is_inside, torch.where(is_inside, x, 0) @ weights[i], out)
        return out

    def on_device(self) -> Tensor:
        """Under autograd, each run's slice would make a whole gradient."""
        is_sliced = self.ptr.is_cpu or self.ptr.is_cuda
        return self.recorded(self.portable) if is_sliced else self.portable()

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        calls: dict[str, Primitive[Tensor]] = {
            "x": SegmentMatmul(grad, self.ptr, self.weights.transpose(1, 2)),
            "weights": SegmentOuter(self.x, self.ptr, grad),
        }
        return {name: calls[name].run() for name in wanted}


class SegmentOuter(Primitive[Tensor], name="segment_outer", serves="segment_matmul"):
    """x[run].T @ y[run] for each run."""

    x: Tensor
    ptr: Tensor
    y: Tensor

    def allocate(self) -> Tensor:
        return self.x.new_empty(self.ptr.shape[0] - 1, self.x.shape[1], self.y.shape[1])

    def native(self) -> Tensor:
        sizes, out = _sizes(self.ptr, self.x.shape[0]), self.allocate()
        for left, right, place in zip(
            self.x.T.split(sizes, 1), self.y.split(sizes), out, strict=True
        ):
            torch.mm(left, right, out=place)
        return out

    def portable(self) -> Tensor:
        sizes = _sizes(self.ptr, self.x.shape[0])
        pairs = zip(self.x.split(sizes), self.y.split(sizes), strict=True)
        return torch.stack([left.t() @ right for left, right in pairs])

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        calls = {
            "x": SegmentMatmul(self.y, self.ptr, grad.transpose(1, 2)),
            "y": SegmentMatmul(self.x, self.ptr, grad),
        }
        return {name: calls[name].run() for name in wanted}


@sample_of(SegmentMatmul, PTR, (7, 3), (4, 3, 2))
def _sample(ptr: Tensor, x: Tensor, weights: Tensor) -> Tensor:
    return SegmentMatmul(x, ptr, weights).run()
