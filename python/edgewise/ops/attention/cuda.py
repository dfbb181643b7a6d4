"""Attention on the CUDA kernels. Edge features are projected first, by torch."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.cuda import SCORES, Argument, Segments, call, width_of
from edgewise.graph.edges import Edges
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.portable import edge_rows, pull_projection


class Operands(NamedTuple):
    edges: Edges
    query: Tensor
    key: Tensor
    value: Tensor
    edge: Tensor | None
    projection: Tensor | None
    vector: Tensor | None
    score: str
    factor: float
    dropout: float
    seed: Tensor | None
    report: str

    def described(self, incoming: Segments) -> Argument:
        key, value, edge = self.key, self.value, self.edge
        rows = None if edge is None else edge_rows(edge, self.projection, key)
        return (
            *(incoming, SCORES[self.score], value.shape[1], width_of(key), width_of(value)),
            *(self.query, key, value, rows, self.vector, self.factor),
            *(0.0 if self.seed is None else self.dropout, self.seed, self.report == "softmax"),
        )


def attend_on_cuda(
    given: Operands, out: Tensor, normalizers: Tensor, weights: Tensor | None
) -> None:
    described = given.described(cuda.incoming(given.edges))
    call("attention", out.device, described, (out, normalizers, weights))


def pull_back_on_cuda(
    given: Operands,
    results: tuple[Tensor, Tensor, Tensor | None],
    grad: Tensor,
    grad_weights: Tensor | None,
    gradients: Mapping[str, Tensor],
) -> None:
    (incoming, outgoing), grad_rows = cuda.both_ways(given.edges), gradients.get("edge")
    if given.projection is not None and ("edge" in gradients or "projection" in gradients):
        grad_rows = grad.new_empty(incoming.length, width_of(given.key))
    terms = None if given.vector is None else grad.new_empty(given.query.shape)
    outputs = gradients["query"], gradients["key"], gradients["value"], grad_rows, terms
    inputs = given.described(incoming), outgoing, results, grad, grad_weights
    call("attention_backward", grad.device, *inputs, outputs)
    if terms is not None:
        torch.sum(terms, 0, keepdim=True, out=gradients["vector"])
    if given.edge is not None and given.projection is not None and grad_rows is not None:
        pull_projection(given.edge, given.projection, grad_rows, gradients)
