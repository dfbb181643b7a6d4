"""Attention off the CPU, as SDDMM, softmax and SpMM. It holds no message for every edge."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise.dispatch.primitive import is_eager_on_kernels, with_derivative
from edgewise.graph import device_plans as plans
from edgewise.ops.cuda import edges as cuda
from edgewise.ops.portable import chunked
from edgewise.ops.portable import fused as portable
from edgewise.ops.portable.edges import ends
from edgewise.ops.primitives import groups
from edgewise.ops.primitives.edges import sddmm, spmm


def _sides(graph: Any, chunk: slice) -> Any:
    return ends("attention", graph[0][:, chunk], *graph[1:])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    edges, *ctx.graph, key, query, vector, ctx.slope = inputs
    ctx.save_for_backward(edges, key, query, vector)


def _rectified_derivative(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    edges, *operands = ctx.saved_tensors

    def scores(key: Tensor, query: Tensor, vector: Tensor) -> list[Tensor]:
        sums = sddmm(edges, *ctx.graph, key, query, "add", 3, None, None)
        return [(leaky_relu(sums, ctx.slope) * vector).sum(-1)]

    if torch.is_grad_enabled():  # The kernels' gradient has none of its own.
        return *[None] * 4, *portable.pull_back(scores, operands, [grad]), None
    found = cuda.rectified_scores_backward(edges, *ctx.graph, *operands, ctx.slope, grad)
    return *[None] * 4, *found, None


_rectified_scores = with_derivative(
    "rectified_scores", cuda.rectified_scores, _save, _rectified_derivative
)


def _scores(graph: Any, operands: Any, score: str, factor: float, is_native: bool) -> Tensor:
    query, key, value, edge, projection, vector = operands
    if score == "gat":
        sums = sddmm(*graph, key, query, "add", 2, None, None)
        sums = sums if edge is None else sums + portable.edge_rows(edge, projection, key)
        return leaky_relu(sums, factor)
    if edge is None and score == "dot":
        return sddmm(*graph, key, query, "dot", 2, None, None) * factor
    if edge is None and is_native:
        return _rectified_scores(*graph, key, query, vector, factor)

    def part(chunk: slice, *given: Any) -> Tensor:
        return portable.attention_scores(*_sides(graph, chunk), *given, score, factor)  # type: ignore[call-arg]

    return torch.cat(
        [
            chunked.recomputed(
                partial(part, c), query, key, None if edge is None else edge[c], projection, vector
            )
            for c in chunked.chunks(graph[0], value)
        ]
    )


def composed_attention(*args: Any) -> tuple[Tensor, Tensor, Tensor]:
    graph, operands, (score, factor, *settings) = args[:4], args[4:10], args[10:]
    query, _, value, edge, projection, _ = operands
    is_native = (
        graph[0].shape[1] > 0
        and cuda.can_pass(*graph, value)  # type: ignore[call-arg]
        and all(x is None or is_eager_on_kernels("attention", x) for x in operands)
    )
    if is_native:
        graph = plans.planned(*graph[:3]), *graph[1:]
    elif not chunked.is_large(graph[0], value):
        return portable.attention(*args)

    def edge_sums(chunk: slice, part: Tensor, projection: Any, shares: Tensor) -> Tensor:
        rows = portable.edge_rows(part, projection, value)
        return _sides(graph, chunk)[1].sum(rows * shares.unsqueeze(-1))

    scores = _scores(graph, operands, score, factor, is_native)
    weights = groups.softmax(scores, graph[0][0 if graph[3] else 1], False, 0, query.shape[0])
    applied, reported = portable.attention_weights(weights, *settings)
    out = spmm(*graph, value, applied, "sum", None, None, None, None, None)
    for c in chunked.chunks(graph[0], value) if score == "dot" and edge is not None else ():
        out = out + chunked.recomputed(partial(edge_sums, c), edge[c], projection, applied[c])
    return out, value.new_empty(0), reported
