"""`tensor[index]`, `index_select` and embedding lookups, where they read enough rows.

The choice depends on a call's arguments alone, so a checkpointed function is recomputed alike.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, VALUE_DTYPES
from edgewise.dispatch.modes import has_plain_memory
from edgewise.dispatch.primitive import Gradients, Wanted
from edgewise.ops.indexing.rows import TakeRows
from edgewise.pyg import records, scope
from edgewise.pyg.everywhere.placing import Large, before_builtin, before_subscripts

_LEAST_ENTRIES = 256
_LEAST_MASK_ENTRIES = 1 << 15
# Measured: the elements that repay a call through Python, and how many a row costs torch besides.
_LEAST_ELEMENTS = 1 << 15
_SUBSCRIPT_ROW = 4
_EMBEDDING_ROW = 48

_SELECTION = "input", "dim", "index"
_LOOKUP = "weight", "indices", "padding_idx", "scale_grad_by_freq", "sparse"

_subscripts = records.of_function("Tensor.__getitem__")
_selections = records.of_function("torch.index_select")
_lookups = records.of_function("torch.embedding")


class MaskedRows(TakeRows):
    """Like torch, it saves the mask, so that writing to it fails the backward pass."""

    mask: Tensor


class PaddedRows(TakeRows):
    padding: int

    def gradients(self, grad: Tensor | None, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        found = super().gradients(grad, wanted, kept)
        if (sums := found.get("source")) is not None:
            sums[self.padding].zero_()
        return found


def _is_plain_index(index: Tensor) -> bool:
    return has_plain_memory(index) and not index.is_nested


def _width_of(source: Tensor) -> int:
    shape = source.shape
    return shape.numel() // shape[0] if shape and shape[0] else 0


def _learns(source: Tensor) -> bool:
    return source.requires_grad and torch.is_grad_enabled() and source.dtype in FLOAT_DTYPES


def _has_whole_rows(source: Tensor) -> bool:
    return source.is_contiguous() or source.detach()[0].is_contiguous()


def _subscript(source: Tensor, index: Tensor) -> Tensor | None:
    # The sizes come first, since they decline most calls.
    width, entries = 0 if source.is_nested else _width_of(source), index.numel()
    if not (
        width
        and entries * (width + _SUBSCRIPT_ROW) >= _LEAST_ELEMENTS
        and source.dtype in VALUE_DTYPES
        and scope.is_plain_torch(source)
        and _is_plain_index(index)
    ):
        return None
    if index.dtype in INDEX_DTYPES:
        out = _by_numbers(source, index)
    else:
        out = _by_mask(source, index) if width > 1 and entries >= _LEAST_MASK_ENTRIES else None
    if out is not None:
        _subscripts[records.FUSED] += 1
    return out


def _by_numbers(source: Tensor, index: Tensor) -> Tensor | None:
    call = TakeRows(source, index)
    # torch's result follows the layout of its operands, and ours is contiguous.
    if not (_has_whole_rows(source) and (index.ndim == 1 or index.is_contiguous())):
        return call.recorded(lambda: source[index]) if _learns(source) else None
    try:
        return call.run()
    except IndexError:
        return None


def _by_mask(source: Tensor, mask: Tensor) -> Tensor | None:
    if mask.dtype == torch.bool and mask.shape == source.shape[:1] and _has_whole_rows(source):
        return MaskedRows(source, mask.nonzero().view(-1), mask).run()
    return None


def _by_name(
    names: Sequence[str], args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """Empty for a call with an argument that is unknown, or given twice."""
    if len(args) > len(names) or not all(name in names[len(args) :] for name in kwargs):
        return {}
    return dict(zip(names, args, strict=False), **kwargs)


def _gradient_pays(source: Tensor, index: Tensor, row_cost: int) -> bool:
    """These two functions read as quickly as we do, so only their backward passes are replaced."""
    return (
        _learns(source)
        and _is_plain_index(index)
        and index.dtype in INDEX_DTYPES
        and (width := _width_of(source)) > 1
        and index.numel() * (width + row_cost) >= 2 * _LEAST_ELEMENTS
    )


def _select(stock: Callable[..., Tensor], /, *args: object, **kwargs: object) -> Tensor | None:
    source, dim, index = map(_by_name(_SELECTION, args, kwargs).get, _SELECTION)
    if not (
        scope.is_plain_torch(source)
        and isinstance(index, Tensor)
        and _gradient_pays(source, index, _SUBSCRIPT_ROW)
        and type(dim) is int
        and dim in (0, -source.ndim)
        and index.ndim == 1
    ):
        return None
    out = TakeRows(source, index).recorded(lambda: stock(*args, **kwargs))
    _selections[records.FUSED] += 1
    return out


def _look_up(stock: Callable[..., Tensor], /, *args: object, **kwargs: object) -> Tensor | None:
    given = _by_name(_LOOKUP, args, kwargs)
    weight, index, padding = given.get("weight"), given.get("indices"), given.get("padding_idx", -1)
    if not (
        given.get("sparse", False) is False
        and given.get("scale_grad_by_freq", False) is False
        and scope.is_plain_torch(weight)
        and isinstance(index, Tensor)
        and _gradient_pays(weight, index, _EMBEDDING_ROW)
        and type(padding) is int
        and -1 <= padding < weight.shape[0]
    ):
        return None
    call = TakeRows(weight, index) if padding < 0 else PaddedRows(weight, index, padding)
    out = call.recorded(lambda: stock(*args, **kwargs))
    _lookups[records.FUSED] += 1
    return out


def hook() -> None:
    before_subscripts(_subscript, _LEAST_ENTRIES)
    functions = torch._C._VariableFunctions  # PyG has wrapped `torch.index_select` by now.
    for stock in (functions.index_select, torch._C.TensorBase.index_select):
        before_builtin(stock, partial(_select, stock), Large(2, _LEAST_ENTRIES))
    stock = functions.embedding
    before_builtin(stock, partial(_look_up, stock), Large(1, _LEAST_ENTRIES))
