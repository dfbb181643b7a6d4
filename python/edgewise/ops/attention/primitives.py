"""Attention over edges, in float32 or float64. `include/edgewise/attention.h` gives the scores."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise import _native
from edgewise.dispatch.composite import recomputed
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.routes import ROUTES, is_eager_on_kernels
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import SOURCES, WITH_REPEATS, sample_of
from edgewise.graph import device_plans
from edgewise.graph.edges import Edges
from edgewise.ops.attention import portable
from edgewise.ops.attention.cuda import RectifiedScores
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.normalizing import Softmax
from edgewise.ops.spmm.cuda import can_pass
from edgewise.ops.spmm.portable import chunks_of, edge_rows, ends, is_large, part_of
from edgewise.ops.spmm.primitives import Sddmm, Spmm
from edgewise.ops.zeros.edges import live_edges

Attended = tuple[Tensor, Tensor, Tensor]
_Settings = tuple[str, float, float, int, bool]
_Optional = Tensor | None
_KernelInputs = tuple[
    _native.Plan,
    bool,
    Tensor,
    Tensor,
    Tensor,
    _Optional,
    _Optional,
    _Optional,
    _Settings,
    _Optional,
]


class Attention(Fused[Attended], name="attention"):
    """Features are [nodes, heads, columns]. `normalizers` are for the backward pass."""

    edges: Edges
    query: Tensor
    key: Tensor
    value: Tensor
    edge: Tensor | None = None
    projection: Tensor | None = None
    vector: Tensor | None = None
    score: str = "dot"  # or "gat" or "gatv2"
    factor: float = 1.0  # the scale of "dot", or else the negative slope
    dropout: float = 0.0
    seed: Tensor | None = None
    report: str = "none"  # the weights to return: "applied", or the "softmax" before dropout

    outputs = "out", "normalizers", "weights"
    learned = "query", "key", "value", "edge", "projection", "vector"
    routes = ROUTES  # On CUDA it is composed of other ops' kernels.

    def allocate(self) -> Attended:
        targets, (_, heads, columns), value = self.query.shape[0], self.value.shape, self.value
        return (
            new_output("attention", value, (targets, heads, columns)),
            value.new_empty(targets, 2, heads),
            value.new_empty((0,) if self.report == "none" else (self.edges.num_edges, heads)),
        )

    def dropout_ids(self) -> Tensor | None:
        """The number that dropout knows each edge by, if that is not its position."""
        return None

    def kernel_inputs(self, dropout_ids: Tensor | None) -> _KernelInputs:
        seed = 0 if self.seed is None else int(self.seed)
        settings = self.score, self.factor, self.dropout, seed, self.report == "softmax"
        operands = self.query, self.key, self.value, self.edge, self.projection, self.vector
        return self.edges.plan(), self.edges.reverse, *operands, settings, dropout_ids

    def native(self) -> Attended:
        out, normalizers, weights = self.allocate()
        wanted = None if self.report == "none" else weights
        _native.attention(*self.kernel_inputs(self.dropout_ids()), out, normalizers, wanted)
        return out, normalizers, weights

    def _results(self, out: Tensor, softmax: Tensor, applied: Tensor) -> Attended:
        reported = {"applied": applied, "softmax": softmax}.get(self.report, out.new_empty(0))
        return out, out.new_empty(0), reported

    def portable(self) -> Attended:
        sources, targets = ends("attention", self.edges)
        operands = self.query, self.key, self.edge, self.projection, self.vector
        softmax = targets.softmax(portable.scores(self.edges, self.score, self.factor, *operands))
        applied, values = (
            portable.dropped(softmax, self.dropout, self.seed, self.dropout_ids()),
            sources.spread(self.value),
        )
        if self.edge is not None and self.score == "dot":
            values = values + edge_rows(self.edge, self.projection, self.value)
        return self._results(targets.sum(values * applied.unsqueeze(-1)), softmax, applied)

    def on_device(self) -> Attended:
        edges = self.edges
        if self._can_use_kernels():
            planned = device_plans.planned(edges.edge_index, edges.num_rows, edges.num_columns)
            return replace(self, edges=edges.replaced(planned))._from_other_ops(uses_kernels=True)
        return (
            self._from_other_ops(uses_kernels=False)
            if is_large(edges, self.value)
            else self.portable()
        )

    def _can_use_kernels(self) -> bool:
        operands = (getattr(self, name) for name in self.learned)
        return (
            self.edges.num_edges > 0
            and can_pass(self.edges, self.value)
            and all(x is None or is_eager_on_kernels(self.name, x) for x in operands)
        )

    def _scores(self, uses_kernels: bool) -> Tensor:
        edges, query, key, edge, factor = self.edges, self.query, self.key, self.edge, self.factor
        if self.score == "gat":
            sums = Sddmm(edges, key, query, "add", 2).run()
            return leaky_relu(
                sums if edge is None else sums + edge_rows(edge, self.projection, key), factor
            )
        if edge is None and self.score == "dot":
            return Sddmm(edges, key, query, "dot", 2).run() * factor
        if edge is None and self.vector is not None and uses_kernels:
            scores = RectifiedScores(edges, key, query, self.vector, factor)
            return scores.recorded(scores.cuda)

        def part(chunk: slice) -> Tensor:
            scores = partial(portable.scores, edges.part(chunk), self.score, factor)
            return recomputed(
                scores, query, key, part_of(edge, chunk), self.projection, self.vector
            )

        return torch.cat([part(chunk) for chunk in chunks_of(edges, self.value)])

    def _from_other_ops(self, uses_kernels: bool) -> Attended:
        """As SDDMM, softmax and SpMM, which hold no message for every edge."""
        edges, value = self.edges, self.value

        def edge_sums(
            chunk: slice, part: Tensor, projection: Tensor | None, shares: Tensor
        ) -> Tensor:
            _, targets = ends("attention", edges.part(chunk))
            return targets.sum(edge_rows(part, projection, value) * shares.unsqueeze(-1))

        softmax = Softmax(
            self._scores(uses_kernels), Groups(edges.targets), self.query.shape[0]
        ).run()
        applied = portable.dropped(softmax, self.dropout, self.seed, self.dropout_ids())
        out = Spmm(edges, value, applied).run()
        if self.score == "dot" and self.edge is not None:
            for c in chunks_of(edges, value):
                out = out + recomputed(
                    partial(edge_sums, c), self.edge[c], self.projection, applied[c]
                )
        return self._results(out, softmax, applied)


class AttentionBackward(Backward, name="attention_backward"):
    forward: Attention
    out: Tensor
    normalizers: Tensor
    weights: Tensor | None
    grad: Tensor
    grad_weights: Tensor | None
    for_edge: bool
    for_projection: bool

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        call = self.forward
        is_read = call.report != "none" and self.grad_weights is not None
        weights, grad_weights = (self.weights, self.grad_weights) if is_read else (None, None)
        grad, ids, grad_edge = self.grad.contiguous(), call.dropout_ids(), gradients.get("edge")
        if live := None if is_read else live_edges(call.edges, grad, passes=3):
            call = replace(call, edges=live.edges, edge=live.of(call.edge))
            ids = live.ids if ids is None else live.of(ids)
            grad_edge = (
                None
                if grad_edge is None
                else grad_edge.new_empty(len(live.ids), *grad_edge.shape[1:])
            )
        _native.attention_backward(
            *call.kernel_inputs(ids),
            *(self.out, self.normalizers, weights, grad, grad_weights),
            *(gradients["query"], gradients["key"], gradients["value"]),
            *(grad_edge, gradients.get("projection"), gradients.get("vector")),
        )
        if live and grad_edge is not None:
            gradients["edge"].zero_().index_copy_(0, live.ids, grad_edge)


@sample_of(Attention, WITH_REPEATS, SOURCES, SOURCES, SOURCES, (7, 2, 3), (1, 2, 3))
def _sample(
    edge_index: Tensor, query: Tensor, key: Tensor, value: Tensor, edge: Tensor, vector: Tensor
) -> list[Tensor]:
    edges, seed = Edges(edge_index, 5, 5), edge_index[0, 3]
    shifted = query + 0.1  # It keeps the scores off the kink of the leaky ReLU.
    calls = [
        Attention(
            edges,
            shifted[..., 0],
            key[..., 0],
            value,
            score="gat",
            factor=0.25,
            dropout=0.5,
            seed=seed,
        ),
        Attention(edges, shifted, key, key, vector=vector, score="gatv2", factor=0.25),
        Attention(edges, query, key, value, factor=0.25),
        Attention(edges, query, key, value, edge, factor=0.25),
    ]
    return [call.run()[0] for call in calls]
