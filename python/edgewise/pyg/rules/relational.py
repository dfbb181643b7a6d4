"""RGCNConv. Messages are reduced for each (relation, target) that has any, and then summed."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import nn

from edgewise.dispatch.checks import readable_range
from edgewise.dispatch.dtypes import INDEX_DTYPES, cast
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.fusion.deferred import context
from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.layers import result_of
from edgewise.fusion.deferred.nodes import Node
from edgewise.fusion.deferred.operands import constant_of, node_of
from edgewise.graph.edges import Edges, planned_edges
from edgewise.graph.rows import Rows
from edgewise.ops.matmul.functions import segment_matmul
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import Reduce
from edgewise.ops.spmm.primitives import Spmm
from edgewise.ops.spmm.relations import Pairs, pair_relations
from edgewise.pyg import deferring
from edgewise.pyg.linear import is_finite, may_go_first
from edgewise.pyg.planning import plan_propagation
from edgewise.pyg.propagation import Propagation, kept_while_equal
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sparse_input import is_matrix


def _checked_types(edges: Edges, edge_type: Tensor | None) -> Tensor:
    if not (
        edge_type is not None
        and is_eager_cpu(edge_type)
        and edges.edge_index.is_cpu
        and edge_type.dtype in INDEX_DTYPES
        and edge_type.shape == (edges.num_edges,)
    ):
        raise Unfused("its edge types are not an index that can be read now")
    return edge_type


def _check_range(edge_type: Tensor, relations: int) -> None:
    least, greatest = readable_range(edge_type) or (0, 0)
    require(least >= 0 and greatest < relations, "an edge type is out of range")


def _pairs_of(edges: Edges, edge_type: Tensor, relations: int) -> Pairs:
    def compute() -> Pairs:
        _check_range(edge_type, relations)
        return pair_relations(edges, edge_type, relations)

    return kept_while_equal(edges, "relations", edge_type, compute, relations)


def _copy_of_types(edges: Edges, edge_type: Tensor, relations: int) -> Tensor:
    def compute() -> Tensor:
        _check_range(edge_type, relations)
        return edge_type.clone()

    return kept_while_equal(edges, "edge types", edge_type, compute, relations)


def _reduce_pairs(pairs: Pairs, edge_index: Tensor, rows: Tensor, reduce: str) -> Tensor:
    edges = planned_edges("RGCNConv", edge_index, rows.shape[0], pairs.targets.shape[0])
    return Spmm(edges, rows, reduce=reduce).run()


def _is_cheaper_first(pairs: Pairs, x: Tensor, weight: Tensor) -> bool:
    """Multiplying first pays if it narrows the features, and most nodes have most relations."""
    narrows = weight.ndim == 3 and weight.shape[2] < weight.shape[1]
    return narrows and weight.shape[0] * x.shape[0] <= 3 * pairs.targets.shape[0]


def _mapped_first(pairs: Pairs, x: Tensor, weight: Tensor, reduce: str) -> Tensor | None:
    table = (x @ weight.transpose(0, 1).flatten(1)).view(-1, weight.shape[2])
    return _reduce_pairs(pairs, pairs.from_table, table, reduce) if is_finite(table) else None


def _mapped_last(pairs: Pairs, x: Tensor, weight: Tensor, reduce: str) -> Tensor:
    reduced = _reduce_pairs(pairs, pairs.from_nodes, x, reduce)
    if weight.ndim == 3:
        return segment_matmul(reduced, pairs.ptr, weight)
    runs = reduced.view(len(reduced), *weight.shape[1:3]).split(pairs.ptr.diff().tolist())
    products = [torch.einsum("nbi,bio->nbo", *both) for both in zip(runs, weight, strict=True)]
    return torch.cat(products).flatten(1)


def _weights_of(layer: nn.RGCNConv) -> Tensor:
    """A matrix, or its blocks, for each relation."""
    weight = layer.weight
    if layer.num_bases is None:
        return weight
    return (layer.comp @ weight.flatten(1)).view(layer.num_relations, *weight.shape[1:])


def _fits(layer: nn.RGCNConv, x: Tensor, weight: Tensor) -> bool:
    blocks = weight.shape[1] if weight.ndim == 4 else 1
    return (
        weight.ndim == (3 if layer.num_blocks is None else 4)
        and len(weight) == layer.num_relations
        and blocks * weight.shape[-2] == x.shape[1]
        and blocks * weight.shape[-1] == layer.out_channels
    )


def _pair_messages(
    propagate: Propagation, pairs: Pairs, x: Tensor | None, weight: Tensor
) -> Tensor:
    if x is None or not x.is_floating_point():
        table = weight.transpose(0, 1) if x is None else weight.transpose(0, 1)[x]
        return _reduce_pairs(pairs, pairs.from_table, table.flatten(0, 1), propagate.reduce)
    if _is_cheaper_first(pairs, x, weight) and may_go_first(weight, x, propagate):
        rows = propagate.to_keep(x) if learns(weight) else x
        if (messages := _mapped_first(pairs, rows, weight, propagate.reduce)) is not None:
            return messages
    x = propagate.to_keep(x) if learns(x) and not propagate.is_linear else x
    return _mapped_last(pairs, x, weight, propagate.reduce)


class _Related(NamedTuple):
    """The step that sums a deferred layer's relations."""

    x: Node
    adjacency: Adjacency
    edge_type: Tensor
    weight: Tensor

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        if not self.x.is_whole:
            yield self.x, self.adjacency.sources_of(rows)

    def compute(self, rows: Rows) -> Tensor:
        node, adjacency, edge_type, weight = self
        adjacency.ledger.count(rows.size)
        block = adjacency.block(node.rows, rows, numbers_edges=True)
        pairs = _pairs_of(block.edges, block.of_edges(edge_type), len(weight))
        x, messages = node.value, None
        if adjacency.reduce in ("sum", "mean") and _is_cheaper_first(pairs, x, weight):
            messages = _mapped_first(pairs, x, weight, adjacency.reduce)
        if messages is None:
            messages = _mapped_last(pairs, x, weight, adjacency.reduce)
        return Reduce(messages, Groups(pairs.targets), rows.size).run()


