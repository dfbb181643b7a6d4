"""A linear map and its weights' gradient, on the non-zeros of a matrix that needs no gradient."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import NODES, PTR, constant, sample_of
from edgewise.ops.features.nonzeros import transposed
from edgewise.ops.sparse.pattern import Pattern

_KERNEL_DTYPES = (torch.float32, torch.float64)


def _dense(pattern: Pattern, values: Tensor) -> Tensor:
    rows, columns, width = pattern.rows().long(), pattern.columns, pattern.width
    flat = values.new_zeros(pattern.height * width).scatter(0, rows * width + columns, values)
    return flat.view(pattern.height, width)


class NonzeroProduct(Primitive[Tensor], name="nonzero_product"):
    """x @ weight + bias, or with weight's transpose unless it has a row for each input."""

    pattern: Pattern
    values: Tensor
    weight: Tensor
    by_input: bool
    bias: Tensor | None = None

    def allocate(self) -> Tensor:
        shape = self.pattern.height, self.weight.shape[1 if self.by_input else 0]
        return new_output("nonzero_product", self.weight, shape)

    def native(self) -> Tensor:
        out = self.allocate()
        is_served = out.dtype in _KERNEL_DTYPES and _native.nonzero_product(
            self.pattern, self.values, self.weight, self.by_input, self.bias, out
        )
        return out if is_served else self.portable()

    def portable(self) -> Tensor:
        weight = self.weight if self.by_input else self.weight.t()
        out = _dense(self.pattern, self.values) @ weight
        return out if self.bias is None else out + self.bias

    def unread(self) -> Sequence[str]:
        return "weight", "bias"

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        found = {"bias": grad.sum(0)} if "bias" in wanted else {}
        if "weight" in wanted:
            found["weight"] = WeightGradient(self.pattern, self.values, grad, self.by_input).run()
        return found


class WeightGradient(Primitive[Tensor], name="nonzero_product_gradient", serves="nonzero_product"):
    pattern: Pattern
    values: Tensor
    grad: Tensor
    by_input: bool

    def allocate(self) -> Tensor:
        shape = self.pattern.width, self.grad.shape[1]
        return new_output("nonzero_product", self.grad, shape if self.by_input else shape[::-1])

    def native(self) -> Tensor:
        out = self.allocate()
        is_served = out.dtype in _KERNEL_DTYPES and _native.nonzero_product_gradient(
            *transposed(self.pattern, self.values), self.grad, self.by_input, out
        )
        return out if is_served else self.portable()

    def portable(self) -> Tensor:
        x = _dense(self.pattern, self.values)
        return x.t() @ self.grad if self.by_input else self.grad.t() @ x

    def unread(self) -> Sequence[str]:
        return ("grad",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"grad": NonzeroProduct(self.pattern, self.values, grad, self.by_input).run()}


_COLUMNS = constant(0, 2, 4, 1, 0, 1, 3)


@sample_of(NonzeroProduct, PTR, _COLUMNS, NODES, (3,))
def _sample(ptr: Tensor, columns: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    x = Pattern(ptr, columns, 5), (columns - 2.5).to(weight.dtype)
    return [
        NonzeroProduct(*x, weight, True, bias).run(),
        NonzeroProduct(*x, weight.t(), False).run(),
    ]
