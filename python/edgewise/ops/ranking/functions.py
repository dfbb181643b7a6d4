"""Plain functions on CPU tensors. A pattern's columns ascend in each row, and a repeat counts once.

A row's *strangers* are the nodes that are neither in that row of `known` nor the row's own number.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.ops.sparse.pattern import Pattern

# A tile of scores is still in the cache when it is read.
_TILE_SCORES = 1 << 20
_TILE_COLUMNS = 4096


class Rankings(NamedTuple):
    """Best first. Where a row has too few candidates, it ends in nodes of -1 and scores of -inf."""

    nodes: Tensor
    scores: Tensor


def draw_false_ends(known: Pattern, rows: Tensor, count: int, among: range, seed: int) -> Tensor:
    """[len(rows), count] strangers in `among`, uniform and independent; -1 where there is none."""
    ends = torch.empty(len(rows), count, dtype=torch.int64, device="cpu")
    _native.draw_false_ends(known, rows, among.start, among.stop, seed % (1 << 64), ends)
    return ends


def common_neighbours(
    of_sources: Pattern, of_targets: Pattern, sources: Tensor, targets: Tensor
) -> Tensor:
    """For sources [M] and targets [M, K], the columns that their rows share. -1 shares none."""
    counts = torch.empty(targets.shape, dtype=torch.int64, device="cpu")
    _native.count_common_neighbours(of_sources, of_targets, sources, targets, counts)
    return counts


def best_strangers(
    known: Pattern, rows: Tensor, count: int, among: range, left: Tensor, right: Tensor
) -> Rankings:
    """The `count` strangers in `among` that score highest in each row of `left @ right.T`.

    `left` has a vector for each of `rows`, and `right` for each of `among`. Ties go to the lower
    node, and a score of NaN or -inf is no candidate.
    """
    if (len(left), len(right)) != (len(rows), len(among)):
        raise ValueError(
            f"best_strangers: expected {len(rows)} and {len(among)} vectors, "
            f"not {len(left)} and {len(right)}"
        )
    left, right = left.detach().float(), right.detach().float()
    nodes = torch.full((len(rows), count), -1, device="cpu")
    scores = left.new_full((len(rows), count), -torch.inf)
    # Each tile sorts the rankings again, so long ones take wide tiles.
    width = max(1, min(len(among), max(_TILE_COLUMNS, 64 * count)))
    height = max(16, _TILE_SCORES // width)
    buffer = left.new_empty(min(height, len(rows)) * width)
    for top in range(0, len(rows), height):
        block = slice(top, top + height)
        vectors, of_block, best = left[block], rows[block], (nodes[block], scores[block])
        for start in range(0, len(among), width):
            columns = among[start : start + width]
            tile = buffer[: len(vectors) * len(columns)].view(len(vectors), len(columns))
            torch.mm(vectors, right[start : start + width].T, out=tile)
            _native.rank_strangers(known, of_block, columns.start, columns.stop, tile, *best)
    return Rankings(nodes, scores)
