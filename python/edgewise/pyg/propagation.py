"""One layer's `propagate`, as a fused kernel."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES, cast, promoted
from edgewise.graph.graph import edges_for
from edgewise.graph.plans import derived
from edgewise.ops.primitives.edges import spmm
from edgewise.ops.primitives.loopless import spmm_without_loops
from edgewise.ops.summary.functions import reduce_messages
from edgewise.pyg.functions import combine_summaries
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sublayers import reduction_of, summaries_of

Kept = TypeVar("Kept")
Scales = tuple[Tensor | None, Tensor | None, Tensor | None]
NO_SCALES: Scales = None, None, None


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
        self,
        layer: MessagePassing,
        edge_index: Tensor,
        sources: int,
        targets: int,
        borrowed: tuple[Tensor | None, ...] = (),
    ) -> None:
        self.layer, self.aggregation, self.borrowed = layer, layer.aggr_module, borrowed
        reverse = layer.flow != "source_to_target"
        edges = edges_for(type(layer).__name__, edge_index, sources, targets)
        self.graph = edges, sources, targets, reverse
        self.reduce = reduction_of(self.aggregation) or "several"
        self.is_linear = self.reduce in ("sum", "mean")
        self.num_edges = edges.shape[1]
        self.num_receivers = sources if reverse else targets

    def along(self, edge_index: Tensor) -> "Propagation":
        """The same, on other edges between the same nodes."""
        return Propagation(self.layer, edge_index, self.graph[1], self.graph[2], self.borrowed)

    def derived(self, name: Hashable, compute: Callable[[], Kept], variant: object = None) -> Kept:
        """`compute()`, kept for as long as these edges are, or until `variant` changes."""
        return derived(*self.graph[:3], (name, self.graph[3]), compute, variant)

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
            and (addend is None or addend.shape == (self.num_receivers, x.shape[1]))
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

        `scales` are constants for the sources, the destinations, and a destination's own row of x.
        They need a linear reduction, and `skips_loops` a sum.
        """
        if learns(weight) or (not self.is_linear and learns(x)):
            x = self.to_keep(x)
        if weight is not None and learns(x, weight):
            weight = self.to_keep(weight)
        takes_terms = self.takes(x, addend, bias)
        dtype = promoted(x.dtype, (weight, addend, bias) if takes_terms else (weight,))
        x = cast(x, dtype)
        weight = None if weight is None else cast(weight, dtype)
        product = spmm_without_loops if skips_loops else spmm
        if takes_terms:
            addend = None if addend is None else cast(addend, dtype)
            bias = None if bias is None else cast(bias, dtype)
            return product(*self.graph, x, weight, self.reduce, *scales, addend, bias)
        if self.reduce == "several":
            return plus(self._summarize(x), addend, bias)
        out = product(*self.graph, x.movedim(-2, 0), weight, self.reduce, *scales, None, None)
        return plus(out.movedim(0, -2).contiguous(), addend, bias)

    def _summarize(self, x: Tensor) -> Tensor:
        def reduce(names: list[str]) -> list[Tensor]:
            parts = reduce_messages(self.graph, x.movedim(-2, 0), names, 0)
            return [part.movedim(0, -2) for part in parts]

        return combine_summaries(self.aggregation, summaries_of(self.aggregation), reduce)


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


def pair(x: Any) -> Any:
    return x if isinstance(x, (tuple, list)) else (x, x)


def _node_counts(x: Tensor, root: Tensor | None, size: Any) -> tuple[int, int]:
    """The node counts as PyG derives them."""
    given = (None, None) if size is None else size
    sources = x.shape[-2]
    targets = (sources if given[1] is None else given[1]) if root is None else root.shape[-2]
    if (given[0] is not None and given[0] != sources) or (
        given[1] is not None and given[1] != targets
    ):
        raise Unfused("`size` contradicts the features")
    return sources, targets


def plan_propagation(
    layer: Any,
    x: Any,
    root: Any,
    edge_index: Any,
    weight: Any = None,
    size: Any = None,
    *,
    allows_several: bool = False,
) -> Propagation:
    """Checks one call's input, and plans its edges. `root` holds the destinations' features."""
    if type(edge_index) is EdgeIndex and not torch.compiler.is_compiling():
        if edge_index.is_sorted_by_col and getattr(layer, "SUPPORTS_FUSED_EDGE_INDEX", False):
            require(multiplies_alike(layer), "PyG takes another product with sorted edges")
        size, edge_index = edge_index.sparse_size(), edge_index.as_tensor()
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
        "its graph is not a dense [2, edges] index on their device",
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
    propagate = Propagation(layer, edge_index, *_node_counts(x, root, size), borrowed)
    if propagate.reduce == "several":
        require(allows_several and weight is None, "it combines several aggregations")
    return propagate


def check_edge_features(attr: Any, propagate: Propagation) -> None:
    require(
        is_dense_float(attr) and attr.ndim == 2 and attr.shape[0] == propagate.num_edges,
        "its edge features are not one row of floats for each edge",
    )
