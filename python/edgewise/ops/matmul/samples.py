"""Samples of the public typed products."""

from edgewise.dispatch.samples import PTR, ROWS, add_sample
from edgewise.ops.matmul.functions import segment_matmul

add_sample(
    "segment_matmul/bias",
    lambda ptr, x, w, b: segment_matmul(x, ptr, w, b),
    PTR,
    ROWS,
    (4, 2, 3),
    (4, 3),
)
