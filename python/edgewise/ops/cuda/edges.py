"""Message passing."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.cuda import (
    DTYPES,
    PAIRINGS,
    REDUCTIONS,
    as_floats,
    call,
    fits,
    ids,
    messages,
    width_of,
)
from edgewise.graph import device_plans as plans
from edgewise.ops.cuda.groups import RULE


class _End(NamedTuple):
    nodes: Tensor
    size: int

    def incoming(self, other: "_End") -> Any:
        return (plans.known(*self) or plans.Plan(*self, ids(*other))).from_sources

    def operand(self, values: Tensor, scale: Tensor | None = None) -> Any:
        return values, (ids(*self), None), as_floats(scale)


def _ends(edges: Tensor, sources: int, targets: int, reverse: bool) -> tuple[_End, _End]:
    first, second = _End(edges[0], sources), _End(edges[1], targets)
    return (second, first) if reverse else (first, second)


def can_pass(edges: Tensor, sources: int, targets: int, _: bool, x: Tensor, *rest: Any) -> bool:
    return x.dtype in DTYPES and fits(sources) and fits(targets)


def spmm(*args: Any, shape: Any = RULE) -> Tensor:
    x, weight, how, source_scale, target_scale, self_scale, *terms = args[4:]
    senders, receivers = _ends(*args[:4])
    out = x.new_empty(receivers.size, *x.shape[1:])
    scales = as_floats(target_scale), as_floats(self_scale)
    terms = [None if term is None else term.to(x.dtype) for term in terms]
    work = messages(x, weight, source_scale), (REDUCTIONS[how], out, None, *scales, *terms)
    if plans.takes_atomics(*receivers, how, width_of(x)):
        call("scatter", x.device, ids(*receivers), ids(*senders), args[0].shape[1], *work)
    else:
        call("reduce", x.device, receivers.incoming(senders), *work, shape)
    return out


def spmm_extreme_backward(*args: Any) -> tuple[Tensor, Tensor]:
    grad, x, weight, result, for_weight = args[4:]
    senders, receivers = _ends(*args[:4])
    graph = ids(*senders), ids(*receivers), receivers.incoming(senders), senders.incoming(receivers)
    grad_x, grad_weight = x.new_empty(x.shape), x.new_empty(weight.shape if for_weight else (0,))
    outputs = grad_x, grad_weight if for_weight else None
    call("spmm_extreme_backward", x.device, graph, messages(x, weight), grad, result, *outputs)
    return grad_x, grad_weight


def sddmm(*args: Any) -> Tensor:
    a, b, op, ndim, source_scale, target_scale = args[4:]
    senders, receivers = _ends(*args[:4])
    out = a.new_empty(args[0].shape[1], *a.shape[1:ndim])
    shape = out.shape[0], width_of(a), width_of(out), DTYPES[a.dtype]
    operands = senders.operand(a, source_scale), receivers.operand(b.to(a.dtype), target_scale)
    call("sddmm", a.device, shape, PAIRINGS[op], *operands, out)
    return out


def rectified_scores(*args: Any) -> Tensor:
    """GATv2's scores, [edges, heads]."""
    key, query, vector, slope = args[4:]
    senders, receivers = _ends(*args[:4])
    out = key.new_empty(args[0].shape[1], key.shape[1])
    shape = out.shape[0], width_of(key), key.shape[1], DTYPES[torch.float32]
    operands = senders.operand(key), receivers.operand(query)
    call("rectified_scores", key.device, shape, *operands, vector, slope, out)
    return out


def _read_products(slopes: Tensor, rows: Tensor) -> Tensor:
    """A row that no edge reads has the slope 0, and may hold NaN."""
    return torch.where(slopes == 0, 0, slopes * rows).sum(0)


def rectified_scores_backward(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    key, query, vector, slope, grad = args[4:]
    senders, receivers = _ends(*args[:4])

    def slopes(end: _End, other_end: _End, own: Tensor, other: Tensor) -> Tensor:
        out = own.new_empty(own.shape)
        call(
            "sum_slopes",
            own.device,
            end.incoming(other_end),
            messages(other, grad),
            own,
            slope,
            out,
        )
        return out

    at_keys = slopes(senders, receivers, key, query)
    at_queries = slopes(receivers, senders, query, key)
    # leaky_relu(z) is z times its slope, so the vector's gradient needs no pass over the edges.
    grad_vector = _read_products(at_keys, key) + _read_products(at_queries, query)
    return at_keys * vector, at_queries * vector, grad_vector.view(vector.shape)
