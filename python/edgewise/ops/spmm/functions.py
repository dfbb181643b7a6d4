"""Fused message passing."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import as_choice, as_reduce, check_device, check_values
from edgewise.dispatch.dtypes import INDEX_DTYPES, cast, kernel_dtype
from edgewise.dispatch.modes import has_plain_memory, skips_dispatch, writable
from edgewise.graph.arguments import edges_between, edges_leaving
from edgewise.graph.graph import Graph, Size
from edgewise.graph.plans import cached_plan
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.primitives import Sddmm, Spmm

SPMM_REDUCTIONS = ("sum", "mean", "min", "max")
EDGE_OPS = ("dot", "add", "sub", "mul", "div")


def _as_weight(weight: Tensor, x: Tensor, edges: int) -> Tensor:
    check_values("spmm", "weight", weight)
    check_device("spmm", "weight", weight, "x", x)
    if weight.shape[0] != edges:
        raise ValueError(
            f"spmm: weight has {weight.shape[0]} rows, but the graph has {edges} edges"
        )
    given = weight.shape
    while weight.ndim > 1 and weight.shape[-1] == 1:
        weight = weight.squeeze(-1)
    if weight.shape[1:] != x.shape[1 : weight.ndim]:
        raise ValueError(
            f"spmm: weight has the shape {list(given)}, but for x of shape {list(x.shape)} it must "
            "be [edges], or [edges] followed by the first feature dimensions of x"
        )
    return weight


def _fits(weight: Tensor, x: Tensor, edge_index: Tensor) -> bool:
    return (
        has_plain_memory(weight)
        and weight.dtype == x.dtype
        and weight.shape == (edge_index.shape[1],)
        and not (weight.requires_grad and torch.is_grad_enabled())
    )


def _direct_plan(graph: Graph | Tensor, x: Tensor, weight: Tensor | None) -> _native.Plan | None:
    """The plan of a square graph, for a call that is right and can go straight to the core."""
    if not skips_dispatch(x) or not (shape := x.shape):
        return None
    nodes = shape[0]
    if type(graph) is Graph:
        plan = graph._plan
        is_right = plan and graph._size == (nodes, nodes)
        return plan if is_right and (weight is None or _fits(weight, x, graph._edges)) else None
    if type(graph) is not Tensor or not has_plain_memory(graph):
        return None
    is_right = graph.dtype in INDEX_DTYPES and graph.shape[:-1] == (2,)
    if not is_right or not (weight is None or _fits(weight, x, graph)):
        return None
    try:
        return cached_plan(graph, nodes, nodes)
    except (IndexError, MemoryError):
        return None  # The general path words the error.


def spmm(
    graph: Graph | Tensor,
    x: Tensor,
    weight: Tensor | None = None,
    reduce: str = "sum",
    *,
    size: Size | None = None,
) -> Tensor:
    """Reduces `weight[e] * x[source of e]` over the edges into each target.

    Args:
        graph: a `Graph`, or a bare `edge_index`, whose sorted form is then cached.
        x: [sources, ...].
        weight: [E], or [E, H] for x of shape [sources, H, ...], in the order of the edges.
        reduce: "sum", "mean", "min" or "max". A node without edges gets 0.
        size: for a bare `edge_index`, n or (sources, targets). By default, the rows of x.
    """
    if size is None and reduce in SPMM_REDUCTIONS and (plan := _direct_plan(graph, x, weight)):
        # The graph is square, so the result is no larger than x, and needs no check of its own.
        out = x.new_empty(*x.shape)
        _native.spmm(plan, False, x, weight, reduce, None, None, None, None, None, out)
        return out
    reduce = as_reduce("spmm", reduce, SPMM_REDUCTIONS)
    check_values("spmm", "x", x)
    edges = edges_leaving("spmm", graph, x, size)
    dtype = x.dtype
    if weight is not None:
        weight = _as_weight(weight, x, edges.num_edges)
        dtype = torch.promote_types(dtype, weight.dtype)
        weight = cast(weight, kernel_dtype(dtype))
    x = cast(x, kernel_dtype(dtype))
    out = Spmm(cuda.planned("spmm", edges, x), x, weight, reduce).run()
    return cast(out if reduce in ("sum", "mean") else writable(out), dtype)


def sddmm(graph: Graph | Tensor, a: Tensor, b: Tensor, op: str = "dot") -> Tensor:
    """Computes `op(a[source], b[target])` for each edge, in the order of the edges.

    Args:
        graph: a `Graph`, or a bare `edge_index`.
        a: [sources, ...].
        b: [targets, ...], with the feature dimensions of `a`.
        op: "dot", which sums over the last feature dimension, or "add", "sub", "mul" or "div".
    """
    op = as_choice("sddmm", "op", op, EDGE_OPS)
    check_values("sddmm", "a", a, floating=op == "div")
    check_values("sddmm", "b", b, floating=op == "div")
    if a.shape[1:] != b.shape[1:]:
        raise ValueError(
            f"sddmm: a has the shape {list(a.shape)} and b {list(b.shape)}, but their feature "
            "dimensions must agree"
        )
    edges = edges_between("sddmm", graph, ("a", "b"), a, b)
    check_device("sddmm", "b", b, "a", a)
    dtype = torch.promote_types(a.dtype, b.dtype)
    a, b = cast(a, kernel_dtype(dtype)), cast(b, kernel_dtype(dtype))
    ndim = max(a.ndim - 1, 1) if op == "dot" else a.ndim
    op = "dot" if op == "mul" else op  # a product with nothing left to sum over
    return cast(Sddmm(edges, a, b, op, ndim).run(), dtype)
