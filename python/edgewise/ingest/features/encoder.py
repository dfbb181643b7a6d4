"""Turning one file's columns into features."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from edgewise.ingest.features import scaling
from edgewise.ingest.features.blocks import Block
from edgewise.ingest.features.leaks import Target, label_columns
from edgewise.ingest.files import InputError, Matrix
from edgewise.store.folder import Array

_MOST_SHOWN = 12


def _listed(notes: list[str]) -> str:
    others = len(notes) - _MOST_SHOWN
    return ", ".join(notes[:_MOST_SHOWN]) + f" and {others:,} more" * (others > 0)


class Encoder:
    """All that it learns comes from the nodes that `is_past` marks."""

    def __init__(
        self, block: Block, is_past: Array, target: Target | None, dtype: np.dtype[np.floating]
    ) -> None:
        self.block, self._dtype = block, dtype
        past = np.flatnonzero(is_past[block.nodes])
        self.survey = scaling.survey(block, past)
        self.leaks = label_columns(block, self.survey, target) if target else []
        if self.leaks and block.is_chosen:
            raise InputError(
                f"{block.path}: {block.names[self.leaks[0]]} is the label in another form; "
                "take it out of --columns"
            )
        self.widths = np.ones(len(block.names), np.int64)
        self.widths[list(block.categories)] = [len(each) for each in block.categories.values()]
        self.widths[[*block.unused, *self.leaks]] = 0
        self._starts, self.width = self.widths.cumsum() - self.widths, int(self.widths.sum())
        self._texts = [column for column in block.categories if self.widths[column]]
        self._numbers = np.setdiff1d(np.flatnonzero(self.widths), self._texts, True)
        self._shifts = scaling.shifts_of(block, past, self.survey, dtype)
        self.row_of = np.full(len(is_past), -1, np.int32)
        self.row_of[block.nodes] = np.arange(len(block.nodes))

    def names(self) -> Iterator[str]:
        block = self.block
        for column in np.flatnonzero(self.widths).tolist():
            name = block.prefix + block.names[column]
            if column in block.categories:
                yield from (f"{name}={word}" for word in block.categories[column])
            else:
                yield name

    def _by_feature(self, by_column: Array, for_categories: float) -> Array:
        out = np.full(self.width, for_categories, np.float64)
        out[self._starts[self._numbers]] = by_column[self._numbers]
        return out

    def shifts(self) -> Array:
        return self._by_feature(self._shifts, 0)

    def statistics(self) -> Array:
        means, deviations = self.survey.statistics()
        return np.stack(
            [self._by_feature(means - self._shifts, 0), self._by_feature(deviations, 1)]
        )

    def _fills(self, is_sparse: bool) -> Array:
        """A node that has no list has no active features, and rare values stay rare."""
        is_zero = (self.survey.is_mostly_zero & is_sparse) | (self.block.kind == "lists")
        return np.where(is_zero, 0, self.survey.mean - self._shifts).astype(self._dtype)

    def fills(self, is_sparse: bool) -> Array:
        """What stands for a missing value."""
        return self._by_feature(self._fills(is_sparse), 0)

    def nonzeros_in_a_row(self) -> float:
        shares = self.survey.nonzeros / self.survey.given.clip(1)
        return float(shares[self._numbers].sum()) + len(self._texts)

    def _refuse(self, node: pa.Scalar, column: int, value: float) -> InputError:
        return InputError(
            f"{self.block.path}: feature {self.block.names[self._numbers[column]]} of node {node} "
            f"is {value}, which is not a finite {self._dtype}"
        )

    def _kept(self, rows: Matrix) -> Matrix:
        return rows if len(self._numbers) == rows.shape[1] else rows[:, self._numbers]

    def _of_sparse(self, rows: Array, ids: pa.LargeStringArray, fills: Array) -> Matrix:
        from scipy.sparse import csr_matrix

        present = np.flatnonzero(rows >= 0)
        given: csr_matrix = self._kept(self.block.rows[rows[present]])
        values = (given.data - self._shifts[self._numbers][given.indices]).astype(self._dtype)
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            row = present[given.indptr.searchsorted(bad[0], "right") - 1]
            raise self._refuse(ids[row], given.indices[bad[0]], given.data[bad[0]])
        ptr = given.indptr[np.concatenate([[0], (rows >= 0).cumsum()])]
        out = csr_matrix((values.astype(np.float32), given.indices, ptr), (len(rows), self.width))
        if len(present) == len(rows) or not fills.any():
            return out
        return out + csr_matrix(rows[:, None] < 0) @ csr_matrix(fills[None].astype(np.float32))

    def _of_dense(self, rows: Array, ids: pa.LargeStringArray, fills: Array) -> Array:
        cells, shifts = self.block.rows[rows], self._shifts[self._numbers]
        given = self._kept(cells)
        values = (given - shifts if shifts.any() else given).astype(self._dtype)
        is_missing = rows[:, None] < 0
        if self.block.kind == "table":
            is_missing = is_missing | np.isnan(given)
        if not (is_fine := np.isfinite(values) | is_missing).all():
            row, column = np.argwhere(~is_fine)[0]
            raise self._refuse(ids[row], column, given[row, column])
        if is_missing.any():
            np.copyto(values, fills, where=is_missing)
        if not self._texts:
            return values
        out = np.zeros((len(rows), self.width), self._dtype)
        out[:, self._starts[self._numbers]] = values
        for column in self._texts:
            active = np.flatnonzero((cells[:, column] >= 0) & (rows >= 0))
            out[active, self._starts[column] + cells[active, column].astype(np.int64)] = 1
        return out

    def rows(self, nodes: slice, ids: pa.LargeStringArray, is_sparse: bool) -> Matrix:
        """As they are stored, in a matrix of the block's own kind. `is_sparse` is the store."""
        encode = self._of_sparse if self.block.is_sparse else self._of_dense
        return encode(self.row_of[nodes], ids[nodes], self._fills(is_sparse)[self._numbers])

    def _about(self, column: int) -> str:
        block, name = self.block, self.block.names[column]
        if column in block.categories:
            return f"{name} ({self.widths[column]} categories)"
        missing = np.isnan(block.rows[:, column]).sum()
        return name + f" ({missing:,} missing)" * int(missing > 0)

    def describe(self) -> str:
        block, used = self.block, np.flatnonzero(self.widths).tolist()
        if block.kind == "lists":
            return f"lists of active ones, for {len(block.nodes):,} nodes"
        if block.kind == "array":
            return f"an array of {block.rows.dtype}"
        return _listed([self._about(c) if i < _MOST_SHOWN else "" for i, c in enumerate(used)])

    def remarks(self) -> Iterator[str]:
        block = self.block
        noun = "" if block.kind == "table" else "feature "
        if self.leaks:
            names = _listed([noun + block.names[column] for column in self.leaks])
            yield f"left out, as the label in another form: {names} of {block.path}"
        if shifted := np.flatnonzero(self._shifts * self.widths).tolist():
            names = _listed([f"{noun}{block.names[c]} - {self._shifts[c]:.17g}" for c in shifted])
            yield f"stored as {names}, since {self._dtype} would lose their differences"
