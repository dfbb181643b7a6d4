"""A weighted sum over edges whose float64 weights may lie beyond the range of the float32 rows."""

from typing import Any

import torch
from torch import Tensor

from edgewise.ops.primitives.edges import EDGES, allocate_received, sddmm, spmm
from edgewise.ops.primitives.multilinear import multilinear


def _allocate(*args: Any) -> Tensor:
    edges, sources, targets, reverse, ndim, x, weight, out = args
    if weight is None:
        return x.new_empty((edges.shape[1], *x.shape[1:ndim]), dtype=torch.float64)
    rows = out if x is None else x
    return allocate_received(edges, sources, targets, reverse != (x is None), rows)


def _contract(*args: Any) -> Tensor:
    edges, sources, targets, reverse, ndim, x, weight, out = args
    graph = edges, sources, targets
    if weight is None:
        return sddmm(*graph, reverse, x.double(), out.double(), "dot", ndim, None, None)
    rows = out if x is None else x
    total = spmm(*graph, reverse != (x is None), rows.to(weight.dtype), weight, "sum", *[None] * 5)
    return total.to(rows.dtype)


def _fits_float32(weight: Tensor) -> bool:
    limits, sizes = torch.finfo(torch.float32), weight.abs()
    least, greatest = sizes.masked_fill_(sizes == 0, 1).aminmax()
    return limits.tiny <= least.item() and greatest.item() <= limits.max


def _native(*args: Any) -> Tensor:
    *others, weight, out = args
    is_narrowed = weight is not None and (weight.numel() == 0 or _fits_float32(weight))
    return _contract(*others, weight.float() if is_narrowed else weight, out)


# `weight` has `ndim` dimensions, and matches the first feature dimensions of x.
wide_sum = multilinear(
    "wide_sum",
    f"{EDGES}, int ndim",
    ("x", "weight", "out"),
    native=_native,
    allocate=_allocate,
    portable=_contract,
)
