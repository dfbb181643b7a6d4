"""Argument checks. Values are checked where they are read: in C++, or by `check_bounds`."""

import operator
from collections.abc import Collection, Sequence
from numbers import Real
from typing import SupportsIndex

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, VALUE_DTYPES
from edgewise.dispatch.modes import is_eager_cpu

Selection = Tensor | Sequence[int] | int

_FLOWS = ("source_to_target", "target_to_source")
_REDUCE_ALIASES = {"add": "sum", "amin": "min", "amax": "max", "prod": "mul"}


def _dense(op: str, name: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} is a {type(value).__name__}, but it must be a tensor")
    if value.layout != torch.strided:
        raise TypeError(f"{op}: {name} has the layout {value.layout}, but it must be dense")
    return value


def check_values(op: str, name: str, value: Tensor, *, floating: bool = False) -> None:
    if _dense(op, name, value).dtype not in (FLOAT_DTYPES if floating else VALUE_DTYPES):
        wanted = "a float of 16, 32 or 64 bits" + ("" if floating else ", or an integer")
        raise TypeError(f"{op}: {name} is {value.dtype}, but it must be {wanted}")
    if value.ndim == 0:
        raise ValueError(f"{op}: {name} is a scalar, but it needs at least one dimension")


def _has_shape(given: Sequence[int], shape: Sequence[int | None]) -> bool:
    for axis, size in enumerate(shape):  # noqa: SIM110 - a generator costs a microsecond
        if size is not None and size != given[axis]:
            return False
    return True


def check_operand(
    op: str, name: str, value: Tensor, shape: Sequence[int | None], beside: Tensor
) -> None:
    """Checks for floats of that shape, where None is any size, on the device of `beside`."""
    check_values(op, name, value, floating=True)
    if value is not beside:
        check_device(op, name, value, "another argument", beside)
    given = value.shape
    if len(given) != len(shape) or not _has_shape(given, shape):
        wanted = ", ".join("*" if size is None else str(size) for size in shape)
        raise ValueError(f"{op}: {name} has the shape {list(given)}, but it must be [{wanted}]")


def as_index(op: str, name: str, value: Tensor, ndim: int | None = None) -> Tensor:
    _dense(op, name, value)
    if value.dtype not in INDEX_DTYPES:
        raise TypeError(f"{op}: {name} is {value.dtype}, but it must be int32 or int64")
    if ndim is not None and value.ndim != ndim:
        raise ValueError(f"{op}: {name} has {value.ndim} dimensions, but it must have {ndim}")
    if type(value) is not Tensor and hasattr(value, "as_tensor"):
        return value.as_tensor()  # PyG's Index and EdgeIndex
    return value


def as_edge_index(op: str, value: Tensor) -> Tensor:
    edge_index = as_index(op, "edge_index", value)
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        shape = list(edge_index.shape)
        raise ValueError(f"{op}: edge_index has the shape {shape}, but it must be [2, edges]")
    return edge_index


def as_selection(op: str, name: str, value: Selection, count: int, beside: Tensor) -> Tensor:
    """Indices, given as a tensor, a list, one integer, or a mask of `count` entries."""
    if isinstance(value, (int, list, tuple, range)):
        is_empty = not isinstance(value, int) and not value
        value = torch.tensor(value, dtype=torch.int64 if is_empty else None, device=beside.device)
    value = _dense(op, name, value)
    if value.dtype == torch.bool:
        if value.shape != (count,):
            raise ValueError(f"{op}: the mask {name} is {list(value.shape)}, but must be [{count}]")
        value = value.nonzero().view(-1)
    return as_index(op, name, value.view(1) if value.ndim == 0 else value, 1).to(beside.device)


def is_outward(op: str, flow: str) -> bool:
    return as_choice(op, "flow", flow, _FLOWS) == "target_to_source"


def check_device(op: str, name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if not (tensor.is_cpu and other.is_cpu) and tensor.device != other.device:
        raise ValueError(
            f"{op}: {name} is on {tensor.device}, but {other_name} is on {other.device}"
        )


def as_integer(op: str, name: str, value: SupportsIndex) -> int:
    if isinstance(value, (int, torch.SymInt)):
        return value  # type: ignore[return-value]
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} is {value!r}, but it must be an integer") from None


def as_size(op: str, name: str, value: SupportsIndex) -> int:
    size = value if type(value) is int else as_integer(op, name, value)
    if size < 0:
        raise ValueError(f"{op}: {name} is {size}, but it must not be negative")
    if size > 1 << 62:
        raise MemoryError(f"{op}: {name} is {size}, and that cannot be allocated")
    return size


def as_number(op: str, name: str, value: object) -> float:
    if not isinstance(value, (Real, Tensor, torch.SymFloat, torch.SymInt)):
        raise TypeError(f"{op}: {name} is {value!r}, but it must be a number")
    return float(value)


def as_dim(op: str, value: int, ndim: int) -> int:
    dim = value if type(value) is int else as_integer(op, "dim", value)
    if not -ndim <= dim < ndim:
        raise ValueError(f"{op}: dim is {dim}, but src has {ndim} dimensions")
    return dim % ndim


def as_choice(op: str, name: str, value: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{op}: {name} is {value!r}, but it must be one of {', '.join(choices)}")
    return value


def as_reduce(op: str, value: str, choices: Collection[str]) -> str:
    """Also accepts torch's and PyG's other spellings."""
    name = _REDUCE_ALIASES.get(value, value) if isinstance(value, str) else value
    return as_choice(op, "reduce", name, choices)


def in_the_name_of(op: str, error: Exception) -> Exception:
    """An error from an op that `op` is built on, as if `op` had raised it."""
    inner, separator, rest = str(error).partition(": ")
    return type(error)(f"{op}: {rest}") if separator and inner.isidentifier() else error


def count_from(index: Tensor) -> int:
    """One more than the largest entry. This is the one place where a size is read from data."""
    if is_eager_cpu(index):
        return max(_native.index_range(index)[1] + 1, 0)
    if index.numel() == 0:
        return 0
    count: int = (index.max().long() + 1).clamp(min=0).item()  # type: ignore[assignment]
    torch._check(count >= 0)
    return count


def readable_range(values: Tensor) -> tuple[int, int] | None:
    """The least and greatest entry, or None if there are none, or none that can be read here."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or values.numel() == 0:
        return None
    try:
        return int(values.min()), int(values.max())
    except RuntimeError:  # a batched, fake or meta tensor
        return None


def check_bounds(op: str, name: str, index: Tensor, bound: int) -> None:
    for value in readable_range(index) or ():
        if not 0 <= value < bound:
            raise IndexError(f"{op}: {name} holds {value}, but it must lie in [0, {bound})")
