"""Whether W(a ± b) may be computed as Wa ± Wb.

Its error then grows with a and b, however small their difference is. That would ruin the offsets
between points that lie far from the origin.
"""

import torch
from torch import Tensor

from edgewise.fusion.messages.terms import Opaque, Parts, Softmax, Standardized
from edgewise.ops.messages.fused import fused
from edgewise.ops.messages.passes import Output, Pass
from edgewise.ops.messages.terms import Folded, Term, binary, constant, in_order, unary

_MOST_LOSS = 16  # by which the bound on the rounding error may grow
_SAMPLED_EDGES = 1024


def _weights_of(matrix: Tensor) -> Tensor:
    return matrix.detach().abs().sum(0)


def is_outweighed(matrix: Tensor, beside: Tensor) -> bool:
    """Whether the same map errs about as much anyway, since it applies `beside` to a or b."""
    return bool((_weights_of(matrix) <= _MOST_LOSS * _weights_of(beside)).all())


@torch.no_grad()
def loses_little(name: str, left: Term, right: Term, matrix: Tensor, num_edges: int) -> bool:
    """It looks at every edge. One may cancel if most have results as large as its operands."""
    if any(
        type(term) in (Opaque, Parts, Softmax, Standardized) for term in in_order([left, right])
    ):
        return False
    weights = constant(_weights_of(matrix))
    apart = binary("add", unary("abs", left), unary("abs", right))
    sizes = (
        Folded((binary("mul", each, weights),), 1, "sum")
        for each in (apart, unary("abs", binary(name, left, right)))
    )
    before, after = fused(Pass(num_edges, tuple([Output(size, "each") for size in sizes])))
    typical = after[:: 1 + num_edges // _SAMPLED_EDGES].median()
    return bool((before <= _MOST_LOSS * after.maximum(typical)).all())
