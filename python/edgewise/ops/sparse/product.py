"""The values of a sparse product c = a @ b, whose three patterns are known."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.derived import Multilinear, given
from edgewise.ops.sparse.compressing import Expand, Transpose
from edgewise.ops.sparse.pattern import Pattern


def _transposed(pattern: Pattern) -> tuple[Pattern, Tensor]:
    ptr, columns, positions = Transpose("matmul", pattern).native()
    return Pattern(ptr, columns, pattern.height), positions


class ProductValues(Multilinear, name="product_values"):
    pattern: Pattern
    other: Pattern
    product_ptr: Tensor
    product_columns: Tensor
    a: Tensor | None
    b: Tensor | None
    c: Tensor | None = None

    routes = ("host",)  # The number of terms depends on the data.

    @property
    def product(self) -> Pattern:
        return Pattern(self.product_ptr, self.product_columns, self.other.width)

    def allocate(self) -> Tensor:
        if self.a is None:
            return given(self.c).new_empty(self.pattern.columns.shape)
        return self.a.new_empty((self.other if self.b is None else self.product).columns.shape)

    def native(self) -> Tensor:
        out = self.allocate()
        if self.b is not None:
            _native.product_values(
                self.pattern, self.other, self.product_ptr, self.a, self.b, self.c, out
            )
            return out
        # In the transposed product b stands on the left, where each row belongs to one thread.
        (right, in_a), (left, in_b) = _transposed(self.pattern), _transposed(self.other)
        product, in_c = _transposed(self.product)
        a, c = given(self.a)[in_a], given(self.c)[in_c]
        _native.product_values(left, right, product.ptr, None, a, c, out)
        return torch.empty_like(out).index_put_((in_b,), out)

    def portable(self) -> Tensor:
        a, b, c = self.pattern, self.other, self.product
        counts = b.ptr.diff()[a.columns]
        in_a = torch.repeat_interleave(counts)
        skipped = b.ptr[a.columns] - (counts.cumsum(0) - counts)
        in_b = torch.arange(in_a.shape[0], device=in_a.device) + skipped[in_a]
        a_rows, c_rows = Expand("matmul", a).run(), Expand("matmul", c).run()
        in_c = torch.searchsorted(
            c_rows * c.width + c.columns, a_rows[in_a] * c.width + b.columns[in_b]
        )
        slots = (self.a, in_a, a), (self.b, in_b, b), (self.c, in_c, c)
        left, right = (values[places] for values, places, _ in slots if values is not None)
        ((places, pattern),) = ((at, shape) for values, at, shape in slots if values is None)
        return left.new_zeros(pattern.columns.shape).index_add(0, places, left * right)
