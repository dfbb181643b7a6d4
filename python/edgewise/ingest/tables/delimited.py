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
from edgewise.ingest.tables.dialect import MARK, PROSE, Header, Row, sniff

_LETTERS_PER_COLUMN = 1 << 19
_HEAD_AREA = 1 << 24  # letters × lines, up to 20: so fewer lines if they are long
_NO_BARE_WORD = r'^(?:"[^"]*"|NA|NaN|Inf|TRUE|FALSE|\d[eETZ]|[^\pL"])*$'  # as R writes
_NEEDLESS_QUOTES = r'(?m)(?:^|\t)"[^"\t\n,]+"(?:\t|$)'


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
        self._dialect = dialect = sniff(path, head, options, header)
        super().__init__(path, dialect.names, dialect.width, options)
        self._syntax, (*above, body) = dialect.syntax, head.split("\n", dialect.start)
        rows = (row for row in self._syntax.rows(self._syntax.tidied(body)) if not self._sort(row))
        self._sample = [[*map(str.strip, r.cells)] for r in rows if len(r.cells) == dialect.width]
        mark = options.decimal or numbers.decimal_mark(c for row in self._sample for c in row)
        self.remarks += ["decimal commas"] * (mark == ",")
        quotes_all = self._syntax.has_quotes and '"' in head and _has(body, _NO_BARE_WORD)
        doubtful = "" if mark else ".," if self._syntax.delimiter == ";" else ","
        self._spelling = Spelling(mark or ".", doubtful, "NA" * quotes_all)
        self._doubts_quotes = self._syntax == ("\t", True) and not (quotes_all or options.quotes)
        sorts = (self._sort(Row(-1, [], line)) for line in above[: dialect.preamble])
        self._skipped = {-1: Counter(sort or "title" for sort in sorts)}  # by each block's line

    def first_rows(self) -> list[list[str]]:
        return self._sample

    def skipped(self) -> Counter[str]:
        return sum(self._skipped.values(), Counter())

    def _where(self, starts: Sequence[int], row: int) -> str:
        return f"{self.path}, line {starts[row] + 1}"

    def _sort(self, row: Row) -> str | None:
        """Of a line that is no row."""
        if not "".join(row.cells or row.text.split(self._syntax.delimiter)).strip():
            return "blank row"
        if row.text == self._dialect.header_line:
            return "repeated header"
        fits = len(row.cells) == len(self.names) and self.options.comments != "yes"
        is_marked = not fits and self.options.comments != "no" and re.match(MARK, row.text)
        is_whole = row.cells or row.line < 0 or PROSE.match(row.text)  # Else a cell may go on.
        return "comment" if is_marked and is_whole and "\n" not in row.text else None

    def _fault(self, row: Row) -> str | None:
        if not row.cells:
            return "a quote is left open, or text follows one; pass --quotes no if they are text"
        if len(row.cells) != len(self.names):
            return f"it has {len(row.cells)} columns, not {len(self.names)}"
        if self._dialect.doubtful and re.match(self._dialect.doubtful, row.text):
            return f"{row.text[:60]!r} may be a comment or a row; pass --comments yes or no"
        is_doubtful = self._doubts_quotes and re.search(_NEEDLESS_QUOTES, row.text)
        return "its quotes may be text; pass --quotes yes or --quotes no" if is_doubtful else None

    def _parse(self, block: str, columns: Sequence[int]) -> dict[int, pa.Array]:
        names, letters = list(map(str, range(len(self.names)))), block.encode()
        quote, null = self._syntax.has_quotes and '"' in block and '"', self._spelling.null
        read = arrow.ReadOptions(use_threads=False, block_size=len(letters) + 1, column_names=names)
        parse = arrow.ParseOptions(delimiter=self._syntax.delimiter, quote_char=quote)
        parse.newlines_in_values, parse.ignore_empty_lines = bool(quote), False
        convert = arrow.ConvertOptions(check_utf8=False, null_values=[null])
        convert.strings_can_be_null, convert.quoted_strings_can_be_null = bool(null), False
        convert.include_columns = list({names[column] for column in columns})
        convert.column_types = dict.fromkeys(convert.include_columns, pa.string())
        table = arrow.read_csv(pa.py_buffer(letters), read, parse, convert)
        return {column: table.column(str(column)).chunk(0) for column in columns}

    def _parse_if_plain(self, block: str, columns: Sequence[int]) -> dict[int, pa.Array]:
        """Nothing unless each line is a row. A quick test comes before each slow pattern."""
        mark, header = rf"\x{ord(self._syntax.delimiter):02x}", self._dialect.header_line
        cells = rf'^(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}][^\n{mark}]*|)[{mark}\n])*$'
        has_quotes = self._syntax.has_quotes and '"' in block
        comment = MARK if self.options.comments == "yes" else self._dialect.doubtful
        with suppress(pa.ArrowInvalid):
            if not (
                (comment and any(c in block for c in "#%/") and _has(block, f"(?m)^{comment}"))
                or (header and header[0] in block and header in block)
                or (has_quotes and not _has(block, cells))
                or (has_quotes and self._doubts_quotes and _has(block, _NEEDLESS_QUOTES))
            ):
                first = (values := self._parse(block, columns))[columns[0]]
                is_blank = pc.or_(pc.equal(pc.binary_length(first), 0), pc.ascii_is_space(first))
                return {} if pc.any(is_blank).as_py() else values
        return {}

    def _chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        line, left = self._dialect.start, ""  # A quoted cell may go on in the next block.
        blocks = filter(None, self._blocks(_LETTERS_PER_COLUMN * len(self.names), line))
        for added in chain(blocks, [""]):
            block, left = self._syntax.tidied(left + added), ""
            values = self._parse_if_plain(block, columns)
            end = len(values[columns[0]]) if values else block.count("\n")
            starts: Sequence[int] = range(line, line + end)
            if not values and "\n\n" in block:  # Some files have an empty line after each row.
                values = self._parse_if_plain(re.sub("\n\n+", "\n", block).lstrip("\n"), columns)
                starts = list(compress(starts, block.split("\n")))
            skipped = Counter({"blank row": end - len(starts)} if values else {})
            kept = {}
            for row in () if values else self._syntax.rows(block):
                if sort := self._sort(row):
                    skipped[sort] += 1
                elif not (fault := self._fault(row)):
                    kept[line + row.line] = f"{row.text}\n"
                elif added and end - row.line == row.text.count("\n", 0, LONGEST_CELL) + 1:
                    left, end = f"{row.text}\n", row.line
                else:
                    raise InputError(f"{self._where([line + row.line], 0)}: {fault}")
            if kept:
                values, starts = self._parse("".join(kept.values()), columns), list(kept)
            self._skipped[line], line = skipped, line + end
            if values:
                yield Chunk(self, values, partial(self._where, starts), self._spelling)

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        return read_ahead(self._chunks(columns))
