"""Delimited text. Arrow parses it, and a block with anything odd is first gone through by line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow

from edgewise.ingest.files import LONGEST_CELL, LONGEST_LINE, InputError
from edgewise.ingest.options import Options
from edgewise.ingest.tables import lines, numbers
from edgewise.ingest.tables.chunks import HEAD_ROWS, Chunk, Spelling, Table, read_ahead
from edgewise.ingest.tables.dialect import EXCELS_HINT, MARK, Dialect, Header, Row

_HEAD_AREA = 1 << 24  # letters × lines, up to 20: so fewer lines if they are long
_LETTERS_PER_COLUMN = 1 << 19
_NO_BARE_WORD = r'^(?:"[^"]*"|NA|NaN|Inf|TRUE|FALSE|\d[eETZ]|[^\pL"])*$'  # as R writes
_NEEDLESS_QUOTES = r'(?:^|\t)"[^"\t\n,]+"[\t\n]'


def _has(block: str, pattern: str) -> bool:
    return pc.match_substring_regex(pa.array([block]), pattern)[0].as_py()  # in linear time


class Delimited(Table):
    def __init__(self, path: Path, source: Path, options: Options, header: Header) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
        self._blocks, head = partial(lines.blocks, source, options.encoding), ""
        for block in self._blocks(1 << 16):
            head += block
            if (count := head.count("\n")) > HEAD_ROWS or len(head) * min(count, 20) > _HEAD_AREA:
                break
        head = head.removesuffix(head.split("\n", HEAD_ROWS)[-1])
        told = options.delimiter or re.findall(EXCELS_HINT, head)
        marks = told or [mark for mark in "\t;|" if mark in head] + [",", " ", "::"]
        dialects = (Dialect(head, mark, options, header) for mark in marks)
        self._dialect = dialect = max(dialects, key=lambda each: each.score)
        top, names = dialect.top(path)
        super().__init__(path, names, dialect.width, options)
        self._start = top.line + (top.text.count("\n") if names else 0)
        self._header = top.cells if names and dialect.is_header(top) is not False else []
        self.has_kinds = head.startswith("% bip ")  # as KONECT says
        self._above = [dialect.sort(row) or "title" for row in dialect.rows if row.line < top.line]
        body = [row for row in dialect.rows if row.line >= self._start and not self._sort(row)]
        self._sample = [row.cells for row in body if dialect.fits(row)]
        self._study("".join(row.text for row in body))

    def _study(self, body: str) -> None:
        """How the first rows are spelled, and what that leaves in doubt."""
        dialect, options = self._dialect, self.options
        mark = options.decimal or numbers.decimal_mark(self._sample)
        self.remarks += ["decimal commas"] * (mark == ",")
        doubtful = "" if mark else ".," if dialect.delimiter == ";" else ","
        if mark == dialect.delimiter and not options.decimal:
            doubtful = "."  # "3,17" may as well be a list.
        quotes_all = dialect.is_quoted(body) and _has(body, _NO_BARE_WORD)
        self._spelling = Spelling(mark or ".", doubtful, "NA" * quotes_all)
        self._doubts_quotes = dialect.delimiter == "\t" and not (options.quotes or quotes_all)
        has_tags = not any(dialect.is_numeric[:1]) and _has(body, rf"(?m)^{MARK}\pL")  # #python
        self._doubts_comments = not (options.comments or has_tags)

    def first_rows(self) -> list[list[str]]:
        return self._sample

    def _where(self, starts: Sequence[int], row: int) -> str:
        return f"{self.path}, line {starts[row] + 1}"

    def _sort(self, row: Row) -> str | None:
        is_header = row.cells and row.cells == self._header
        return "repeated header" if is_header else self._dialect.sort(row)

    def _checked(self, row: Row) -> str:
        comment = MARK if self._dialect.delimiter == " " else MARK + r"[\s\d]"
        if not row.cells:
            cause = "a quote is left open, or text follows one; pass --quotes no if they are text"
        elif not self._dialect.fits(row):
            cause = f"it has {len(row.cells)} columns, not {len(self.names)}"
        elif sorted(row.cells) == sorted(self._header):
            cause = "it seems to be a header in another order; give each part as its own file"
        elif self._doubts_comments and re.match(comment, row.text):
            cause = f"{row.text[:-1][:60]!r} may be a comment or a row; pass --comments yes or no"
        elif self._doubts_quotes and re.search(_NEEDLESS_QUOTES, row.text):
            cause = "its quotes may be text; pass --quotes yes or --quotes no"
        else:
            return row.text
        raise InputError(f"{self._where([row.line], 0)}: {cause}")

    def _parse(self, block: str, columns: Sequence[int]) -> pa.Table:
        names, letters = list(map(str, range(len(self.names)))), block.encode()
        quote, null = self._dialect.is_quoted(block) and '"', self._spelling.null
        read = arrow.ReadOptions(use_threads=False, block_size=len(letters) + 1, column_names=names)
        parse = arrow.ParseOptions(delimiter=self._dialect.delimiter, quote_char=quote)
        convert = arrow.ConvertOptions(check_utf8=False, null_values=[null])
        convert.strings_can_be_null, convert.quoted_strings_can_be_null = bool(null), False
        convert.include_columns = list({names[column] for column in columns})
        convert.column_types = dict.fromkeys(convert.include_columns, pa.string())
        return arrow.read_csv(pa.py_buffer(letters), read, parse, convert)

    def _parse_if_plain(self, block: str, columns: Sequence[int]) -> pa.Table | None:
        """If each line is a row or empty. A quick test comes before each slow pattern."""
        mark = rf"\x{ord(self._dialect.delimiter):02x}"
        cells = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}][^\n{mark}]*|)[{mark}\n])*$'
        has_marks = any(letter in block for letter in "#%/") and _has(block, f"(?m)^{MARK}")
        has_marks |= "-" in block and "---" in block
        odd_quotes = self._dialect.is_quoted(block) and (
            self._doubts_quotes or not _has(block, cells)
        )
        name = max(self._header, key=len, default="")
        heading = rf'(?:^|[{mark}\n])[ "]*{re.escape(name)}[ "]*[{mark}\n]'
        if has_marks or odd_quotes or (name and name[0] in block and _has(block, heading)):
            return None
        with suppress(pa.ArrowInvalid):  # A row is ragged.
            table = self._parse(block, columns)
            is_padded = any(blank in block for blank in {" ", "\t"} - {self._dialect.delimiter})
            first = pc.utf8_trim_whitespace(table[0]) if is_padded else table[0]
            return table if pc.min(pc.binary_length(first)).as_py() else None  # One may be blank.
        return None

    def _chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        line, left, skipped = self._start, "", Counter(self._above)
        for added in chain(self._blocks(_LETTERS_PER_COLUMN * len(self.names), line), [""]):
            block, left = self._dialect.tidied(left + added), ""
            end = line + block.count("\n")
            starts: Sequence[int] = range(line, end)
            if (table := self._parse_if_plain(block, columns)) is None:
                rows = list(self._dialect.split(block, line))
                if added and not rows[-1].cells and len(rows[-1].text) < LONGEST_CELL:
                    left = rows.pop().text  # A quoted cell goes on in the next block.
                sorts = list(map(self._sort, rows))
                skipped.update(filter(None, sorts))
                self.has_empty_rows |= any(len(r.cells) > 1 and not any(r.cells) for r in rows)
                others = compress(rows, (sort is None for sort in sorts))
                kept = {row.line: self._checked(row) for row in others}
                table, starts = kept and self._parse("".join(kept.values()), columns), list(kept)
            elif empty := len(starts) - len(table):
                skipped["blank row"] += empty
                starts = list(compress(starts, block.split("\n")))
            line = end - left.count("\n")
            if table:
                values = {column: table[str(column)].chunk(0) for column in columns}
                yield Chunk(self, values, partial(self._where, starts), self._spelling)
        self._skipped = skipped

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        return read_ahead(self._chunks(columns))
