"""A table of nodes. It is read twice: to learn its ids and columns, and then to encode them."""

import re
import secrets
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgewise.ingest.edges.vocabulary import TOTALS, names_an_id
from edgewise.ingest.features.blocks import Block, Spelled
from edgewise.ingest.files import InputError, Scratch, kind_of_all
from edgewise.ingest.names import Names
from edgewise.ingest.nodes.columns import MOST_SPELLINGS, Column, is_a_split, split_of
from edgewise.ingest.nodes.labels import Labels, labels_of_column, refuse_gap_as_class
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Chunk, Table, simplified
from edgewise.ingest.tables.opening import open_table
from edgewise.store.folder import Array
from edgewise.store.splits import UNUSED

_IDS = ("id", "nodeid", "node", "vertex", "vertexid")
_MOST_CATEGORIES = 256
# What pandas, R and Spark call a row's number when it had no name.
_UNNAMED = re.compile(r"(?i)|unnamed: ?\d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")
_ROW_NUMBERS = ("index", "level0", "idx", "row", "rowid", "rownum", "rownumber", "rownames")
_SPLITS = re.compile("split|(train|val|valid|validation|test)mask|is(train|val|test)")


class Totals(NamedTuple):
    """A last row that may be no node."""

    node: int
    where: str


def names_nodes(options: Options, cells: Sequence[str]) -> bool:
    """Whether a row is the header of a table of nodes."""
    asked = options.id, options.label, options.split, options.time, *(options.columns or ())
    wanted = (simplified(name) for name in asked if name and not name.isdecimal())
    numbered = list(map(str, range(len(cells) - 1)))  # as pandas heads an array's columns
    if numbered and names_an_id(cells[0]) and list(cells[1:]) == numbered:
        return True
    return not {*_IDS, "name", *wanted}.isdisjoint(map(simplified, cells))


def _refuse_rival(table: Table) -> None:
    """A first column of numbers, such as an index or a rank, may pass for the ids beside it."""
    rows, first = table.first_rows(), table.given_names[0]
    if names_an_id(first) or not all(row[0].isdecimal() for row in rows):
        return
    for column, name in enumerate(table.given_names[1:], 1):
        if names_an_id(name) or simplified(name) == "name":
            cells = [row[column] for row in rows]
            is_key = len(set(cells)) == len(cells) and all(map(str.isdecimal, cells))
            if is_key and cells != [row[0] for row in rows]:
                raise InputError(f"{table.path}: {first} or {name} may have the ids; pass --id")


def _id_column(table: Table, wanted: str | None, other: str | None) -> int:
    """`other` is what the table beside it calls its ids."""
    if wanted == "1" and not table.given_names[0]:  # even if another column is called 1
        return 0
    found = None
    if not wanted or (other and not wanted.isdecimal() and not called(table, wanted)):
        found = table.find(*_IDS, simplified(other or "") or "id")
    if wanted and found is None:
        return table.column(wanted)
    if found is not None or table.index or not table.has_header:
        return table.index if found is None else found
    if _UNNAMED.fullmatch(table.given_names[0]):
        raise InputError(
            f"{table.path}: the first column has no name; say with --id which has the ids"
        )
    _refuse_rival(table)
    return 0


def called(table: Table, wanted: str | None) -> list[int]:
    key, names = simplified(wanted or ""), enumerate(table.given_names)
    return [i for i, name in names if name == wanted or (key and simplified(name) == key)]


def _are_categories(spelled: Spelled | None) -> bool:
    return spelled is not None and 0 < len(spelled.words) <= _MOST_CATEGORIES


def _categorical(table: Table, options: Options, first: Table | None) -> list[int]:
    """Of two tables, the second must have the columns that the first lacks."""
    has_second = options.nodes and options.features and kind_of_all(options.features) == "table"

    def is_elsewhere(name: str) -> bool:
        is_in_first = name.isdecimal() or bool(called(first or table, name))
        return is_in_first if first else bool(has_second) and not is_in_first

    return [table.column(n) for n in options.categorical if called(table, n) or not is_elsewhere(n)]


