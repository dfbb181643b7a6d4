"""GCN's normalisation on the caller's own edges.

PyG builds a new `edge_index` with self-loops on every call, which would need a new plan each time.
Here the graph's own loops are left out, and each node's one loop is a term of its own.
"""

from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch_geometric.nn import MessagePassing

from edgewise.dispatch.dtypes import accumulator_dtype, cast
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.graph.edges import Edges
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Gather, Reduce
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.degrees import CountIncoming
from edgewise.pyg.deferring import is_pending
from edgewise.pyg.planning import check_matrix, plan_propagation
from edgewise.pyg.propagation import Propagation, Scales, kept_while_equal
from edgewise.pyg.refusal import require
from edgewise.pyg.sparse_input import Matrix, check_factors, is_matrix, mark_as_pyg_does


def _inverse_root(degrees: Tensor) -> Tensor:
    is_zero = degrees == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, degrees).rsqrt())


def _unweighted_scales(edges: Edges, adds_loops: bool, dtype: torch.dtype) -> Scales:
    incoming, loops = CountIncoming(edges).run()
    if not adds_loops:
        scale = _inverse_root(incoming.to(dtype))
        return Scales(scale, scale)
    degrees = (incoming - loops + 1).to(dtype)
    scale = degrees.rsqrt()
    return Scales(scale, scale, degrees.reciprocal())


