"""Checking a layer's input, in each form that a graph takes, and planning its `Propagation`."""

from types import MethodType

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, nn
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES
from edgewise.dispatch.modes import learns
from edgewise.dispatch.tuning import UNKNOWN
from edgewise.graph.edges import Edges, planned_edges
from edgewise.pyg import paying, sparse_input
from edgewise.pyg.fingerprints import is_generated
from edgewise.pyg.propagation import MatrixProduct, Propagation
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sparse_input import Entries, Matrix, is_matrix
from edgewise.pyg.sublayers import reduction_of

# What PyG's layers take.
Features = Tensor | tuple[Tensor, Tensor | None]
NodeCounts = tuple[int | None, int | None] | None

# To a layer, a matrix's values are weights, or weights only in torch's product, or something else.
_NORMALIZING = (nn.GCNConv, nn.GCN2Conv, nn.LGConv, nn.APPNP, nn.SGConv, nn.TAGConv)
_WEIGHTED = (*_NORMALIZING, nn.GraphConv)
_UNWEIGHTED = (nn.SAGEConv, nn.GINConv)
_READING_VALUES = (nn.GINEConv, nn.RGCNConv)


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
        x.device == sparse_input.device_of(matrix)
        and x.shape[-2] == sources
        and (root is None or root.shape[-2] == targets),
        "its matrix does not fit its features",
    )
    if x.is_cuda and not isinstance(matrix, Tensor):
        require(reduction_of(layer.aggr_module) in ("sum", "mean"), UNKNOWN)
        paying.check_layer(
            layer, x, matrix.storage.value(), matrix.nnz(), max(sources, targets), True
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
        is_served = allows_several and propagate.weight is None and not x.is_cuda
        require(is_served, "it combines several aggregations")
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
            require(not (x.is_cuda and layer.fuse), "PyG hands sorted edges to cuSPARSE")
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
    counts = _node_counts(x, root, size)
    if x.is_cuda:
        paying.check_layer(layer, x, weight, edge_index.shape[1], max(counts))
    edges = planned_edges(type(layer).__name__, edge_index, *counts, reverse)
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
