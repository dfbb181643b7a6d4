"""Text and Parquet tables, a chunk of rows at a time."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edgewise.ingest import dates, numbers
from edgewise.ingest.dialect import BLANKS, Recognizer, Row, sniff, split_rows
from edgewise.ingest.files import InputError, Scratch, kind_of, open_bytes, reading, seekable
from edgewise.ingest.numbers import Parsed, as_array
from edgewise.ingest.options import Options
from edgewise.store.folder import Array

_DATE = "date"
HEAD_ROWS = 1000
_HEAD_LETTERS = 1 << 20
_LETTERS_PER_COLUMN = 1 << 19  # in a chunk, for up to 16 columns
_PARSING_THREADS = 2
_PARQUET_CELLS = 1 << 21
_MOST_LINES_IN_A_CELL = 1000


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


class Spelling(NamedTuple):
    """How a file writes its cells."""

    decimal: str = "."
    doubtful_marks: str = ""  # which may mean decimals or thousands
    null: str = ""


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _float_text(values: pa.Array) -> pa.StringArray:
    floats = as_array(values)
    with np.errstate(invalid="ignore"):
        is_whole = (floats == np.floor(floats)) & (abs(floats.astype(float)) < 2.0**63)
    whole = pa.array(np.where(is_whole, floats, 0).astype(np.int64)).cast(pa.string())
    if is_whole.all():
        return whole
    floats = floats.astype(np.promote_types(floats.dtype, np.float32))
    return pc.if_else(is_whole, whole, pa.array(floats, from_pandas=True).cast(pa.string()))


def _without_zero_decimals(text: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0{1,2}$", r"\1")


class Chunk:
    """`where(row)` names a row's file and line."""

    def __init__(
        self,
        table: "Table",
        columns: dict[int, pa.Array],
        where: Callable[[int], str],
        spelling: Spelling,
    ) -> None:
        self._table, self.where, self.spelling = table, where, spelling
        self.columns = {
            column: values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
            for column, values in columns.items()
        }

    def text(self, column: int) -> pa.StringArray:
        """A float that is whole has no point and no exponent."""
        values = self.columns[column]
        if values.type == pa.string() and values.null_count == 0:
            return values
        try:
            is_float = pa.types.is_floating(values.type)
            text = _float_text(values) if is_float else values.cast(pa.string())
        except pa.ArrowException:
            name = self._table.names[column]
            raise InputError(f"{self._table.path}: {name} holds {values.type}") from None
        return text.fill_null(self.spelling.null)

    def ids(self, column: int) -> pa.StringArray:
        """As `text`, but it refuses a float so large that its last digits may have been lost."""
        if pa.types.is_floating(self.columns[column].type):
            floats = as_array(self.columns[column])
            is_rounded = abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)
            self.refuse(is_rounded, column, "a float too large to be exact; save it as text")
        return self.text(column)

    def refuse(self, is_bad: Array, column: int, cause: str) -> None:
        if is_bad.any():
            row = int(is_bad.argmax())
            cell, name = self.text(column)[row].as_py(), self._table.names[column]
            raise InputError(f"{self.where(row)}: {name} is {cell[:60]!r}, {cause}")

    def is_missing(self, column: int) -> Array:
        """Empty, null, R's bare NA among quoted text, or one of `--missing`."""
        values, marks = self.columns[column], self._table.options.missing
        is_missing = as_array(values.is_null(nan_is_null=True))
        if marks or not (_is_numeric(values.type) or dates.is_typed(values.type)):
            text = pc.utf8_trim_whitespace(self.text(column))
            wanted = pc.utf8_trim_whitespace(pa.array(["", *(marks or ())]))
            if marks:
                text, wanted = _without_zero_decimals(text), _without_zero_decimals(wanted)
            is_missing = is_missing | as_array(pc.is_in(text, wanted))
        return is_missing

    def _given_text(self, column: int) -> pa.StringArray:
        text = self.text(column)
        return (
            pc.if_else(self.is_missing(column), "", text) if self._table.options.missing else text
        )

    def _numbers(self, column: int, text: pa.StringArray) -> Parsed:
        if marks := self.spelling.doubtful_marks:
            cause = "which may have decimals or thousands; pass --decimal . or --decimal ,"
            self.refuse(numbers.undecided(text, marks), column, cause)
        return numbers.parse(text, self.spelling.decimal)

    def _dates(self, column: int, text: pa.StringArray) -> dates.Dates:
        def order_of(is_doubtful: Array) -> str:
            order = self._table.date_order(column)
            if order is None:
                cause = "whose day or month may come first; pass --dates dmy or --dates mdy"
                self.refuse(is_doubtful, column, cause)
            return order or ""

        return dates.parse(text, order_of)

    def parsed(self, column: int) -> Parsed:
        """7% is 0.07, and a date is days since 1970. A cell in an unusual unit is a word."""
        values = self.columns[column]
        if _is_numeric(values.type) or dates.is_typed(values.type):
            if _is_numeric(values.type):
                found = as_array(values.cast(pa.float64(), safe=False))
            else:
                found = dates.of_typed(values) / dates.DAY
            if values.null_count or self._table.options.missing:
                found = np.where(self.is_missing(column), np.nan, found)
            return Parsed(found, np.isinf(found))
        text, units = self._given_text(column), self._table.units
        plain = self._numbers(column, text)
        if column not in units and (plain.is_word.any() or np.nan_to_num(plain.values).any()):
            units[column] = _usual_unit(text, plain)
        unit = units.get(column)
        if not unit:
            return plain
        is_given = plain.is_word | ~np.isnan(plain.values)
        if unit == _DATE:
            moments, is_read = self._dates(column, text)
            found = moments / dates.DAY
        else:
            amounts, signs = numbers.split_units(text)
            found = self._numbers(column, amounts).values / (100 if unit == "%" else 1)
            is_read = (as_array(pc.equal(signs, unit)) & np.isfinite(found)) | (found == 0)
        return Parsed(np.where(is_read, found, np.nan), is_given & ~is_read)

    def times(self, column: int) -> Array:
        """int64 if all are whole numbers, or dates (microseconds since 1970), and else float64."""
        values = self.columns[column]
        if values.null_count or self._table.options.missing:
            self.refuse(self.is_missing(column), column, "but every row needs a time")
        if dates.is_typed(values.type):
            return dates.of_typed(values)
        if not _is_numeric(values.type) and len(values):
            values = pc.utf8_trim_whitespace(self.text(column))
            unit = _DATE if dates.looks_like_dates(values) else ""
            if self._table.units.setdefault(column, unit) == _DATE:
                moments, is_date = self._dates(column, values)
                self.refuse(
                    ~is_date, column, "which is no date like 2024-01-31 or 2024-01-31 23:59"
                )
                return moments
        if not pa.types.is_floating(values.type):
            with suppress(pa.ArrowInvalid):
                return as_array(values.cast(pa.int64()))
        found = self.parsed(column).values
        self.refuse(~np.isfinite(found), column, "but the times must be all numbers or all dates")
        is_whole = (found == np.floor(found)) & (abs(found) < 2.0**53)
        return found.astype(np.int64) if is_whole.all() else found


