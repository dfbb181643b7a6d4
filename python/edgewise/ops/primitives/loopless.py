"""A sum over all edges but the self-loops, with the arguments of `spmm`.

A loop is left out, and not given the weight 0, since 0 times an infinite feature is NaN.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.primitive import Primitive
from edgewise.graph.plans import kept_with, plan_of
from edgewise.ops.portable.edges import finished
from edgewise.ops.portable.groups import along
from edgewise.ops.primitives.edges import (
    SPMM_SCHEMA,
    allocate_received,
    save_spmm,
    spmm,
    spmm_derivative,
)


class _Others(NamedTuple):
    plan: _native.Plan
    ids: Tensor  # among all the edges


def _find_others(edges: Tensor, sources: int, targets: int) -> _Others | None:
    is_other = edges[0] != edges[1]
    if is_other.all():
        return None
    ids = is_other.nonzero().view(-1)
    return _Others(_native.Plan(edges.index_select(1, ids), sources, targets), ids)


def _on_a_plan_of_the_others(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    *extras: Tensor | None,
) -> Tensor:
    plan = plan_of(edges, sources, targets)
    others = kept_with(plan, "others", lambda: _find_others(edges, sources, targets))
    if others is not None:
        plan, weight = others.plan, None if weight is None else weight.index_select(0, others.ids)
    out = allocate_received(edges, sources, targets, reverse, x)
    _native.spmm(plan, reverse, x, weight, reduce, *extras, out)  # type: ignore[call-arg, arg-type]
    return out


def _into_a_spare_row(
    edges: Tensor,
    sources: int,
    targets: int,
    reverse: bool,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    source_scale: Tensor | None,
    *terms: Tensor | None,
) -> Tensor:
    """No shape depends on the data. The caller must have checked the receivers' bounds."""
    senders, receivers = (edges[1], edges[0]) if reverse else (edges[0], edges[1])
    counts = (targets, sources) if reverse else (sources, targets)
    is_loop = senders == receivers
    diverted = torch.stack([senders, torch.where(is_loop, counts[1], receivers)])
    if weight is not None:
        weight = torch.where(along(is_loop, 0, weight.ndim), 0, weight)
    graph = diverted, counts[0], counts[1] + 1, False
    out = spmm(*graph, x, weight, reduce, source_scale, None, None, None, None)
    return finished(out[:-1], x, *terms)


_on_cpu: Primitive[..., Tensor] = Primitive(
    "spmm_without_loops",
    SPMM_SCHEMA,
    native=_on_a_plan_of_the_others,
    allocate=allocate_received,
    portable=_into_a_spare_row,
    save=save_spmm,
    backward=lambda ctx, grad: spmm_derivative(ctx, grad, _on_cpu),
)


def spmm_without_loops(edges: Tensor, *arguments: Any) -> Tensor:
    return (_on_cpu if edges.is_cpu else _into_a_spare_row)(edges, *arguments)
