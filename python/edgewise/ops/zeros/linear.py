"""Linear maps whose backward pass multiplies only the rows that have a gradient."""

import math

import torch
from torch import Tensor
from torch._C import _is_torch_function_mode_enabled
from torch.autograd.function import FunctionCtx

from edgewise import _native
from edgewise.dispatch.modes import has_plain_memory, is_eager_cpu, learns
from edgewise.graph.rows import Rows
from edgewise.ops.zeros.rows import add_product, live_rows, most_share, product, spread_product

# With fewer multiply-adds, a Function written in Python would be felt on a dense gradient.
_LEAST_PRODUCTS = 1 << 27
_DTYPES = (torch.float32, torch.float64)
_Optional = Tensor | None


def can_skip_rows(x: Tensor, weight: Tensor, bias: _Optional, rows: int | None = None) -> bool:
    """Whether `linear_sum` takes, and repays, the map of x or of that many rows like x's."""
    return (
        is_eager_cpu(x)
        and not _is_torch_function_mode_enabled()
        and x.ndim == weight.ndim == 2
        and not x.is_nested
        and (x.shape[0] if rows is None else rows) * weight.numel() >= _LEAST_PRODUCTS
        and x.shape[1] == weight.shape[1]
        and x.dtype in _DTYPES
        and all(
            each is None or (has_plain_memory(each) and each.dtype == x.dtype)
            for each in (weight, bias)
        )
        and not torch.is_autocast_enabled("cpu")
    )


def suits_nonzeros(x: Tensor) -> bool:
    """Whether the hook on products with mostly zero features may do better."""
    return not learns(x) and x.is_contiguous() and _native.looks_mostly_zero(x)


def skips_in_backward(x: Tensor, weight: Tensor, bias: _Optional = None) -> bool:
    """Whether `linear_sum` should stand in for `functional.linear`."""
    return can_skip_rows(x, weight, bias) and learns(x, weight, bias) and not suits_nonzeros(x)


def _affine(x: Tensor, weight: Tensor, bias: _Optional) -> Tensor:
    return product(x, weight.t()) if bias is None else torch.addmm(bias, x, weight.t())


class _Gradient:
    """That of a product's result, with only the rows that are worth multiplying."""

    def __init__(self, grad: Tensor, share: float) -> None:
        # Where the backward pass is recorded, a row of zeros has a derivative like any other.
        is_final = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        self.is_plain = is_final and is_eager_cpu(grad)
        self.whole = grad.contiguous() if self.is_plain else grad
        self.rows = live_rows(self.whole, share) if self.is_plain else None
        self.live = self.whole if self.rows is None else self.rows.of(self.whole)

    def of_operands(self, x: _Optional, weight: _Optional) -> tuple[_Optional, _Optional]:
        """Each is given only if the other needs a gradient."""
        rows, live = self.rows, self.live
        times = product if self.is_plain else torch.mm
        of_x = of_weight = None
        if weight is not None:
            of_x = times(live, weight) if rows is None else spread_product(rows, live, weight)
        if x is not None:
            of_weight = times(live.t(), x if rows is None else rows.of(x))
        return of_x, of_weight


class _Context(FunctionCtx):
    needs_input_grad: tuple[bool, ...]
    saved_tensors: tuple[_Optional, ...]
    rows: Rows | None
    share: float


class _LinearSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: _Context,
        x: Tensor,
        weight: Tensor,
        root: _Optional,
        root_weight: _Optional,
        bias: _Optional,
        rows: Rows | None,
    ) -> Tensor:
        readers = weight, x, root_weight, root
        ctx.save_for_backward(
            *[
                each if reader is not None and reader.requires_grad else None  # type: ignore[arg-type]
                for each, reader in zip((x, weight, root, root_weight), readers, strict=True)
            ]
        )
        ctx.set_materialize_grads(False)
        ctx.rows, ctx.share = rows, most_share(weight)
        if rows is None or not math.isfinite(weight.sum()):  # Zero times infinity is NaN.
            out = _affine(x if rows is None else rows.spread(x), weight, bias)
            return out if root is None or root_weight is None else out.addmm_(root, root_weight.t())
        if root is not None and root_weight is not None:
            out = _affine(root, root_weight, bias)
        elif bias is not None:
            out = bias.repeat(rows.total, 1)
        else:
            return spread_product(rows, x, weight.t())
        return add_product(rows, out, x, weight.t())

    @staticmethod
    def backward(ctx: _Context, grad: _Optional) -> tuple[_Optional, ...]:
        if grad is None:
            return (None,) * 6
        x, weight, root, root_weight = ctx.saved_tensors
        at_all = at_rows = _Gradient(grad, ctx.share)
        if ctx.rows is not None:
            at_rows = _Gradient(ctx.rows.of(at_all.whole), ctx.share)
        of_bias = at_all.live.sum(0) if ctx.needs_input_grad[4] else None
        of_root = at_all.of_operands(root, root_weight)
        return *at_rows.of_operands(x, weight), *of_root, of_bias, None


def linear_sum(
    x: Tensor,
    weight: Tensor,
    bias: _Optional = None,
    root: _Optional = None,
    root_weight: _Optional = None,
    rows: Rows | None = None,
) -> Tensor:
    """x @ weight.T + bias + root @ root_weight.T, for operands that `can_skip_rows` accepts.

    With `rows`, x holds only those, of a matrix whose others are zero.
    """
    return _LinearSum.apply(x, weight, root, root_weight, bias, rows)
