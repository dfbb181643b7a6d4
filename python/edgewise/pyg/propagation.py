"""One layer's `propagate`, as a fused kernel."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import accumulator_dtype, cast, promoted
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.layers import aggregate
from edgewise.graph.edges import Edges, planned_edges
from edgewise.graph.plans import outside_inference_mode
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.loopless import SpmmWithoutLoops
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.summary.functions import reduce_messages
from edgewise.pyg import deferring, records, sparse_input
from edgewise.pyg.functions import combined, statistics_for
from edgewise.pyg.sublayers import reduction_of, summaries_of

Derived = TypeVar("Derived")


class Scales(NamedTuple):
    """Constants for each source, for each target, and for a target's own row."""

    source: Tensor | None = None
    target: Tensor | None = None
    own: Tensor | None = None


_NO_SCALES = Scales()


def plus(out: Tensor, *terms: Tensor | None) -> Tensor:
    for term in terms:
        if term is not None:
            out = out + term
    return out


class Propagation:
    """A weighted adjacency matrix, for features whose nodes lie along the last dimension but one.

    PyG's backward pass reads copies of the features, so a program may overwrite its own before
    then. `borrowed` holds such tensors, and they are copied if a kernel is to keep them.
    """

    features: Tensor | None = None  # of the edges, where a matrix holds them
    _scaled: tuple[object, Scales] = None, _NO_SCALES

    def __init__(
        self,
        layer: MessagePassing,
        edges: Edges,
        weight: Tensor | None,
        borrowed: tuple[Tensor | None, ...],
    ) -> None:
        self.layer, self.edges, self.weight, self.borrowed = layer, edges, weight, borrowed
        self.given_edges = edges  # before any loops were added
        # That of the weights which PyG would use, and which promote the features.
        self.dtype = None if weight is None else weight.dtype
        # These need a sum. With `scales.own` or `loop_weight`, the graph's own loops are left out.
        self.scales = _NO_SCALES
        self.loop_weight: Tensor | None = None
        self.aggregation = layer.aggr_module
        self.reduce = reduction_of(self.aggregation) or "several"
        self.is_linear = self.reduce in ("sum", "mean")

    def plan_for_kernels(self, x: Tensor) -> Edges:
        """On CUDA it is put off until now, since a rule may go on to other edges."""
        if not x.is_cpu:
            self.edges = cuda.planned("spmm", self.edges, x)
        return self.edges

    def weighted(self, weight: Tensor | None) -> "Propagation":
        return type(self)(self.layer, self.edges, weight, self.borrowed)

    def along(self, edge_index: Tensor, weight: Tensor) -> "Propagation":
        """The same, on other edges between the same nodes."""
        edges, name = self.edges, type(self.layer).__name__
        others = planned_edges(name, edge_index, edges.num_rows, edges.num_columns, edges.reverse)
        propagate = Propagation(self.layer, others, weight, self.borrowed)
        propagate.given_edges = self.given_edges
        return propagate

    def _has_deferred_form(self, x: Tensor) -> bool:
        weights = self.weight, self.loop_weight
        return (
            (self.is_linear or (self.reduce != "several" and type(self) is Propagation))
            and self.dtype in (None, x.dtype)
            and all(
                each is None or (each.dtype == x.dtype and is_eager_cpu(each)) for each in weights
            )
        )

    def _can_defer(self, x: Tensor) -> bool:
        return deferring.is_pending(x) and self.defers(x, None, 0, 0)

    def defers(self, x: Tensor, root: Tensor | None, outputs: int, matrices: int) -> bool:
        # With fewer targets than sources, as in a batch trimmed by hand, only those take products.
        edges = self.edges
        share = 1 if is_compiling() else min(edges.num_targets / max(edges.num_sources, 1), 1)
        is_worth = deferring.defers(self.layer, edges, x, root, outputs, matrices * share)
        return is_worth and self._has_deferred_form(x)

    def adjacency(self) -> Adjacency:
        """With copies of the weights, and each node's own term as a loop."""
        (source, target, own), weight, loops = self.scales, self.weight, self.loop_weight
        loops = own if loops is None and source is None else loops  # Or else it is their product.
        if weight is not None:
            weight = weight.clone() if loops is None else torch.cat([weight, loops])
        replaces_loops = own is not None or loops is not None
        ledger = records.ledger_of(self.layer)
        return Adjacency(self.edges, ledger, self.reduce, replaces_loops, weight, source, target)

    def to_keep(self, tensor: Tensor) -> Tensor:
        for borrowed in self.borrowed:
            if tensor is borrowed:
                return tensor.clone()
        return tensor

    def times(
        self, x: Tensor, addend: Tensor | None = None, bias: Tensor | None = None, factor: float = 1
    ) -> Tensor:
        """factor * (A @ x) + addend + bias, promoted as torch would."""
        if self._can_defer(x):
            out = aggregate(x, self.adjacency())
            return plus(out if factor == 1 else factor * out, addend, bias)
        if not self.is_linear:
            # The product also parts the result from the one that the backward pass reads.
            return plus(factor * self.reduced(x), addend, bias)
        if not self._takes(x, addend, bias):
            return plus(self.times(x, factor=factor), addend, bias)
        dtype = x.dtype if self.dtype is None else torch.promote_types(x.dtype, self.dtype)
        dtype = promoted(dtype, (addend, bias))
        x, weight = self._operands(cast(x, dtype))
        if self.loop_weight is not None:
            x = self.to_keep(x) if learns(self.loop_weight) else x
            own = self.loop_weight if factor == 1 else factor * self.loop_weight
            addend = plus(own.unsqueeze(-1) * x, addend)
        edges, scales = self.plan_for_kernels(x), self._scales_for(x, factor)
        product = Spmm if scales.own is None and self.loop_weight is None else SpmmWithoutLoops
        if x.ndim > 2:
            out = product(edges, x.movedim(-2, 0), weight, self.reduce, *scales).run()
            return cast(plus(out.movedim(0, -2).contiguous(), addend), dtype)
        addend = None if addend is None else cast(addend, x.dtype)
        bias = None if bias is None else cast(bias, x.dtype)
        return cast(product(edges, x, weight, self.reduce, *scales, addend, bias).run(), dtype)

    def reduced(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """Like `times`, for a result that goes straight into a sub-layer."""
        if self.is_linear or self._can_defer(x):
            return self.times(x, addend)
        x, weight = self._operands(x)
        if self.reduce == "several":
            return plus(self._summarize(x), addend)
        out = Spmm(self.plan_for_kernels(x), x.movedim(-2, 0), weight, self.reduce).run()
        return plus(out.movedim(0, -2).contiguous(), addend)

    def _takes(self, x: Tensor, addend: Tensor | None, bias: Tensor | None) -> bool:
        """Whether the kernel can add these terms itself. It does not broadcast."""
        return (addend is None and bias is None) or (
            x.ndim == 2
            and (addend is None or addend.shape == (self.edges.num_targets, x.shape[1]))
            and (bias is None or (isinstance(bias, Tensor) and bias.shape == x.shape[1:]))
        )

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        """x and the weights in one dtype, copied where the kernel would keep the program's own."""
        weight = self.weight
        if (weight is not None and learns(weight)) or (not self.is_linear and learns(x)):
            x = self.to_keep(x)
        if weight is None:
            return x, None
        weight = self.to_keep(weight) if learns(x, weight) else weight
        dtype = promoted(x.dtype, (weight,))
        return cast(x, dtype), cast(weight, dtype)

    def _scales_for(self, x: Tensor, factor: float) -> Scales:
        scales, dtype = self.scales, accumulator_dtype(x.dtype)
        known = scales.own if scales.source is None else scales.source
        if known is not None and known.dtype != dtype:
            scales = Scales(*[None if scale is None else scale.to(dtype) for scale in scales])
        if factor == 1:
            return scales
        if self._scaled[0] != (factor, dtype):  # Each hop asks for the same.
            source, target, own = scales
            if target is None:
                target = x.new_ones(self.edges.num_targets, dtype=dtype)
            scales = Scales(source, factor * target, None if own is None else factor * own)
            self._scaled = (factor, dtype), scales
        return self._scaled[1]

    def _summarize(self, x: Tensor) -> Tensor:
        names = summaries_of(self.aggregation)
        parts = reduce_messages(self.edges, x.movedim(-2, 0), statistics_for(names), 0)
        return combined(self.aggregation, names, [part.movedim(0, -2) for part in parts])


class MatrixProduct(Propagation):
    """PyG's `spmm` in place of messages. The weights take the features' dtype."""

    def __init__(
        self,
        layer: MessagePassing,
        edges: Edges,
        weight: Tensor | None,
        borrowed: tuple[Tensor | None, ...],
    ) -> None:
        super().__init__(layer, edges, weight, borrowed)
        self.dtype = None

    def reduced(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        if self.is_linear:
            return self.times(x, addend)
        return plus(sparse_input.multiplied(self.edges, *self._operands(x), self.reduce), addend)

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        weight = self.weight
        x = self.to_keep(x) if learns(weight) else x
        return x, None if weight is None else cast(weight, x.dtype)


def kept_while_equal(
    edges: Edges, name: Hashable, given: Tensor, compute: Callable[[], Derived], variant: object
) -> Derived:
    """Like `edges.derived`, for what also depends on a tensor that the program may write to."""
    latest: list[tuple[Tensor, Derived]] = edges.derived(name, list, variant)
    for known, found in latest:
        if torch.equal(known, given):
            return found
    found = outside_inference_mode(compute)
    latest[:] = [(given.clone(), found)]
    return found
