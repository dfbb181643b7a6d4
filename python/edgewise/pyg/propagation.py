"""One layer's `propagate`, as a fused kernel, where nothing could tell the difference."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import aggr

from edgewise.ops.checks import cast
from edgewise.ops.graph import edges_for
from edgewise.ops.primitives import edges as primitives
from edgewise.ops.routing import FLOAT_DTYPES, INDEX_DTYPES

_REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MinAggregation: "min",
    aggr.MaxAggregation: "max",
}


def has_hooks(module: Any) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def _is_observed(layer: Any) -> bool:
    """Whether anything needs to see, or has changed, the steps inside `propagate`."""
    own = layer.__dict__
    return bool(
        layer._explain
        or layer._propagate_forward_pre_hooks
        or layer._propagate_forward_hooks
        or layer._message_forward_pre_hooks
        or layer._message_forward_hooks
        or layer._aggregate_forward_pre_hooks
        or layer._aggregate_forward_hooks
        or layer._message_and_aggregate_forward_pre_hooks
        or layer._message_and_aggregate_forward_hooks
        or "message" in own
        or "aggregate" in own
        or "update" in own
        # PyG itself binds `propagate` on the instance when explain mode ends.
        or (
            "propagate" in own
            and not str(own["propagate"].__module__).startswith("torch_geometric")
        )
        or torch.jit.is_tracing()
    )


def _is_dense_float(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.is_cpu
        and value.layout == torch.strided
        and value.dtype in FLOAT_DTYPES
    )


class Propagation:
    """Messages along `edges`, for features whose nodes lie along the last dimension but one."""

    def __init__(
        self, edges: Tensor, sources: int, targets: int, reverse: bool, reduce: str
    ) -> None:
        self.graph = edges, sources, targets, reverse
        self.reduce = reduce
        self.is_linear = reduce in ("sum", "mean")
        self.num_edges = edges.shape[1]
        self.num_receivers = sources if reverse else targets

    def __call__(
        self,
        x: Tensor,
        weight: Tensor | None = None,
        *,
        node_scale: Tensor | None = None,
        self_scale: Tensor | None = None,
        addend: Tensor | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """reduce(weight * x) + self_scale * x + addend + bias, promoted as torch would.

        `node_scale` applies at both ends of each edge. The scales need a linear reduction.
        """
        dtype = x.dtype
        for term in (weight, addend, bias):
            if term is not None and term.dtype != dtype:
                dtype = torch.promote_types(dtype, term.dtype)
        x = cast(x, dtype)
        weight = None if weight is None else cast(weight, dtype)
        if self.is_linear and x.ndim == 2:
            addend = None if addend is None else cast(addend, dtype)
            bias = None if bias is None else cast(bias, dtype)
            extras = node_scale, node_scale, self_scale, addend, bias
            return primitives.spmm(*self.graph, x, weight, self.reduce, *extras)
        extras = node_scale, node_scale, self_scale, None, None
        out = primitives.spmm(*self.graph, x.movedim(-2, 0), weight, self.reduce, *extras)
        out = out.movedim(0, -2).contiguous()
        for term in (addend, bias):
            if term is not None:
                out = out + term
        return out


def _node_counts(x: Tensor, root: Tensor | None, size: Any) -> tuple[int, int] | None:
    """The node counts as PyG derives them, or None where PyG would find a contradiction."""
    given = (None, None) if size is None else size
    sources = x.shape[-2]
    targets = (sources if given[1] is None else given[1]) if root is None else root.shape[-2]
    if (given[0] is not None and given[0] != sources) or (
        given[1] is not None and given[1] != targets
    ):
        return None
    return sources, targets


def plan_propagation(
    layer: Any, x: Any, root: Any, edge_index: Any, weight: Any = None, size: Any = None
) -> Propagation | None:
    """None if the call is for PyG, to serve or to refuse in its own words."""
    aggregation = layer.aggr_module
    reduce = _REDUCTIONS.get(type(aggregation))
    if reduce is None or has_hooks(aggregation) or _is_observed(layer):
        return None
    if isinstance(edge_index, EdgeIndex) and not torch.compiler.is_compiling():
        size, edge_index = edge_index.sparse_size(), edge_index.as_tensor()
    reverse = layer.flow == "target_to_source"
    if not (
        isinstance(edge_index, Tensor)
        and not isinstance(edge_index, EdgeIndex)
        and edge_index.is_cpu
        and edge_index.layout == torch.strided
        and edge_index.dtype in INDEX_DTYPES
        and edge_index.ndim == 2
        and edge_index.shape[0] == 2
        and _is_dense_float(x)
        and x.ndim >= 2
        and layer.node_dim in (-2, x.ndim - 2)
        and (root is x or not reverse)
        and (root is x or root is None or (_is_dense_float(root) and root.ndim == x.ndim))
        and (weight is None or (_is_dense_float(weight) and weight.shape == edge_index.shape[1:]))
    ):
        return None
    counts = _node_counts(x, root, size)
    if counts is None:
        return None
    edges = edges_for(type(layer).__name__, edge_index, *counts)
    return Propagation(edges, *counts, reverse, reduce)
