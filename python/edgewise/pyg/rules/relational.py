"""RGCNConv. Messages are reduced for each (relation, target) that has any, and then summed."""

import torch
from torch import Tensor
from torch_geometric import nn

from edgewise.dispatch.checks import readable_range
from edgewise.dispatch.dtypes import INDEX_DTYPES, cast
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.graph.edges import Edges, planned_edges
from edgewise.ops.matmul.functions import segment_matmul
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.relations import Pairs, pair_relations
from edgewise.pyg.linear import is_finite, may_go_first
from edgewise.pyg.planning import plan_propagation
from edgewise.pyg.propagation import Propagation, kept_while_equal
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sparse_input import is_matrix


def _pairs_of(edges: Edges, edge_type: Tensor | None, relations: int) -> Pairs:
    if not (
        edge_type is not None
        and is_eager_cpu(edge_type)
        and edges.edge_index.is_cpu
        and edge_type.dtype in INDEX_DTYPES
        and edge_type.shape == (edges.num_edges,)
    ):
        raise Unfused("its edge types are not an index that can be read now")

    def compute() -> Pairs:
        least, greatest = readable_range(edge_type) or (0, 0)
        require(least >= 0 and greatest < relations, "an edge type is out of range")
        return pair_relations(edges, edge_type, relations)

    return kept_while_equal(edges, "relations", edge_type, compute, relations)


def _reduce_pairs(propagate: Propagation, edge_index: Tensor, rows: Tensor, count: int) -> Tensor:
    edges = planned_edges("RGCNConv", edge_index, rows.shape[0], count)
    return Spmm(edges, rows, reduce=propagate.reduce).run()


def _pair_messages(
    layer: nn.RGCNConv, propagate: Propagation, pairs: Pairs, x: Tensor | None
) -> Tensor:
    weight, relations, count = layer.weight, layer.num_relations, pairs.targets.shape[0]
    if layer.num_bases is not None:
        weight = (layer.comp @ weight.flatten(1)).view(relations, *weight.shape[1:])
    if x is None or not x.is_floating_point():
        table = weight.transpose(0, 1) if x is None else weight.transpose(0, 1)[x]
        return _reduce_pairs(propagate, pairs.from_table, table.flatten(0, 1), count)
    # Multiplying first pays if it narrows the features, and most nodes have most relations.
    narrows = weight.ndim == 3 and weight.shape[2] < weight.shape[1]
    if narrows and relations * x.shape[0] <= 3 * count and may_go_first(weight, x, propagate):
        rows = propagate.to_keep(x) if learns(weight) else x
        table = (rows @ weight.transpose(0, 1).flatten(1)).view(-1, layer.out_channels)
        if is_finite(table):
            return _reduce_pairs(propagate, pairs.from_table, table, count)
    x = propagate.to_keep(x) if learns(x) and not propagate.is_linear else x
    reduced = _reduce_pairs(propagate, pairs.from_nodes, x, count)
    if weight.ndim == 3:
        return segment_matmul(reduced, pairs.ptr, weight)
    runs = reduced.view(count, *weight.shape[1:3]).split(pairs.ptr.diff().tolist())
    products = [torch.einsum("nbi,bio->nbo", *both) for both in zip(runs, weight, strict=True)]
    return torch.cat(products).flatten(1)


def rgcn(
    layer: nn.RGCNConv,
    x: Tensor | tuple[Tensor | None, Tensor] | None,
    edge_index: Tensor,
    edge_type: Tensor | None = None,
) -> Tensor:
    given, root = x if isinstance(x, tuple) else (x, x)
    sources = given
    if given is None:
        sources = torch.arange(layer.in_channels_l, device=layer.weight.device)
    root = root if isinstance(x, tuple) else sources
    if not (isinstance(sources, Tensor) and isinstance(root, Tensor)):
        raise Unfused("it has no features")
    shapes = sources, root
    if not root.is_floating_point():
        is_plain = sources.dtype in INDEX_DTYPES and sources.ndim == root.ndim == 1
        require(is_plain and layer.num_blocks is None, "its input is not a list of node ids")
        stand_in = layer.weight.new_empty(sources.shape[0], 0)
        shapes = stand_in, stand_in if root is sources else stand_in.new_empty(root.shape[0], 0)
    propagate = plan_propagation(layer, *shapes, edge_index)
    if is_matrix(edge_index):
        require(not isinstance(edge_index, Tensor), "it takes none of torch's matrices")
        require(propagate.is_linear or not layer.fuse, "PyG's product breaks ties otherwise")
        edge_type = edge_index.storage.value()  # type: ignore[attr-defined]
    require(shapes[0].ndim == 2, "it is not over one graph")
    if root is given and learns(layer.root):
        propagate.borrowed = ()  # PyG keeps it too.
    pairs = _pairs_of(propagate.edges, edge_type, layer.num_relations)
    # PyG's layer can be scripted only once its own `forward` has set this attribute.
    if getattr(layer, "_use_segment_matmul_heuristic_output", None) is None:
        layer._use_segment_matmul_heuristic_output = False
    messages = _pair_messages(layer, propagate, pairs, given)
    # PyG adds the relations up in torch's default dtype.
    messages = cast(messages, torch.promote_types(messages.dtype, torch.get_default_dtype()))
    out = Reduce(messages, Groups(pairs.targets), propagate.edges.num_targets).run()
    if layer.root is not None:
        out = out + (root @ layer.root if root.is_floating_point() else layer.root[root])
    return out if layer.bias is None else out + layer.bias