def _usual_unit(text: pa.StringArray, plain: Parsed) -> str:
    """That of most of the first cells: a currency, "%", `_DATE` or none."""
    if not plain.is_word.any():
        return ""
    sample = text.filter(plain.is_word | (np.nan_to_num(plain.values) != 0))[:HEAD_ROWS]
    if dates.looks_like_dates(sample):
        return _DATE
    return mode(numbers.split_units(sample)[1].to_pylist())


class Table:
    """Without a header, its columns are called "column 1" and so on."""

    def __init__(
        self, path: Path, names: Sequence[str] | None, width: int, options: Options
    ) -> None:
        self.path, self.has_header, self.options = path, names is not None, options
        self.given_names = list(names or [""] * width)
        self.names = [name or f"column {i + 1}" for i, name in enumerate(self.given_names)]
        self.units: dict[int, str] = {}  # so that all chunks read a column alike
        self._date_orders: dict[int, str | None] = {}

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed. It is complete once the rows have been read."""
        return []

    def is_text(self, column: int) -> bool:
        """Whether the file's own types say that it is text or categories, and so no number."""
        return False

    def date_order(self, column: int) -> str | None:
        """Either "dmy" or "mdy", if the options or any date in the column settle it."""
        if self.options.dates is None and column not in self._date_orders:
            orders = (dates.proven_order(chunk.text(column)) for chunk in self.chunks([column]))
            self._date_orders[column] = next(filter(None, orders), None)
        return self.options.dates or self._date_orders[column]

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
    def __init__(self, path: Path, options: Options, scratch: Scratch) -> None:
        import pyarrow.parquet

        with reading(path):
            self._file = pyarrow.parquet.ParquetFile(seekable(path, scratch))
        self._fields = self._file.schema_arrow.names
        names = ["" if name.startswith("__index_level_") else name for name in self._fields]
        super().__init__(path, names, len(names), options)

    def is_text(self, column: int) -> bool:
        kind = self._file.schema_arrow.types[column]
        return pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string())

    def first_rows(self) -> list[list[str]]:
        with reading(self.path):
            batches = islice(self._file.iter_batches(HEAD_ROWS), 1)
            return [list(map(str, row.values())) for each in batches for row in each.to_pylist()]

    def _where(self, first: int, row: int) -> str:
        return f"{self.path}, row {first + row + 1}"

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        first, wanted = 0, {column: self._fields[column] for column in columns}
        size = 1 + _PARQUET_CELLS // len(wanted)
        with reading(self.path):
            for batch in self._file.iter_batches(size, columns=list(wanted.values())):
                values = {column: batch[name] for column, name in wanted.items()}
                yield Chunk(self, values, partial(self._where, first), Spelling())
                first += batch.num_rows


