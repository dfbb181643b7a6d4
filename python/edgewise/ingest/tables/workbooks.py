"""A sheet of Excel. It is copied out as CSV, since its titles and header are found the same way."""

import csv
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from typing import IO, TYPE_CHECKING

from edgewise.ingest.files import LONGEST_CELL, InputError, Scratch, reading, scratch_for, seekable
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Spelling, cell_text, listed
from edgewise.ingest.tables.delimited import Delimited
from edgewise.ingest.tables.dialect import Header

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.workbook import Workbook
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

_MOST_ROWS = 1 << 20  # as in Excel
_MOST_SHRINKING = 200  # A real sheet unpacks to about ten times its size.


def _refuse_bomb(path: Path, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.file_size > max(4 * LONGEST_CELL, _MOST_SHRINKING * member.compress_size):
                raise InputError(
                    f"{path} unpacks to over the limit of {_MOST_SHRINKING} times its size; "
                    "save it as CSV"
                )


def _text(cell: "ReadOnlyCell", decimal: str) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return cell_text(value).replace("\r\n", "\n").replace("\r", "\n")
    shape = cell.number_format  # 00000 shows a code with its leading zeros.
    return (
        cell_text(float(value))
        .replace(".", decimal)
        .zfill(len(shape) if set(shape) == {"0"} else 0)
    )


def _rows(path: Path, sheet: "ReadOnlyWorksheet", decimal: str = ".") -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    for number, row in enumerate(sheet.iter_rows()):
        if number == _MOST_ROWS:
            raise InputError(f"{path} is over the limit of {_MOST_ROWS:,} rows a sheet")
        cells = [_text(cell, decimal) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _choose(path: Path, book: "Workbook", wanted: str | None, flag: str) -> "ReadOnlyWorksheet":
    sheets = book.worksheets
    if wanted is None:
        sheets = [s for s in sheets if s.sheet_state == "visible" and any(_rows(path, s))]
    else:
        sheets = [sheet for sheet in sheets if sheet.title.casefold() == wanted.casefold()]
    if len(sheets) != 1:
        names = listed([sheet.title for sheet in sheets or book.worksheets])
        if wanted is None and not sheets:
            raise InputError(f"{path} has no rows")
        cause = "several sheets" if wanted is None else f"no sheet {wanted!r}"
        raise InputError(f"{path} has {cause}; pass {flag}, from {names}")
    return sheets[0]


class Sheet(Delimited):
    def __init__(
        self, path: Path, options: Options, scratch: Scratch, header: Header, is_of_edges: bool
    ) -> None:
        import openpyxl

        flag = "--sheet" if is_of_edges else "--node-sheet"
        decimal = options.decimal or "."  # Numbers that were typed in as text may have a comma.
        with reading(path), seekable(path, scratch).open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions
            _refuse_bomb(path, file)
            try:
                with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                    wanted = options.sheet if is_of_edges else options.node_sheet
                    # --sheet serves the nodes too, unless it chose that of the edges in this file.
                    if not is_of_edges and len(book.worksheets) > 1 and path not in options.edges:
                        wanted = wanted or options.sheet
                    sheet = _choose(path, book, wanted, flag)
                    rows = list(_rows(path, sheet, decimal))
            except (SyntaxError, TypeError, IndexError, AttributeError) as error:
                raise ValueError(error) from None
        copy = scratch_for(path, scratch, f"sheet {sheet.title}")
        self._lines = _write(copy, rows)
        own = replace(options, delimiter=",", decimal=decimal, quotes="yes", encoding=None)
        super().__init__(path, copy, own, header)
        self._spelling = Spelling(decimal, "" if options.decimal else ",", has_floats=True)
        self.remarks += [f"the sheet {sheet.title}"] * (wanted is not None)

    def _where(self, starts: Sequence[int], row: int) -> str:
        return f"{self.path}, row {bisect_right(self._lines, starts[row])}"


def _write(copy: Path, rows: list[list[str]]) -> list[int]:
    """Leaves out the empty columns on the left. Returns the line on which each row starts."""
    width = max(map(len, rows), default=0)
    margin = next((i for i in range(width) if any(row[i : i + 1] > [""] for row in rows)), 0)
    starts = [0]
    with copy.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in rows:
            writer.writerow((row + [""] * (width - len(row)))[margin:] if row else [])
            starts.append(starts[-1] + 1 + "".join(row).count("\n"))
    return starts
