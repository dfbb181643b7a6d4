"""The expressions that a kernel of their own serves. Each function gives None for any other."""

import math
from collections.abc import Callable, Sequence
from typing import TypeGuard

import torch
from torch import Tensor

from edgewise.dispatch.modes import writable
from edgewise.fusion.messages.columns import factors_of, repeated_in
from edgewise.fusion.messages.setting import Setting
from edgewise.fusion.messages.terms import Softmax
from edgewise.graph.edges import Edges
from edgewise.ops.attention.primitives import Attention
from edgewise.ops.indexing.products import InnerProducts
from edgewise.ops.messages.passes import Targets
from edgewise.ops.messages.terms import Binary, Folded, Read, Term, Unary
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import LINEAR, Reduce
from edgewise.ops.spmm.primitives import Sddmm, Spmm
from edgewise.ops.summary.functions import reduce_messages

# Gives a narrow term's row for each edge.
Stored = Callable[[Term], Tensor]

MOST_HEADS = 16
# float64 holds any product of six float32s: a feature, a gradient and so many factors.
_MOST_FACTORS = 4


def is_gather(term: Term) -> TypeGuard[Read]:
    return type(term) is Read and term.index is not None


def is_of_target(term: Term, targets: Targets) -> TypeGuard[Read]:
    return is_gather(term) and term.index is targets.index and term.table.shape[0] == targets.count


def _edges_of(source: Read, targets: Targets) -> Edges:
    assert source.index is not None
    return targets.index.edges_from(source.index, source.table.shape[0], targets.count)


def _by_head(x: Read, heads: int) -> Tensor:
    return x.table.unflatten(1, (heads, -1))


def reduced_rows(
    term: Term, reductions: Sequence[str], targets: Targets, setting: Setting
) -> list[Tensor] | None:
    """Messages that are rows of a table, as they are."""
    if type(term) is not Read:
        return None
    if len(reductions) > 1 or reductions[0] == "var":
        if term.index is None:
            return None
        setting.fused("the one-pass summary")
        return list(
            map(writable, reduce_messages(_edges_of(term, targets), term.table, reductions, 0))
        )
    (reduce,) = reductions
    if term.index is None:
        out = Reduce(term.table, Groups(targets.index.ids), targets.count, reduce).run()
    else:
        setting.fused("SpMM")
        out = Spmm(_edges_of(term, targets), term.table, None, reduce).run()
    return [out if reduce in LINEAR else writable(out)]


def _weighted_gather(term: Term, most: int = 1) -> tuple[Read, list[Term | float]] | None:
    """A gather, times up to so many numbers, or weights for each edge or head."""
    steps: list[tuple[Term, Term | float | None]] = [
        (x, spread if spread.width == 1 else repeated_in(spread)) for x, spread in factors_of(term)
    ]
    if type(term) is Unary and term.name == "times":
        steps.append((term.operands[0], term.first))
    for x, weight in steps if most else ():
        if weight is not None and not (isinstance(weight, Term) and weight.width > MOST_HEADS):
            found = (x, []) if is_gather(x) else _weighted_gather(x, most - 1)
            if found is not None:
                return found[0], [*found[1], weight]
    return None


def _one_weight(factors: list[Tensor | float], dtype: torch.dtype, setting: Setting) -> Tensor:
    """In float64, unless the product is a constant that `dtype` holds to its last place."""
    exact = math.prod(each.double() if isinstance(each, Tensor) else each for each in factors)
    assert isinstance(exact, Tensor)
    if exact.requires_grad or not setting.may_reorder:
        return exact
    rounded = exact.to(dtype)
    is_held = ((rounded - exact).abs() <= torch.finfo(dtype).eps * exact.abs()).all()
    return rounded if is_held else exact


