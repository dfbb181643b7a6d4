"""One layer's `propagate`, as a fused kernel."""

from collections.abc import Callable, Hashable
from types import MethodType
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, nn
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, accumulator_dtype, cast, promoted
from edgewise.dispatch.modes import learns
from edgewise.graph.edges import Edges, planned_edges
from edgewise.graph.plans import outside_inference_mode
from edgewise.ops.spmm.loopless import SpmmWithoutLoops
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.summary.functions import reduce_messages
from edgewise.pyg import sparse_input
from edgewise.pyg.fingerprints import is_generated
from edgewise.pyg.functions import combined, statistics_for
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sparse_input import Entries, Matrix, is_matrix
from edgewise.pyg.sublayers import reduction_of, summaries_of

# What PyG's layers take.
Features = Tensor | tuple[Tensor, Tensor | None]
NodeCounts = tuple[int | None, int | None] | None
Derived = TypeVar("Derived")

# To a layer, a matrix's values are weights, or weights only in torch's product, or something else.
_NORMALIZING = (nn.GCNConv, nn.GCN2Conv, nn.LGConv, nn.APPNP, nn.SGConv, nn.TAGConv)
_WEIGHTED = (*_NORMALIZING, nn.GraphConv, nn.GatedGraphConv)
_UNWEIGHTED = (nn.SAGEConv, nn.GINConv)
_READING_VALUES = (nn.GINEConv, nn.RGCNConv)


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
        return type(self)(self.layer, self.edges, weight, self.borrowed)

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
        known = scales.own if scales.source is None else scales.source
        if known is not None and known.dtype != dtype:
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


def _check_features(layer: MessagePassing, x: Tensor, root: Tensor | None) -> None:
    require(
        is_dense_float(x) and (root is x or root is None or is_dense_float(root)),
        "its features are not dense floats",
    )
    require(
        x.ndim >= 2
        and layer.node_dim in (-2, x.ndim - 2)
        and (root is None or root.ndim == x.ndim),
        "its nodes do not lie along the last dimension but one",
    )


def _check_weights(weight: Tensor | None, count: int) -> None:
    require(
        weight is None or (is_dense_float(weight) and weight.shape == (count,)),
        "its edge weights are not one float for each edge",
    )


def check_matrix(
    layer: MessagePassing, x: Tensor, root: Tensor | None, matrix: Matrix
) -> tuple[int, int]:
    """Gives the numbers of sources and targets, for which PyG ignores any `size`."""
    targets, sources = sparse_input.shape_of(matrix)
    sparse_input.check_code_for(matrix)
    _check_features(layer, x, root)
    require(
        x.is_cpu and x.shape[-2] == sources and (root is None or root.shape[-2] == targets),
        "its matrix does not fit its features",
    )
    require(layer.flow == "source_to_target", "it has a matrix, and flows back")
    return sources, targets


def collected(matrix: Matrix) -> Entries:
    """As a layer's `message` sees them."""
    if isinstance(matrix, Tensor):
        is_listed = matrix.layout != torch.sparse_csc and not sparse_input.is_uncoalesced(matrix)
        require(is_listed, "it sends messages along a CSC or an uncoalesced matrix")
    return sparse_input.entries_of(matrix)


def features_among(matrix: Matrix, values: Tensor | None, step: MethodType) -> Tensor | None:
    """What PyG takes for `edge_attr`. Its general code and its generated code differ."""
    takes_numbers = not (is_generated(step.__func__) or isinstance(matrix, Tensor))
    return values if values is not None and (values.ndim > 1 or takes_numbers) else None


def _plan_messages(
    layer: MessagePassing, x: Tensor, matrix: Matrix, weight: Tensor | None
) -> Propagation:
    edges, values = collected(matrix)
    weight = values if weight is None and isinstance(layer, _WEIGHTED) else weight
    _check_weights(weight, edges.num_edges)
    propagate = Propagation(layer, edges, weight, (x, weight))
    propagate.features = features_among(matrix, values, layer.propagate)
    return propagate


def _plan_product(layer: MessagePassing, x: Tensor, matrix: Matrix) -> Propagation:
    """PyG ignores any `edge_weight` here, and goes by `aggr` and not by `aggr_module`."""
    reduce = "sum" if layer.aggr == "add" else layer.aggr
    require(reduce == reduction_of(layer.aggr_module), "its `aggr` is not its `aggr_module`")
    is_weighted = isinstance(matrix, Tensor) or isinstance(layer, _WEIGHTED)
    if is_weighted:
        sparse_input.check_factors(matrix, x)
    if sparse_input.is_uncoalesced(matrix):  # PyG's general code would not merge its entries.
        require(is_generated(layer.propagate.__func__), "its matrix is not coalesced")
    edges, values = sparse_input.entries_of(matrix, reduce)
    return MatrixProduct(layer, edges, values if is_weighted else None, (x,))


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
    if is_matrix(edge_index):
        require(isinstance(layer, _WEIGHTED + _UNWEIGHTED + _READING_VALUES), "it takes no matrix")
        check_matrix(layer, x, root, edge_index)
        if layer.fuse:
            return _plan_product(layer, x, edge_index)
        propagate = _plan_messages(layer, x, edge_index, weight)
    else:
        propagate = _plan_edges(layer, x, root, edge_index, weight, size)
    if propagate.reduce == "several":
        require(allows_several and propagate.weight is None, "it combines several aggregations")
    return propagate


def _plan_edges(
    layer: MessagePassing,
    x: Tensor,
    root: Tensor | None,
    edge_index: Tensor,
    weight: Tensor | None,
    size: NodeCounts,
) -> Propagation:
    if type(edge_index) is EdgeIndex and not torch.compiler.is_compiling():
        known: EdgeIndex = edge_index
        if known.is_sorted_by_col and getattr(layer, "SUPPORTS_FUSED_EDGE_INDEX", False):
            require(multiplies_alike(layer), "PyG takes another product with sorted edges")
        size, edge_index = known.sparse_size(), known.as_tensor()
    _check_features(layer, x, root)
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
    require(root is x or layer.flow == "source_to_target", "its input is bipartite and flows back")
    if weight is not None:
        _check_weights(weight, edge_index.shape[1])
    borrowed = (x,) if learns(x) and not learns(weight) else (x, weight)
    reverse = layer.flow != "source_to_target"
    edges = planned_edges(type(layer).__name__, edge_index, *_node_counts(x, root, size), reverse)
    return Propagation(layer, edges, weight, borrowed)


def as_edge_features(attr: Tensor | None, edges: Edges) -> Tensor:
    if (
        attr is None
        or not is_dense_float(attr)
        or attr.ndim != 2
        or attr.shape[0] != edges.num_edges
    ):
        raise Unfused("its edge features are not one row of floats for each edge")
    return attr
