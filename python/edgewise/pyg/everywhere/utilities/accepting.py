"""What the hooks on PyG's structural utilities take, and how they leave the rest to PyG."""

from typing import TypeGuard, TypeVar

import torch
from torch import Tensor
from torch._C import _is_torch_function_mode_enabled
from torch.nn import Parameter

from edgewise.dispatch.dtypes import INDEX_DTYPES, VALUE_DTYPES
from edgewise.dispatch.host import HostOp
from edgewise.dispatch.modes import has_data, has_plain_memory, is_intercepted
from edgewise.pyg.refusal import Unfused

Result = TypeVar("Result")


def _is_unwatched() -> bool:
    return not (_is_torch_function_mode_enabled() or is_intercepted())


def is_plain(value: object) -> TypeGuard[Tensor]:
    return isinstance(value, Tensor) and has_plain_memory(value) and not value.is_nested


def is_eager(value: object) -> TypeGuard[Tensor]:
    """Whether it is a plain tensor on any device, and nothing records or transforms the call."""
    if not (isinstance(value, Tensor) and _is_unwatched()):
        return False
    if value.is_cpu:
        return is_plain(value)
    is_dense = value.layout == torch.strided and not value.is_nested
    return type(value) in (Tensor, Parameter) and is_dense and has_data(value)


def is_index(value: object) -> TypeGuard[Tensor]:
    return is_plain(value) and value.dtype in INDEX_DTYPES and value.ndim == 1


def has_two_rows(edge_index: Tensor) -> bool:
    return edge_index.dtype in INDEX_DTYPES and edge_index.ndim == 2 and edge_index.shape[0] == 2


def count_edges(edge_index: object, edge_attr: object = None) -> int:
    """It declines all but a plain [2, edges] tensor on the CPU, and a plain row for each edge."""
    if not (_is_unwatched() and is_plain(edge_index) and has_two_rows(edge_index)):
        raise Unfused("its edges are not a plain [2, edges] tensor on the CPU")
    count = edge_index.shape[1]
    if edge_attr is not None and not (
        is_plain(edge_attr) and edge_attr.dtype in VALUE_DTYPES and edge_attr.shape[:1] == (count,)
    ):
        raise Unfused("its edge_attr is not a plain tensor with a row for each edge")
    return count


def check_size(size: object) -> None:
    if size is not None and type(size) is not int:
        raise Unfused("a size is not a plain int")


def result_of(call: HostOp[Result]) -> Result:
    """PyG has its own errors for bad input, and counts a negative id from the end."""
    try:
        return call.run()
    except (IndexError, MemoryError, TypeError, ValueError):
        raise Unfused("an id or a size is out of range, or out of order") from None


def rows_at(edge_attr: Tensor | None, positions: Tensor | None) -> Tensor | None:
    return None if edge_attr is None or positions is None else edge_attr.index_select(0, positions)
