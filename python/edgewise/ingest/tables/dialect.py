"""How a text table splits into cells, and which of its lines are no rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, dropwhile
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from edgewise.ingest.files import InputError, refuse_too_wide
from edgewise.ingest.options import Options
from edgewise.ingest.tables.numbers import MISSING, is_number, is_word

MARK = r"[ \t]*(?:#+|%+|//+)"
EXCELS_HINT = r"\Asep=(.)\n"
_RULE = r"[\s|+:,;]*(?:-{3,}[\s|+:,;]+)+"  # under a header, as in Markdown
_QUOTE_IN_TEXT = r'(?m)(?:^|\t)"[^"\t\n]*" *[^"\s]'  # TSV has no quoting of its own.


class Header(NamedTuple):
    flag: str
    wanted: str  # yes, no or auto
    recognizes: Callable[[Sequence[str]], bool]
    if_unclear: bool | None = None


class Row(NamedTuple):
    line: int  # where it starts, from 0
    cells: list[str]  # none if its quotes are broken
    text: str


def _are_numbers(cells: Iterable[str]) -> set[bool]:
    return {is_number(cell) for cell in cells if cell.lower() not in MISSING}


class Dialect:
    """A table's first lines, as one delimiter splits them. A space stands for any run of blanks."""

    def __init__(self, head: str, delimiter: str, options: Options, header: Header) -> None:
        self._comments, self._header = options.comments, header
        self._has_colons = delimiter == "::"  # as MovieLens has; the parsers take one character
        self.delimiter = "\x1f" if self._has_colons else delimiter
        in_text = delimiter == "\t" and not options.quotes and re.search(_QUOTE_IN_TEXT, head)
        self._quote = None if in_text or self._has_colons or options.quotes == "no" else '"'
        self.rows = list(self.split(self.tidied(head)))
        filled = [row for row in self.rows if any(row.cells)]
        plain = [row for row in filled if not re.match(MARK, row.text)] or filled
        self.width = mode([len(row.cells) for row in reversed(plain)] or [1])  # Titles come first.
        self._fitting = list(filter(self.fits, plain))
        later = (row.cells for row in self._fitting[len(self._fitting) // 2 :][:50])
        self.is_numeric = [_are_numbers(column) == {True} for column in zip(*later, strict=True)]
        # Titles count against no delimiter, or blanks would win by their words.
        body = list(dropwhile(lambda row: len(self._fitting) > 1 and not self.fits(row), plain))
        share = len(self._fitting) / len(body) if self.width > 1 else 0
        # A tie goes to the one that gives only numbers, as blanks do in "1 2 0,5".
        self.score = share, share > 0 and all(map(is_number, self._fitting[-1].cells))

    def is_quoted(self, text: str) -> bool:
        return self._quote is not None and self._quote in text

    def tidied(self, text: str) -> str:
        """Without the blanks that pad columns or surround quotes."""
        if self._has_colons:
            return text.replace("::", self.delimiter)
        if self.delimiter != " ":
            mark = re.escape(self.delimiter)
            is_padded = self.is_quoted(text) and (' "' in text or '" ' in text)
            padded = rf'(?m)(?:^|(?<={mark})) *((?:"[^"]*")+) *(?={mark}|$)'
            return re.sub(padded, r"\1", text) if is_padded else text
        if self.is_quoted(text):
            text = re.sub(r'(?<!\S)("[^"]*")|[ \t]{2,}|\t', lambda found: found[1] or " ", text)
        elif "\t" in text or "  " in text:
            text = re.sub(r"[ \t]+", " ", text)
        return text.replace(" \n", "\n").replace("\n ", "\n").lstrip(" ")

    def split(self, text: str, start: int = 0) -> Iterator[Row]:
        lines = io.StringIO(text).readlines()
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar=self._quote, strict=True)
        while (line := reader.line_num) < len(lines):
            cells = []
            with suppress(csv.Error):
                cells = [cell.strip() for cell in next(reader)] or [""]
            yield Row(start + line, cells, "".join(lines[line : reader.line_num]))

    def fits(self, row: Row) -> bool:
        return len(row.cells) == self.width

    def sort(self, row: Row) -> str | None:
        """Of a line that is no row, wherever it stands."""
        if row.cells and not any(row.cells):
            return "blank row"
        if row.line == 0 and re.match(EXCELS_HINT, row.text):
            return "title"
        if re.fullmatch(_RULE, row.text):
            return "rule"
        may_be_row = self._comments == "no" if self._comments else self.fits(row)
        return "comment" if not may_be_row and re.fullmatch(MARK + ".*\n", row.text) else None

    def _below(self, row: Row) -> list[Row]:
        return [each for each in self._fitting if each.line > row.line and each.text != row.text]

    def is_header(self, row: Row) -> bool | None:
        """By known names, or by words that never recur above numbers. None if nothing tells."""
        is_of_pandas = self.width > 1 and row.cells == ["", *map(str, range(self.width - 1))]
        if is_of_pandas or self._header.recognizes(row.cells):
            return True
        words = set(filter(is_word, row.cells))
        if any(words.intersection(each.cells) for each in self._below(row)):
            return False
        above_numbers = _are_numbers(compress(row.cells, self.is_numeric))
        return True not in above_numbers if above_numbers else None

    def _short_header(self, row: Row) -> list[str] | None:
        """Either only the rows end in a delimiter, or they begin with R's unheaded names."""
        if len(row.cells) != self.width - 1 or not (below := self._below(row)):
            return None
        if not any(each.cells[-1] for each in below):
            return [*row.cells, ""] if self.is_header(row) else None
        is_counted = all(each.cells[0] == str(n) for n, each in enumerate(below, 1))
        is_bare = is_counted and self.width > 2 and self.is_header(row)
        return ["", *row.cells] if is_bare or row.text[0] == below[0].text[0] == '"' else None

    def _is_title(self, row: Row) -> bool:
        is_short = not self.fits(row) or (self.width > 1 and not any(row.cells[1:]))
        is_known = self._header.recognizes(row.cells)
        if not row.cells or (is_known and self.fits(row)):
            return False
        full = [each for each in self._below(row) if any(each.cells[1:])]
        if full and self._header.wanted != "no" and self.is_header(full[0]):
            return is_short or bool(self.is_header(row))
        is_table = is_known or self.is_header(row) is False or self._short_header(row)
        return is_short and not is_table

    def top(self, path: Path) -> tuple[Row, list[str] | None]:
        """The header and its names, or else the first row."""
        refuse_too_wide(path, self.width)
        rows = [row for row in self.rows if not self.sort(row)]
        bare = [row for row in rows if not re.match(MARK + r"\s", row.text)] or rows
        if not (first := next(dropwhile(self._is_title, bare), None)):
            raise InputError(f"{path} has no rows")
        if not self.fits(first):
            return first, self._short_header(first)
        above = self.rows[max(0, self.rows.index(first) - 1)]  # SNAP's header is in a comment.
        names = above.text.lstrip("#%/").strip().split(self.delimiter)
        is_named = len(names) == self.width and self._header.recognizes(names)
        if is_named and not self.is_header(first):
            return above, names
        if self._has_header(path, first):
            return first, first.cells
        # Without a header or numbers to go by, no line that fits can be told from a row.
        return first if any(self.is_numeric[:1]) else next(filter(self.fits, rows)), None

    def _has_header(self, path: Path, first: Row) -> bool:
        told = {"yes": True, "no": False}.get(self._header.wanted)
        for answer in told, self.is_header(first), self._header.if_unclear:
            if answer is not None:
                return answer
        cause = f"may be a header or data; pass {self._header.flag} yes or {self._header.flag} no"
        raise InputError(f"{path}, line {first.line + 1}: {first.text[:-1][:80]!r} {cause}")
