"""The op under softmax, in float32 or float64."""

from collections.abc import Sequence

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.operands import Count
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.samples import INDEX, PTR, ROWS, sample_of
from edgewise.ops.reduce import cuda, portable
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import both_groupings


class Softmax(Primitive[Tensor], name="softmax"):
    src: Tensor
    groups: Groups
    size: Count

    def allocate(self) -> Tensor:
        return self.src.new_empty(self.src.shape)

    def native(self) -> Tensor:
        groups, out = self.groups, self.allocate()
        _native.softmax(self.src, groups.tensor, groups.by_ptr, groups.dim, self.size, out)
        return out

    def portable(self) -> Tensor:
        return portable.softmax(self.src, self.groups, self.size)

    def fits_cuda(self) -> bool:
        return cuda.can_reduce(self.src, self.groups, self.size)

    def cuda(self) -> Tensor:
        return cuda.for_each_row("softmax", self.groups, self.size, self.src, self.src)

    def unread(self) -> Sequence[str]:
        return ("src",)

    def kept(self, output: Tensor) -> Sequence[Tensor]:
        return (output,)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        (result,) = kept
        return {"src": SoftmaxBackward(grad, result, self.groups, self.size).run()}


class SoftmaxBackward(Primitive[Tensor], name="softmax_backward", serves="softmax"):
    grad: Tensor
    result: Tensor
    groups: Groups
    size: Count

    def allocate(self) -> Tensor:
        return self.grad.new_empty(self.grad.shape)

    def native(self) -> Tensor:
        groups, out = self.groups, self.allocate()
        _native.softmax_backward(
            self.grad, self.result, groups.tensor, groups.by_ptr, groups.dim, self.size, out
        )
        return out

    def portable(self) -> Tensor:
        return portable.softmax_backward(self.grad, self.result, self.groups, self.size)

    def fits_cuda(self) -> bool:
        return cuda.can_reduce(self.grad, self.groups, self.size)

    def cuda(self) -> Tensor:
        inputs = self.grad, self.result
        return cuda.for_each_row("softmax_backward", self.groups, self.size, self.grad, *inputs)


@sample_of(Softmax, INDEX, PTR, ROWS)
def _sample(index: Tensor, ptr: Tensor, x: Tensor) -> list[Tensor]:
    return [Softmax(x, by, 4).run() for by in both_groupings(index, ptr)]
