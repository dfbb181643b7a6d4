"""Which dtype a computation runs in."""

from collections.abc import Iterable

import torch
from torch import Tensor

FLOAT_DTYPES = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
INDEX_DTYPES = (torch.int64, torch.int32)
_HALF_DTYPES = (torch.float16, torch.bfloat16)
_KERNEL_DTYPES = (*FLOAT_DTYPES, torch.int64)
VALUE_DTYPES = (*_KERNEL_DTYPES, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)


def accumulator_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in _HALF_DTYPES else dtype


def kernel_dtype(dtype: torch.dtype) -> torch.dtype:
    """Narrow integers are computed as int64."""
    return dtype if dtype in _KERNEL_DTYPES else torch.int64


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor.to(dtype)`, without its microsecond when there is nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def promoted(dtype: torch.dtype, tensors: Iterable[Tensor | None]) -> torch.dtype:
    for tensor in tensors:
        if tensor is not None and tensor.dtype != dtype:
            dtype = torch.promote_types(dtype, tensor.dtype)
    return dtype


def full_precision(tensor: Tensor) -> Tensor:
    return cast(tensor, accumulator_dtype(tensor.dtype))


def autocast_dtype(dtype: torch.dtype, like: Tensor) -> torch.dtype:
    """The dtype that a matrix product of `dtype` runs in."""
    device = like.device.type
    is_cast = (
        dtype != torch.float64
        and device not in ("meta", "lazy")
        and torch.is_autocast_enabled(device)
    )
    return torch.get_autocast_dtype(device) if is_cast else dtype