def _defers(
    layer: nn.RGCNConv, propagate: Propagation, x: Tensor, root: Tensor, weight: Tensor
) -> bool:
    edges, blocks = propagate.edges, weight.shape[1] if weight.ndim == 4 else 1
    relations_of_a_node = min(layer.num_relations, edges.num_edges // max(edges.num_targets, 1))
    return (
        x.is_floating_point()
        and propagate.defers(x, root, layer.out_channels, 1 + relations_of_a_node // blocks)
        and is_eager_cpu(weight)
        and weight.dtype == x.dtype == torch.promote_types(x.dtype, torch.get_default_dtype())
        and layer.out_channels > 0
    )


def _deferred_sum(propagate: Propagation, x: Tensor, edge_type: Tensor, weight: Tensor) -> Tensor:
    adjacency, width = propagate.adjacency(), propagate.layer.out_channels
    with context.lock:
        step = _Related(node_of(x), adjacency, edge_type, constant_of(weight))
        return result_of(step, adjacency, step.x, width)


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
    edges, weight = propagate.edges, _weights_of(layer)
    fits = not sources.is_floating_point() or _fits(layer, sources, weight)
    require(fits, "its weights do not fit its features")
    edge_type = _checked_types(edges, edge_type)
    if _defers(layer, propagate, sources, root, weight):
        edge_type = _copy_of_types(edges, edge_type, layer.num_relations)
        sources, own = deferring.entered(layer, sources, None if layer.root is None else root)
        out = _deferred_sum(propagate, sources, edge_type, weight)
        root = root if own is None else own
    else:
        pairs = _pairs_of(edges, edge_type, layer.num_relations)
        messages = _pair_messages(propagate, pairs, given, weight)
        # PyG adds the relations up in torch's default dtype.
        messages = cast(messages, torch.promote_types(messages.dtype, torch.get_default_dtype()))
        out = Reduce(messages, Groups(pairs.targets), edges.num_targets).run()
    # PyG's layer can be scripted only once its own `forward` has set this attribute.
    if getattr(layer, "_use_segment_matmul_heuristic_output", None) is None:
        layer._use_segment_matmul_heuristic_output = False
    if layer.root is not None:
        out = out + (root @ layer.root if root.is_floating_point() else layer.root[root])
    return out if layer.bias is None else out + layer.bias
