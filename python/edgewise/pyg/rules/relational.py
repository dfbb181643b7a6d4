"""RGCNConv. Messages are reduced for each (relation, destination) that has any, and then summed."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.checks import readable_range
from edgewise.dispatch.dtypes import INDEX_DTYPES, cast
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph.graph import edges_for
from edgewise.graph.plans import outside_inference_mode
from edgewise.ops.matmul.functions import segment_matmul
from edgewise.ops.primitives import edges as primitives
from edgewise.ops.primitives import groups, sorting
from edgewise.pyg.linear import is_finite, may_go_first
from edgewise.pyg.propagation import Propagation, learns, plan_propagation
from edgewise.pyg.refusal import require


class _Pairs(NamedTuple):
    """The (relation, destination) pairs, in that order."""

    edge_type: Tensor  # a copy, to tell whether the caller's has changed
    ptr: Tensor  # where each relation's pairs start
    receivers: Tensor
    from_nodes: Tensor  # edges from the sources to their pairs
    from_table: Tensor  # the same, from row `source * relations + relation`


def _find_pairs(propagate: Propagation, edge_type: Tensor, relations: int) -> _Pairs:
    least, greatest = readable_range(edge_type) or (0, 0)
    require(least >= 0 and greatest < relations, "an edge type is out of range")
    edges, types = propagate.graph[0].long(), edge_type.long()
    senders, receivers = edges.flip(0) if propagate.graph[3] else edges
    bound = max(relations, propagate.num_receivers)
    pairs, places = sorting.coalesce(torch.stack([types, receivers]), bound, True)
    ptr = torch.searchsorted(pairs[0], torch.arange(relations + 1, device=edges.device))
    starts = senders, senders * relations + types
    return _Pairs(edge_type.clone(), ptr, pairs[1], *(torch.stack([s, places]) for s in starts))


def _pairs_of(propagate: Propagation, edge_type: Any, relations: int) -> _Pairs:
    require(
        is_eager_cpu(edge_type)
        and edge_type.dtype in INDEX_DTYPES
        and edge_type.shape == (propagate.num_edges,),
        "its edge types are not an index that can be read now",
    )
    latest: list[_Pairs] = propagate.derived("relations", list, relations)
    for pairs in latest:
        if torch.equal(pairs.edge_type, edge_type):
            return pairs
    pairs = outside_inference_mode(lambda: _find_pairs(propagate, edge_type, relations))
    latest[:] = [pairs]
    return pairs


def _reduce_pairs(propagate: Propagation, edge_index: Tensor, rows: Tensor, count: int) -> Tensor:
    edges = edges_for("RGCNConv", edge_index, rows.shape[0], count)
    return primitives.spmm(
        edges, len(rows), count, False, rows, None, propagate.reduce, *[None] * 5
    )


def _pair_messages(layer: Any, propagate: Propagation, pairs: _Pairs, x: Tensor | None) -> Tensor:
    weight, relations, count = layer.weight, layer.num_relations, pairs.receivers.shape[0]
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


def rgcn(layer: Any, x: Any, edge_index: Any, edge_type: Any = None) -> Tensor:
    given, root = x if isinstance(x, tuple) else (x, x)
    sources = given
    if given is None:
        sources = torch.arange(layer.in_channels_l, device=layer.weight.device)
    root = root if isinstance(x, tuple) else sources
    require(isinstance(sources, Tensor) and isinstance(root, Tensor), "it has no features")
    shapes = sources, root
    if not root.is_floating_point():
        is_plain = sources.dtype in INDEX_DTYPES and sources.ndim == root.ndim == 1
        require(is_plain and layer.num_blocks is None, "its input is not a list of node ids")
        stand_in = layer.weight.new_empty(sources.shape[0], 0)
        shapes = stand_in, stand_in if root is sources else stand_in.new_empty(root.shape[0], 0)
    propagate = plan_propagation(layer, *shapes, edge_index)
    require(shapes[0].ndim == 2, "it is not over one graph")
    if root is given and learns(layer.root):
        propagate.borrowed = ()  # PyG keeps it too.
    pairs = _pairs_of(propagate, edge_type, layer.num_relations)
    # PyG's layer can be scripted only once its own `forward` has set this attribute.
    if getattr(layer, "_use_segment_matmul_heuristic_output", None) is None:
        layer._use_segment_matmul_heuristic_output = False
    messages = _pair_messages(layer, propagate, pairs, given)
    # PyG adds the relations up in torch's default dtype.
    messages = cast(messages, torch.promote_types(messages.dtype, torch.get_default_dtype()))
    out = groups.reduce(messages, pairs.receivers, False, 0, propagate.num_receivers, "sum")
    if layer.root is not None:
        out = out + (root @ layer.root if root.is_floating_point() else layer.root[root])
    return out if layer.bias is None else out + layer.bias
