"""Attention over edges, in float32 or float64. `include/edgewise/attention.h` gives the scores."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from torch import Tensor

from edgewise import _native
from edgewise.dispatch.chunks import Read, in_chunks
from edgewise.dispatch.derived import Backward, Fused
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import SOURCES, WITH_REPEATS, sample_of
from edgewise.graph.edges import Edges
from edgewise.ops.attention import portable
from edgewise.ops.attention.cuda import Operands, attend_on_cuda, pull_back_on_cuda
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.normalizing import Softmax
from edgewise.ops.spmm.cuda import can_pass
from edgewise.ops.spmm.portable import chunks_of, ends, is_large
from edgewise.ops.spmm.primitives import Spmm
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
        applied = portable.dropped(softmax, self.dropout, self.seed, self.dropout_ids())
        added = self.edge if self.score == "dot" else None
        sent = portable.messages(applied, sources.spread(self.value), added, self.projection)
        return self._results(targets.sum(sent), softmax, applied)

    def on_device(self) -> Attended:
        """A large call is scores, softmax and SpMM, which hold no message for every edge."""
        edges, value = self.edges, self.value
        if not is_large(edges, value):
            return self.portable()
        (sources, targets), chunks = ends("attention", edges), chunks_of(edges, value)
        of_edges = Read(self.edge), Read(self.projection, is_whole=True)
        reads = Read(self.query, targets.index), Read(self.key, sources.index), *of_edges
        step = partial(portable.scores_of_rows, self.score, self.factor)
        scores = in_chunks(step, [*reads, Read(self.vector, is_whole=True)], chunks)
        softmax = Softmax(scores, Groups(edges.targets), self.query.shape[0]).run()
        applied = portable.dropped(softmax, self.dropout, self.seed, self.dropout_ids())
        if self.score == "dot" and self.edge is not None:
            sent = Read(applied), Read(value, sources.index), *of_edges
            out = in_chunks(portable.messages, sent, chunks, targets.index, targets.size)
        else:
            out = Spmm(edges, value, applied).run()
        return self._results(out, softmax, applied)

    def fits_cuda(self) -> bool:
        return can_pass(self.edges, self.value) and self.dropout_ids() is None

    def cuda_operands(self) -> Operands:
        return Operands._make(getattr(self, name) for name in Operands._fields)

    def cuda(self) -> Attended:
        out, normalizers, weights = self.allocate()
        wanted = None if self.report == "none" else weights
        attend_on_cuda(self.cuda_operands(), out, normalizers, wanted)
        return out, normalizers, weights


class AttentionBackward(Backward, name="attention_backward"):
    forward: Attention
    out: Tensor
    normalizers: Tensor
    weights: Tensor | None
    grad: Tensor
    grad_weights: Tensor | None
    for_edge: bool
    for_projection: bool

    def _reported(self) -> tuple[Tensor | None, Tensor | None]:
        """The weights and their gradient, if they have one."""
        is_read = self.forward.report != "none" and self.grad_weights is not None
        return (self.weights, self.grad_weights) if is_read else (None, None)

    def fill_on_cuda(self, gradients: Mapping[str, Tensor]) -> None:
        weights, grad_weights = self._reported()
        results = self.out, self.normalizers, weights
        pull_back_on_cuda(self.forward.cuda_operands(), results, self.grad, grad_weights, gradients)

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        call, (weights, grad_weights) = self.forward, self._reported()
        is_read = grad_weights is not None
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
