"""What the forms ask of their arguments. Conditions on values stay on the device until `hold`."""

from typing import TypeGuard

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES

# The real kernels count their threads, and some their elements, in 32 bits.
MOST_ELEMENTS = 2**31 - 2**12


def is_count(value: object, least: int = 0) -> TypeGuard[int]:
    return type(value) is int and least <= value < MOST_ELEMENTS


def _is_filled(device: torch.device, value: object, dtypes: tuple[torch.dtype, ...]) -> bool:
    return (
        isinstance(value, Tensor)
        and value.device == device
        and value.dtype in dtypes
        and value.ndim > 0
        and 0 < value.numel() < MOST_ELEMENTS
    )


def are_indices(device: torch.device, *values: Tensor, ndim: int = 1) -> bool:
    """And not empty."""
    return all(_is_filled(device, x, INDEX_DTYPES) and x.ndim == ndim for x in values)


def are_floats(device: torch.device, *values: Tensor) -> bool:
    """And not empty."""
    return all(_is_filled(device, x, FLOAT_DTYPES) for x in values)


def wide(index: Tensor) -> Tensor:
    """As the real kernels read an index."""
    return index.long().contiguous()


def is_on_default_stream(device: torch.device) -> bool:
    """Some kernels read a result back without waiting for any other."""
    module = torch.get_device_module(device)
    return bool(module.current_stream(device) == module.default_stream(device))


def hold(*conditions: Tensor) -> bool:
    """With one wait for the device."""
    return bool(torch.stack(conditions).all())


def lies_below(index: Tensor, bound: int) -> Tensor:
    least, greatest = index.aminmax()
    return (least >= 0) & (greatest < bound)


def ascends(index: Tensor) -> Tensor:
    return (index[1:] >= index[:-1]).all()


def spans(ptr: Tensor, count: int) -> Tensor:
    return ascends(ptr) & (ptr[0] == 0) & (ptr[-1] == count)


def asserted_below(index: Tensor, bound: int) -> Tensor:
    """With no wait. As in torch, a bad index reads no memory and fails on the device."""
    inside = index.clamp(0, bound - 1)
    torch._assert_async((inside == index).all())
    return wide(inside)


def asserted_ptr(ptr: Tensor, count: int) -> Tensor:
    torch._assert_async(ascends(ptr))
    return asserted_below(ptr, count + 1)
