"""One layer's `propagate`, as a fused kernel."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, cast, promoted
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


NO_SCALES = Scales()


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
    """Messages along `edges`, for features whose nodes lie along the last dimension but one.

    PyG's backward pass reads copies of the features, so a program may overwrite its own before
    then. `borrowed` holds such tensors, and they are copied if a kernel is to keep them.
    """

    def __init__(
        self, layer: MessagePassing, edges: Edges, borrowed: tuple[Tensor | None, ...] = ()
    ) -> None:
        self.layer, self.edges, self.borrowed = layer, edges, borrowed
        self.aggregation = layer.aggr_module
        self.reduce = reduction_of(self.aggregation) or "several"
        self.is_linear = self.reduce in ("sum", "mean")

    def along(self, edge_index: Tensor) -> "Propagation":
        """The same, on other edges between the same nodes."""
        edges, name = self.edges, type(self.layer).__name__
        others = planned_edges(name, edge_index, edges.num_rows, edges.num_columns, edges.reverse)
        return Propagation(self.layer, others, self.borrowed)

    def to_keep(self, tensor: Tensor) -> Tensor:
        for borrowed in self.borrowed:
            if tensor is borrowed:
                return tensor.clone()
        return tensor

    def takes(self, x: Tensor, addend: Tensor | None, bias: Tensor | None) -> bool:
        """Whether the kernel can add these terms itself. It does not broadcast."""
        return (
            self.is_linear
            and x.ndim == 2
            and (addend is None or addend.shape == (self.edges.num_targets, x.shape[1]))
            and (bias is None or (isinstance(bias, Tensor) and bias.shape == x.shape[1:]))
        )

    def __call__(
        self,
        x: Tensor,
        weight: Tensor | None = None,
        *,
        scales: Scales = NO_SCALES,
        addend: Tensor | None = None,
        bias: Tensor | None = None,
        skips_loops: bool = False,
    ) -> Tensor:
        """reduce(weight * x) + addend + bias, promoted as torch would.

        `scales` need a linear reduction, and `skips_loops` a sum.
        """
        if learns(weight) or (not self.is_linear and learns(x)):
            x = self.to_keep(x)
        if weight is not None and learns(x, weight):
            weight = self.to_keep(weight)
        takes_terms = self.takes(x, addend, bias)
        dtype = promoted(x.dtype, (weight, addend, bias) if takes_terms else (weight,))
        x = cast(x, dtype)
        weight = None if weight is None else cast(weight, dtype)
        product = SpmmWithoutLoops if skips_loops else Spmm
        if takes_terms:
            addend = None if addend is None else cast(addend, dtype)
            bias = None if bias is None else cast(bias, dtype)
            return product(self.edges, x, weight, self.reduce, *scales, addend, bias).run()
        if self.reduce == "several":
            return plus(self._summarize(x), addend, bias)
        out = product(self.edges, x.movedim(-2, 0), weight, self.reduce, *scales).run()
        return plus(out.movedim(0, -2).contiguous(), addend, bias)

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
    propagate = Propagation(layer, edges, borrowed)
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
