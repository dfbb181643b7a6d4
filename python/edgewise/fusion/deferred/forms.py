"""The ops that read a tensor's shape and dtype, and none of its values."""

import torch
from torch import Tensor

from edgewise.fusion.deferred.cells import Slice, cell_of
from edgewise.fusion.deferred.functions import elementwise
from edgewise.fusion.deferred.tensor import (
    Arguments,
    Function,
    Keywords,
    handles,
    is_deferred,
    named,
)


def _blank(value: object) -> object:
    """With a deferred tensor's layout. Its memory is never touched."""
    if not is_deferred(value):
        return value
    if isinstance(cell := cell_of(value), Slice):
        return cell.own
    return torch.empty(value.shape, dtype=value.dtype, device="cpu")


@handles(
    *named("""
        numel is_floating_point is_complex new_empty new_full new_ones new_tensor new_zeros
        empty_like full_like ones_like rand_like randn_like zeros_like
    """)
)
def _of_first(function: Function, args: Arguments, kwargs: Keywords) -> object:
    if not args or not is_deferred(args[0]):
        return None
    return function(_blank(args[0]), *args[1:], **kwargs)


@handles(*named("type_as view_as reshape_as expand_as"))
def _of_second(function: Function, args: Arguments, kwargs: Keywords) -> object:
    if len(args) != 2 or kwargs or type(other := _blank(args[1])) is not Tensor:
        return None
    if not is_deferred(args[0]):
        return function(args[0], other)
    if function is not Tensor.type_as:  # It stands for a view.
        return getattr(args[0], function.__name__.removesuffix("_as"))(other.shape)
    converts = other.is_cpu and other.layout == torch.strided
    return elementwise(Tensor.to, (args[0], other.dtype), {}) if converts else None
