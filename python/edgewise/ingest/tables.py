"""Text and Parquet tables, a chunk of rows at a time."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edgewise.ingest import numbers
from edgewise.ingest.dialect import BLANKS, Recognizer, Row, sniff, split_rows
from edgewise.ingest.files import InputError, Scratch, kind_of, open_bytes, reading, seekable
from edgewise.ingest.options import Options
from edgewise.store.folder import Array

_HEAD_LINES = 1000
_HEAD_LETTERS = 1 << 20
_LETTERS_PER_COLUMN = 1 << 19  # in a chunk, for up to 16 columns
_PARSING_THREADS = 2
_PARQUET_CELLS = 1 << 21
_MOST_LINES_IN_A_CELL = 1000


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


class Chunk:
    """`where(row)` names a row's file and line."""

    def __init__(
        self, table: "Table", columns: dict[int, pa.Array], where: Callable[[int], str]
    ) -> None:
        self._table, self._columns, self.where = table, columns, where

    def text(self, column: int) -> pa.StringArray:
        values = self._columns[column]
        if values.type == pa.string() and values.null_count == 0:
            return values
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values)
        try:
            return values.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            name = self._table.names[column]
            raise InputError(f"{self._table.path}: {name} holds {values.type}") from None

    def refuse(self, is_bad: Array, column: int, cause: str) -> None:
        if is_bad.any():
            row = int(is_bad.argmax())
            cell, name = self.text(column)[row].as_py(), self._table.names[column]
            raise InputError(f"{self.where(row)}: {name} is {cell[:60]!r}, {cause}")

    def parsed(self, column: int) -> numbers.Parsed:
        values, table = self._columns[column], self._table
        if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
            values = numbers.as_array(values.cast(pa.float64(), safe=False))
            return numbers.Parsed(values, np.isinf(values))
        text = self.text(column)
        if table.doubtful_marks:
            cause = "which may have decimals or thousands; pass --decimal . or --decimal ,"
            self.refuse(numbers.undecided(text, table.doubtful_marks), column, cause)
        return numbers.parse(text, table.decimal)


class Table:
    """Without a header, its columns are called "column 1" and so on."""

    def __init__(self, path: Path, names: Sequence[str] | None, width: int) -> None:
        self.path, self.has_header = path, names is not None
        self.given_names = list(names or [""] * width)
        self.names = [name or f"column {i + 1}" for i, name in enumerate(self.given_names)]
        self.decimal, self.doubtful_marks = ".", ""
        self.notes: list[str] = []

    def first_rows(self) -> list[list[str]]:
        raise NotImplementedError

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        raise NotImplementedError

    def find(self, *names: str) -> int | None:
        """The first of these that is a column, whatever its case and punctuation."""
        own = [simplified(name) for name in self.given_names]
        name = next((name for name in names if name in own), None)
        if name is not None and own.count(name) > 1:
            raise InputError(f"{self.path} has several columns called {name}; give one's number")
        return None if name is None else own.index(name)

    def column(self, wanted: str) -> int:
        """By name, or by number from 1."""
        is_exact = self.given_names.count(wanted) == 1
        found = self.given_names.index(wanted) if is_exact else self.find(simplified(wanted) or "?")
        if found is None and wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        if found is None:
            raise InputError(f"{self.path} has no column {wanted!r}, only {', '.join(self.names)}")
        return found


class _Parquet(Table):
    def __init__(self, path: Path, scratch: Scratch) -> None:
        import pyarrow.parquet

        with reading(path):
            self._file = pyarrow.parquet.ParquetFile(seekable(path, scratch))
        self._fields = self._file.schema_arrow.names
        names = ["" if name.startswith("__index_level_") else name for name in self._fields]
        super().__init__(path, names, len(names))

    def first_rows(self) -> list[list[str]]:
        with reading(self.path):
            batches = islice(self._file.iter_batches(_HEAD_LINES), 1)
            return [list(map(str, row.values())) for each in batches for row in each.to_pylist()]

    def _where(self, first: int, row: int) -> str:
        return f"{self.path}, row {first + row + 1}"

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        first, wanted = 0, {column: self._fields[column] for column in columns}
        size = 1 + _PARQUET_CELLS // len(wanted)
        with reading(self.path):
            for batch in self._file.iter_batches(size, columns=list(wanted.values())):
                values = {column: batch[name] for column, name in wanted.items()}
                yield Chunk(self, values, partial(self._where, first))
                first += batch.num_rows