class NodeTable:
    """A table of features may come beside a `first` one, which has the label, split and time."""

    def __init__(
        self,
        paths: Sequence[Path],
        options: Options,
        scratch: Scratch,
        names: Names,
        first: "NodeTable | None",
    ) -> None:
        recognizes = partial(names_nodes, options)
        self._table = table = open_table(paths, options, scratch, recognizes, "--node-header")
        self.path = path = table.path
        self._names, self._scratch, describes_nodes = names, scratch, first is None
        self._id: int = _id_column(
            table, options.id, first._table.names[first._id] if first else None
        )
        self.label: Column | None = None
        self.totals: Totals | None = None
        self._split, self._time = None, None
        forced = _categorical(table, options, first._table if first else None)

        def column(number: int, most_numbers: int) -> Column:
            is_categorical = number in forced or table.is_text(number)
            return Column(number, table.names[number], is_categorical, most_numbers)

        times = called(table, options.time)
        if describes_nodes:
            self._split = table.column(options.split) if options.split else table.find("split")
            self._time = table.column(options.time) if options.time and times else None
            if options.label:
                self.label = column(table.column(options.label), MOST_SPELLINGS)
        label = self.label.number if self.label else None
        self._is_label_forced = label in forced
        self._is_explicit = describes_nodes and options.columns is not None
        if self._is_explicit:
            chosen = [table.column(name) for name in options.columns or ()]
        elif describes_nodes and options.features and options.nodes:
            chosen = forced
        else:
            chosen = [
                i
                for i, name in enumerate(table.names)
                if not (table.has_header and _UNNAMED.fullmatch(table.given_names[i]))
                and not _SPLITS.fullmatch(simplified(name))
            ]
        if label == self._id or (self._is_explicit and label in chosen):
            raise InputError(f"{path}: the label cannot be the id or a feature too")
        if self._is_explicit and self._time in chosen:
            raise InputError(f"{path}: the time cannot be a feature too; take it out of --columns")
        others = {self._id, self._split, label, *times, *called(table, options.split)}
        self._columns = [column(i, _MOST_CATEGORIES) for i in chosen if i not in others]
        self._used: list[int] = []
        self._learn(grows=describes_nodes)

    def _chunks(self, columns: Sequence[int], grows: bool = False) -> Iterator[tuple[Chunk, Array]]:
        for chunk in self._table.chunks([self._id, *columns]):
            yield chunk, self._names.encode(chunk.ids(self._id), grows)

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
            if len(nodes) and simplified(chunk.text(self._id)[-1].as_py()) in TOTALS:
                self.totals = Totals(int(nodes[-1]), chunk.where(len(nodes) - 1))
        self.rows = int(is_seen.sum())

    def describe(self) -> str:
        """After `features`."""
        table = self._table
        notes = [f"{self.rows:,} rows, by {table.names[self._id]}"]
        if self._split is not None:
            notes.append(f"split by {table.names[self._split]}")
        if self._time is not None:
            notes.append(f"timed by {table.names[self._time]}")
        used = {self._id, self._split, self._time, *self._used, self.label and self.label.number}
        if unused := [name for i, name in enumerate(table.names) if i not in used]:
            notes.append(f"not using {', '.join(unused)}")
        return "; ".join(notes + table.notes)

    def _spooled(
        self, columns: Sequence[Column], words: Sequence[Spelled | None]
    ) -> tuple[Array, Array]:
        """Each row's node, and its cells: codes where there are `words`, and else numbers."""
        spool, nodes = self._scratch(f"cells_{secrets.token_hex(4)}"), []
        with spool.open("wb") as file:
            for chunk, own in self._chunks([column.number for column in columns]):
                cells = [
                    column.codes(chunk, spelled) if spelled else column.values(chunk)
                    for column, spelled in zip(columns, words, strict=True)
                ]
                file.write(np.ascontiguousarray(np.array(cells, np.float64).T).data)
                nodes.append(own)
        rows = np.memmap(spool, np.float64, "r", shape=(self.rows, len(columns)))
        return np.concatenate(nodes), np.asarray(rows)

    def _is_useful(self, column: Column, words: Spelled | None, cells: Array) -> bool:
        if words:
            return self._is_explicit or (_are_categories(words) and not is_a_split(words.words))
        if self._is_explicit or simplified(column.name) not in _ROW_NUMBERS:
            return True
        return bool((cells % 1 != 0).any()) or len(np.unique(cells)) < len(cells)

    def features(self) -> Block | None:
        columns, words, free_text = [], [], []
        for column in self._columns:
            spelled = None if column.is_quantity() else column.spelled(ignores_case=True)
            if self._is_explicit and not (column.is_quantity() or _are_categories(spelled)):
                cause = f"is empty, or has over {_MOST_CATEGORIES} categories"
                raise InputError(f"{self.path}: {column.name} {cause}")
            if column.is_quantity() or spelled:
                columns.append(column)
                words.append(spelled)
            else:
                free_text.append(column.name)
        if not columns or self.rows == 0:
            return None
        # Another run may have taken these numbers for categories.
        odd = {
            i: spelled
            for i, column in enumerate(columns)
            if not (words[i] or column.is_plain())
            and (spelled := column.spelled(ignores_case=True))
        }
        nodes, cells = self._spooled(
            [*columns, *(columns[i] for i in odd)], [*words, *odd.values()]
        )
        rows, codes = cells[:, : len(columns)], cells[:, len(columns) :].T
        useful = list(map(self._is_useful, columns, words, rows.T))
        self._used = [column.number for column in compress(columns, useful)]
        return Block(
            self.path,
            "table",
            [column.name for column in columns],
            nodes,
            rows,
            categories={i: spelled.words for i, spelled in enumerate(words) if spelled},
            spellings={i: Spelled(odd[i].words, own) for i, own in zip(odd, codes, strict=True)},
            unused=frozenset(i for i, is_useful in enumerate(useful) if not is_useful),
            free_text=free_text,
            is_chosen=self._is_explicit,
        )

    def labels(self, nodes: int) -> Labels:
        label = self.label
        assert label is not None
        spelled = label.spelled(ignores_case=False)
        codes, values = np.full(nodes, -1), np.full(nodes, np.nan) if label.is_numeric() else None
        marks_gaps = label.is_categorical
        for chunk, rows in self._chunks([label.number]):
            marks_gaps = marks_gaps or bool(chunk.spelling.null)
            if spelled:
                codes[rows] = label.codes(chunk, spelled)
            if values is not None:
                values[rows] = chunk.parsed(label.number).values
        cells = spelled and Spelled(spelled.words, codes)
        labels = labels_of_column(self.path, label.name, cells, values, self._is_label_forced)
        if not marks_gaps:
            refuse_gap_as_class(self.path, labels)
        return labels

    def times(self) -> Array | None:
        """Of its rows, which are the first nodes."""
        if self._time is None or self.rows == 0:
            return None
        return np.concatenate([chunk.times(self._time) for chunk, _ in self._chunks([self._time])])

    def split(self, nodes: int) -> Array | None:
        if self._split is None:
            return None
        out = np.full(nodes, UNUSED, np.int8)
        for chunk, rows in self._chunks([self._split]):
            out[rows] = split_of(chunk, self._split)
        return out