def weighted_sum(
    term: Term, reduce: str, targets: Targets, setting: Setting, stored: Stored
) -> Tensor | None:
    """Several weights are multiplied first, which takes a dtype that holds every such product."""
    found = _weighted_gather(term, _MOST_FACTORS) if reduce in LINEAR else None
    if found is None:
        return None
    (x, factors), dtype = found, found[0].table.dtype
    widths = {each.width for each in factors if isinstance(each, Term)}
    if not widths or len(widths - {1}) > 1 or (len(factors) > 1 and dtype != torch.float32):
        return None
    setting.fused("SpMM")
    rows = [stored(each) if isinstance(each, Term) else each for each in factors]
    weights = rows[0] if len(rows) == 1 else _one_weight(rows, dtype, setting)
    assert isinstance(weights, Tensor)
    table = x.table if widths == {1} else _by_head(x, max(widths))
    weights = weights.view(-1) if widths == {1} else weights
    out = Spmm(_edges_of(x, targets), table.to(weights.dtype), weights, reduce).run()
    return out.flatten(1).to(dtype)


def _dotted(term: Term) -> tuple[Read, Read] | None:
    if not (type(term) is Folded and term.name == "sum" and term.inner == 1):
        return None
    pairs = factors_of(term.operands[0])
    return next(
        ((a, b) for a, b in pairs if is_gather(a) and is_gather(b) and a.index is not b.index), None
    )


def dot_products(term: Term, targets: Targets | None, setting: Setting) -> Tensor | None:
    found = _dotted(term) if term.width <= MOST_HEADS else None
    if found is None:
        return None
    # In this direction, the aggregation can use the same plan.
    a, b = found[::-1] if targets is not None and found[0].index is targets.index else found
    assert a.index is not None
    assert b.index is not None
    setting.fused("SDDMM")
    if a.table is b.table and term.width == 1 and targets is None:
        return InnerProducts(a.table, torch.stack([a.index.ids, b.index.ids])).run().unsqueeze(1)
    edges = _edges_of(a, Targets(b.index, b.table.shape[0]))
    return Sddmm(edges, _by_head(a, term.width), _by_head(b, term.width), "dot", 2).run()


def _target_and_source(
    pair: Sequence[Term], value: Read, targets: Targets
) -> tuple[Read, Read] | None:
    for query, key in (pair, pair[::-1]):
        is_key = is_gather(key) and key.index is value.index and len(key.table) == len(value.table)
        if is_key and is_gather(key) and is_of_target(query, targets):
            return query, key
    return None


def _attention_call(scores: Term, value: Read, targets: Targets, stored: Stored) -> Attention:
    edges, heads = _edges_of(value, targets), scores.width
    values, inner, factor = _by_head(value, heads), scores, 1.0
    if (
        type(scores) is Unary
        and scores.name in ("times", "over", "leaky_relu")
        and 0 < scores.first <= 1e6
    ):
        (inner,), factor = (
            scores.operands,
            1 / scores.first if scores.name == "over" else scores.first,
        )
    is_leaky = type(scores) is Unary and scores.name == "leaky_relu"
    is_sum = is_leaky and type(inner) is Binary and inner.name == "add"
    if is_sum and (ends := _target_and_source(inner.operands, value, targets)):
        return Attention(edges, ends[0].table, ends[1].table, values, score="gat", factor=factor)
    pair = None if is_leaky else _dotted(inner)
    if pair and pair[0].width == value.width and (ends := _target_and_source(pair, value, targets)):
        query, key = (_by_head(each, heads) for each in ends)
        return Attention(edges, query, key, values, factor=factor)
    query, key = (values.new_zeros(count, heads) for count in (targets.count, len(values)))
    return Attention(edges, query, key, values, stored(scores), score="gat", factor=1.0)


def attention(term: Term, targets: Targets, setting: Setting, stored: Stored) -> Tensor | None:
    """A sum that is weighted by a softmax for each head, whatever the scores are."""
    found = _weighted_gather(term)
    if found is None or type(softmax := found[1][0]) is not Softmax or softmax.targets != targets:
        return None
    setting.fused("attention")
    out, _, _ = _attention_call(softmax.operands[0], found[0], targets, stored).run()
    return writable(out).flatten(1)
