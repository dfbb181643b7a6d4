"""The ops that read some rows, which are then computed, and those that only take a view."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor

from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.fusion.deferred import context
from edgewise.fusion.deferred.cells import Slice, View, Whole, cell_of
from edgewise.fusion.deferred.evaluation import evaluate, missing
from edgewise.fusion.deferred.functions import FAILURES, Call, read_slices
from edgewise.fusion.deferred.gathers import gathered
from edgewise.fusion.deferred.nodes import Node, picked
from edgewise.fusion.deferred.operands import is_operand, whole_of
from edgewise.fusion.deferred.steps import Mapped
from edgewise.fusion.deferred.tensor import (
    Arguments,
    Function,
    Keywords,
    handles,
    is_deferred,
    named,
    new_handle,
)
from edgewise.fusion.deferred.views import view_on_edges
from edgewise.graph.rows import Rows, at_least, first_rows, mark, no_marks

# Each read of new rows copies those that came before.
_MOST_PARTIAL_READS = 4


def _source_of(tensor: object) -> Whole | None:
    cell = whole_of(tensor)
    return cell if cell is not None and cell.node.form.axis == 0 else None


def _computed(cell: Whole, rows: Rows, pick: Callable[[Node], Tensor]) -> Tensor | None:
    """None where all the rows might as well be computed."""
    node = cell.node
    if rows.is_whole:
        return None
    if missing(node, rows) is not None:
        if cell.partial_reads == _MOST_PARTIAL_READS:
            return None
        cell.partial_reads += 1
        context.as_at_the_call(node.is_inference, partial(evaluate, node, rows))
    return pick(node)


def _rows_to_compute(ids: Tensor, total: int) -> Rows | None:
    """After `h[pairs[0]]` comes `h[pairs[1]]`, and one pass for both is cheaper than two."""
    marks, pairs = no_marks(total), ids._base
    is_one_end = _is_plain(pairs) and pairs.dtype == ids.dtype and pairs.numel() == 2 * ids.numel()
    if is_one_end and pairs is not None and not mark(pairs, marks):
        marks.zero_()
    return at_least(marks) if mark(ids, marks) else None


def _by_ids(cell: Whole, ids: Tensor, others: tuple[object, ...]) -> Tensor | None:
    """`others` subscript the later dimensions."""
    total = cell.node.rows.total

    def pick(node: Node) -> Tensor:
        # A copy, since the backward pass reads it.
        places = node.rows.places_of(torch.where(ids < 0, ids + total, ids).long())
        if others or ids.ndim > 1:
            return _subscripted(node.value, (places, *others))
        return picked(node.value, places)

    rows = _rows_to_compute(ids, total)
    return None if rows is None else _computed(cell, rows, pick)


def _by_index(cell: Whole, index: object, others: tuple[object, ...] = ()) -> Tensor | None:
    total = cell.node.rows.total
    if type(index) is np.ndarray and index.dtype in (np.int64, np.bool_) and index.ndim == 1:
        index = torch.from_numpy(index.copy())
    elif (type(index) is list or type(index) is range) and _are_ids(index, total):
        index = torch.tensor(index, device="cpu")
    if not _is_plain(index) or index.ndim == 0:
        return None
    if index.dtype == torch.bool and index.shape == (total,):
        return _by_ids(cell, index.nonzero().view(-1), others)
    # The result would take the layout of an index of several dimensions.
    is_known = index.dtype in INDEX_DTYPES and (index.ndim == 1 or index.is_contiguous())
    return _by_ids(cell, index, others) if is_known else None


def _are_ids(values: Sequence[object], total: int) -> bool:
    return len(values) > 0 and all(type(each) is int and abs(each) <= total for each in values)


def _is_plain(value: object) -> TypeGuard[Tensor]:
    return not is_deferred(value) and is_operand(value)


def _with_ints(part: object) -> object:
    """Of a subscript, with Python's integers for NumPy's, and for tensors that bound a slice."""

    def bound(value: object) -> object:
        is_number = _is_plain(value) and value.ndim == 0 and value.dtype in INDEX_DTYPES
        return int(value) if is_number or isinstance(value, np.integer) else value  # type: ignore[call-overload]

    if type(part) is slice:
        return slice(bound(part.start), bound(part.stop), bound(part.step))
    return int(part) if isinstance(part, np.integer) else part


def _keeps_mode(cell: Whole | Slice) -> bool:
    """torch gives special rules to a view that is taken while gradients are off."""
    return torch.is_grad_enabled() or not cell.requires_grad


def _slice_of(own: Tensor, parent: Whole | Slice, view: View) -> Tensor:
    return new_handle(Slice(own, parent, view), own.shape, own.dtype)


def _by_range(cell: Whole, start: int, stop: int, rest: View, view: View) -> Tensor | None:
    """`rest` takes the result from these rows, as `view` does from all."""
    total = cell.node.rows.total
    if not (0 <= start < stop <= total and _keeps_mode(cell)):
        return None
    ids = torch.arange(start, stop, device="cpu")
    marks = no_marks(total) if start else None
    rows = first_rows(stop, total) if marks is None else at_least(marks.index_fill_(0, ids, True))
    own = _computed(cell, rows, lambda node: picked(node.value, node.rows.places_of(ids)))
    return None if own is None else _slice_of(rest(own), cell, view)


def _is_basic(index: object) -> bool:
    if type(index) is slice:
        return all(
            type(each) in (int, type(None)) for each in (index.start, index.stop, index.step)
        )
    return type(index) is int or index is None or index is Ellipsis


def _is_colon(index: object) -> bool:
    return type(index) is slice and _is_basic(index) and index == slice(None)


def _subscripted(x: Tensor, index: object) -> Tensor:
    return x[index]  # type: ignore[index]


def _gathered(x: object, index: object, others: tuple[object, ...] = ()) -> Tensor | None:
    is_list = _is_plain(index) and index.ndim == 1 and index.dtype in INDEX_DTYPES
    if not (is_list and isinstance(x, Tensor) and isinstance(index, Tensor)):
        return None
    return gathered(x, index) if len(others) < x.ndim and all(map(_is_colon, others)) else None


@handles(*named("__getitem__"))
def _subscript(function: Function, args: Arguments, kwargs: Keywords) -> object:
    x, given = args
    parts = tuple(map(_with_ints, given if type(given) is tuple else (given,)))
    cell = _source_of(x)
    if not parts:
        return None
    first, others = parts[0], parts[1:]
    if cell is not None and not _is_basic(first):
        if (rows := _gathered(x, first, others)) is not None:
            return rows
        keeps_columns = len(cell.node.form.shape) > len(others) == 1 and _is_colon(others[0])
        are_known = all(_is_basic(each) or _is_plain(each) for each in others)
        return _by_index(cell, first, () if keeps_columns else others) if are_known else None
    if not all(map(_is_basic, parts)):
        is_index = is_operand(first) and first.ndim > 0
        return read_slices(function, args, kwargs) if is_index and not others else None
    if cell is None:
        return _view_of_slice(x, partial(_subscripted, index=parts))
    total, view = cell.node.rows.total, partial(_subscripted, index=parts)
    if (
        cell.node.form.account
        and is_deferred(x)
        and (columns := view_on_edges(x, cell, view)) is not None
    ):
        return columns
    if type(first) is int and -total <= first < total:
        row = first % total
        return _by_range(cell, row, row + 1, partial(_subscripted, index=(0, *others)), view)
    if type(first) is not slice or (first.step is not None and first.step < 1):
        return None
    start, stop, step = first.indices(total)
    rest = partial(_subscripted, index=(slice(0, stop - start, step), *others))
    return _by_range(cell, start, stop, rest, view)


@handles(*named("index_select"))
def _index_select(function: Function, args: Arguments, kwargs: Keywords) -> object:
    call = Call(function, args, kwargs)
    x, dim, index = (call.argument(*each) for each in enumerate(("input", "dim", "index")))
    cell = _source_of(x)
    if cell is None:
        return read_slices(function, args, kwargs)
    if not (type(dim) is int and dim in (0, -len(cell.node.form.shape))):
        return None
    if len(args) + len(kwargs) != 3 or is_deferred(index) or not is_operand(index):
        return None
    if (rows := _gathered(x, index)) is not None:
        return rows
    is_list = index.dtype in INDEX_DTYPES and index.ndim == 1
    is_valid = is_list and (index.numel() == 0 or int(index.min()) >= 0)
    return _by_index(cell, index) if is_valid else None


def _replay(call: Call) -> View | None:
    """The call as a function of its first argument, if it has no other tensor."""
    tensors = call.tensors()
    if tensors is None or len(tensors) != 1 or not call.args or call.args[0] is not tensors[0]:
        return None
    function, (_, *args), kwargs = call.with_tensors(lambda _: None)
    return lambda x: function(x, *args, **kwargs)


@handles(*named("select expand unflatten split chunk tensor_split unbind"), torch.split)
def _view_of_message(function: Function, args: Arguments, kwargs: Keywords) -> object:
    view = _replay(Call(function, args, kwargs))
    cell = None if view is None else _source_of(args[0])
    if view is None or cell is None or cell.node.form.account is None or not is_deferred(args[0]):
        return None
    return view_on_edges(args[0], cell, view)


@handles(*named("narrow"))
def _narrow(function: Function, args: Arguments, kwargs: Keywords) -> object:
    call = Call(function, args, kwargs)
    view, cell = _replay(call), _source_of(call.argument(0, "input"))
    if view is None or cell is None:
        return view and _view_of_slice(args[0], view)
    if (columns := _view_of_message(function, args, kwargs)) is not None:
        return columns
    dim, start, length = (call.argument(*each) for each in enumerate(("dim", "start", "length"), 1))
    if not (type(dim) is int and type(start) is int and type(length) is int):
        return None
    if dim not in (0, -len(cell.node.form.shape)) or len(args) + len(kwargs) != 4:
        return None
    return _by_range(cell, start, start + length, lambda own: own.narrow(0, 0, length), view)


def _view_of_slice(x: object, view: View) -> Tensor | None:
    cell = cell_of(x) if is_deferred(x) else None
    if not (is_deferred(x) and isinstance(cell, Slice) and _keeps_mode(cell)):
        return None
    if cell.own.is_inference() != torch.is_inference_mode_enabled():
        return None
    own = view(cell.own)
    if own is cell.own:
        return x
    if own.untyped_storage().data_ptr() != cell.own.untyped_storage().data_ptr():
        return view(cell.readable())  # `reshape` had to copy.
    return _slice_of(own, cell, view)


def _with_columns(x: Tensor, shape: tuple[int, ...], is_detached: bool) -> Tensor:
    return (x.detach() if is_detached else x).view(len(x), *shape)


@handles(*named("detach view reshape flatten squeeze unsqueeze"))
def _view(function: Function, args: Arguments, kwargs: Keywords) -> object:
    view = _replay(Call(function, args, kwargs))
    cell = None if view is None else _source_of(args[0])
    if view is None or cell is None:
        return view and _view_of_slice(args[0], view)
    form = cell.node.form
    if form.account is not None:
        return _view_of_message(function, args, kwargs)
    blank = torch.empty(form.shape, dtype=form.dtype, device="meta")
    blank.requires_grad_(cell.requires_grad)
    try:
        tried = view(blank)
    except FAILURES:
        return None
    if tried is blank:
        return args[0]
    keeps_rows = tried.shape[:1] == form.shape[:1] and tried.dtype == form.dtype
    if not keeps_rows or (tried.requires_grad and not torch.is_grad_enabled()):
        return None
    form = form._replace(shape=tried.shape, requires_grad=tried.requires_grad)
    step = Mapped(_with_columns, (cell.node, tuple(tried.shape[1:]), not tried.requires_grad))
    return new_handle(Whole(Node(form, step), cell, view), form.shape, form.dtype)
