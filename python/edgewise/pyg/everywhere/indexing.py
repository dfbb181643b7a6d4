"""`tensor[index]`, `index_select` and embedding lookups, where they read enough rows.

The choice depends on a call's arguments alone, so a checkpointed function is recomputed alike.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeGuard

import torch
from torch import Tensor
from torch.nn import Parameter

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, VALUE_DTYPES
from edgewise.dispatch.modes import has_plain_memory
from edgewise.dispatch.primitive import Gradients, Wanted
from edgewise.fusion.deferred.gathers import gathered, subscripted
from edgewise.ops.indexing.rows import TakeRows
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Gather
from edgewise.pyg import records, scope
from edgewise.pyg.deferring import account_of_edges
from edgewise.pyg.everywhere.placing import Large, before_builtin, before_subscripts

_LEAST_ENTRIES = 256
_LEAST_BATCHED_WIDTH = 8
_LEAST_MASK_ENTRIES = 1 << 16
# Measured: the elements that repay a call through Python, and how many a row costs torch besides.
_LEAST_ELEMENTS = 1 << 15
_LEAST_FOR_A_GRADIENT = 1 << 17  # where only the backward pass gains
_SUBSCRIPT_ROW = 4
_EMBEDDING_ROW = 48
_WIDE_ROW = 32  # torch adds any further columns as quickly as we do.

_LOOKUP = "weight", "indices", "padding_idx", "scale_grad_by_freq", "sparse"

_subscripts = records.of_function("Tensor.__getitem__")
_selections = records.of_function("torch.index_select")
_lookups = records.of_function("torch.embedding")


class MaskedRows(TakeRows):
    """Like torch, it saves the mask, so that writing to it fails the backward pass."""

    mask: Tensor


class PaddedRows(TakeRows):
    padding: int

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        found = super().gradients(grad, wanted, kept)
        if (sums := found.get("source")) is not None:
            sums[self.padding].zero_()
        return found


def _is_plain_index(index: Tensor) -> bool:
    return has_plain_memory(index) and not index.is_nested


def _width_of(source: Tensor, dim: int = 0) -> int:
    shape = source.shape
    return source.numel() // shape[dim] if shape and shape[dim] else 0


def _is_learned(source: object) -> TypeGuard[Tensor]:
    return (
        (type(source) is Tensor or type(source) is Parameter)
        and source.requires_grad
        and torch.is_grad_enabled()
        and source.dtype in FLOAT_DTYPES
    )


def _has_whole_rows(source: Tensor) -> bool:
    return source.is_contiguous() or source.detach()[0].is_contiguous()


def _subscript(source: Tensor, index: Tensor, has_colon: bool) -> Tensor | None:
    # The sizes come first, since they decline most calls.
    width, entries = 0 if source.is_nested else _width_of(source), index.numel()
    if not (
        entries * (width + _SUBSCRIPT_ROW) >= _LEAST_ELEMENTS
        and width
        and source.ndim > has_colon
        and source.dtype in VALUE_DTYPES
        and scope.is_plain_torch(source)
        and _is_plain_index(index)
    ):
        return None
    if index.dtype in INDEX_DTYPES:
        out = subscripted(source, index)
        out = _by_numbers(source, index) if out is None else out
    else:
        out = _by_mask(source, index) if width > 2 and entries >= _LEAST_MASK_ENTRIES else None
    if out is not None:
        _subscripts[records.FUSED] += 1
    return out


def _by_numbers(source: Tensor, index: Tensor) -> Tensor | None:
    call = TakeRows(source, index)
    # torch's result follows the layout of its operands, and ours is contiguous.
    if not (_has_whole_rows(source) and (index.ndim == 1 or index.is_contiguous())):
        return call.recorded(lambda: source[index]) if _is_learned(source) else None
    try:
        return call.run()
    except IndexError:
        return None


def _by_mask(source: Tensor, mask: Tensor) -> Tensor | None:
    if mask.dtype == torch.bool and mask.shape == source.shape[:1] and _has_whole_rows(source):
        return MaskedRows(source, mask.nonzero().view(-1), mask).run()
    return None


def _gradient_pays(index: object, source: Tensor, dim: int, row_cost: int) -> TypeGuard[Tensor]:
    """For two functions that read as quickly as we do, and so read, and refuse, by themselves."""
    return (
        type(index) is Tensor
        and not source.is_nested
        and (width := _width_of(source, dim)) > 1
        and index.numel() * (min(width, _WIDE_ROW) + row_cost) >= _LEAST_FOR_A_GRADIENT
        and index.dtype in INDEX_DTYPES
        and _is_plain_index(index)
        and scope.is_plain_torch(source)
    )


def _select(stock: Callable[..., Tensor], /, *args: object, **kwargs: object) -> Tensor | None:
    source = args[0] if args else kwargs.get("input")
    if type(source) not in (Tensor, Parameter) or not isinstance(source, Tensor) or "out" in kwargs:
        return None
    dim = args[1] if len(args) > 1 else kwargs.get("dim")
    index = args[2] if len(args) > 2 else kwargs.get("index")
    if not (type(dim) is int and -source.ndim <= dim < source.ndim):
        return None
    dim %= source.ndim
    is_of_rows = dim == 0 and len(args) + len(kwargs) == 3 and scope.is_plain_torch(source)
    if is_of_rows and type(index) is Tensor and (rows := gathered(source, index)) is not None:
        return rows
    if not (
        _is_learned(source)
        and _gradient_pays(index, source, dim, _SUBSCRIPT_ROW)
        and index.ndim == 1
    ):
        return None
    if dim == 0:
        call: TakeRows | Gather = TakeRows(source, index)
    elif source.shape[dim + 1 :].numel() >= _LEAST_BATCHED_WIDTH:
        call = Gather(source, Groups(index, False, dim), len(index))
    else:
        return None
    out = call.recorded(lambda: stock(*args, **kwargs))
    _selections[records.FUSED] += 1
    return out


def _look_up(stock: Callable[..., Tensor], /, *args: object, **kwargs: object) -> Tensor | None:
    weight = args[0] if args else kwargs.get("weight")
    index = args[1] if len(args) > 1 else kwargs.get("indices")
    if not (_is_learned(weight) and _gradient_pays(index, weight, 0, _EMBEDDING_ROW)):
        return None
    given = dict(zip(_LOOKUP, args, strict=False), **kwargs)
    padding = given.get("padding_idx", -1)
    if not (
        given.get("sparse", False) is False
        and given.get("scale_grad_by_freq", False) is False
        and type(padding) is int
        and -1 <= padding < weight.shape[0]
    ):
        return None
    account = account_of_edges(len(index)) if padding < 0 and index.ndim == 1 else None
    if account is not None and (rows := gathered(weight, index, lambda: account)) is not None:
        return rows
    call = TakeRows(weight, index) if padding < 0 else PaddedRows(weight, index, padding)
    out = call.recorded(lambda: stock(*args, **kwargs))
    _lookups[records.FUSED] += 1
    return out


def hook() -> None:
    before_subscripts(_subscript, _LEAST_ENTRIES)
    functions = torch._C._VariableFunctions  # PyG has wrapped `torch.index_select` by now.
    for stock in (functions.index_select, torch._C.TensorBase.index_select):
        before_builtin(stock, partial(_select, stock), Large(2, _LEAST_ENTRIES))
    embedding = functions.embedding
    before_builtin(embedding, partial(_look_up, embedding), Large(1, _LEAST_ENTRIES))
