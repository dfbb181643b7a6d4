"""Whether the core may read a tensor now, or something records, fakes or transforms the call."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _has_storage,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from edgewise.compat import constant_when_compiled
from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES

Nested = TypeVar("Nested")

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def has_plain_memory(tensor: Tensor) -> bool:
    """Whether the tensor's values are exactly what its CPU memory holds."""
    return (
        type(tensor) in _PLAIN_TYPES
        and tensor.is_cpu
        and _has_storage(tensor)
        and not tensor.is_neg()
        and not tensor._is_zerotensor()
    )


def has_device_memory(tensor: Tensor) -> bool:
    return type(tensor) in _PLAIN_TYPES and tensor.is_cuda and not tensor._is_zerotensor()


def has_data(tensor: Tensor) -> bool:
    return not tensor.is_meta and (is_compiling() or not isinstance(tensor, FakeTensor))


def is_transformed() -> bool:
    return _are_functorch_transforms_active() or forward_ad._current_level >= 0


if torch.__version__ < "2.7":
    constant_when_compiled(is_transformed)  # That compiler cannot trace the query.


def is_intercepted() -> bool:
    """For eager code. It spells `is_transformed` out, since every call of an op asks."""
    return (
        _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _len_torch_dispatch_stack() > 0
        or _is_tracing()
    )


def has_saving_hooks() -> bool:
    """Whether something, such as checkpointing, takes the tensors that autograd saves."""
    autograd = torch._C._autograd
    if hasattr(autograd, "_top_saved_tensors_default_hooks"):
        return autograd._top_saved_tensors_default_hooks(False) is not None
    if not autograd._saved_tensors_hooks_is_enabled():  # type: ignore[attr-defined]
        return False
    try:  # Older versions only tell by refusing this.
        autograd._saved_tensors_hooks_disable("")
    except RuntimeError:
        return True
    finally:
        autograd._saved_tensors_hooks_enable()
    return False


def is_eager_cpu(tensor: Tensor) -> bool:
    """Whether the core may read the tensor now, with nothing recording or transforming the call."""
    return not is_compiling() and not is_intercepted() and has_plain_memory(tensor)


def skips_dispatch(values: Tensor, index: Tensor | None = None) -> bool:
    """Whether a call on these floats, and this 1-D index, can go straight to the core.

    On a graph the size of Cora the general path would take longer than the kernel.
    """
    return (
        not is_compiling()
        and has_plain_memory(values)
        and values.dtype in FLOAT_DTYPES
        and not (values.requires_grad and torch.is_grad_enabled())
        and not is_intercepted()
        and (
            index is None
            or (has_plain_memory(index) and index.dtype in INDEX_DTYPES and index.ndim == 1)
        )
    )


def learns(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def are_plain_rows(values: object, index: object, dim: object) -> bool:
    """Whether the core may now read these floats, along their first dimension, by a 1-D index."""
    return (
        type(values) is Tensor
        and type(index) is Tensor
        and type(dim) is int
        and is_eager_cpu(values)
        and has_plain_memory(index)
        and values.dtype in FLOAT_DTYPES
        and index.dtype in INDEX_DTYPES
        and index.ndim == 1
        and (ndim := values.ndim) > 0
        and dim in (0, -ndim)
        and not values.is_nested
    )


def version_of(tensor: Tensor) -> int:
    """It changes when torch writes into the tensor, unless that was made in inference mode."""
    return 0 if tensor.is_inference() else tensor._version


def writable(result: Tensor) -> Tensor:
    """For a result that the backward pass reads, and that the caller may change in place."""
    return result.clone() if result.requires_grad else result


def mapped(function: Callable[[Tensor], Tensor], value: Nested) -> Nested:
    """With `function` applied to each tensor, in tuples and lists too."""
    if isinstance(value, (list, tuple)):
        items = [mapped(function, item) for item in value]
        is_named = hasattr(type(value), "_fields")
        return type(value)(*items) if is_named else type(value)(items)  # type: ignore[return-value]
    return function(value) if isinstance(value, Tensor) else value  # type: ignore[return-value]


def moved(value: Nested, device: torch.device) -> Nested:
    return mapped(lambda tensor: tensor.to(device), value)
