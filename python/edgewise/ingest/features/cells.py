"""A store's columns, read back as they were in its files."""

import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from edgewise.ingest.features.blocks import as_dense
from edgewise.ingest.features.matching import Field
from edgewise.ingest.files import InputError, Matrix, row_ranges
from edgewise.ingest.nodes.columns import BOOLEANS, MOST_SPELLINGS, folded
from edgewise.ingest.tables import numbers
from edgewise.store.folder import Array
from edgewise.store.rows import Rows, SparseRows
from edgewise.store.store import Store

# From some nodes' stored rows and their numbers, to a value for each.
Reader = Callable[[Matrix, Array], Array]


class Words(NamedTuple):
    words: Sequence[str]
    codes: Reader  # -1 for none


def as_matrix(rows: Rows | None, count: int) -> Matrix:
    if not isinstance(rows, SparseRows):
        return np.empty((count, 0), np.float32) if rows is None else rows.numpy()
    from scipy.sparse import csr_matrix

    ptr, columns, _ = rows.pattern
    return csr_matrix((rows.values.numpy(), columns.numpy(), ptr.numpy()), rows.shape).tocsc()


def _parsed(words: Sequence[str]) -> numbers.Parsed:
    plain = [str(BOOLEANS.get(word, word)) for word in folded(list(words))]
    return numbers.parse(pa.array(plain, pa.string()), ".")


class Cells:
    def __init__(self, store: Store) -> None:
        self._store, self._arrays = store, store._arrays

    @cached_property
    def _words(self) -> list[list[str]]:
        return json.loads(self._arrays["aside_words"].tobytes())

    @cached_property
    def held(self) -> tuple[Matrix, Array]:
        """All its rows, and whose they are."""
        nodes = np.arange(self._store.num_nodes)
        if (rows := self._arrays.get("feature_rows")) is not None:
            nodes = nodes[rows >= 0][rows[rows >= 0].argsort()]
        return as_matrix(self._store._features(), len(nodes)), nodes

    def is_missing(self, mask: int, nodes: Array) -> Array:
        return self._arrays["aside_missing"][mask][nodes >> 3] >> (nodes & 7) & 1 > 0

    def words(self, field: Field) -> Words | None:
        if (row := field.origin.get("words")) is not None:
            return Words(self._words[row], lambda _, nodes: self._arrays["aside_codes"][row][nodes])
        if field.origin["kind"] != "category":
            return None
        if field.place is None:
            raise InputError(
                f"{self._store.path}: {field.name} has over {MOST_SPELLINGS:,} different words, "
                "unlike what the model was trained with"
            )
        own = slice(field.place, field.place + len(field.categories))
        weights = np.arange(1, len(field.categories) + 1, dtype=np.float32)
        return Words(field.categories, lambda x, _: (x[:, own] @ weights).astype(np.int64) - 1)

    def numbers(self, field: Field) -> Reader:
        """NaN where there was none."""
        if (row := field.aside) is not None:
            return lambda _, nodes: self._arrays["aside_numbers"][row][nodes]
        if field.origin["kind"] == "category" and (found := self.words(field)):
            values, is_word = _parsed(found.words)
            if is_word.any():
                raise InputError(
                    f"{self._store.path}: {field.name} has {found.words[int(is_word.argmax())]!r}, "
                    "but the model was trained with numbers there"
                )
            values = np.append(values, np.nan)
            return lambda x, nodes: values[found.codes(x, nodes)]

        place = field.place
        assert place is not None

        def read(x: Matrix, nodes: Array) -> Array:
            values = as_dense(x[:, [place]])[:, 0].astype(np.float64)
            if (mask := field.origin.get("missing")) is not None:
                values[self.is_missing(mask, nodes)] = np.nan
            return values

        return read

    def numbers_as_words(self, field: Field, categories: Sequence[str]) -> Words:
        """Each number is spelled as the shortest of these that has its value."""
        read, encoding = self.numbers(field), self._store._manifest.get("encoding")
        stored = encoding["dtype"] if encoding else self._arrays["features"].dtype
        dtype = np.dtype(stored if field.aside is None else np.float64)
        ordered = sorted(categories, key=len, reverse=True)
        exact = dict(zip(_parsed(ordered).values.tolist(), ordered, strict=True))
        with np.errstate(over="ignore"):
            rounded = np.array(list(exact)).astype(dtype).astype(np.float64)
        spellings = dict(zip(rounded.tolist(), exact.values(), strict=True))
        distinct = np.unique(read(*self.held))
        distinct = distinct[~np.isnan(distinct)]
        if np.isin(rounded, distinct).sum() > np.isin(distinct, rounded).sum():
            raise InputError(
                f"{self._store.path}: {field.name} was rounded, but the model was trained with "
                f"categories there; import it with --categorical {field.name}"
            )

        def codes(x: Matrix, nodes: Array) -> Array:
            values = read(x, nodes)
            return np.where(np.isnan(values), -1, distinct.searchsorted(values))

        return Words([spellings.get(value, f"{value:.9g}") for value in distinct.tolist()], codes)


def holds_lists(store: Store) -> bool:
    """Version 1 does not say, but it stored them so."""
    rows = store._arrays.get("features")
    if rows is None or rows.dtype != np.float16 or "feature_statistics" in store._arrays:
        return False
    return all(np.isin(rows[part], (0, 1)).all() for part in row_ranges(*rows.shape))
