"""torch's CSR and CSC constructors, whose backward pass makes the whole matrix dense."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from edgewise.pyg import records, scope
from edgewise.pyg.everywhere.placing import before_builtin

_outcomes = records.of_function("gradients of compressed matrices")


def _indices_of(matrix: Tensor) -> tuple[Tensor, Tensor]:
    if matrix.layout == torch.sparse_csr:
        return matrix.crow_indices(), matrix.col_indices()
    return matrix.ccol_indices(), matrix.row_indices()


def _values_at(grad: Tensor, layout: torch.layout, ptr: Tensor, index: Tensor) -> Tensor:
    if grad.layout == layout and all(map(torch.equal, _indices_of(grad), (ptr, index))):
        return grad.values()
    lines, index = torch.repeat_interleave(ptr.diff().long()), index.long()
    rows, columns = (lines, index) if layout == torch.sparse_csr else (index, lines)
    if grad.layout == torch.strided:
        return grad[rows, columns]
    grad, width = grad.to_sparse_coo().coalesce(), grad.shape[1]
    places, wanted = grad.indices()[0] * width + grad.indices()[1], rows * width + columns
    found, spare = torch.searchsorted(places, wanted), places.shape[0]
    found = torch.where(
        torch.cat([places, places.new_full((1,), -1)])[found] == wanted, found, spare
    )
    values = grad.values()
    return torch.cat([values, values.new_zeros(1, *values.shape[1:])])[found]


class CompressedMatrix(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, values: Tensor, construct: Callable[[], Tensor]) -> Tensor:
        matrix = construct()
        ctx.save_for_backward(*_indices_of(matrix))
        ctx.layout = matrix.layout  # type: ignore[attr-defined]
        return matrix

    @staticmethod
    def backward(ctx: FunctionCtx, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return _values_at(grad, ctx.layout, *ctx.saved_tensors), None  # type: ignore[attr-defined]


def _constructed(
    construct: Callable[..., Tensor], names: tuple[str, ...], /, *args: object, **kwargs: object
) -> Tensor | None:
    given = dict(zip(names, args, strict=False)) | kwargs
    ptr, values = given.get(names[0]), given.get("values")
    if not (
        scope.is_plain_torch(values)
        and values.requires_grad
        and torch.is_grad_enabled()
        and scope.is_plain_torch(ptr)
        and ptr.ndim == 1
        and given.keys() <= {*names, "size", "dtype", "device", "check_invariants"}
        and given.get("dtype") in (None, values.dtype)
        and given.get("device") in (None, "cpu", values.device)
    ):
        return None
    _outcomes[records.FUSED] += 1
    return CompressedMatrix.apply(values, partial(construct, *args, **kwargs))  # type: ignore[no-any-return]


def hook() -> None:
    for construct, names in (
        (torch.sparse_csr_tensor, ("crow_indices", "col_indices", "values")),
        (torch.sparse_csc_tensor, ("ccol_indices", "row_indices", "values")),
    ):
        before_builtin(construct, partial(_constructed, construct, names))