def _scaled(
    edges: Edges, weight: Tensor, loop_weight: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    degrees = Reduce(weight, Groups(edges.targets), edges.num_rows).run()
    scale = _inverse_root(degrees if loop_weight is None else degrees + loop_weight)
    # One scale at a time: the product of two can overflow where the weights are tiny.
    for end in range(2):
        weight = weight * Gather(scale, Groups(edges.edge_index[end]), edges.num_edges).run()
    return weight, None if loop_weight is None else loop_weight * scale * scale


def _scales_of_weights(edges: Edges, weight: Tensor, loop_weight: Tensor | None) -> Scales:
    """For constant weights and the CUDA kernels, which apply one scale at a time."""
    degrees = Reduce(weight, Groups(edges.targets), edges.num_rows).run()
    degrees = degrees if loop_weight is None else degrees.add_(loop_weight)
    # With no gradient to keep finite, this takes fewer launches than `_inverse_root`.
    scale = degrees.rsqrt().masked_fill_(degrees == 0, 0)
    return Scales(scale, scale, None if loop_weight is None else loop_weight * scale * scale)


def _by_degrees(propagate: Propagation, loops: bool, x: Tensor) -> Propagation:
    if cuda.is_on_kernels("spmm", propagate.edges, x):
        inverses, roots = cuda.degree_scales(propagate.plan_for_kernels(x), loops)
        propagate.scales = Scales(roots, roots, inverses if loops else None)
        return propagate
    exact = accumulator_dtype(x.dtype)
    propagate.scales = propagate.edges.derived(
        ("gcn", loops, exact), lambda: _unweighted_scales(propagate.edges, loops, exact)
    )
    return propagate


def _weighted(propagate: Propagation, given: Tensor, loop_fill: float | None) -> Propagation:
    edges, nodes = propagate.plan_for_kernels(given), propagate.edges.num_rows
    weight, loop_weight = cast(given, accumulator_dtype(given.dtype)), None
    if loop_fill is not None:
        is_loop = edges.is_loop()
        # As in PyG, a node keeps the weight of its last loop. The spare slot takes the other edges.
        slots = torch.where(is_loop, edges.sources, nodes).long()
        loop_weight = weight.new_full((nodes + 1,), loop_fill).scatter(0, slots, weight)[:nodes]
        weight = torch.where(is_loop, 0, weight)
    if learns(given) or not cuda.is_on_kernels("spmm", edges, given):
        propagate.weight, propagate.loop_weight = _scaled(edges, weight, loop_weight)
    else:
        propagate.weight = weight.clone() if weight is given else weight
        propagate.scales = _scales_of_weights(edges, weight, loop_weight)
    propagate.dtype = given.dtype
    return propagate


class Normalization(NamedTuple):
    """How a layer asks for D^-1/2 (A + I) D^-1/2."""

    home: ModuleType  # the layer's, whose `gcn_norm` is the one that the guard has seen
    adds_loops: bool
    is_improved: bool = False
    has_cache: bool = False  # whether the layer minds `cached` and `_cached_edge_index`
    is_explicit: bool = False  # whether every term must be among the weights, in PyG's order

    @property
    def loop_fill(self) -> float | None:
        return (2.0 if self.is_improved else 1.0) if self.adds_loops else None


def _as_pyg_normalizes(
    layer: MessagePassing,
    propagate: Propagation,
    x: Tensor,
    weight: Tensor | None,
    how: Normalization,
) -> tuple[Tensor, Tensor]:
    # PyG removes loops with a boolean mask, which other devices may refuse.
    device = x.device if x.is_cuda else "cpu"
    edges = propagate.edges.edge_index.to(device, torch.int64, copy=not x.is_cuda)
    given = None if weight is None else weight.to(device)
    options = how.is_improved, how.adds_loops, layer.flow, x.dtype
    edges, normalized = how.home.gcn_norm(edges, given, x.shape[-2], *options)
    return edges.to(x.device), normalized.to(x.device)


def _scaled_values(
    edges: Edges, values: Tensor, loop_fill: float | None, keeps_loops: bool
) -> tuple[Tensor, Tensor | None]:
    """PyG adds to the diagonal of one of torch's matrices, and replaces a SparseTensor's."""
    values = cast(values, accumulator_dtype(values.dtype))
    if loop_fill is None:
        return _scaled(edges, values, None)
    is_loop, diagonal = edges.is_loop(), values.new_full((edges.num_rows,), loop_fill)
    if keeps_loops:
        diagonal = diagonal.index_add(0, edges.targets[is_loop], values[is_loop])
    return _scaled(edges, torch.where(is_loop, 0, values), diagonal)


def _summing_matrix(
    layer: MessagePassing, x: Tensor, matrix: Matrix, how: Normalization
) -> Propagation:
    mark_as_pyg_does(matrix)
    propagate = plan_propagation(layer, x, x, matrix)  # type: ignore[arg-type]
    edges, given, fill = propagate.edges, propagate.weight, how.loop_fill
    if given is None and fill != 2:
        return _by_degrees(propagate, fill is not None, x)
    values = x.new_ones(edges.num_edges) if given is None else given
    require(values.is_floating_point(), "its matrix does not hold floats")
    options = fill, isinstance(matrix, Tensor)
    if learns(values) or not x.is_cpu:  # To compare them there would take a wait.
        propagate.weight, propagate.loop_weight = _scaled_values(edges, values, *options)
        return propagate
    values = values.detach()
    propagate.weight, own = kept_while_equal(
        edges,
        ("values", options),
        values,
        lambda: _scaled_values(edges, values, *options),
        values.dtype,
    )
    propagate.scales = Scales(own=own)
    return propagate


def _learning_matrix(
    layer: MessagePassing, x: Tensor, matrix: Tensor, how: Normalization
) -> Propagation:
    """With every term among its weights. The gradient of PyG's own is dense, or fails for COO."""
    require(matrix.ndim == 2, "its matrix does not have one number for each entry")
    matrix, nodes = matrix.to_sparse_coo().coalesce(), matrix.shape[0]
    if how.loop_fill is not None:
        loops = torch.arange(nodes, device="cpu").expand(2, nodes)
        fill = torch.full((nodes,), how.loop_fill, dtype=matrix.dtype, device="cpu")
        entries = torch.cat([matrix.indices(), loops], 1), torch.cat([matrix.values(), fill])
        matrix = torch.sparse_coo_tensor(*entries, matrix.shape, device="cpu").coalesce()
    propagate = plan_propagation(layer, x, x, matrix)
    weight, _ = _scaled_values(propagate.edges, matrix.values(), None, keeps_loops=True)
    return propagate.weighted(cast(weight, matrix.dtype))


def _normalized_matrix(
    layer: MessagePassing, x: Tensor, matrix: Matrix, weight: Tensor | None, how: Normalization
) -> Propagation:
    is_csc = isinstance(matrix, Tensor) and matrix.layout == torch.sparse_csc
    require(not is_csc, "PyG does not normalise a CSC matrix")
    caches = how.has_cache and layer.cached
    if layer.fuse and layer.aggr in ("add", "sum") and not (caches or how.is_explicit):
        return _summing_matrix(layer, x, matrix, how)
    nodes, _ = check_matrix(layer, x, x, matrix)
    if layer.fuse:
        check_factors(matrix, x)
    options = nodes, how.is_improved, how.adds_loops, layer.flow, x.dtype
    if not isinstance(matrix, Tensor):
        normalized = how.home.gcn_norm(matrix, None, *options)
        propagate = plan_propagation(layer, x, x, normalized, weight)
        if caches:
            layer._cached_adj_t = normalized
        return propagate
    if learns(matrix) and not caches:
        return _learning_matrix(layer, x, matrix, how)
    found = how.home.gcn_norm(matrix, None, *options)
    propagate = plan_propagation(layer, x, x, *found)
    if caches:
        layer._cached_edge_index = found
    return propagate


def adjacency_of(
    layer: MessagePassing,
    x: Tensor,
    edge_index: Tensor,
    weight: Tensor | None,
    how: Normalization | None,
) -> Propagation:
    if how is not None and how.has_cache:
        if isinstance(edge_index, Tensor):
            if layer._cached_edge_index is not None:
                (edge_index, weight), how = layer._cached_edge_index, None
        elif is_matrix(edge_index) and layer._cached_adj_t is not None:
            edge_index, how = layer._cached_adj_t, None
    if how is not None and is_matrix(edge_index):
        return _normalized_matrix(layer, x, edge_index, weight, how)
    propagate = plan_propagation(layer, x, x, edge_index, weight)
    if how is None:
        return propagate
    loops, caches = bool(how.adds_loops), how.has_cache and layer.cached
    is_explicit = how.is_explicit or (x.is_cuda and learns(weight))  # PyG's has fewer launches.
    if caches or is_explicit or propagate.reduce != "sum":

        def normalize() -> tuple[Tensor, Tensor]:
            if is_compiling() or not (caches and torch.is_inference_mode_enabled()):
                return _as_pyg_normalizes(layer, propagate, x, weight, how)
            # A later backward pass may keep the cache, where PyG's would have no need of it.
            with torch.inference_mode(False), torch.no_grad():
                return _as_pyg_normalizes(layer, propagate, x, weight, how)

        is_shared = weight is None and not caches
        key = "gcn_norm", loops, x.dtype
        looped, normalized = propagate.edges.derived(key, normalize) if is_shared else normalize()
        if caches:
            # With no loops to add, PyG keeps the caller's own tensor, and so sees writes into it.
            layer._cached_edge_index = looped if loops else edge_index, normalized
        return propagate.along(looped, normalized)
    if weight is not None:
        return _weighted(propagate, weight, how.loop_fill)
    # Without weights, PyG ignores `improved`.
    is_on_cpu = is_pending(x) or is_eager_cpu(x) or (x.is_cpu and is_compiling())
    if not (is_on_cpu or cuda.is_on_kernels("spmm", propagate.edges, x)):
        # Only the kernels apply both scales before they add, and so never overflow early.
        return _weighted(propagate, x.new_ones(propagate.edges.num_edges), 1.0 if loops else None)
    propagate.dtype = x.dtype
    return _by_degrees(propagate, loops, x)
