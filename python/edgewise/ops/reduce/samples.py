"""Samples of the public reductions."""

import torch
from torch import Tensor

from edgewise.dispatch.samples import INDEX, PTR, ROWS, TARGETS, add_sample, constant
from edgewise.ops.reduce.scatter import REDUCTIONS, gather, scatter, segment
from edgewise.ops.reduce.softmax import log_softmax, softmax

ELEMENTWISE = constant([3, 0], [0, 3], [3, 0], [1, 1], [0, 3], [3, 0], [0, 3])


def _finite(out: Tensor) -> Tensor:
    return torch.where(out.isinf(), 0, out)  # An empty group's logsumexp is -inf.


def _add_reduction(how: str) -> None:
    add_sample(f"scatter/{how}", lambda i, x: _finite(scatter(x, i, 1, 5, how)), INDEX, (2, 7, 2))
    add_sample(f"segment/{how}", lambda ptr, x: _finite(segment(x, ptr, how)), PTR, ROWS)


for _how in REDUCTIONS:
    _add_reduction(_how)
add_sample("scatter/elementwise", lambda i, x: scatter(x, i, 0, 4, "mean"), ELEMENTWISE, ROWS)
add_sample("scatter/argmax", lambda i, x: scatter(x, i, 0, 5, "max", return_arg=True), INDEX, ROWS)
add_sample("segment/argmin", lambda ptr, x: segment(x, ptr, "min", return_arg=True), PTR, ROWS)
add_sample("gather/index", lambda index, x: gather(x, index), INDEX, TARGETS)
add_sample("gather/ptr", lambda ptr, x: gather(x, ptr=ptr, dim_size=8), PTR, TARGETS)
add_sample("softmax/index", lambda index, x: softmax(x, index, num_nodes=4), INDEX, ROWS)
add_sample("softmax/ptr", lambda ptr, x: softmax(x, ptr=ptr), PTR, ROWS)
add_sample("softmax/log", lambda index, x: log_softmax(x, index, num_nodes=4), INDEX, ROWS)
