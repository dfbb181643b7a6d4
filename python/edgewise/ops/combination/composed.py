"""A combination, one op at a time."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.ops.combination.terms import Combination, Neighbours, Term
from edgewise.ops.dropout.rows import dropped_rows
from edgewise.ops.indexing.rows import TakeRows
from edgewise.ops.spmm.primitives import Spmm


def aggregated(neighbours: Neighbours, x: Tensor) -> Tensor:
    edges, how, weight, source_scale, target_scale = neighbours
    return Spmm(edges, x, weight, how, source_scale, target_scale).run()


def value_of(term: Term, count: int) -> Tensor:
    x, matrix, neighbours, places, maps_first = term
    if neighbours is None:
        x = x[:count] if places is None else TakeRows(x, places).run()
    elif matrix is not None and maps_first:
        return aggregated(neighbours, functional.linear(x, matrix))
    else:
        x = aggregated(neighbours, x)
    return x if matrix is None else functional.linear(x, matrix)


def summed(call: Combination) -> Tensor:
    """The terms and the bias, as a new tensor."""
    out = reduce(torch.add, [value_of(term, call.num_rows) for term in call.terms])
    return (
        out.clone(memory_format=torch.contiguous_format) if call.bias is None else out + call.bias
    )


def finished(call: Combination, out: Tensor) -> Tensor:
    if call.activation == "relu":
        out = out.relu().clone()
    elif call.activation != "none":
        out = getattr(functional, call.activation)(out, call.slope)
    if call.drops is not None:
        out = dropped_rows(out, *call.drops)
    return out if call.residual is None else out + value_of(call.residual, call.num_rows)


def composed(call: Combination) -> Tensor:
    return finished(call, summed(call))
