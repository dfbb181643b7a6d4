"""A table of any format, and reading a chunk of its cells as text, numbers or times."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import mode
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.files import LONGEST_CELL, InputError, refuse_too_wide
from edgewise.ingest.options import Options
from edgewise.ingest.tables import dates, numbers
from edgewise.ingest.tables.numbers import Parsed, as_array
from edgewise.store.folder import Array

HEAD_ROWS = 1000

_YEAR_LAST = r"^[0-3]?\d[0-3]\d(19|20)\d\d$"  # As numbers, these would be out of order.
_DATE = "date"
_LEAVE_OUT = "name the columns to use with --columns, or save it as .npy"
_ROUNDED = r"^-?\d[.,]\d{16}e\+\d+$"


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def listed(names: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(" ".join(name[:60].split()) for name in names[:most])
    return shown + f" and {len(names) - most:,} more" * (len(names) > most)


def skipped_note(counts: Mapping[str, int]) -> list[str]:
    """From how many lines there were of each sort, such as "comment"."""
    parts = [f"{count:,} {sort}{'s' * (count > 1)}" for sort, count in counts.items() if count]
    return [f"skipped {', '.join(parts)}"] if parts else []


class Spelling(NamedTuple):
    """How a file writes its cells."""

    decimal: str = "."
    doubtful_marks: str = ""  # which may mean decimals or thousands
    null: str = ""
    has_floats: bool = False  # among its text, as `cell_text` writes them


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


def cell_text(value: object) -> str:
    """Of a value from a workbook or from JSON, where one column may hold several types."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < 2**53 else f"{value:.16e}"
    return "" if value is None or value != value else str(value)


def _without_zero_decimals(text: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0{1,2}$", r"\1")


def refuse_long_cell(place: Path | str, name: str) -> NoReturn:
    raise InputError(
        f"{place}: {name[:60]} is over the limit of {LONGEST_CELL:,} characters a cell"
    )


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
        text, name = self.columns[column], self._table.names[column]
        if text.type != pa.string():
            try:
                is_float = pa.types.is_floating(text.type)
                text = _float_text(text) if is_float else text.cast(pa.string())
            except pa.ArrowException:
                raise InputError(
                    f"{self._table.path}: {name} holds {text.type}; {_LEAVE_OUT}"
                ) from None
        if (pc.max(pc.binary_length(text)).as_py() or 0) > LONGEST_CELL:
            is_long = as_array(pc.utf8_length(text).fill_null(0)) > LONGEST_CELL
            if is_long.any():
                refuse_long_cell(self.where(int(is_long.argmax())), name)
        return text.fill_null(self.spelling.null) if text.null_count else text

    def ids(self, column: int) -> pa.StringArray:
        """As `text`, but it refuses R's bare NA, and a float that may have lost its last digits."""
        text, cause = self.text(column), "a float too large to be exact; save the ids as text"
        if self.spelling.null and self.columns[column].null_count:
            self.refuse(as_array(self.columns[column].is_null()), column, "so the id is missing")
        if pa.types.is_floating(self.columns[column].type):
            floats = as_array(self.columns[column])
            self.refuse(abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1), column, cause)
        elif self.spelling.has_floats:
            self.refuse(as_array(pc.match_substring_regex(text, _ROUNDED)), column, cause)
        return text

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
        values, units = self.columns[column], self._table.units
        if len(values) == 0:
            return np.empty(0, np.int64)
        if values.null_count or self._table.options.missing:
            self.refuse(self.is_missing(column), column, "but every row needs a time")
        if dates.is_typed(values.type) and units.setdefault(column, _DATE) == _DATE:
            return dates.of_typed(values)
        if column not in units:
            is_dated = not _is_numeric(values.type) and dates.looks_like_dates(self.text(column))
            units[column] = _DATE if is_dated else ""
            is_packed = pc.match_substring_regex(self.text(column), _YEAR_LAST)
            if not is_packed.false_count:
                cause = "which seems to be a date; write it as 2024-01-31"
                self.refuse(as_array(is_packed), column, cause)
        if units[column] == _DATE:
            moments, is_date = self._dates(column, self.text(column))
            self.refuse(~is_date, column, "which is no date like 2024-01-31 or 2024-01-31 23:59")
            return moments
        if pa.types.is_integer(values.type) and values.type != pa.uint64():
            return as_array(values.cast(pa.int64()))
        if not pa.types.is_floating(values.type):
            with suppress(pa.ArrowInvalid):
                return as_array(pc.ascii_trim_whitespace(self.text(column)).cast(pa.int64()))
        found = self.parsed(column).values
        is_bad = ~np.isfinite(found) | dates.is_typed(values.type)
        self.refuse(is_bad, column, "but the times must be all numbers or all dates")
        is_whole = (found == np.floor(found)) & (abs(found) < 2.0**53)
        return found.astype(np.int64) if is_whole.all() else found


def read_ahead(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Another thread reads the next chunk while this one is used."""
    with ThreadPoolExecutor(1) as thread:
        pending = thread.submit(next, chunks, None)
        while chunk := pending.result():
            pending = thread.submit(next, chunks, None)
            yield chunk


def _usual_unit(text: pa.StringArray, plain: Parsed) -> str:
    """That of most of the first cells: a currency, "%", `_DATE` or none."""
    if not plain.is_word.any():
        return ""
    sample = text.filter(pa.array(plain.is_word | (np.nan_to_num(plain.values) != 0)))[:HEAD_ROWS]
    if dates.looks_like_dates(sample):
        return _DATE
    return mode(numbers.split_units(sample)[1].to_pylist())


class Table:
    """Without a header, its columns are called "column 1" and so on."""

    form = ""  # The format's name, where its columns may not be what one expects.
    # A file of a whole graph says these too.
    is_directed: bool | None = None
    has_kinds = False
    lone_nodes: Sequence[str] = ()
    has_empty_rows = False  # with only delimiters; it is known once the rows have been read
    index = 0  # the column that names its rows, for all that the file says

    def __init__(
        self, path: Path, names: Sequence[str] | None, width: int, options: Options
    ) -> None:
        refuse_too_wide(path, width)
        self.path, self.has_header, self.options = path, names is not None, options
        self.given_names = list(names or [""] * width)
        self.names = [name or f"column {i + 1}" for i, name in enumerate(self.given_names)]
        self.units: dict[int, str] = {}  # so that all chunks read a column alike
        self.remarks: list[str] = []
        self._skipped = Counter[str]()
        self._date_orders: dict[int, str | None] = {}

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed. It is complete once the rows have been read."""
        return self.remarks + skipped_note(self.skipped())

    def skipped(self) -> Counter[str]:
        """How many lines of each sort were no rows."""
        return self._skipped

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
            place = f"{self.path}, {self.form}," if self.form else self.path
            raise InputError(f"{place} has no column {wanted!r}, only {listed(self.names)}")
        return found
