"""Tables whose rows name their own cells: JSON Lines, networkx's edge lists and GraphML."""

import ast
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pyarrow as pa

from edgewise.ingest.files import InputError, open_bytes, reading, refuse_long_runs, refuse_too_wide
from edgewise.ingest.options import Options
from edgewise.ingest.tables import dates, lines
from edgewise.ingest.tables.chunks import HEAD_ROWS, Chunk, Spelling, Table, cell_text, simplified
from edgewise.ingest.tables.typed import first_rows_of

_LETTERS_AT_ONCE = 1 << 21
_CELLS_AT_ONCE = 1 << 21

Record = Mapping[str, object]


class _Batch(NamedTuple):
    records: Sequence[Record]
    numbers: Sequence[int]  # of their lines, or their own


def _column(values: list[object]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):  # such as integers beyond 64 bits
            return pa.array(values)
    if not kinds.isdisjoint((list, dict)):
        return pa.nulls(len(values), pa.list_(pa.null()))
    return pa.array(map(cell_text, values), pa.string())


class _Records(Table):
    """A first pass finds the columns, since any row may bring a new one."""

    _unit = "line"

    def __init__(self, path: Path, options: Options) -> None:
        self.path, self.options = path, options
        names: dict[str, None] = {}
        for records, _ in self._batches():
            names |= dict.fromkeys(chain.from_iterable(records))
            refuse_too_wide(path, len(names))
        if not names:
            raise InputError(f"{path} has no rows")
        super().__init__(path, list(names), len(names), options)

    def _batches(self) -> Iterator[_Batch]:
        raise NotImplementedError

    @cached_property
    def _text_columns(self) -> set[str]:
        """JSON has no type for dates, nor has GraphML."""
        firsts: dict[str, list[str]] = {name: [] for name in self.given_names}
        for records, _ in self._batches():
            for name, value in chain.from_iterable(record.items() for record in records):
                if name not in firsts or value is None:
                    continue
                if not isinstance(value, str):
                    del firsts[name]
                elif value and len(firsts[name]) < HEAD_ROWS:
                    firsts[name].append(value)
        with reading(self.path):
            return {
                name
                for name, cells in firsts.items()
                if cells and not dates.looks_like_dates(pa.array(cells, pa.string()))
            }

    def is_text(self, column: int) -> bool:
        return self.given_names[column] in self._text_columns

    @cached_property
    def _sample(self) -> list[list[str]]:
        rows = min(HEAD_ROWS, 1 + _CELLS_AT_ONCE // len(self.names))
        chunks = self.chunks(range(len(self.names)))
        return list(islice(chain.from_iterable(map(first_rows_of, chunks)), rows))

    def first_rows(self) -> list[list[str]]:
        return self._sample

    def _where(self, numbers: Sequence[int], row: int) -> str:
        return f"{self.path}, {self._unit} {numbers[row]}"

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        step = 1 + _CELLS_AT_ONCE // len(columns)
        for records, numbers in self._batches():
            for first in range(0, len(records), step):
                own, values = records[first : first + step], {}
                for column in columns:
                    name = self.given_names[column]
                    with reading(self.path):
                        values[column] = _column([record.get(name) for record in own])
                where = partial(self._where, numbers[first : first + step])
                yield Chunk(self, values, where, Spelling(has_floats=True))


def _sort(line: str) -> str | None:
    """Of a line that is no row."""
    if not (line := line.strip()):
        return "blank row"
    return "comment" if line.startswith(("#", "%", "//")) and not line.endswith("}") else None


class _RecordLines(_Records):
    def _record(self, line: str) -> object:
        raise NotImplementedError

    def _records(self, texts: list[str], numbers: Sequence[int]) -> list[Record]:
        records: list[Record] = []
        for row, line in enumerate(texts):
            try:
                record = self._record(line)
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                record = None
            if not isinstance(record, dict):
                place = self._where(numbers, row)
                raise InputError(f"{place}: {line[:60]!r} is no row of {self.form}")
            records.append(record)
        return records

    def _batches(self) -> Iterator[_Batch]:
        first, skipped = 1, Counter[str]()
        for block in lines.blocks(self.path, self.options.encoding, _LETTERS_AT_ONCE):
            texts = block.split("\n")[:-1]
            numbers: Sequence[int] = range(first, first := first + len(texts))
            if block.count("}\n") < len(texts):
                sorts = list(map(_sort, texts))
                skipped.update(filter(None, sorts))
                is_row = [sort is None for sort in sorts]
                texts, numbers = list(compress(texts, is_row)), list(compress(numbers, is_row))
            yield _Batch(self._records(texts, numbers), numbers)
        self._skipped = skipped


class JsonLines(_RecordLines):
    """Python's parser keeps integers of any length, and ids that look like dates, as they are."""

    form = "JSON Lines"

    def _record(self, line: str) -> object:
        return json.loads(line)

    def _records(self, texts: list[str], numbers: Sequence[int]) -> list[Record]:
        with suppress(ValueError, RecursionError):  # All at once is four times as fast.
            records = json.loads(f"[{','.join(texts)}]")
            if len(records) == len(texts) and set(map(type, records)) == {dict}:
                return records
        return super()._records(texts, numbers)


def _with_ids(attributes: Record, **ids: object) -> Record:
    """An attribute of the same name must not hide an id."""
    names = (f"{name} attribute" if simplified(name) in ids else name for name in attributes)
    return ids | dict(zip(names, attributes.values(), strict=True))


class EdgeList(_RecordLines):
    """As in `0 1 {'weight': 4}`. networkx's own reader would drop the lines that it cannot read."""

    form = "networkx's edge list"

    def _record(self, line: str) -> object:
        source, target, rest = re.split(r"[\s,]", line.strip(), maxsplit=2)
        # It writes NumPy's numbers as calls.
        attributes = ast.literal_eval(re.sub(r"(?<=': )np\.\w+\(([-+.\de]+)\)", r"\1", rest))
        named = {str(name): value for name, value in dict(attributes).items()}
        return _with_ids(named, source=source, target=target)


class GraphML(_Records):
    """Its edges, or its nodes. It is held whole."""

    form = "GraphML"

    def __init__(self, path: Path, options: Options, is_of_edges: bool) -> None:
        import networkx

        refuse_long_runs(path, b"<")
        try:
            with reading(path), open_bytes(path) as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                text = file.read()
                graph = networkx.read_graphml(io.BytesIO(text), force_multigraph=True)
                elements = list(ElementTree.fromstring(text).iter())
        except (networkx.NetworkXError, ElementTree.ParseError, TypeError, AttributeError) as error:
            raise InputError(f"{path} cannot be read as GraphML: {error}") from None
        tags = Counter(element.tag.rpartition("}")[2] for element in elements)
        if tags["edge"] != graph.number_of_edges() or tags["node"] > len(graph):
            raise InputError(f"{path} holds several graphs, or repeats a node's or an edge's id")
        self._unit = "edge" if is_of_edges else "node"
        defaults = graph.graph.get(f"{self._unit}_default", {})
        if is_of_edges:
            # networkx turns undirected edges round, which would mix two kinds of node.
            written = {(element.get("source"), element.get("target")) for element in elements}
            found = graph.edges(data=True)
            edges = ((a, b, own) if (a, b) in written else (b, a, own) for a, b, own in found)
            self._all = [_with_ids(defaults | own, source=a, target=b) for a, b, own in edges]
            self.is_directed, self.lone_nodes = graph.is_directed(), list(networkx.isolates(graph))
        else:
            self._all = [_with_ids(defaults | own, id=node) for node, own in graph.nodes(data=True)]
        if not self._all:
            raise InputError(f"{path} has no {self._unit}s")
        super().__init__(path, options)

    def _batches(self) -> Iterator[_Batch]:
        yield _Batch(self._all, range(1, len(self._all) + 1))
