"""Reducing rows by group and gathering them, each of which is the other's derivative."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.composite import pull_back
from edgewise.dispatch.cuda import DTYPES
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.dispatch.operands import Count
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import INDEX, PTR, ROWS, TARGETS, sample_of
from edgewise.ops.reduce import cuda, portable
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.rows import along, with_size

LINEAR, EXTREMES = ("sum", "mean"), ("min", "max")
_COUNTED_SERIALLY_BELOW = 1 << 16


def group_sizes(groups: Groups, size: int) -> Tensor:
    """For groups that an op has already checked."""
    index = groups.tensor
    if groups.by_ptr:
        return index[1:] - index[:-1]
    if is_eager_cpu(index) and index.shape[0] < _COUNTED_SERIALLY_BELOW:
        return torch.bincount(index, minlength=size)
    return Reduce(torch.ones_like(index, dtype=torch.int64), Groups(index), size).run()


class Reduce(Primitive[Tensor], name="reduce"):
    src: Tensor
    groups: Groups
    size: Count
    how: str = "sum"

    def allocate(self) -> Tensor:
        return new_output(self.groups.op, self.src, with_size(self.src, self.groups.dim, self.size))

    def native(self) -> Tensor:
        groups, out = self.groups, self.allocate()
        _native.reduce(self.src, groups.tensor, groups.by_ptr, groups.dim, self.how, out, None)
        return out

    def portable(self) -> Tensor:
        return portable.reduce(self.src, self.groups, self.size, self.how)

    def fits_cuda(self) -> bool:
        return cuda.can_reduce(self.src, self.groups, self.size, self.how)

    def cuda(self) -> Tensor:
        return cuda.reduce(self.src, self.groups, self.size, self.how)

    def unread(self) -> Sequence[str]:
        return ("src",) if self.how in LINEAR else ()

    def kept(self, output: Tensor) -> Sequence[Tensor]:
        return () if self.how in LINEAR else (output,)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        groups = self.groups
        if self.how not in LINEAR:
            wide, src, result = map(full_precision, (grad, self.src, *kept))
            return {
                "src": cast(ReduceBackward(wide, src, result, groups, self.how).run(), grad.dtype)
            }
        if self.how == "mean":
            sizes = group_sizes(groups, self.size).clamp(min=1)
            grad = cast(full_precision(grad) / along(sizes, groups.dim, grad.ndim), grad.dtype)
        return {"src": Gather(grad, groups, wanted["src"][groups.dim]).run()}


class ReduceBackward(Primitive[Tensor], name="reduce_backward", serves="reduce"):
    """For min, max and mul."""

    grad: Tensor
    src: Tensor
    result: Tensor
    groups: Groups
    how: str

    @property
    def size(self) -> int:
        return self.result.shape[self.groups.dim]

    def allocate(self) -> Tensor:
        return self.src.new_empty(self.src.shape)

    def native(self) -> Tensor:
        groups, out = self.groups, self.allocate()
        _native.reduce_backward(
            self.grad,
            self.src,
            self.result,
            groups.tensor,
            groups.by_ptr,
            groups.dim,
            self.how,
            out,
        )
        return out

    def portable(self) -> Tensor:
        if self.how != "mul":
            return portable.extreme_backward(self.grad, self.src, self.result, self.groups)

        def product(src: Tensor) -> Tensor:
            return portable.reduce(src, self.groups, self.size, "mul")

        return pull_back(product, [self.src], [self.grad])[0]

    def fits_cuda(self) -> bool:
        return cuda.can_reduce(self.src, self.groups, self.size, self.how)

    def cuda(self) -> Tensor:
        inputs = self.grad, self.src, self.result
        return cuda.for_each_row("extreme_backward", self.groups, self.size, self.src, *inputs)


class ReduceArg(Primitive[tuple[Tensor, Tensor]], name="reduce_arg"):
    """The min or max, and the first row that attains it. The gradient goes to that row alone."""

    src: Tensor
    groups: Groups
    size: Count
    how: str

    def allocate(self) -> tuple[Tensor, Tensor]:
        out = new_output(self.groups.op, self.src, with_size(self.src, self.groups.dim, self.size))
        return out, torch.empty_like(out, dtype=torch.int64)

    def native(self) -> tuple[Tensor, Tensor]:
        groups, (out, arg) = self.groups, self.allocate()
        _native.reduce(self.src, groups.tensor, groups.by_ptr, groups.dim, self.how, out, arg)
        return out, arg

    def portable(self) -> tuple[Tensor, Tensor]:
        return portable.reduce_arg(self.src, self.groups, self.size, self.how)

    def fits_cuda(self) -> bool:
        return cuda.can_reduce(self.src, self.groups, self.size, self.how)

    def cuda(self) -> tuple[Tensor, Tensor]:
        return cuda.reduce_arg(self.src, self.groups, self.size, self.how)

    def unread(self) -> Sequence[str]:
        return "src", "groups.tensor"

    def kept(self, output: tuple[Tensor, Tensor]) -> Sequence[Tensor]:
        _, arg = output
        return (arg,)

    def gradients(
        self, grad: tuple[Tensor, Tensor], wanted: Wanted, kept: Sequence[Tensor]
    ) -> Gradients:
        (grad_out, _), (arg,), dim = grad, kept, self.groups.dim
        length = wanted["src"][dim]
        # The extra row takes the gradient of empty groups.
        rows = grad_out.new_zeros(with_size(grad_out, dim, length + 1))
        return {"src": rows.scatter_(dim, arg, grad_out).narrow(dim, 0, length)}


class Gather(Primitive[Tensor], name="gather"):
    """Gives each of `length` rows its group's row of `src`."""

    src: Tensor
    groups: Groups
    length: Count

    def allocate(self) -> Tensor:
        return new_output("gather", self.src, with_size(self.src, self.groups.dim, self.length))

    def native(self) -> Tensor:
        groups, out = self.groups, self.allocate()
        _native.gather(self.src, groups.tensor, groups.by_ptr, groups.dim, out)
        return out

    def portable(self) -> Tensor:
        return portable.gather(self.src, self.groups, self.length)

    def fits_cuda(self) -> bool:
        return self.src.dtype in DTYPES

    def cuda(self) -> Tensor:
        return cuda.gather(self.src, self.groups, self.length)

    def unread(self) -> Sequence[str]:
        return ("src",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"src": Reduce(grad, self.groups, wanted["src"][self.groups.dim]).run()}


def both_groupings(index: Tensor, ptr: Tensor, dim: int = 0) -> list[Groups]:
    return [Groups(index, False, dim), Groups(ptr, True, dim)]


@sample_of(Reduce, INDEX, PTR, (2, 7, 2))
def _reductions(index: Tensor, ptr: Tensor, x: Tensor) -> list[Tensor]:
    hows = (*LINEAR, *EXTREMES, "mul")
    return [Reduce(x, by, 4, how).run() for by in both_groupings(index, ptr, 1) for how in hows]


@sample_of(ReduceArg, INDEX, PTR, ROWS)
def _extremes(index: Tensor, ptr: Tensor, x: Tensor) -> list[Tensor]:
    calls = [ReduceArg(x, by, 4, how) for by in both_groupings(index, ptr) for how in EXTREMES]
    return [part for call in calls for part in call.run()]


@sample_of(Gather, INDEX, PTR, TARGETS)
def _gatherings(index: Tensor, ptr: Tensor, x: Tensor) -> list[Tensor]:
    return [Gather(x, by, 7).run() for by in both_groupings(index, ptr)]
