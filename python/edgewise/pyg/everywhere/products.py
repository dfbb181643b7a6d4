"""torch's matrix products, where the first factor is mostly zero, or a deferred layer's input."""

import torch
from torch import Tensor
from torch.nn import functional

from edgewise import _native
from edgewise.dispatch.modes import has_plain_memory
from edgewise.fusion.deferred import gathers
from edgewise.fusion.deferred.layers import beside_a_layer
from edgewise.ops.features.nonzeros import nonzeros_of
from edgewise.ops.features.products import NonzeroProduct
from edgewise.pyg import records, scope
from edgewise.pyg.deferring import account_of_edges
from edgewise.pyg.everywhere.placing import Large, before_builtin
from edgewise.pyg.everywhere.sparse_products import sparse_times_dense

_DTYPES = (torch.float32, torch.float64)
# Below any of these, looking for zeros or turning the weights over costs about what it saves.
_LEAST_ELEMENTS, _LEAST_PRODUCTS = 1 << 16, 1 << 23
_LEAST_ROWS, _LEAST_INPUTS, _LEAST_OUTPUTS = 64, 32, 4
_outcomes = records.of_function("mostly zero features")


def _fits(tensor: object, ndim: int, x: Tensor) -> bool:
    return (
        isinstance(tensor, Tensor)
        and has_plain_memory(tensor)
        and not tensor.is_nested
        and tensor.ndim == ndim
        and tensor.dtype == x.dtype
    )


def _on_nonzeros(x: Tensor, weight: Tensor, by_input: bool, bias: Tensor | None) -> Tensor | None:
    if not (
        type(x) is Tensor
        and not (x.requires_grad and torch.is_grad_enabled())  # as with every hidden layer
        and scope.is_plain_torch(x)
        and x.dtype in _DTYPES
        and x.is_contiguous()
        and _fits(weight, 2, x)
    ):
        return None
    inputs, outputs = weight.shape if by_input else reversed(weight.shape)
    if not (
        x.numel() * outputs >= _LEAST_PRODUCTS
        and _native.looks_mostly_zero(x)
        and x.shape[-1] == inputs >= _LEAST_INPUTS
        and x.numel() // inputs >= _LEAST_ROWS
        and outputs >= _LEAST_OUTPUTS
        and (bias is None or (_fits(bias, 1, x) and bias.shape[0] == outputs))
        and not torch.is_autocast_enabled("cpu")
    ):
        return None
    found = nonzeros_of(x.view(-1, inputs))
    if found is None:
        return None
    _outcomes[records.FUSED] += 1
    if not weight.is_contiguous():  # as in `x @ weight.T`
        weight, by_input = weight.t(), not by_input
    out = NonzeroProduct(*found, weight, by_input, bias).run()
    return out if x.ndim == 2 else out.view(*x.shape[:-1], outputs)


def _linear(
    input: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *more: object,
    **others: object,
) -> Tensor | None:
    if more or others or input is None or weight is None:
        return None
    out = _on_nonzeros(input, weight, False, bias)
    is_matrix = out is None and type(input) is Tensor and not input.is_nested and input.ndim == 2
    if is_matrix and (account := account_of_edges(len(input))) is not None:
        out = gathers.mapped_on_edges(input, weight, bias, account)
    return beside_a_layer(input, weight, bias) if out is None and scope.is_everywhere else out


def _matmul(*factors: Tensor, **others: object) -> Tensor | None:
    if others or len(factors) != 2:
        return None
    if factors[0].layout != torch.strided:
        return sparse_times_dense(*factors)
    return _on_nonzeros(factors[0], factors[1], True, None)


def _mm(*factors: Tensor, **others: object) -> Tensor | None:
    is_matrix = len(factors) == 2 and type(factors[0]) is Tensor and factors[0].ndim == 2
    return _matmul(*factors, **others) if is_matrix else None


def hook_linear() -> None:
    """`accelerate` needs this one too, for the networks on a layer's edges."""
    before_builtin(functional.linear, _linear, Large(0, _LEAST_ELEMENTS))


def hook() -> None:
    is_large = Large(0, _LEAST_ELEMENTS)
    for function in (torch.matmul, Tensor.matmul, Tensor.__matmul__):
        before_builtin(function, _matmul, is_large)
    before_builtin(torch.mm, _mm, is_large)
    before_builtin(Tensor.mm, _mm, is_large)
