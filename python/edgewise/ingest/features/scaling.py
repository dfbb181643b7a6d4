"""How each column is scaled. That depends on its numbers alone, whatever file they came from."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgewise.ingest.features.blocks import Block
from edgewise.store.folder import Array

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_LARGEST_EXACT = 2.0**24  # among whole numbers in float32
_NARROW_RANGE = 2.0**-10  # relative to the values, where float32 has under 2 ** 14 steps


class Survey(NamedTuple):
    """For each column, of the values that are not missing."""

    given: Array
    nonzeros: Array
    ones: Array
    mean: Array
    squares: Array  # of the distances from the mean, summed
    least: Array
    most: Array

    @property
    def is_mostly_zero(self) -> Array:
        return 2 * self.nonzeros < self.given

    def is_far(self, slack: float) -> Array:
        """Whether the values lie so close together, for their size, that rounding may matter."""
        size = np.maximum(abs(self.least), abs(self.most))
        share = np.where(size > _LARGEST_EXACT / slack, 1 / 2, _NARROW_RANGE * slack)
        return self.most - self.least < share * size

    def statistics(self) -> tuple[Array, Array]:
        """What to subtract, and to divide by. Standardising would blow a rare word up."""
        is_centred = ~self.is_mostly_zero & (self.ones < self.nonzeros)
        squares = np.where(is_centred, self.squares, self.squares + self.given * self.mean**2)
        scale = np.sqrt(squares / np.where(is_centred, self.given, self.nonzeros).clip(1))
        is_flat = (is_centred & (self.least == self.most)) | (scale < np.finfo(np.float32).tiny)
        return np.where(is_centred, self.mean, 0), np.where(is_flat, 1, scale)


def _of_sparse(block: Block, rows: Array) -> Survey:
    matrix: csr_matrix = block.rows if len(rows) == len(block.nodes) else block.rows[rows]
    columns, values, width = matrix.indices, matrix.data.astype(np.float64), len(block.names)
    nonzeros = np.bincount(columns, minlength=width)
    mean = np.bincount(columns, values, width) / max(1, len(rows))
    of_zeros = (len(rows) - nonzeros) * mean**2
    squares = of_zeros + np.bincount(columns, (values - mean[columns]) ** 2, width)
    least = np.where((nonzeros == len(rows)) & (nonzeros > 0), np.inf, 0)
    most = -least
    np.minimum.at(least, columns, values)
    np.maximum.at(most, columns, values)
    ones = np.bincount(columns[values == 1], minlength=width)
    return Survey(np.full(width, len(rows)), nonzeros, ones, mean, squares, least, most)


def _of_dense(block: Block, rows: Array) -> Survey:
    count, nonzeros, ones, mean, squares = np.zeros((5, len(block.names)))
    least, most = np.full((2, len(block.names)), np.nan)
    for part in block.chunks(len(rows)):
        values = block.rows[rows[part]].astype(np.float64, copy=False)
        least, most = np.fmin(least, np.fmin.reduce(values)), np.fmax(most, np.fmax.reduce(values))
        is_missing = np.isnan(values)
        values[is_missing] = 0
        given = len(values) - is_missing.sum(0, np.int32)
        nonzeros += (values != 0).sum(0, np.int32)
        ones += (values == 1).sum(0, np.int32)
        own_mean = values.sum(0) / given.clip(1)
        values -= own_mean
        values[is_missing] = 0
        # Chan's update, which is exact far from zero too.
        step, share = own_mean - mean, given / (count + given).clip(1)
        squares += np.einsum("ij,ij->j", values, values) + step**2 * count * share
        mean += step * share
        count += given
    return Survey(count, nonzeros, ones, mean, squares, np.nan_to_num(least), np.nan_to_num(most))


def survey(block: Block, rows: Array) -> Survey:
    return (_of_sparse if block.is_sparse else _of_dense)(block, rows)


def shifts_of(block: Block, rows: Array, found: Survey, dtype: np.dtype[np.floating]) -> Array:
    """What to take from each column, such as one of timestamps, before it is rounded."""
    shifts, far = np.zeros(len(block.names)), np.flatnonzero(found.is_far(1))
    for column, values in zip(far, block.columns(rows, far), strict=True):
        is_constant = found.least[column] == found.most[column]
        if (abs(values.astype(dtype) - values) > 0).any() and not is_constant:
            shifts[column] = found.least[column]
    return shifts
