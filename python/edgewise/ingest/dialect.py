"""Working out, from its first lines, how a text table is laid out."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from edgewise.ingest.files import InputError
from edgewise.ingest.numbers import MISSING, is_number

Recognizer = Callable[[Sequence[str]], bool]

BLANKS = " "  # As a delimiter, any run of spaces and tabs.
_DELIMITERS = ("\t", ";", "|", ",", BLANKS)
# A spreadsheet's errors, such as #REF!, are no comments.
_MARK = r"[ \t]*(?:#(?!N/A|DIV/0!|[A-Z]+[!?])|%|//)"


class Row(NamedTuple):
    line: int  # where it starts, from 0
    cells: list[str]


class Dialect(NamedTuple):
    delimiter: str
    width: int
    names: list[str] | None
    header_line: str | None  # unless a row of data could look the same
    skipped_lines: int  # before the first row of data
    titles: list[str]
    comment: str  # a pattern for the start of a line
    sample: list[list[str]]


def split_rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Those that are not blank."""
    if delimiter == BLANKS:
        lines = [re.sub(r"[ \t]+", " ", line).strip() for line in lines]
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    for cells in reader:
        if any(cell.strip() for cell in cells):
            rows.append(Row(start, [cell.strip() for cell in cells]))
        start = reader.line_num
    return rows


def _usual_width(rows: list[Row]) -> int:
    """Later rows break a tie, since titles come first."""
    return mode(len(row.cells) for row in reversed(rows))


class _Merit(NamedTuple):
    share: float  # of the rows that have the usual width
    is_numeric: bool  # In "1 2 0,5" the comma is a decimal one.


def _choose_delimiter(lines: list[str]) -> str:
    def merit(delimiter: str) -> _Merit:
        try:
            rows = split_rows(lines, delimiter)
        except csv.Error:  # A wide row is one huge cell to the wrong delimiter.
            rows = []
        if not rows or (width := _usual_width(rows)) == 1:
            return _Merit(0, False)
        share = sum(len(row.cells) == width for row in rows) / len(rows)
        return _Merit(share, all(map(is_number, rows[-1].cells)))

    best = max(_DELIMITERS, key=merit)
    return best if merit(best).share > 0 else ","


def _numeric_columns(rows: list[Row], width: int) -> list[int]:
    body = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == width]

    def is_numeric(column: int) -> bool:
        given = [cells[column] for cells in body if cells[column].lower() not in MISSING]
        return sum(map(is_number, given)) > 0.9 * len(given)

    return [column for column in range(width) if is_numeric(column)]


def _find_start(
    path: Path, rows: list[Row], width: int, recognizes: Recognizer, header: str
) -> tuple[int, bool | None]:
    """The first row after the titles, and whether it is a header, if that can be told."""
    numeric = _numeric_columns(rows, width)

    def is_wordy(cells: list[str]) -> bool:
        given = [cells[i] for i in numeric if i < len(cells) and cells[i].lower() not in MISSING]
        return bool(given) and not any(map(is_number, given))

    def is_short(cells: list[str]) -> bool:
        return len(cells) != width or (width > 1 and bool(cells[0]) and not any(cells[1:]))

    def recurs(start: int) -> bool:
        own = rows[start].cells
        words = {cell for cell in own if cell.lower() not in MISSING and not is_number(cell)}
        return any(not words.isdisjoint(other) for _, other in rows[start + 1 :] if other != own)

    for start, (line, cells) in enumerate(rows):
        if header != "no" and recognizes(cells) and not any(cells[width:]):
            return start, True
        later = [other for _, other in rows[start + 1 : start + 30] if not is_short(other)][:1]
        precedes_header = any(recognizes(other) or is_wordy(other) for other in later)
        is_data = not precedes_header and recurs(start)
        if is_short(cells) and not is_number(cells[0]) and not is_data:
            if len(cells) != width or precedes_header or 0 in numeric:
                continue
        elif len(cells) != width:
            raise InputError(f"{path}, line {line + 1}: it has {len(cells)} columns, not {width}")
        if is_wordy(cells) and precedes_header and header != "no":
            continue
        return start, False if is_data else is_wordy(cells) if numeric else None
    raise InputError(f"{path} has no rows")


def sniff(
    path: Path, head: str, recognizes: Recognizer, header: str, flag: str, delimiter: str | None
) -> Dialect:
    """`recognizes` tells a header by its names. `flag` is the option that gives `header`."""
    lines = head.split("\n")
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE):
        delimiter, lines[0] = delimiter or declared[1], ""
    unmarked = ["" if re.match(_MARK, line) else line for line in lines]
    delimiter = delimiter or _choose_delimiter(unmarked if any(map(str.strip, unmarked)) else lines)
    # An id may begin with # too, unless the ids are numbers.
    plain = split_rows(unmarked, delimiter)
    comment = _MARK
    if not (plain and 0 in _numeric_columns(plain, _usual_width(plain))):
        comment += rf"(?=[ \t#%/]|[^{re.escape(delimiter)}\t\n]*$)"
    rows = split_rows(["" if re.match(comment, line) else line for line in lines], delimiter)
    if not rows:
        raise InputError(f"{path} has no rows")
    width = _usual_width(rows)
    start, has_header = _find_start(path, rows, width, recognizes, header)
    line, first = rows[start]
    header_line = lines[line] if has_header and header != "no" else None
    has_header = has_header if header == "auto" else header == "yes"
    if has_header is None:
        raise InputError(
            f"{path}, line {line + 1}: {lines[line][:80]!r} may be a header or data; "
            f"pass {flag} yes or {flag} no"
        )
    names = (first + [""] * width)[:width] if has_header else None
    # SNAP and NumPy put the header in a comment.
    for _, cells in split_rows([text.lstrip("#%/ \t") for text in lines[:line]], delimiter)[-1:]:
        if not has_header and len(cells) == width and recognizes(cells):
            names = cells
    titles = [lines[number] for number, _ in rows[:start]]
    sample = [cells for _, cells in rows[start + has_header :] if len(cells) == width]
    skipped = line + has_header * (1 + "".join(first).count("\n"))
    return Dialect(delimiter, width, names, header_line, skipped, titles, comment, sample)
