"""A table of nodes. It is read twice: to learn its ids and columns, and then to encode them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgewise.ingest.columns import Column, split_of
from edgewise.ingest.features import Block, Part, Statistics
from edgewise.ingest.files import InputError, Scratch, row_ranges
from edgewise.ingest.names import Names
from edgewise.ingest.options import Options
from edgewise.ingest.tables import Chunk, Table, open_table, simplified
from edgewise.store.folder import Array
from edgewise.store.splits import UNUSED

_IDS = ("id", "nodeid", "node", "vertex", "vertexid")
_TOTALS = ("total", "totals", "grandtotal", "sum")
_MOST_CATEGORIES = 256
MOST_CLASSES = 10_000


class Labels(NamedTuple):
    """Numbers with NaN for none, or else codes with -1 and their classes."""

    values: Array
    classes: list[str] | None


class Totals(NamedTuple):
    """A last row that may be no node."""

    node: int
    where: str


def _id_column(table: Table, wanted: str | None) -> int:
    found = table.column(wanted) if wanted else table.find(*_IDS)
    if found is None and table.has_header and not table.given_names[0]:
        raise InputError(
            f"{table.path}: the first column has no name; say with --id which has the ids"
        )
    return found or 0


class NodeTable:
    """`describes_nodes` is false for a table of features that comes beside another."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: Options,
        scratch: Scratch,
        names: Names,
        describes_nodes: bool,
    ) -> None:
        asked = options.id, options.label, options.split, *(options.columns or ())
        wanted = (simplified(name) for name in asked if name and not name.isdecimal())
        known = {*_IDS, "name", *wanted}

        def recognizes(cells: Sequence[str]) -> bool:
            return not known.isdisjoint(map(simplified, cells))

        self._table = table = open_table(paths, options, scratch, recognizes, "--node-header")
        self.path = path = table.path
        self._names, self._id = names, _id_column(table, options.id)
        self.label: Column | None = None
        self.totals: Totals | None = None
        self._split, forced = None, []
        if describes_nodes:
            forced = [table.column(name) for name in options.categorical]
            self._split = table.column(options.split) if options.split else table.find("split")
            if options.label:
                number = table.column(options.label)
                self.label = Column(number, table.names[number], MOST_CLASSES, number in forced)
        label = self.label.number if self.label else None
        chosen = [i for i, name in enumerate(table.given_names) if name or not table.has_header]
        self._is_explicit = describes_nodes and options.columns is not None
        if self._is_explicit:
            chosen = [table.column(name) for name in options.columns or ()]
        elif describes_nodes and options.features and options.nodes:
            chosen = forced
        if label == self._id or (self._is_explicit and label in chosen):
            raise InputError(f"{path}: the label cannot be the id or a feature too")
        self._columns = [
            Column(i, table.names[i], _MOST_CATEGORIES, i in forced)
            for i in chosen
            if i not in (self._id, self._split, label)
        ]
        self._learn(grows=describes_nodes)

    def _chunks(self, columns: Sequence[int], grows: bool = False) -> Iterator[tuple[Chunk, Array]]:
        for chunk in self._table.chunks([self._id, *columns]):
            yield chunk, self._names.encode(chunk.text(self._id), grows)

    def _learn(self, grows: bool) -> None:
        columns = [*self._columns, *filter(None, [self.label])]
        is_seen = np.zeros(len(self._names), bool)
        for chunk, nodes in self._chunks([column.number for column in columns], grows):
            chunk.refuse(nodes < 0, self._id, "which is no node's id")
            is_seen = np.pad(is_seen, (0, len(self._names) - len(is_seen)))
            is_repeat = np.ones(len(nodes), bool)
            is_repeat[np.unique(nodes, return_index=True)[1]] = False
            chunk.refuse(is_repeat | is_seen[nodes], self._id, "which an earlier row has too")
            is_seen[nodes] = True
            for column in columns:
                column.see(chunk)
            if len(nodes) and simplified(chunk.text(self._id)[-1].as_py()) in _TOTALS:
                self.totals = Totals(int(nodes[-1]), chunk.where(len(nodes) - 1))
        self.rows = int(is_seen.sum())

    def _usable(self) -> list[Column]:
        usable = [c for c in self._columns if c.is_numeric() or c.categories()]
        if self._is_explicit and (left := [c.name for c in self._columns if c not in usable]):
            raise InputError(
                f"{self.path}: {left[0]} is empty, or has over {_MOST_CATEGORIES} categories"
            )
        return usable

    def describe(self) -> str:
        table, usable = self._table, self._usable()
        notes = [f"{self.rows:,} rows, by {table.names[self._id]}"]
        if self._split is not None:
            notes.append(f"split by {table.names[self._split]}")
        used = [self._id, self._split, *(c.number for c in filter(None, [*usable, self.label]))]
        if unused := [name for i, name in enumerate(table.names) if i not in used]:
            notes.append(f"not using {', '.join(unused)}")
        return "; ".join(notes + table.notes)

    def features(self) -> Block | None:
        columns = self._usable()
        if not columns:
            return None
        means: list[float] = []
        deviations: list[float] = []
        names, notes = [], []
        for column in columns:
            if column.is_numeric():
                names.append(column.name)
                notes.append(column.name + f" ({column.missing:,} missing)" * (column.missing > 0))
            else:
                names += [f"{column.name}={value}" for value in column.categories() or ()]
                notes.append(f"{column.name} ({len(column.categories() or ())} categories)")
            means += [column.mean if column.is_numeric() else 0.0] * (len(names) - len(means))
            deviations += [column.deviation if column.is_numeric() else 1.0] * (
                len(names) - len(deviations)
            )

        def parts() -> Iterator[Part]:
            for chunk, nodes in self._chunks([column.number for column in columns]):
                values = [_values(column, chunk) for column in columns]
                for part in row_ranges(len(nodes), len(names)):
                    encoded = map(_encoded, columns, (each[part] for each in values))
                    yield Part(nodes[part], np.concatenate(list(encoded), 1))

        summary = ", ".join(notes[:12]) + f" and {len(notes) - 12} more" * (len(notes) > 12)
        return Block(self.path, names, parts(), summary, statistics=Statistics(means, deviations))

    def labels(self, nodes: int) -> Labels:
        label = self.label
        assert label is not None
        is_numeric, classes = label.is_numeric(), label.categories()
        if not (is_numeric or classes):
            cause = "no labels" if classes == [] else f"over {MOST_CLASSES:,} classes"
            raise InputError(f"{self.path}: {label.name} has {cause}")
        out = np.full(nodes, np.nan if is_numeric else -1)
        for chunk, rows in self._chunks([label.number]):
            out[rows] = _values(label, chunk)
        return Labels(out, None if is_numeric else classes)

    def split(self, nodes: int) -> Array | None:
        if self._split is None:
            return None
        out = np.full(nodes, UNUSED, np.int8)
        for chunk, rows in self._chunks([self._split]):
            out[rows] = split_of(chunk, self._split)
        return out


def _values(column: Column, chunk: Chunk) -> Array:
    return chunk.parsed(column.number).values if column.is_numeric() else column.codes(chunk)


def _encoded(column: Column, values: Array) -> Array:
    if column.is_numeric():
        return np.nan_to_num(values, nan=column.mean)[:, None]
    return values[:, None] == np.arange(len(column.categories() or ()))
