"""Forms of farthest-point sampling and of voxel ids."""

import torch
from torch import Tensor

from edgewise.ops.sparse.offsets import counts_to_ptr
from edgewise.ops.spatial.downsampling import Numbers
from edgewise.ops.spatial.thinning import FarthestPoints
from edgewise.standins.gpu.accepting import are_floats, are_indices, hold, is_on_default_stream
from edgewise.standins.gpu.borrowing import borrowed
from edgewise.standins.gpu.clouds import prepared

_MOST_POINTS = 1 << 22  # The real kernels count their picks in float32.
_MOST_IDS = 2.0**62


def _counts(ratio: Tensor | float, sizes: Tensor) -> Tensor | None:
    """On the CPU, by the rule of our own `fps`."""
    if not (type(ratio) is float or (isinstance(ratio, Tensor) and ratio.is_floating_point())):
        return None
    ratios = torch.as_tensor(ratio, dtype=torch.float64, device="cpu").detach()
    if ratios.numel() != 1 and ratios.shape != sizes.shape:
        return None
    if not ((ratios > 0) & (ratios <= 1)).all():
        return None
    batch = torch.repeat_interleave(sizes)
    call = FarthestPoints("fps", batch, batch, ratios, None)
    return call._counts_by_ratio(ratios.flatten().expand(len(sizes)))


def fps(
    device: torch.device, x: Tensor, batch: Tensor | None, ratio: Tensor | float, is_random: bool
) -> Tensor | None:
    kernel = borrowed("fps", device)
    if (
        kernel is None
        or not is_on_default_stream(device)
        or not (clouds := prepared(device, (x, batch)))
    ):
        return None
    points, ptr = clouds.sets[0]
    sizes = ptr.cpu().diff()
    counts = _counts(ratio, sizes)
    if counts is None or sizes.max() > _MOST_POINTS:
        return None
    sizes, counts = sizes[sizes > 0], counts[sizes > 0]  # An empty cloud would get a pick.
    # One share that gives each cloud enough. The first picks do not depend on how many follow.
    share = ((counts - 0.5) / sizes).max().float()
    given = (sizes.float() * share).ceil().long()
    picked = kernel(points, counts_to_ptr(sizes).to(device), float(share), bool(is_random))
    if len(picked) != given.sum() or (given < counts).any():
        return None
    if not given.equal(counts):
        skipped = counts_to_ptr(given - counts)[:-1].repeat_interleave(counts)
        picked = picked[(torch.arange(len(skipped), device="cpu") + skipped).to(device)]
    # Once only coincident points are left, the kernel repeats a row.
    is_picked = torch.zeros(len(points), dtype=torch.bool, device=device).index_fill_(0, picked, 1)
    return picked if is_picked.sum() == len(picked) else None


def _by_axis(values: Numbers, pos: Tensor) -> Tensor | None:
    if not isinstance(values, Tensor):
        numbers = values if isinstance(values, (list, tuple)) else [values]
        if not all(type(number) in (int, float) for number in numbers):
            return None
        values = torch.tensor(numbers, dtype=pos.dtype, device="cpu")
    fits = values.dtype == pos.dtype and values.shape in ((1,), pos.shape[1:])
    return values.detach().to(pos.device).expand(pos.shape[1]) if fits else None


def voxel_grid(
    device: torch.device,
    pos: Tensor,
    sizes: Numbers,
    batch: Tensor | None,
    first: Numbers | None,
    last: Numbers | None,
) -> Tensor | None:
    """In plain torch ops, for points between `first` and `last`."""
    if not (are_floats(device, pos) and pos.ndim == 2):
        return None
    if batch is not None and not (are_indices(device, batch) and len(batch) == len(pos)):
        return None
    pos = pos.detach()
    least, greatest = pos.aminmax(dim=0)
    size = _by_axis(sizes, pos)
    start = least if first is None else _by_axis(first, pos)
    end = greatest if last is None else _by_axis(last, pos)
    if size is None or start is None or end is None:
        return None
    cells = ((end - start) / size).double().floor() + 1
    conditions = [((size > 0) & size.isfinite() & (start <= least) & (greatest <= end)).all()]
    if batch is None:
        conditions.append(cells.prod() < _MOST_IDS)
    else:
        conditions += [batch.min() >= 0, cells.prod() * (batch.max().double() + 1) < _MOST_IDS]
    if not hold(*conditions):
        return None
    strides = torch.cat([cells.new_ones(1), cells]).long().cumprod(0)
    ids = (((pos - start) / size).long() * strides[:-1]).sum(1)
    return ids if batch is None else ids + batch.long() * strides[-1]