class _Text(Table):
    def __init__(self, path: Path, options: Options, recognizes: Recognizer, flag: str) -> None:
        self.path = path
        with open_bytes(path) as file:
            is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self._encoding = "utf-16" if is_wide else options.encoding or "utf-8-sig"
        with self._opened() as file:
            head = "".join([*file.readlines(_HEAD_LETTERS), *islice(file, 20)][:_HEAD_LINES])
        if "\0" in head:
            line = 1 + head.count("\n", 0, head.index("\0"))
            raise InputError(f"{path}, line {line}: it has a NUL; if it is text, pass --encoding")
        header = options.header if flag == "--header" else options.node_header
        with self._parsing():
            self._dialect = dialect = sniff(path, head, recognizes, header, flag, options.delimiter)
        super().__init__(path, dialect.names, dialect.width)
        mark = options.decimal or numbers.decimal_mark(c for row in dialect.sample for c in row)
        self.decimal = mark or "."
        self.doubtful_marks = "" if mark else ".," if dialect.delimiter == ";" else ","
        self.notes += [f"skipped the title {title[:60]!r}" for title in dialect.titles]
        self.notes += ["decimal commas"] * (mark == ",")

    def first_rows(self) -> list[list[str]]:
        return self._dialect.sample

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            raise InputError(f"{self.path}: {error}; is a quote left open?") from None

    @contextmanager
    def _opened(self, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        with reading(self.path):
            try:
                with io.TextIOWrapper(open_bytes(self.path), self._encoding, errors) as file:
                    yield file
            except UnicodeError:
                with self._opened("replace") as file:
                    line = next((i for i, text in enumerate(file, 1) if "\ufffd" in text), 1)
                raise InputError(
                    f"{self.path}, line {line}: it is not {self._encoding.removesuffix('-sig')}; "
                    "pass --encoding, such as cp1252"
                ) from None

    def _blocks(self) -> Iterator[str]:
        """Each ends with a line, outside any quotes."""
        with self._opened() as file:
            for _ in range(self._dialect.skipped_lines):
                file.readline()
            size = _LETTERS_PER_COLUMN * min(len(self.names), 16)
            while block := file.read(size) + file.readline():
                lines, quotes = [block], block.count('"') if '"' in block else 0
                while (
                    quotes % 2 and len(lines) < _MOST_LINES_IN_A_CELL and (line := file.readline())
                ):
                    lines.append(line)
                    quotes += line.count('"')
                yield "".join(lines)

    def _cleaned(self, block: str, thoroughly: bool) -> str:
        """Empties the lines that are no data. Each pattern is slow, so a quick test comes first."""
        dialect, unwanted = self._dialect, []
        if any(mark in block for mark in "#%/"):
            unwanted.append(f"{dialect.comment}.*")
        if dialect.header_line and dialect.header_line[0] in block:  # where files were joined
            unwanted.append(f"\ufeff?{re.escape(dialect.header_line)}")
        if thoroughly:
            unwanted.append(rf'(?:[ \t{re.escape(dialect.delimiter)}]|"")+')
        if unwanted:
            block = re.sub(f"(?m)^(?:{'|'.join(unwanted)})$", "", block)
        mark = dialect.delimiter
        if mark != BLANKS and '"' in block and (f"{mark} " in block or '" ' in block):
            # Arrow would take a quote after a space for a letter.
            block = re.sub(rf'(?m)(?:^|(?<={re.escape(mark)})) *((?:"[^"]*")+) *', r"\1", block)
        if thoroughly and mark == BLANKS:
            block = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", block))
        return block

    def _parse(self, block: str, columns: Sequence[int]) -> pa.Table:
        names = [str(column) for column in range(len(self.names))]
        letters, has_quotes = block.encode() or b"\n", '"' in block
        return pyarrow.csv.read_csv(
            pa.py_buffer(letters),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(letters) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=list(dict.fromkeys(names[column] for column in columns)),
            ),
        )

    def _rows_of(self, block: str) -> list[Row]:
        with self._parsing():
            return split_rows(block.split("\n"), self._dialect.delimiter)

    def _line_at(self, number: int, offset: int) -> str:
        """Lines are counted only for an error."""
        before = sum(block.count("\n") for block in islice(self._blocks(), number))
        return f"{self.path}, line {self._dialect.skipped_lines + before + offset + 1}"

    def _where(self, number: int, block: str, row: int) -> str:
        return self._line_at(number, self._rows_of(block)[row].line)

    def _refuse_open_quote(self, number: int, block: str) -> None:
        start, delimiter = 0, self._dialect.delimiter
        reader = csv.reader(io.StringIO(block), delimiter=delimiter, strict=True)
        try:
            for _ in reader:
                start = reader.line_num
        except csv.Error:
            raise InputError(f"{self._line_at(number, start)}: a quote is left open") from None

    def _chunk(self, number: int, block: str, columns: Sequence[int]) -> Chunk:
        delimiter, width = self._dialect.delimiter, len(self.names)
        for thoroughly in (False, True):
            cleaned = self._cleaned(block, thoroughly)
            try:
                table = self._parse(cleaned, columns)
            except pa.ArrowInvalid:
                continue
            values = {column: _whole(table.column(str(column))) for column in columns}
            if thoroughly or not _may_have_blank_rows(values[columns[0]], delimiter, cleaned):
                # An open quote swallows lines.
                if '"' in cleaned and (
                    table.num_rows <= cleaned.count("\n", 0, -1) or cleaned.count('"') % 2
                ):
                    self._refuse_open_quote(number, cleaned)
                return Chunk(self, values, partial(self._where, number, cleaned))
        self._refuse_open_quote(number, cleaned)
        rows = self._rows_of(cleaned)
        line, cells = next((row for row in rows if len(row.cells) != width), Row(0, []))
        raise InputError(f"{self._line_at(number, line)}: it has {len(cells)} columns, not {width}")

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        pending: deque[Future[Chunk]] = deque()
        with ThreadPoolExecutor(_PARSING_THREADS) as threads:
            for number, block in enumerate(self._blocks()):
                pending.append(threads.submit(self._chunk, number, block, columns))
                if len(pending) > _PARSING_THREADS:
                    yield pending.popleft().result()
            yield from (chunk.result() for chunk in pending)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _may_have_blank_rows(first: pa.StringArray, delimiter: str, block: str) -> bool:
    _, offsets, _ = first.buffers()
    ends = np.frombuffer(offsets, np.int32, len(first) + 1) if len(first) else np.empty(0)
    if (ends[1:] == ends[:-1]).any():
        return True
    if delimiter == BLANKS:
        return "\t" in block
    return any(
        blank in block and (block[0] == blank or f"\n{blank}" in block)
        for blank in " \t"
        if blank != delimiter
    )


def open_table(
    paths: Sequence[Path], options: Options, scratch: Scratch, recognizes: Recognizer, flag: str
) -> Table:
    path, *others = paths
    if others:
        raise InputError(f"{path} and {others[0]} must be joined into one file")
    kind = kind_of(path)
    if kind not in ("text", "parquet"):
        raise InputError(f"{path} is not a table, but {kind}")
    return _Parquet(path, scratch) if kind == "parquet" else _Text(path, options, recognizes, flag)
