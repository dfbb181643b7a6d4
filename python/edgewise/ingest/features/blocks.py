"""The columns of one file, which are to become features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edgewise.ingest.files import InputError, Matrix, row_ranges
from edgewise.store.folder import Array

MOST_FEATURES = 1 << 22
_CACHED = 32  # Chunks that many times smaller than usual stay in the processor's cache.


class Spelled(NamedTuple):
    words: list[str]
    codes: Array  # for each row: a place in `words`, or -1


@dataclass(frozen=True, eq=False)
class Block:
    """Row i is that of `nodes[i]`. In a table NaN is missing, and a category is its code or -1."""

    path: Path
    kind: Literal["table", "array", "lists"]
    names: Sequence[str]
    nodes: Array
    rows: Matrix  # If sparse it is CSR, with no repeats and no zeros.
    categories: Mapping[int, list[str]] = field(default_factory=dict)
    spellings: Mapping[int, Spelled] = field(default_factory=dict)  # of numbers such as 7%
    unused: frozenset[int] = frozenset()
    free_text: Sequence[str] = ()  # columns with too many words to remember
    is_chosen: bool = False  # by --columns
    end: int = 0  # the kind of node
    prefix: str = ""  # of its features' names

    @property
    def is_narrow(self) -> bool:
        """Whether it is exact in float16."""
        return self.rows.dtype in (np.float16, np.bool_, np.int8, np.uint8)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.rows, np.ndarray)

    def chunks(self, count: int) -> Iterator[slice]:
        """Of that many of its dense rows."""
        return row_ranges(count, _CACHED * len(self.names))

    def columns(self, rows: Array, columns: Array) -> Iterator[Array]:
        """Each of these, in float64."""
        for group in row_ranges(len(columns), len(rows)):
            if self.is_sparse:
                values = as_dense(self.rows[:, columns[group]][rows])
            else:
                values = self.rows[np.ix_(rows, columns[group])]
            yield from np.array(values.T, np.float64, order="C")


def as_dense(rows: Matrix) -> Array:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def check_width(path: Path, width: int) -> None:
    if width > MOST_FEATURES:
        raise InputError(f"{path} gives {width:,} features, but the limit is {MOST_FEATURES:,}")
