"""Points as the real kernels take them."""

from math import frexp, ldexp
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.standins.gpu import structure
from edgewise.standins.gpu.accepting import are_floats, are_indices, ascends

# The kernels take no squared distance beyond 5e4, and squares must not underflow.
_WIDEST, _RANGE = 100.0, 1e100
_MOST_CLOUDS = 1 << 20


class Cloud(NamedTuple):
    points: Tensor  # [n, dimensions] in float64, so that no rounding decides a neighbour
    ptr: Tensor


class Clouds(NamedTuple):
    sets: list[Cloud]
    scale: float  # a power of two, by which all points were multiplied


def expanded(device: torch.device, ptr: Tensor, points: Tensor, op: str) -> Tensor | None:
    return structure.ptr2ind(device, ptr, len(points)) if points.device == device else None


def _is_cloud(device: torch.device, x: Tensor, batch: Tensor | None) -> bool:
    if not (are_floats(device, x) and x.ndim <= 2):
        return False
    return batch is None or (are_indices(device, batch) and len(batch) == len(x))


def _summary(x: Tensor, batch: Tensor | None, cosine: bool) -> Tensor:
    """The largest magnitude, the last cloud, and whether nothing else is amiss."""
    magnitudes = x.abs().amax(1)
    largest = magnitudes.amax()
    is_fit = magnitudes.amin() > largest / _RANGE if cosine else largest >= 0
    if batch is None:
        return torch.stack([largest, torch.zeros_like(largest), is_fit])
    return torch.stack([largest, batch[-1], is_fit & ascends(batch) & (batch[0] >= 0)])


def prepared(
    device: torch.device, *given: tuple[Tensor, Tensor | None], cosine: bool = False
) -> Clouds | None:
    """Finite points with a sorted batch, and no zero vector under `cosine`. It waits once."""
    if not all(_is_cloud(device, *each) for each in given):
        return None
    if len({batch is None for _, batch in given}) > 1:
        return None
    is_one = all(x is given[0][0] and batch is given[0][1] for x, batch in given)
    sets = [(x.detach().double().reshape(len(x), -1), b) for x, b in given[: 1 if is_one else None]]
    dimensions = sets[0][0].shape[1]
    if any(x.shape[1] != dimensions for x, _ in sets):
        return None
    summaries = torch.stack([_summary(*each, cosine) for each in sets]).tolist()
    if not all(is_fit and 1 / _RANGE < largest < _RANGE for largest, _, is_fit in summaries):
        return None
    largest, last, _ = map(max, zip(*summaries, strict=True))
    if last >= _MOST_CLOUDS:
        return None
    scale = ldexp(1, -max(frexp(2 * largest * dimensions**0.5 / _WIDEST)[1], 0))
    found = [
        Cloud(
            (x if scale == 1 else x * scale).contiguous(),
            torch.arange(2, device=device) * len(x)
            if batch is None
            else structure.ptr_of(batch, int(last) + 1),
        )
        for x, batch in sets
    ]
    return Clouds(found * len(given) if is_one else found, scale)