class _Text(Table):
    def __init__(self, path: Path, options: Options, recognizes: Recognizer, flag: str) -> None:
        self.path = path
        with open_bytes(path) as file:
            is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        self._encoding = "utf-16" if is_wide else options.encoding or "utf-8-sig"
        with self._opened() as file:
            head = "".join([*file.readlines(_HEAD_LETTERS), *islice(file, 20)][:HEAD_ROWS])
        if "\0" in head:
            line = 1 + head.count("\n", 0, head.index("\0"))
            raise InputError(f"{path}, line {line}: it has a NUL; if it is text, pass --encoding")
        header = options.header if flag == "--header" else options.node_header
        with self._parsing():
            self._dialect = dialect = sniff(path, head, recognizes, header, flag, options.delimiter)
        super().__init__(path, dialect.names, dialect.width, options)
        mark = options.decimal or numbers.decimal_mark(c for row in dialect.sample for c in row)
        doubtful = "" if mark else ".," if dialect.delimiter == ";" else ","
        bare = re.sub(r'"[^"]*"|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|\d[eETZ]', "", head)
        is_from_r = '"' in head and not re.search(r"[^\W\d]", bare)
        self._spelling = Spelling(mark or ".", doubtful, "NA" * is_from_r)

    @property
    def notes(self) -> list[str]:
        titles = [f"skipped the title {title[:60]!r}" for title in self._dialect.titles]
        return titles + ["decimal commas"] * (self._spelling.decimal == ",")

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
                null_values=[self._spelling.null],
                strings_can_be_null=bool(self._spelling.null),
                quoted_strings_can_be_null=False,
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
                return Chunk(self, values, partial(self._where, number, cleaned), self._spelling)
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
    return (
        _Parquet(path, options, scratch)
        if kind == "parquet"
        else _Text(path, options, recognizes, flag)
    )
