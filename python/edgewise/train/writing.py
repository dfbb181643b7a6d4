"""Writing tables of results as CSV or Parquet."""

import codecs
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from edgewise.train.history import replacing

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_NUMBER = r"^-\d+(\.\d+)?$"


def _guarded(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """A spreadsheet would run text such as =1+1, but not after an apostrophe."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column, 0
    runs = pc.and_not(*(pc.match_substring_regex(column, p) for p in (_FORMULA, _NUMBER)))
    count = pc.sum(runs, min_count=0).as_py()
    return pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column), count


def write_tables(path: Path, tables: Iterable[pa.Table], is_ascii: bool) -> str:
    """Returns what it wrote."""
    is_csv, writer, rows, guarded = path.suffix.lower() == ".csv", None, 0, 0
    with replacing(path) as partial, partial.open("wb") as file, ExitStack() as stack:
        if is_csv and not is_ascii:  # Without it, Excel assumes a legacy encoding.
            file.write(codecs.BOM_UTF8)
        for table in tables:
            if is_csv:
                columns, counts = zip(*map(_guarded, table.columns), strict=True)
                table, guarded = pa.table(list(columns), table.column_names), guarded + sum(counts)
            if writer is None:
                kind = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
                writer = stack.enter_context(kind(file, table.schema))
            writer.write_table(table)
            rows += len(table)
    note = f"; {guarded:,} cells that would be formulas begin with ' (Parquet keeps them exact)"
    return f"{path}: {rows:,} rows{note * (guarded > 0)}"
