"""The attention layers on deferred tensors."""

from torch import Tensor
from torch_geometric.nn import GATConv, Linear, MessagePassing

from edgewise.dispatch.modes import has_plain_memory
from edgewise.dispatch.runtime import draw_seed
from edgewise.fusion.deferred import context, layers
from edgewise.fusion.deferred.adjacency import Adjacency
from edgewise.fusion.deferred.attending import Attended, End, GraphAttended, Scoring
from edgewise.fusion.deferred.nodes import Node, Step
from edgewise.fusion.deferred.operands import constant_of, node_of
from edgewise.graph.edges import Edges
from edgewise.pyg import deferring, records
from edgewise.pyg.sublayers import is_plain


def defers(
    layer: MessagePassing,
    edges: Edges,
    x: Tensor,
    root: Tensor | None,
    maps: list[tuple[Linear, Tensor]],
    others: list[Tensor | None],
) -> bool:
    """`maps` pairs each linear map with its input. `others` are the remaining floats."""
    outputs = layer.heads * layer.out_channels
    return (
        deferring.defers(layer, edges, x, root, outputs, len(maps))
        and outputs > 0
        and all(
            is_plain(linear) and linear.weight.shape == (outputs, given.shape[1])
            for linear, given in maps
        )
        and all(
            each is None or (has_plain_memory(each) and each.dtype == x.dtype)
            for each in (*others, *[linear.weight for linear, _ in maps])
        )
    )


def scoring(
    layer: MessagePassing,
    edges: Edges,
    replaces_loops: bool,
    score: str,
    factor: float,
    *constants: Tensor | None,
) -> Scoring:
    """`constants` are `Scoring`'s last three fields."""
    adjacency = Adjacency(edges, records.ledger_of(layer), replaces_loops=replaces_loops)
    dropout = float(layer.dropout) if layer.training else 0.0
    settings = score, factor, dropout, draw_seed() if dropout > 0 else None
    copies = [None if each is None else constant_of(each) for each in constants]
    return Scoring(adjacency, layer.heads, bool(layer.concat), *settings, *copies)


def _result(layer: MessagePassing, step: Step, how: Scoring, like: Node) -> Tensor:
    width = layer.out_channels * (layer.heads if layer.concat else 1)
    return layers.result_of(step, how.adjacency, like, width)


def attended(
    layer: MessagePassing, how: Scoring, query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    with context.lock:
        step = Attended(node_of(query), node_of(key), node_of(value), how)
        return _result(layer, step, how, step.value)


def gat_maps(layer: GATConv, x: Tensor, root: Tensor | None) -> list[tuple[Linear, Tensor]]:
    source, target = (layer.lin_src, layer.lin_dst) if layer.lin is None else (layer.lin,) * 2
    return [(source, x)] if root is None else [(source, x), (target, root)]


def graph_attended(layer: GATConv, how: Scoring, x: Tensor, root: Tensor | None) -> Tensor:
    with context.lock:
        (linear, _), *others = gat_maps(layer, x, root)
        source, target = (
            End(node_of(x), constant_of(linear.weight), constant_of(layer.att_src)),
            None,
        )
        for other, own in others:
            matrix = source.matrix if other is linear else constant_of(other.weight)
            target = End(node_of(own), matrix, constant_of(layer.att_dst))
        return _result(layer, GraphAttended(source, target, how), how, source.x)
