"""Reductions composed of the primitive ones. Each takes float32 or float64 rows."""

from math import inf

import torch
from torch import Tensor

from edgewise.ops.reduce.grouping import Grouping


def variance_of(squares: Tensor, counts: Tensor, correction: float) -> Tensor:
    freedom = counts - correction
    return squares / torch.where(freedom > 0, freedom, inf)


def root_of(variance: Tensor) -> Tensor:
    # The square root's slope is infinite at 0, where 0 is a subgradient.
    is_flat = variance == 0
    return torch.where(is_flat, 0, torch.where(is_flat, 1, variance).sqrt())


def std(rows: Tensor, grouping: Grouping, correction: float) -> Tensor:
    # Two passes: the mean of squares less the squared mean would cancel far from the origin.
    centred = grouping.fill_ungrouped(rows - grouping.spread(grouping.reduce(rows, "mean")), 0)
    squares = grouping.reduce(centred * centred, "sum")
    return root_of(variance_of(squares, grouping.sizes(rows.ndim).to(rows.dtype), correction))


def shifted_totals(rows: Tensor, grouping: Grouping) -> tuple[Tensor, Tensor, Tensor]:
    """Each group's peak, the rows less their peak, and each group's sum of their exponentials."""
    peak = grouping.reduce(rows.detach(), "max")
    peak = torch.where(peak.isinf(), 0, peak)
    shifted = grouping.fill_ungrouped(rows - grouping.spread(peak), -inf)
    return peak, shifted, grouping.reduce(shifted.exp(), "sum")


def nonzero(totals: Tensor) -> Tensor:
    """Totals that are safe to divide by: only a group of nothing, or of -inf, sums to 0."""
    return torch.where(totals == 0, 1, totals)


def logsumexp(rows: Tensor, grouping: Grouping) -> Tensor:
    peak, _, totals = shifted_totals(rows, grouping)
    return torch.where(totals == 0, -inf, nonzero(totals).log() + peak)
