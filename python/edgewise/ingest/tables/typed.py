"""Tables whose columns have types: Parquet and Feather."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.files import LONGEST_CELL, InputError, Scratch, reading, seekable
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import HEAD_ROWS, Chunk, Spelling, Table, refuse_long_cell

_CELLS_AT_ONCE = 1 << 21
_BYTES_AT_ONCE = 1 << 26


def first_rows_of(chunk: Chunk) -> list[list[str]]:
    """A column is refused only if it is used, so long cells are cut and lists show their type."""

    def shown(column: int) -> list[str]:
        try:
            return chunk.text(column)[:HEAD_ROWS].to_pylist()
        except InputError:
            values = chunk.columns[column][:HEAD_ROWS]
            if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
                return pc.utf8_slice_codeunits(values, 0, 100).fill_null("").to_pylist()
            return [f"{{type: {values.type}}}"] * len(values)

    columns = [shown(column) for column in chunk.columns]
    return [list(row) for row in zip(*columns, strict=True)]


class _Typed(Table):
    def __init__(self, path: Path, schema: pa.Schema, options: Options) -> None:
        self._fields, self._types = schema.names, schema.types
        names = ["" if name.startswith("__index_level_") else name for name in self._fields]
        pandas = schema.pandas_metadata or {}
        indices = pandas.get("index_columns", ())
        self._counted: dict[int, range] = {}  # Of an index that counts, pandas saves the bounds.
        for index in (each for each in indices if names and isinstance(each, dict)):
            span = range(index["start"], index["stop"], index["step"])
            # A part or a selection of the frame keeps the bounds of the whole.
            if index["name"] not in (None, *names) and len(span) == self._count_rows():
                self._counted[len(names)] = span
                names.append(str(index["name"]))
        super().__init__(path, names, len(names), options)
        if self._counted or (len(indices) == 1 and indices[0] in names):
            self.index = len(names) - 1 if self._counted else names.index(indices[0])
        # Parquet holds categories that are numbers as plain numbers, and pandas notes which.
        described = pandas.get("columns", ())
        self._categorical = {c["name"] for c in described if c.get("pandas_type") == "categorical"}

    def _batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def _count_rows(self) -> int:
        return sum(map(len, self._batches([0], _CELLS_AT_ONCE)))

    def is_text(self, column: int) -> bool:
        if column in self._counted:
            return False
        kind = self._types[column]
        is_categorical = pa.types.is_dictionary(kind) or self._fields[column] in self._categorical
        return is_categorical or str(kind).endswith(("string", "string_view"))

    @cached_property
    def _sample(self) -> list[list[str]]:
        rows = min(HEAD_ROWS, 1 + _CELLS_AT_ONCE // max(1, len(self.names)))
        chunks = self._chunks(range(len(self.names)), rows)
        return list(islice(chain.from_iterable(map(first_rows_of, chunks)), rows))

    def first_rows(self) -> list[list[str]]:
        return self._sample

    def _where(self, first: int, row: int) -> str:
        return f"{self.path}, row {first + row + 1}"

    def _chunks(self, columns: Sequence[int], rows: int) -> Iterator[Chunk]:
        first, wanted = 0, [c for c in dict.fromkeys(columns) if c not in self._counted] or [0]
        with reading(self.path):
            for batch in self._batches(wanted, rows):
                batch.validate(full=True)  # Arrow trusts a file's offsets and its UTF-8.
                values = dict(zip(wanted, batch.columns, strict=True))
                for column, span in self._counted.items():
                    own = span[first : first + batch.num_rows]
                    values[column] = pa.array(np.arange(own.start, own.stop, own.step))
                yield Chunk(self, values, partial(self._where, first), Spelling())
                first += batch.num_rows

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        return self._chunks(columns, 1 + _CELLS_AT_ONCE // len(columns))


class Parquet(_Typed):
    """It is open only while it is read, since a table may have thousands of parts."""

    def __init__(self, path: Path, options: Options, scratch: Scratch) -> None:
        import pyarrow.parquet

        self._open = partial(pyarrow.parquet.ParquetFile, seekable(path, scratch))
        with reading(path), self._open() as file:
            self._row_bytes = 1
            super().__init__(path, file.schema_arrow, options)
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                self._row_bytes = max(
                    self._row_bytes, group.total_byte_size // (group.num_rows or 1)
                )
                for column in map(group.column, range(group.num_columns)):
                    # A character takes up to four bytes, and its page may repeat it twice.
                    if column.total_uncompressed_size > 16 * LONGEST_CELL * (
                        column.num_values or 1
                    ):
                        refuse_long_cell(path, column.path_in_schema)
        if len(set(self._fields)) < len(self._fields):
            raise InputError(f"{path} has several columns of one name")

    def _batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = [self._fields[column] for column in columns]
        with self._open() as file:
            rows = min(rows, 1 + _BYTES_AT_ONCE // self._row_bytes)
            yield from (batch.select(names) for batch in file.iter_batches(rows, columns=names))


class Feather(_Typed):
    """Arrow's file, or its stream."""

    def __init__(self, path: Path, options: Options, scratch: Scratch, is_stream: bool) -> None:
        self._file, self._is_stream = str(seekable(path, scratch)), is_stream
        self._open = pa.ipc.open_stream if is_stream else pa.ipc.open_file
        with reading(path), pa.memory_map(self._file) as file:
            super().__init__(path, self._open(file).schema, options)

    def _batches(self, columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        with pa.memory_map(self._file) as file:
            reader = self._open(file)
            stored = (
                reader
                if self._is_stream
                else map(reader.get_batch, range(reader.num_record_batches))
            )
            for batch in stored:
                chosen = batch.select(columns)
                yield from (chosen.slice(first, rows) for first in range(0, len(batch), rows))
