"""The ops that read several edges' rows at once: aggregation, softmax and batch norm."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from edgewise.dispatch.modes import learns
from edgewise.fusion.deferred import context, operands
from edgewise.fusion.deferred.edge_steps import Normalized, Scattered, Softmaxed
from edgewise.fusion.deferred.evaluation import evaluate
from edgewise.fusion.deferred.extents import DTYPES, is_fusable, widest_product, width_of
from edgewise.fusion.deferred.functions import Call, with_constants
from edgewise.fusion.deferred.gathers import checked_index
from edgewise.fusion.deferred.nodes import Form, Node, in_order
from edgewise.fusion.deferred.operands import account_of, constant_of, is_operand, node_of, whole_of
from edgewise.fusion.deferred.regions import Region
from edgewise.fusion.deferred.tensor import (
    Arguments,
    Function,
    Keywords,
    handles,
    is_deferred,
    named,
)
from edgewise.fusion.messages.costs import most_inputs_to_recompute
from edgewise.fusion.messages.evaluation import moments
from edgewise.fusion.messages.setting import Setting
from edgewise.graph.rows import all_rows
from edgewise.ops.messages.passes import Targets
from edgewise.ops.messages.terms import read
from edgewise.ops.reduce import scatter as scattering

Join = Callable[[Sequence[Tensor]], Tensor]

_REDUCTIONS = {"add": "sum", "amin": "min", "amax": "max"} | {
    name: name for name in ("sum", "mean", "min", "max")
}
# Each norm's statistics take a pass over all that comes before it.
_MOST_NORMS = 3
_NORM_ARGUMENTS = (
    "input",
    "running_mean",
    "running_var",
    "weight",
    "bias",
    "training",
    "momentum",
    "eps",
)


def _targets_for(x: Tensor, index: object, dim: object, count: object) -> Targets | None:
    """None unless x is a deferred message, and the rest is a valid way to group its rows."""
    cell = whole_of(x)
    if (
        cell is None
        or cell.node.form.account is None
        or cell.node.form.axis
        or not context.is_ordinary()
    ):
        return None
    if x.dtype not in DTYPES or x.numel() == 0 or type(dim) is not int or dim not in (0, -x.ndim):
        return None
    found = checked_index(index)
    if found is None or len(found.private.ids) != len(x):
        return None
    count = found.least_rows if count is None else count
    return (
        Targets(found.private, count) if type(count) is int and count >= found.least_rows else None
    )


def _aggregate(
    x: Tensor, targets: Targets, reductions: Sequence[str], join: Join | None = None
) -> Tensor:
    node, shape = node_of(x), [targets.count, *x.shape[1:]]
    if join is not None:
        shape[-1] *= len(reductions)
    assert node.form.account is not None
    node.form.account.aggregations += 1
    # Summaries are wide, and PNA scales and joins them further. That is fused as on edges.
    account = None if join is None else node.form.account.of_summaries
    form = Form(torch.Size(shape), x.dtype, node.form.requires_grad, account=account)
    return operands.deferred(form, Scattered(node, targets, tuple(reductions), join))


def scattered(
    x: Tensor, index: object, dim: object, count: object, reduce: object
) -> Tensor | None:
    if not is_deferred(x):
        return None
    with context.lock:
        is_known = type(reduce) is str and reduce in _REDUCTIONS
        targets = _targets_for(x, index, dim, count) if is_known else None
        return None if targets is None else _aggregate(x, targets, [_REDUCTIONS[str(reduce)]])


def summarized(
    x: Tensor, index: object, dim: object, count: object, reductions: Sequence[str], join: Join
) -> Tensor | None:
    """`join` must put the reductions side by side, along the last dimension."""
    with context.lock:
        targets = _targets_for(x, index, dim, count) if x.ndim > 1 else None
        return None if targets is None else _aggregate(x, targets, reductions, join)


def softmaxed(x: Tensor, index: object, dim: object, count: object) -> Tensor | None:
    with context.lock:
        if (targets := _targets_for(x, index, dim, count)) is None:
            return None
        node = node_of(x)
        return operands.deferred(node.form, Softmaxed(node, targets))


def _index_of_rows(index: object, x: Tensor) -> Tensor | None:
    """Of an index with an entry for each element, if those of a row agree."""
    if (
        is_deferred(index)
        or not is_operand(index)
        or index.shape != x.shape
        or index.dtype != torch.int64
    ):
        return None
    first = index[(slice(None), *[slice(1)] * (x.ndim - 1))]
    is_expanded = not any(
        step for size, step in zip(x.shape[1:], index.stride()[1:], strict=True) if size > 1
    )
    return first.view(-1) if is_expanded or torch.equal(index, first.expand_as(index)) else None


@handles(
    *named("""
        index_add index_add_ scatter_add scatter_add_
        index_reduce index_reduce_ scatter_reduce scatter_reduce_
    """)
)
def _onto_base(function: Function, args: Arguments, kwargs: Keywords) -> object:
    """A minimum or maximum is left to torch, which shares its gradient with an equal base."""
    name, call = function.__name__, Call(function, args, kwargs)
    names = "input", "dim", "index", "source" if "index" in name else "src", "reduce"
    base, dim, index, x, reduce = (call.argument(*each) for each in enumerate(names))
    how = (reduce, kwargs.get("include_self", True)) if "reduce" in name else ("sum", True)
    known = {*names, "include_self"} if "reduce" in name else set(names[:-1])
    if not (
        isinstance(x, Tensor) and is_operand(base) and account_of([x]) and kwargs.keys() <= known
    ):
        return None
    if len(args) + len(kwargs.keys() - {"include_self"}) != len(known) - ("reduce" in name):
        return None
    if type(how[1]) is not bool:
        return None
    if how not in (("sum", True), ("mean", False)) or (name.startswith("index_reduce") and how[1]):
        return None
    if (
        base.dtype != x.dtype
        or base.ndim != x.ndim
        or base.shape[1:] != x.shape[1:]
        or not base.is_contiguous()
    ):
        return None
    targets = _targets_for(
        x, index if "index" in name else _index_of_rows(index, x), dim, len(base)
    )
    if targets is None:
        return None
    out, is_in_place = _aggregate(x, targets, [str(how[0])]), name.endswith("_")
    if how[0] == "sum":
        return base.add_(out) if is_in_place else base + out
    has_edges = targets.index.counts(len(base)).view(-1, *[1] * (x.ndim - 1)) > 0
    out = torch.where(has_edges, out, base)
    return base.copy_(out) if is_in_place else out


def _moments_of(node: Node) -> list[Tensor]:
    rows = all_rows(node.rows.total)
    region = Region(node, rows)
    if widest_product(region.inner) > most_inputs_to_recompute(rows.total, width_of(node), True):
        evaluate(node, rows)
        return moments(read(node.value), Setting(rows.total))
    for each, its_rows in list(region.demands(rows)):
        evaluate(each, its_rows)
    return region.moments()


def _normalized(x: Tensor, given: dict[str, object]) -> Tensor | None:
    cell, momentum, eps = whole_of(x), given.get("momentum", 0.1), given.get("eps", 1e-5)
    vectors = [given.get(name) for name in _NORM_ARGUMENTS[1:5]]
    mean, variance, weight, bias = (each if isinstance(each, Tensor) else None for each in vectors)
    if not (
        cell is not None
        and is_fusable(cell.node)
        and not cell.node.has_rows
        and x.ndim == 2
        and len(x) > 1
        and isinstance(momentum, (int, float))
        and isinstance(eps, float)
        and eps > 0
        and (mean is None) == (variance is None)
        and not learns(mean, variance)
        and all(each is None or _is_for_columns(each, x) for each in vectors)
        and sum(type(each.step) is Normalized for each in in_order(cell.node, is_fusable))
        < _MOST_NORMS
    ):
        return None
    sums, squares = context.as_at_the_call(cell.node.is_inference, partial(_moments_of, cell.node))
    if mean is not None and variance is not None:
        # Like torch's, this write is unseen, or an earlier call could not run its backward pass.
        mean.data.mul_(1 - momentum).add_(sums[0], alpha=momentum / len(x))
        variance.data.mul_(1 - momentum).add_(squares[0], alpha=momentum / (len(x) - 1))
    scale, shift = (None if each is None else constant_of(each) for each in (weight, bias))
    form = cell.node.form._replace(requires_grad=learns(x, weight, bias))
    return operands.deferred(form, Normalized(node_of(x), sums, squares, eps, scale, shift))


def _is_for_columns(vector: object, x: Tensor) -> bool:
    is_plain = not is_deferred(vector) and is_operand(vector)
    return (
        is_plain
        and isinstance(vector, Tensor)
        and (vector.shape, vector.dtype) == (x.shape[1:], x.dtype)
    )


@handles(torch.nn.functional.batch_norm)
def _batch_norm(function: Function, args: Arguments, kwargs: Keywords) -> object:
    """In training it reads every row, which only edges can afford to compute again."""
    call = Call(function, args, kwargs)
    given, tensors = dict(zip(_NORM_ARGUMENTS, args, strict=False), **kwargs), call.tensors()
    x, is_training = given.get("input"), given.get("training", False)
    if tensors is None or not (isinstance(x, Tensor) and whole_of(x)):
        return None
    if is_training is False:
        return with_constants(call, tensors)
    return _normalized(x, given) if is_training is True else None


scattering.scatter_deferred = scattered
