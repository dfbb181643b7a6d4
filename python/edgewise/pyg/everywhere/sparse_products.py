"""torch's products of a sparse matrix and a dense one, as layers written by hand use them."""

import torch
from torch import Tensor

from edgewise.dispatch.modes import learns
from edgewise.pyg import records, scope
from edgewise.pyg.everywhere.placing import Large, before_builtin
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sparse_input import REDUCTIONS, is_matrix, is_torch_as_fast, product

_LEAST_ELEMENTS = 1 << 16  # of the matrix, its zeros included
# An entry costs torch about as much as this many of its products. Less work does not repay a call.
_COST_OF_ENTRY, _LEAST_WORK = 64, 1 << 19
# Steps of the backward pass that hand a matrix's gradient on, and those that read only its entries.
_CONVERSIONS = (
    "CoalesceBackward",
    "ToSparseBackward",
    "ToSparseCsrBackward",
    "ToSparseCscBackward",
)
_CONSTRUCTORS = (
    "SparseCooTensorWithDimsAndTensorsBackward",
    "SparseCompressedTensorBackward",
    "CompressedMatrixBackward",
)
_REDUCTIONS = {name: name for name in REDUCTIONS} | {"amin": "min", "amax": "max"}
_outcomes = records.of_function("sparse products")


def _needs_dense_gradient(matrix: Tensor) -> bool:
    """`torch.mm` gives the zeros gradients too, which only a constructor is known to discard."""
    if not learns(matrix):
        return False
    if matrix.retains_grad or matrix._backward_hooks:
        return True
    step = matrix.grad_fn
    while step is not None and step.name().startswith(_CONVERSIONS):
        step = step.next_functions[0][0]
    return step is None or not step.name().startswith(_CONSTRUCTORS)


def _served(matrix: Tensor, x: object, reduce: str, is_masked: bool) -> Tensor | None:
    if not (is_matrix(matrix) and scope.is_plain_torch(x) and x.ndim == 2):
        return None
    is_small = matrix._nnz() * (x.shape[1] + _COST_OF_ENTRY) < _LEAST_WORK
    if (is_small and not learns(matrix)) or is_torch_as_fast(matrix, x):
        return None
    try:
        require(is_masked or not _needs_dense_gradient(matrix), "its matrix needs a dense gradient")
        out = product(matrix, x, reduce)
    except Unfused as refusal:
        _outcomes[refusal.args[0]] += 1
        return None
    except (IndexError, ValueError):  # torch has its own errors for bad indices.
        return None
    _outcomes[records.FUSED] += 1
    return out


def sparse_times_dense(*factors: Tensor, **others: object) -> Tensor | None:
    """For `torch.mm` and its like."""
    return None if others or len(factors) != 2 else _served(*factors, "sum", is_masked=False)


def _sparse_mm(*arguments: Tensor, **named: object) -> Tensor | None:
    if len(arguments) == 2 and not named:
        return _served(*arguments, "sum", is_masked=True)
    rest = *arguments[2:], *named.values()
    if len(arguments) < 2 or len(rest) != 1 or named.keys() - {"reduce"}:
        return None
    reduce = _REDUCTIONS.get(rest[0]) if isinstance(rest[0], str) else None
    if reduce is None or arguments[0].layout != torch.sparse_csr:
        return None
    return _served(arguments[0], arguments[1], reduce, is_masked=True)


def hook() -> None:
    is_large = Large(0, _LEAST_ELEMENTS)
    before_builtin(torch.sparse.mm, _sparse_mm, is_large)
    before_builtin(torch.spmm, sparse_times_dense, is_large)
