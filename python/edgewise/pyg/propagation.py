"""One layer's `propagate`, as a fused kernel."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, accumulator_dtype, cast, promoted
from edgewise.graph.edges import Edges, planned_edges
from edgewise.ops.spmm.loopless import SpmmWithoutLoops
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.summary.functions import reduce_messages
from edgewise.pyg.functions import combined, statistics_for
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sublayers import reduction_of, summaries_of

# What PyG's layers take.
Features = Tensor | tuple[Tensor, Tensor | None]
NodeCounts = tuple[int | None, int | None] | None


class Scales(NamedTuple):
    """Constants for each source, for each target, and for a target's own row."""

    source: Tensor | None = None
    target: Tensor | None = None
    own: Tensor | None = None


_NO_SCALES = Scales()


def learns(*tensors: Tensor | None) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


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

    def __init__(
        self,
        layer: MessagePassing,
        edges: Edges,
        weight: Tensor | None,
        borrowed: tuple[Tensor | None, ...],
    ) -> None:
        self.layer, self.edges, self.weight, self.borrowed = layer, edges, weight, borrowed
        # That of the weights which PyG would use, and which promote the features.
        self.dtype = None if weight is None else weight.dtype
        # These need a sum. With `scales.own` or `loop_weight`, the graph's own loops are left out.
        self.scales = _NO_SCALES
        self.loop_weight: Tensor | None = None
        self.aggregation = layer.aggr_module
        self.reduce = reduction_of(self.aggregation) or "several"
        self.is_linear = self.reduce in ("sum", "mean")

    def weighted(self, weight: Tensor | None) -> "Propagation":
        return Propagation(self.layer, self.edges, weight, self.borrowed)

    def along(self, edge_index: Tensor, weight: Tensor) -> "Propagation":
        """The same, on other edges between the same nodes."""
        edges, name = self.edges, type(self.layer).__name__
        others = planned_edges(name, edge_index, edges.num_rows, edges.num_columns, edges.reverse)
        return Propagation(self.layer, others, weight, self.borrowed)

    def to_keep(self, tensor: Tensor) -> Tensor:
        for borrowed in self.borrowed:
            if tensor is borrowed:
                return tensor.clone()
        return tensor

    def times(
        self, x: Tensor, addend: Tensor | None = None, bias: Tensor | None = None, factor: float = 1
    ) -> Tensor:
        """factor * (A @ x) + addend + bias, promoted as torch would."""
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
            addend = plus((factor * self.loop_weight).unsqueeze(-1) * x, addend)
        scales = self._scales_for(x, factor)
        product = Spmm if scales.own is None and self.loop_weight is None else SpmmWithoutLoops
        if x.ndim > 2:
            out = product(self.edges, x.movedim(-2, 0), weight, self.reduce, *scales).run()
            return cast(plus(out.movedim(0, -2).contiguous(), addend), dtype)
        addend = None if addend is None else cast(addend, x.dtype)
        bias = None if bias is None else cast(bias, x.dtype)
        return cast(product(self.edges, x, weight, self.reduce, *scales, addend, bias).run(), dtype)

    def reduced(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """Like `times`, for a result that goes straight into a sub-layer."""
        if self.is_linear:
            return self.times(x, addend)
        x, weight = self._operands(x)
        if self.reduce == "several":
            return plus(self._summarize(x), addend)
        out = Spmm(self.edges, x.movedim(-2, 0), weight, self.reduce).run()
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
        if scales.source is not None and scales.source.dtype != dtype:
            scales = Scales(*[None if scale is None else scale.to(dtype) for scale in scales])
        if factor == 1:
            return scales
        source, target, own = scales
        if target is None:
            target = x.new_ones(self.edges.num_targets, dtype=dtype)
        return Scales(source, factor * target, None if own is None else factor * own)

    def _summarize(self, x: Tensor) -> Tensor:
        names = summaries_of(self.aggregation)
        parts = reduce_messages(self.edges, x.movedim(-2, 0), statistics_for(names), 0)
        return combined(self.aggregation, names, [part.movedim(0, -2) for part in parts])


def is_dense_float(value: object) -> bool:
    return (
        isinstance(value, Tensor) and value.layout == torch.strided and value.dtype in FLOAT_DTYPES
    )


def multiplies_alike(layer: MessagePassing) -> bool:
    """Whether PyG's product with a matrix would give the layer what its messages do.

    That product goes by `aggr`, not by `aggr_module`, and gives a tie's gradient to one winner.
    """
    reduce = "sum" if layer.aggr == "add" else layer.aggr
    return not layer.fuse or (
        reduce in ("sum", "mean") and reduce == reduction_of(layer.aggr_module)
    )


def pair(x: Features) -> tuple[Tensor, Tensor | None]:
    return x if isinstance(x, (tuple, list)) else (x, x)


def _node_counts(x: Tensor, root: Tensor | None, size: NodeCounts) -> tuple[int, int]:
    """The node counts as PyG derives them."""
    given_sources, given_targets = (None, None) if size is None else (size[0], size[1])
    sources = x.shape[-2]
    targets = (
        (sources if given_targets is None else given_targets) if root is None else root.shape[-2]
    )
    if (given_sources is not None and given_sources != sources) or (
        given_targets is not None and given_targets != targets
    ):
        raise Unfused("`size` contradicts the features")
    return sources, targets


def plan_propagation(
    layer: MessagePassing,
    x: Tensor,
    root: Tensor | None,
    edge_index: Tensor,
    weight: Tensor | None = None,
    size: NodeCounts = None,
    *,
    allows_several: bool = False,
) -> Propagation:
    """Checks one call's input, and plans its edges. `root` holds the targets' features."""
    if type(edge_index) is EdgeIndex and not torch.compiler.is_compiling():
        known: EdgeIndex = edge_index
        if known.is_sorted_by_col and getattr(layer, "SUPPORTS_FUSED_EDGE_INDEX", False):
            require(multiplies_alike(layer), "PyG takes another product with sorted edges")
        size, edge_index = known.sparse_size(), known.as_tensor()
    require(
        is_dense_float(x) and (root is x or root is None or is_dense_float(root)),
        "its features are not dense floats",
    )
    require(
        isinstance(edge_index, Tensor)
        and not isinstance(edge_index, EdgeIndex)
        and (edge_index.is_cpu if x.is_cpu else edge_index.device == x.device)
        and edge_index.layout == torch.strided
        and edge_index.dtype in INDEX_DTYPES
        and edge_index.ndim == 2
        and edge_index.shape[0] == 2,
        "its graph is not a dense [2, edges] index on the device of its features",
    )
    require(
        x.ndim >= 2
        and layer.node_dim in (-2, x.ndim - 2)
        and (root is None or root.ndim == x.ndim),
        "its nodes do not lie along the last dimension but one",
    )
    require(root is x or layer.flow == "source_to_target", "its input is bipartite and flows back")
    require(
        weight is None or (is_dense_float(weight) and weight.shape == edge_index.shape[1:]),
        "its edge weights are not one float for each edge",
    )
    borrowed = (x,) if learns(x) and not learns(weight) else (x, weight)
    reverse = layer.flow != "source_to_target"
    edges = planned_edges(type(layer).__name__, edge_index, *_node_counts(x, root, size), reverse)
    propagate = Propagation(layer, edges, weight, borrowed)
    if propagate.reduce == "several":
        require(allows_several and weight is None, "it combines several aggregations")
    return propagate


def as_edge_features(attr: Tensor | None, edges: Edges) -> Tensor:
    if (
        attr is None
        or not is_dense_float(attr)
        or attr.ndim != 2
        or attr.shape[0] != edges.num_edges
    ):
        raise Unfused("its edge features are not one row of floats for each edge")
    return attr
