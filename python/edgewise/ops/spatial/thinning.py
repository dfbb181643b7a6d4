"""Ops that pick or pool points, or nodes."""

from typing import Annotated

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import check_bounds
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.ops.sparse.pattern import Pattern, for_each_row
from edgewise.ops.spatial.searches import cloud_count

_Bits = Annotated[int, "int {}=53"]  # Programs exported without them mean float64.


class FarthestPoints(HostOp[Tensor], name="farthest_points"):
    x: Tensor
    batch: Tensor | None
    amounts: Tensor  # ratios if they are floats, and otherwise counts
    seed: Tensor | None

    def allocate(self) -> Tensor:
        return integers(unknown_size())

    def _counts_by_ratio(self, ratio: Tensor) -> Tensor:
        """Rounded up, unless only the ratio's own rounding keeps the product from being whole."""
        if self.batch is None:
            sizes = torch.tensor([len(self.x)], device="cpu")
        else:
            check_bounds("fps", "batch", self.batch, len(ratio))
            sizes = torch.bincount(self.batch, minlength=len(ratio))
        if not ((ratio >= 0) & (ratio <= 1)).all():
            raise ValueError(f"fps: ratio is {ratio.unique().tolist()}, but it must lie in [0, 1]")
        exact = ratio.double() * sizes
        # A Python float may have come from a float32.
        is_narrow = ratio.float() == ratio
        whole = exact.round()
        is_whole = (exact - whole).abs() <= exact * torch.where(is_narrow, 2.0**-23, 2.0**-50)
        return torch.where(is_whole, whole, exact.ceil()).long()

    def native(self) -> Tensor:
        amounts, clouds = self.amounts, cloud_count(self.batch)
        if amounts.numel() == 1:
            amounts = amounts.reshape(1).expand(clouds)
        elif amounts.ndim != 1 or len(amounts) < clouds or self.batch is None:
            raise ValueError(
                f"fps: there are {clouds} clouds, but {amounts.numel()} ratios or counts"
            )
        counts = self._counts_by_ratio(amounts) if amounts.is_floating_point() else amounts.long()
        seed = None if self.seed is None else int(self.seed)
        (picked,) = _native.farthest_points(self.x, self.batch, counts, seed)
        return picked


class VoxelIds(HostOp[Tensor], name="voxel_ids"):
    x: Tensor
    batch: Tensor | None
    size: Tensor
    start: Tensor | None
    end: Tensor | None
    difference_bits: _Bits = 53
    quotient_bits: _Bits = 53

    def allocate(self) -> Tensor:
        return integers(self.x.shape[0])

    def _by_axis(self, values: Tensor) -> Tensor:
        return (
            values.reshape(1).expand(self.x.shape[1]) if values.numel() == 1 else values
        ).double()

    def native(self) -> Tensor:
        start, end = (None if v is None else self._by_axis(v) for v in (self.start, self.end))
        bits = self.difference_bits, self.quotient_bits
        (cells,) = _native.voxel_ids(
            self.x, self.batch, self._by_axis(self.size), start, end, *bits
        )
        return cells


class MatchGreedily(HostOp[Tensor], name="match_greedily"):
    pattern: Pattern
    weights: Tensor | None
    seed: Tensor

    def allocate(self) -> Tensor:
        return for_each_row(self.pattern)

    def native(self) -> Tensor:
        (labels,) = _native.match_greedily(self.pattern, self.weights, int(self.seed))
        return labels
