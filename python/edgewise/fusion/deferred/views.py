"""Views within each row of a tensor on edges: reshaping, slicing, splitting and expanding."""

from functools import partial
from operator import getitem

import torch
from torch import Tensor

from edgewise.fusion.deferred.cells import View, Whole
from edgewise.fusion.deferred.functions import FAILURES
from edgewise.fusion.deferred.nodes import Node
from edgewise.fusion.deferred.operands import is_in_order
from edgewise.fusion.deferred.steps import Mapped
from edgewise.fusion.deferred.tensor import new_handle
from edgewise.fusion.messages.columns import Shape, strided_columns
from edgewise.ops.messages.terms import picked_columns


def strided(x: Tensor, strides: Shape, offset: int, shape: Shape) -> Tensor:
    columns = strided_columns(shape, strides, offset)
    return picked_columns(x.reshape(len(x), -1), columns).reshape(len(x), *shape).contiguous()


def _output(view: View, place: int, x: Tensor) -> Tensor:
    return getitem(view(x), place)


def _step_for(cell: Whole, tried: Tensor) -> Mapped | None:
    """`tried` is the view of a contiguous tensor."""
    (edges, *columns), (step, *strides) = cell.node.form.shape, tried.stride() or (0,)
    width, offset = torch.Size(columns).numel(), int(tried.storage_offset())
    last = offset + sum(
        (size - 1) * stride for size, stride in zip(tried.shape[1:], strides, strict=True)
    )
    if not (tried.shape[:1] == (edges,) and tried.numel() and step == width and last < width):
        return None
    if tried.dtype != cell.node.form.dtype or not is_in_order(tried):
        return None
    return Mapped(strided, (cell.node, tuple(strides), offset, tuple(tried.shape[1:])))


def _one_view(cell: Whole, view: View, tried: Tensor, is_copy: bool) -> Tensor | None:
    step = _step_for(cell, tried)
    if step is None or (tried.requires_grad and not torch.is_grad_enabled()):
        return None
    form = cell.node.form._replace(shape=tried.shape, requires_grad=tried.requires_grad)
    if cell.requires_grad and not tried.requires_grad:
        step = Mapped(Tensor.detach, (Node(form._replace(requires_grad=True), step),))
    whole = Whole(Node(form, step)) if is_copy else Whole(Node(form, step), cell, view)
    return new_handle(whole, form.shape, form.dtype)


def view_on_edges(x: Tensor, cell: Whole, view: View) -> object:
    """None unless each row of the result comes from that row of x."""
    form, actual = cell.node.form, cell.blank()
    blank = torch.empty(
        form.shape, dtype=form.dtype, device="meta", requires_grad=cell.requires_grad
    )
    try:
        tried, result = view(blank), view(actual)
    except FAILURES:
        return None
    if isinstance(tried, tuple):
        views = [
            _one_view(cell, partial(_output, view, i), each, False) for i, each in enumerate(tried)
        ]
        return None if any(each is None for each in views) else tuple(views)
    if result is actual:
        return x
    # `reshape` copies where it must.
    is_copy = result.untyped_storage()._cdata != actual.untyped_storage()._cdata
    return _one_view(cell, view, tried, is_copy)
