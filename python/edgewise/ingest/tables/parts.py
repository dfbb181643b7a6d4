"""Several files, or a folder of them, as one table."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from edgewise.ingest.files import InputError
from edgewise.ingest.tables.chunks import HEAD_ROWS, Chunk, Table, listed

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class Part(NamedTuple):
    path: Path
    keys: Mapping[str, str]  # The folder year=2024 gives its rows that column.


def _natural(path: Path) -> list[str]:
    return [
        piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path.name)
    ]


def _walk(path: Path, keys: Mapping[str, str]) -> Iterator[Part]:
    if not path.is_dir():
        yield Part(path, keys)
        return
    for log, name in _LOGS.items():
        if (path / log).is_dir():
            raise InputError(f"{path} is a table of {name}, which keeps deleted rows; export it")
    for child in sorted(path.iterdir(), key=_natural):
        key, is_keyed, value = map(unquote, child.name.partition("="))
        if is_keyed and child.is_dir():
            yield from _walk(child, {**keys, key: "" if value == _NO_KEY else value})
        elif not child.name.startswith(("_", ".")):  # such as _SUCCESS, and checksums
            yield from _walk(child, keys)


def find_parts(paths: Sequence[Path]) -> list[Part]:
    parts: list[Part] = []
    for path in paths:
        if not (own := list(_walk(path, {}))):
            raise InputError(f"{path} is a folder with no table in it")
        parts += own
    seen: dict[tuple[int, int], Path] = {}
    for path, _ in parts:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        status = path.stat()
        if (identity := (status.st_dev, status.st_ino)) in seen:
            alias = f", also as {seen[identity]}" * (seen[identity] != path)
            raise InputError(f"{path} is given twice{alias}")
        seen[identity] = path
    return parts


class _Member(NamedTuple):
    table: Table
    places: list[int | str]  # for each column of the whole: the part's own, or a folder's value


def _labels(table: Table, keys: Mapping[str, str]) -> dict[tuple[str, int], int | str]:
    """Columns of one name, or of none, are matched in their order."""
    found: dict[tuple[str, int], int | str] = {}
    counts = Counter[str]()
    for column, name in enumerate(table.given_names):
        found[name, counts[name]] = column
        counts[name] += 1
    return found | {(key, 0): value for key, value in keys.items() if key not in counts}


def _columns_of(table: Table, keys: Mapping[str, str]) -> str:
    own = listed(table.names) if table.has_header else f"1 to {len(table.names)}, with no header"
    return ", ".join([own, *keys])


class Joined(Table):
    def __init__(
        self, path: Path, tables: Sequence[Table], parts: Sequence[Part], empty: int
    ) -> None:
        first, self._empty = tables[0], empty
        labels = _labels(first, parts[0].keys)
        super().__init__(path, [name for name, _ in labels], len(labels), first.options)
        self.has_header, self.form, self.is_directed = (
            first.has_header,
            first.form,
            first.is_directed,
        )
        self.index, self._members = first.index, []
        for table, part in zip(tables, parts, strict=True):
            own = _labels(table, part.keys)
            if own.keys() != labels.keys():
                raise InputError(
                    f"{table.path} has the columns {_columns_of(table, part.keys)}, "
                    f"but {first.path} has {_columns_of(first, parts[0].keys)}"
                )
            if table.is_directed != first.is_directed:
                raise InputError(
                    f"{first.path} and {table.path} differ on whether they are directed"
                )
            self._members.append(_Member(table, [own[label] for label in labels]))
        self.has_kinds = any(table.has_kinds for table in tables)
        self.lone_nodes = [node for table in tables for node in table.lone_nodes]
        self.remarks += [f"{len(tables):,} parts"] * (len(tables) > 1)
        self.remarks += dict.fromkeys(remark for table in tables for remark in table.remarks)

    def skipped(self) -> Counter[str]:
        empty = Counter({"empty part": self._empty})
        return sum((table.skipped() for table, _ in self._members), empty)

    def is_text(self, column: int) -> bool:
        places = ((table, places[column]) for table, places in self._members)
        return any(isinstance(place, int) and table.is_text(place) for table, place in places)

    def first_rows(self) -> list[list[str]]:
        rows: list[list[str]] = []
        for table, places in self._members:
            for row in table.first_rows()[: HEAD_ROWS - len(rows)]:
                rows.append([row[place] if isinstance(place, int) else place for place in places])
            if len(rows) == HEAD_ROWS or len(rows) * len(self.names) > 100 * HEAD_ROWS:
                break
        return rows

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        for table, places in self._members:
            own = [place for column in columns if isinstance(place := places[column], int)] or [0]
            for chunk in table.chunks(own):
                rows = len(chunk.columns[own[0]])
                values = {
                    column: chunk.columns[place]
                    if isinstance(place := places[column], int)
                    else pa.repeat(place, rows)
                    for column in columns
                }
                yield Chunk(self, values, chunk.where, chunk.spelling)
            self.has_empty_rows |= table.has_empty_rows
