"""Working out, from its first lines, how a text table is laid out."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from edgewise.ingest.files import MOST_COLUMNS, InputError, refuse_too_wide
from edgewise.ingest.options import Options
from edgewise.ingest.tables.numbers import MISSING, is_number

BLANKS = " "  # As a delimiter, any run of spaces and tabs.
MARK = r"[ \t]*(?:#+|%+|//+)"
PROSE = re.compile(MARK + r"\s")
_QUOTE_IN_TEXT = re.compile(r'(?m)(?:^|\t)"[^"\t\n]*" *[^"\s]')


class Header(NamedTuple):
    flag: str
    wanted: str  # yes, no or auto
    recognizes: Callable[[Sequence[str]], bool]
    if_unclear: bool | None = None


class Row(NamedTuple):
    line: int  # where it starts, from 0
    cells: list[str]  # none if its quotes are broken
    text: str


class Syntax(NamedTuple):
    delimiter: str
    has_quotes: bool

    def tidied(self, text: str) -> str:
        """Without the blanks that pad columns or surround quotes."""
        mark, quoted = re.escape(self.delimiter), self.has_quotes and '"' in text
        if self.delimiter != BLANKS:
            padded = rf'(?m)(?:^|(?<={mark})) *((?:"[^"]*")+) *(?={mark}|$)'
            is_padded = quoted and (' "' in text or '" ' in text)
            return re.sub(padded, r"\1", text) if is_padded else text
        if "\t" in text or "  " in text:
            gaps = r'(?<!\S)("[^"]*")|' * quoted + r"[ \t]{2,}|\t"
            text = re.sub(gaps, (lambda found: found[1] or " ") if quoted else " ", text)
        return text.replace(" \n", "\n").replace("\n ", "\n").lstrip(" ")

    def rows(self, text: str) -> Iterator[Row]:
        lines = text.split("\n")[:-1]
        for number, line in (rest := enumerate(lines)):
            if not (self.has_quotes and '"' in line):
                yield Row(number, line.split(self.delimiter, MOST_COLUMNS), line)
                continue
            later = () if PROSE.match(line) else (each for _, each in rest)
            given = map("{}\n".format, chain([line], later))
            reader = csv.reader(given, delimiter=self.delimiter, strict=True)
            try:
                cells = next(reader)
            except csv.Error:
                cells = []
            yield Row(number, cells, "\n".join(lines[number : number + reader.line_num]))


class Dialect(NamedTuple):
    syntax: Syntax
    width: int
    names: list[str] | None
    header_line: str | None  # unless a row of data could look the same
    preamble: int  # the lines above the header, or else above the rows
    start: int  # the line of the first row
    doubtful: str | None  # a pattern for lines that fit the table, but may be comments


def _split(path: Path, head: str, syntax: Syntax) -> tuple[list[float], Syntax, list[Row], int]:
    """How well this syntax fits, the rows that are not blank, and their usual width."""
    rows = [r for r in syntax.rows(syntax.tidied(head)) if "".join(r.cells or r.text).strip()]
    plain = [r.cells for r in rows if not re.match(MARK, r.text)] or [r.cells for r in rows]
    widths = [len(cells) for cells in reversed(plain) if cells] or [1]  # Titles come first.
    if (width := mode(widths)) == 1:
        return [0, syntax.delimiter == ","], syntax, rows, 1
    refuse_too_wide(path, 0 if syntax.delimiter == BLANKS else width)  # Prose has blanks too.
    is_numeric = all(is_number(cell.strip()) for cell in plain[-1][:99])  # as in "1 2 0,5"
    return [widths.count(width) / len(plain), is_numeric], syntax, rows, width


def _are_numbers(cells: Iterable[str]) -> list[bool]:
    return [is_number(cell) for cell in map(str.strip, cells) if cell.lower() not in MISSING]


def _first_row(
    path: Path, rows: list[Row], width: int, numeric: list[int], header: Header
) -> tuple[Row, bool | None]:
    """The first after the titles, and whether it is a header, if that can be told."""

    def is_wordy(cells: list[str]) -> bool:
        return set(_are_numbers(cells[i] for i in numeric if i < len(cells))) == {False}

    def is_short(cells: list[str]) -> bool:
        return len(cells) != width or (width > 1 and not "".join(cells[1:]).strip())

    for place, row in enumerate(rows):
        cells, later, may_head = row.cells, rows[place + 1 :], header.wanted != "no"
        full = [other for other in later[:30] if not is_short(other.cells)]
        is_title = any(header.recognizes(r.cells) or is_wordy(r.cells) for r in full[:1])
        if len(cells) == width - 1 and full and not any(r.cells[-1].strip() for r in full):
            row = row._replace(cells=(cells := [*cells, ""]))  # Only the rows end in a delimiter.
        if len(cells) == width - 1 and full and may_head and not is_title:
            is_counted = [r.cells[0] for r in full] == [str(i + 1) for i in range(len(full))]
            if (is_counted and width > 2) or row.text[0] == full[0].text[0] == '"':
                return row._replace(cells=["", *cells]), True  # R does not head its rows' names.
        is_known = may_head and header.recognizes(cells) and (len(cells) == width or not is_title)
        words = {cell.strip() for cell in cells if not is_known and _are_numbers([cell]) == [False]}
        others = (other.cells for other in later if words and other.cells != cells)
        recurs = any(not words.isdisjoint(map(str.strip, other)) for other in others)
        if not is_known and cells and is_short(cells) and not is_number(cells[0].strip()):
            is_stray = header.wanted == "yes" or len(cells) != width or "sep=" in cells[0]
            if is_title or ((is_stray or 0 in numeric) and not recurs):
                continue
        elif not is_known and is_wordy(cells) and is_title and may_head:
            continue
        if cells and len(cells) != width:
            raise InputError(
                f"{path}, line {row.line + 1}: it has {len(cells)} columns, not {width}"
            )
        if recurs or not cells:
            return row, False
        return row, is_known or (is_wordy(cells) if numeric else None)
    raise InputError(f"{path} has no rows")


def sniff(path: Path, head: str, options: Options, header: Header) -> Dialect:
    in_tsv = options.quotes == "yes" or not _QUOTE_IN_TEXT.search(head)
    marks = options.delimiter or [mark for mark in "\t;|" if mark in head] + [",", BLANKS]
    choices = (Syntax(m, options.quotes != "no" and (m != "\t" or in_tsv)) for m in marks)
    _, syntax, filled, width = max((_split(path, head, c) for c in choices), key=lambda s: s[0])
    refuse_too_wide(path, width)
    marked = {row.line: row for row in filled if re.match(MARK, row.text)}
    fitting = [n for n, r in marked.items() if len(r.cells) == width and options.comments != "yes"]
    tagged = [n for n in fitting if options.comments or not PROSE.match(marked[n].text)]
    rows = [row for row in filled if row.line not in marked or row.line in tagged]
    later = (row for row in rows[len(rows) // 2 :] if len(row.cells) == width)
    body = (["", *row.cells[1:]] if row.line in marked else row.cells for row in later)
    columns = map(_are_numbers, zip(*body, strict=True))
    numeric = [i for i, column in enumerate(columns) if sum(column) > 0.9 * len(column)]
    first, is_header = _first_row(path, rows, width, numeric, header)
    header_line = first.text if is_header and header.wanted != "no" else None
    # SNAP and NumPy put the header in a comment.
    above = [row.text.lstrip("#%/ \t") + "\n" for row in filled if row.line < first.line]
    last = next(syntax.rows("".join(above[-1:])), Row(0, [], "")).cells
    names = last if not is_header and len(last) == width and header.recognizes(last) else None
    is_header = not names and {"yes": True, "no": False}.get(header.wanted, is_header)
    if is_header is None and (is_header := header.if_unclear) is None:
        cause = f"may be a header or data; pass {header.flag} yes or {header.flag} no"
        raise InputError(f"{path}, line {first.line + 1}: {first.text[:80]!r} {cause}")
    names = [cell.strip() for cell in (first.cells if is_header else names or ())] or None
    is_spaced, has_numbers = syntax.delimiter == BLANKS, 0 in numeric
    preamble = min([first.line, *([] if names or has_numbers or is_spaced else fitting)])
    start = preamble + is_header * (first.text.count("\n") + 1)
    is_settled = options.comments or (not has_numbers and max(tagged, default=-1) >= start)
    doubtful = None if is_settled else MARK + ("" if has_numbers and is_spaced else r"[\s\d]")
    return Dialect(syntax, width, names, header_line, preamble, start, doubtful)
