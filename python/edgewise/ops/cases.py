"""A tiny case for each op, with ties, an empty group, a loop and a repeated edge."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise.ops.primitives import attention, edges, groups, matmul, sorting, spline
from edgewise.ops.primitives.head_scores import head_scores
from edgewise.ops.primitives.rectified import rectified_sum
from edgewise.ops.primitives.summary import summarize

_EXTREMES = ("min", "max")
_LINEAR = ("sum", "mean")


class Case(NamedTuple):
    """`run` takes `edge_index`, `ptr`, and then floats of these shapes."""

    run: Callable[..., list[Tensor]]
    shapes: list[tuple[int, ...]]


def inputs_of(case: Case) -> list[Tensor]:
    """They come from a generator of their own. Quarters add up exactly, so ties are the same."""
    generator = torch.Generator().manual_seed(0)
    edge_index = torch.tensor([[0, 1, 2, 4, 4, 2, 1], [3, 0, 3, 1, 0, 2, 0]])
    floats = [torch.randint(-4, 5, shape, generator=generator) / 4 for shape in case.shapes]
    return [edge_index, torch.tensor([0, 3, 3, 4, 6, 7]), *(x.float() for x in floats)]


def _groupings(edge_index: Tensor, ptr: Tensor) -> list[tuple[Tensor, bool]]:
    return [(edge_index[1], False), (ptr, True)]


def _reduce(edge_index: Tensor, ptr: Tensor, x: Tensor) -> list[Tensor]:
    hows = (*_LINEAR, *_EXTREMES, "mul")
    return [groups.reduce(x, *by, 1, 5, how) for by in _groupings(edge_index, ptr) for how in hows]


def _reduce_arg(edge_index: Tensor, ptr: Tensor, x: Tensor) -> list[Tensor]:
    ways = _groupings(edge_index, ptr)
    return [
        part for by in ways for how in _EXTREMES for part in groups.reduce_arg(x, *by, 0, 5, how)
    ]


def _spmm(edge_index: Tensor, _: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
    graph, none = (edge_index, 5, 5, False), [None] * 5
    return [edges.spmm(*graph, x, weight, how, *none) for how in (*_LINEAR, *_EXTREMES)]


def _sddmm(edge_index: Tensor, _: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    forms = ("dot", 1), ("sub", 2)
    return [edges.sddmm(edge_index, 5, 5, False, a, b, *form, None, None) for form in forms]


def _attention(edge_index: Tensor, _: Tensor, *operands: Tensor) -> list[Tensor]:
    query, key, value, edge, vector = operands
    seed = edge_index[0, 3]

    def attend(score: str, *given: Any, dropout: float = 0.0) -> Tensor:
        settings = score, 0.25, dropout, seed if dropout else None, "none"
        return attention.attention(edge_index, 5, 5, False, *given, *settings)[0]

    # The offset keeps scores off the kink of the leaky ReLU.
    return [
        attend("gat", query[..., 0] + 0.1, key[..., 0], value, None, None, None, dropout=0.5),
        attend("gatv2", query + 0.1, key, key, None, None, vector),
        attend("dot", query, key, value, None, None, None),
        attend("dot", query, key, value, edge, None, None),
    ]


def _spline_basis(edge_index: Tensor, _: Tensor, x: Tensor) -> list[Tensor]:
    sizes, is_open = edge_index[0, :2] + 4, edge_index[0, :2] > 0
    return list(spline.basis(x / 2.1 + 0.51, sizes, is_open, 2))


_ROWS, _NODES, _HEADS = (7, 3), (5, 3), (5, 2, 3)
CASES = {
    "reduce": Case(_reduce, [(2, 7, 2)]),
    "reduce_arg": Case(_reduce_arg, [_ROWS]),
    "gather": Case(
        lambda e, p, x: [groups.gather(x, *by, 0, 7) for by in _groupings(e, p)], [_NODES]
    ),
    "softmax": Case(
        lambda e, p, x: [groups.softmax(x, *by, 0, 5) for by in _groupings(e, p)], [_ROWS]
    ),
    "spmm": Case(_spmm, [_NODES, (7,)]),
    "sddmm": Case(_sddmm, [_NODES, _NODES]),
    "attention": Case(_attention, [_HEADS, _HEADS, _HEADS, (7, 2, 3), (1, 2, 3)]),
    "head_scores": Case(lambda e, p, *floats: [head_scores(*floats)], [_HEADS, (2, 2, 3)]),
    "rectified_sum": Case(
        lambda e, p, x, edge: [rectified_sum(e, 5, 5, False, x + 0.1, edge, None)], [_NODES, _ROWS]
    ),
    "summarize": Case(lambda e, p, x: list(summarize(e, 5, 5, False, x)[:4]), [_NODES]),
    "segment_matmul": Case(
        lambda e, p, x, weights: [matmul.segment_matmul(x, torch.tensor([0, 3, 7]), weights)],
        [_ROWS, (2, 3, 2)],
    ),
    "spline_basis": Case(_spline_basis, [(7, 2)]),
    "spline_weighting": Case(
        lambda e, p, *floats: [spline.weighting(e.t(), 5, *floats, None)],
        [_ROWS, (5, 3, 2), (7, 2)],
    ),
    "index_sort": Case(lambda e, p: list(sorting.index_sort(e[1])), []),
}
