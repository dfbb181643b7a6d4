"""Where an expression on edges starts: a gather, or a linear map of the edges' own features."""

import sys
from collections.abc import Callable
from types import FrameType

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.fusion.deferred import cells, context, operands, switches
from edgewise.fusion.deferred.edge_steps import Gathered
from edgewise.fusion.deferred.extents import DTYPES
from edgewise.fusion.deferred.nodes import Form
from edgewise.fusion.deferred.operands import is_operand, node_of, whole_of
from edgewise.fusion.deferred.tensor import is_deferred
from edgewise.fusion.messages.account import Account
from edgewise.graph import indices

# Fewer elements take about as long as the Python that defers them. A row counts for a few more.
_LEAST_ELEMENTS, _ROW_ELEMENTS = 5 << 18, 7
# The features are copied, which must cost less than the gather: the entries for each of their rows.
_LEAST_SHARE_IN_A_LAYER, _LEAST_SHARE = 0.5, 1.25
_LEAST_WIDTH = 8  # outside layers, where narrow rows are most often degrees and weights
_MOST_LINES = 256

accounts_of_lines: dict[str, Account] = {}


def _account_of_this_line() -> Account:
    frame: FrameType = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in (
        "edgewise",
        "torch",
    ):
        frame = frame.f_back
    line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
    if line not in accounts_of_lines and len(accounts_of_lines) >= _MOST_LINES:
        return Account()
    return accounts_of_lines.setdefault(line, Account())


def is_large(edges: int, width: int) -> bool:
    return edges * (width + _ROW_ELEMENTS) >= _LEAST_ELEMENTS


def _repays_copy(x: Tensor, edges: int, is_in_a_layer: bool) -> bool:
    rows, width = x.shape[0], x.shape[1:].numel()
    if not is_large(edges, width):
        return False
    if is_in_a_layer:
        return is_deferred(x) or edges >= _LEAST_SHARE_IN_A_LAYER * rows
    return width >= _LEAST_WIDTH and edges >= _LEAST_SHARE * rows


def _may_start() -> bool:
    """A backward pass that is recorded runs the composed form, which must stay so."""
    is_in_backward = torch._C._current_graph_task_id() != -1
    return not (context.thread.is_evaluating or is_in_backward) and switches.may_defer()


def _has_rows(x: Tensor) -> bool:
    if not is_operand(x) or x.dtype not in DTYPES or x.numel() == 0:
        return False
    cell = whole_of(x)
    return cell is None or cell.node.form.axis == 0


def checked_index(index: object) -> indices.Checked | None:
    is_list = (
        not is_deferred(index)
        and is_operand(index)
        and index.dtype in INDEX_DTYPES
        and index.ndim == 1
    )
    return (
        indices.checked(index) if is_list and isinstance(index, Tensor) and len(index) > 1 else None
    )


def gathered(
    x: Tensor, index: Tensor, of_layer: Callable[[], Account] | None = None
) -> Tensor | None:
    """`x.index_select(0, index)`, or None where that is better computed now, or is bad."""
    if not (x.ndim and _repays_copy(x, index.numel(), of_layer is not None) and _may_start()):
        return None
    with context.lock:
        account = (of_layer or _account_of_this_line)()
        found = checked_index(index) if _has_rows(x) and not account.gains_nothing else None
        if found is None or found.least_rows > len(x):
            return None
        node = node_of(x)
        operands.stay_within_budget()
        shape = torch.Size([len(index), *x.shape[1:]])
        form = Form(shape, x.dtype, node.form.requires_grad, account=account)
        return operands.deferred(form, Gathered(node, found.private))


def subscripted(x: Tensor, index: Tensor) -> Tensor | None:
    """Likewise for `x[index]`, whose result takes the layout of x."""
    is_in_order = whole_of(x) is not None or (not is_deferred(x) and operands.is_in_order(x))
    return gathered(x, index) if is_in_order and index.ndim == 1 else None


def pending_account(edges: int) -> Account | None:
    """That of a deferred tensor with a row for each of so many edges, if the program holds one."""
    forms = [cell.node.form for cell in cells.pending.values()] if cells.pending else []
    return next(
        (each.account for each in forms[::-1] if each.account and each.shape[0] == edges), None
    )


def mapped_on_edges(
    x: Tensor, weight: Tensor, bias: Tensor | None, account: Account
) -> Tensor | None:
    """`F.linear` of a plain x that has a row for each edge."""
    if not (
        is_operand(weight) and (bias is None or is_operand(bias)) and weight.ndim == x.ndim == 2
    ):
        return None
    if account.gains_nothing or not (
        is_large(len(x), len(weight)) and _may_start() and _has_rows(x)
    ):
        return None
    with context.lock:
        node = node_of(x)
        node.form = node.form._replace(account=account)
        return functional.linear(operands.standing_for(node), weight, bias)
