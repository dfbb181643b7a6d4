"""Reductions over groups of rows in plain torch ops, which the portable forms are made of."""

from math import inf

import torch
from torch import Tensor

from edgewise.dispatch import routes

_PAIRWISE = {"amin": torch.minimum, "amax": torch.maximum, "prod": torch.mul}


def along(vector: Tensor, dim: int, ndim: int) -> Tensor:
    """`vector` shaped to broadcast along `dim`."""
    return vector.reshape([vector.shape[0] if i == dim else 1 for i in range(ndim)])


def with_size(tensor: Tensor, dim: int, size: int) -> list[int]:
    shape = [*tensor.shape]
    shape[dim] = size
    return shape


def as_positions(order: Tensor) -> Tensor:
    """XLA aborts when a sort's own result is used as an index."""
    return order if order.is_cpu or order.is_cuda else order + 0


def _sorted(groups: Tensor, rows: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    order = as_positions(groups.argsort(stable=True))
    return groups.index_select(0, order), rows.index_select(dim, order)


def _joined(rows: Tensor, dim: int, starts: Tensor, counts: Tensor) -> Tensor:
    """The product of `counts` rows, but at most two, from each start."""
    last = rows.shape[dim] - 1
    left, right = (rows.index_select(dim, (starts + i).clamp(max=last)) for i in (0, 1))
    counts = along(counts, dim, rows.ndim)
    # Masked before the product too, where a gradient of 0 could meet an infinity.
    pairs = torch.where(counts > 1, left, 1) * torch.where(counts > 1, right, 1)
    return torch.where(counts == 1, left, pairs)


class Rows:
    """Rows along `dim`, each in one of `size` groups."""

    def __init__(self, index: Tensor, dim: int, size: int) -> None:
        self.index, self.dim, self.size = index.long(), dim, size

    def spread(self, values: Tensor) -> Tensor:
        return values.index_select(self.dim, self.index)

    def sum(self, src: Tensor) -> Tensor:
        return src.new_zeros(with_size(src, self.dim, self.size)).index_add(
            self.dim, self.index, src
        )

    def count(self, ndim: int) -> Tensor:
        ones = torch.ones_like(self.index)
        return along(ones.new_zeros(self.size).index_add(0, self.index, ones), self.dim, ndim)

    def fold(self, start: Tensor, src: Tensor, how: str) -> Tensor:
        """Each row of `start` combined with its group's rows, by amin, amax or prod."""
        if routes.has_scatter_reduce(src.device.type):
            index = along(self.index, self.dim, src.ndim).expand_as(src)
            return start.scatter_reduce(self.dim, index, src, how)
        # Sorted behind its start, each row takes in the run that ends 1, 2, 4, ... rows before it.
        groups = torch.cat([torch.arange(self.size, device=src.device), self.index])
        groups, rows = _sorted(groups, torch.cat([start, src], self.dim), self.dim)
        positions, step = torch.arange(groups.shape[0], device=src.device), 1
        while step <= src.shape[self.dim]:
            earlier = (positions - step).clamp(min=0)
            is_same = (groups.index_select(0, earlier) == groups) & (positions >= step)
            joined = _PAIRWISE[how](rows, rows.index_select(self.dim, earlier))
            rows, step = torch.where(along(is_same, self.dim, src.ndim), joined, rows), 2 * step
        sizes = Rows(self.index, 0, self.size).count(1) + 1
        return rows.index_select(self.dim, sizes.cumsum(0) - 1)

    def combine(self, src: Tensor, how: str, empty: int) -> Tensor:
        """The value alone: torch's derivatives are wrong at ties and zeros."""
        limits = None if src.is_floating_point() else torch.iinfo(src.dtype)
        least, greatest = (-inf, inf) if limits is None else (limits.min, limits.max)
        # XLA has no scatter_reduce that leaves its start out.
        identity = {"amin": greatest, "amax": least, "prod": 1}[how]
        start = src.new_full(with_size(src, self.dim, self.size), identity)
        return torch.where(self.count(src.ndim) > 0, self.fold(start, src.detach(), how), empty)

    def winners(self, src: Tensor, best: Tensor) -> Tensor:
        # A NaN made its group's result NaN, so it won.
        return (src == self.spread(best)) | src.isnan()

    def ties(self, winners: Tensor, dtype: torch.dtype) -> Tensor:
        return self.sum(winners.to(dtype)).clamp(min=1)

    def extreme(self, src: Tensor, reduce: str) -> Tensor:
        best = self.combine(src, f"a{reduce}", 0)
        if not src.is_floating_point():
            return best
        # The mean of the winners has the right derivative; taken about `best`, it is exact too.
        winners = self.winners(src, best)
        anchor = torch.where(best.isfinite(), best, 0)
        excess = torch.where(winners, src - self.spread(anchor), 0)
        return anchor + self.sum(excess) / self.ties(winners, src.dtype)

    def softmax(self, src: Tensor) -> Tensor:
        peak = self.combine(src, "amax", 0)
        exponentials = (src - self.spread(torch.where(peak == -inf, 0, peak))).exp()
        totals = self.sum(exponentials)
        return exponentials * self.spread(torch.where(totals == 0, 1, totals).reciprocal())

    def product(self, src: Tensor) -> Tensor:
        """A tree of plain products, whose derivatives divide by nothing, and so hold anywhere."""
        is_integer = not src.is_floating_point()
        # CUDA's own product is refused where determinism is asked for.
        if is_integer and not (src.is_cuda and torch.are_deterministic_algorithms_enabled()):
            return self.combine(src, "prod", 1)
        has_doubles = src.is_cpu or src.is_cuda
        if has_doubles and not is_integer and src.dtype != torch.float64:
            return self.product(src.double()).to(src.dtype)
        sizes = Rows(self.index, 0, self.size).count(1)
        levels = [_sorted(self.index, src, self.dim)[1]]
        starts = sizes.cumsum(0) - sizes
        # A group is halved until it has at most two rows, which `roots` finds among all the levels.
        roots, root_sizes, offset = starts, sizes, 0
        while (length := levels[-1].shape[self.dim]) > 2:
            halves = torch.where(sizes > 2, (sizes + 1) // 2, 0)
            ends, slots = halves.cumsum(0), torch.arange(2 * length // 3, device=src.device)
            owners = Rows(ends, 0, slots.shape[0] + 1).count(1).cumsum(0)[:-1]
            take = Rows(owners.clamp(max=self.size - 1), 0, self.size).spread
            skipped = 2 * (slots - take(ends - halves))
            counts = torch.where(owners < self.size, take(sizes) - skipped, 0)
            levels.append(_joined(levels[-1], self.dim, take(starts) + skipped, counts))
            sizes, starts, offset = halves, ends - halves, offset + length
            roots = torch.where(halves > 0, starts + offset, roots)
            root_sizes = torch.where(halves > 0, halves, root_sizes)
        pool = torch.cat([*levels, src.new_ones(with_size(src, self.dim, 1))], self.dim)
        return _joined(pool, self.dim, roots, root_sizes)

    def reduce(self, src: Tensor, reduce: str) -> Tensor:
        if reduce == "sum":
            return self.sum(src)
        if reduce == "mean":
            count = self.count(src.ndim).clamp(min=1)
            return self.sum(src).div(
                count, rounding_mode=None if src.is_floating_point() else "floor"
            )
        return self.product(src) if reduce == "mul" else self.extreme(src, reduce)
