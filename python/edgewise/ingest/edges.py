"""Reading edges from any format, as batches of ids."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from edgewise.ingest import files
from edgewise.ingest.columns import split_of
from edgewise.ingest.files import InputError, Matrix, Scratch
from edgewise.ingest.matrix_market import load_matrix
from edgewise.ingest.names import as_text
from edgewise.ingest.numbers import MISSING, is_number
from edgewise.ingest.options import Options
from edgewise.ingest.tables import Table, open_table, simplified
from edgewise.store.folder import Array

# What people call the two columns.
_ENDS = (
    *(("source", "target"), ("src", "dst"), ("src", "dest"), ("source", "destination")),
    *(("from", "to"), ("fromnodeid", "tonodeid"), ("sourceid", "targetid"), ("startid", "endid")),
    *(("id1", "id2"), ("node1", "node2"), ("head", "tail"), ("u", "v")),
)
_SOURCES, _TARGETS = zip(*_ENDS, strict=True)
_LARGEST_WEIGHT = float(np.finfo(np.float32).max)


class Batch(NamedTuple):
    sources: pa.StringArray
    targets: pa.StringArray
    where: Callable[[int], str]
    weights: Array | None = None
    split: Array | None = None


class Edges(NamedTuple):
    batches: Iterator[Batch]
    description: str
    ids: range | None = None  # of all the nodes, where the format says


def _first_two_are_doubtful(table: Table, free: list[int]) -> bool:
    """The first may number the rows, and the second may be the relation of a triple."""
    rows = table.first_rows()
    first, second, third, *others = ([row[i] for row in rows] for i in free)

    def has_words(cells: list[str]) -> bool:
        return any(not is_number(cell) and cell.lower() not in MISSING for cell in cells)

    counts_up = any(first == [str(n + start) for n in range(len(rows))] for start in (0, 1))
    is_relation = 10 * len(set(second)) < min(len(set(first)), len(set(third)))
    return (
        any(map(has_words, [third, *others]))
        or has_words(first) != has_words(second)
        or (counts_up and len(rows) > 1)
        or simplified(table.given_names[free[0]]) in ("id", "edgeid", "index", "weight")
        or (is_relation and all(map(str.isdecimal, third)))
    )


def _choose_ends(table: Table, options: Options, taken: list[int | None]) -> tuple[int, int]:
    source = table.column(options.source) if options.source else table.find(*_SOURCES)
    target = table.column(options.target) if options.target else table.find(*_TARGETS)
    if source is not None and target is not None:
        return source, target
    named = [i for i, name in enumerate(table.given_names) if name or not table.has_header]
    free = [column for column in named if column not in taken]
    if len(free) < 2:
        raise InputError(f"{table.path} has no two columns for an edge's ends; pass --delimiter")
    first, second, *others = free
    is_contradicted = source not in (None, first) or target not in (None, second)
    if is_contradicted or (others and _first_two_are_doubtful(table, free)):
        raise InputError(
            f"{table.path}: which of {', '.join(table.names)} are the ends is unclear; "
            "pass both --source and --target"
        )
    return first, second


def open_edge_table(paths: Sequence[Path], options: Options, scratch: Scratch) -> Table:
    asked = [options.source, options.target, options.weight, options.edge_split]
    wanted = {simplified(name) for name in asked if name and not name.isdecimal()}

    def recognizes(cells: Sequence[str]) -> bool:
        names = set(map(simplified, cells))
        if wanted and wanted <= names:
            return True
        return not (names.isdisjoint(_SOURCES) or names.isdisjoint(_TARGETS))

    return open_table(paths, options, scratch, recognizes, "--header")


def from_table(table: Table, options: Options) -> Edges:
    weight, split = (table.column(n) if n else None for n in (options.weight, options.edge_split))
    source, target = _choose_ends(table, options, [weight, split])
    used = [column for column in (source, target, weight, split) if column is not None]
    if len(set(used)) < len(used):
        raise InputError(f"{table.path}: one column has two roles; pass --source and --target")

    def batches() -> Iterator[Batch]:
        for chunk in table.chunks(used):
            weights = None
            if weight is not None:
                weights = chunk.parsed(weight).values
                chunk.refuse(~(abs(weights) <= _LARGEST_WEIGHT), weight, "which is no weight")
            parts = None if split is None else split_of(chunk, split)
            yield Batch(chunk.text(source), chunk.text(target), chunk.where, weights, parts)

    notes = [f"from {table.names[source]} to {table.names[target]}"]
    notes += [] if weight is None else [f"weighted by {table.names[weight]}"]
    if unused := [name for column, name in enumerate(table.names) if column not in used]:
        notes.append(f"not using {', '.join(unused)}")
    return Edges(batches(), "; ".join(notes + table.notes))


def _ids(path: Path, values: Array, first: int) -> pa.StringArray:
    if values.dtype.kind == "f":
        is_whole = (values == np.floor(values)) & (abs(values) <= 2 ** np.finfo(values.dtype).nmant)
        if not is_whole.all():
            row = int(is_whole.argmin())
            raise InputError(f"{_edge_at(path, first, row)}: {values[row]} is not an exact id")
        values = values.astype(np.int64)
    elif values.dtype.kind not in "iuUS":
        raise InputError(f"{path} holds {values.dtype}, but ids must be integers or text")
    with files.reading(path):
        return as_text(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))


def _edge_at(path: Path, first: int, row: int) -> str:
    return f"{path}, edge {first + row + 1}"


def from_ends(path: Path, ends: Sequence[Array], weights: Array | None, ids: range | None) -> Edges:
    def batches() -> Iterator[Batch]:
        for part in files.row_ranges(len(ends[0]), 2):
            sources, targets = (_ids(path, end[part], part.start) for end in ends)
            own = None if weights is None else weights[part]
            if own is not None and not (
                own.dtype.kind in "biuf" and (abs(own.astype(float)) <= _LARGEST_WEIGHT).all()
            ):
                raise InputError(f"{path} holds a weight that is not a finite, real number")
            yield Batch(sources, targets, partial(_edge_at, path, part.start), own)

    return Edges(batches(), "an array" if weights is None else "weighted by its values", ids)


def from_array(path: Path, array: Matrix, first_id: int = 0) -> Edges:
    """A list of pairs, or an adjacency matrix with a row for each source."""
    import scipy.sparse

    shape = tuple(array.shape)
    if not scipy.sparse.issparse(array) and len(shape) == 2 and 2 in shape:
        if shape == (2, 2):
            raise InputError(f"{path} is 2 × 2, so its edges may be rows or columns; use a CSV")
        return from_ends(path, list(array if shape[0] == 2 else array.T), None, None)
    if len(shape) != 2 or shape[0] != shape[1] or array.dtype.kind not in "biuf":
        raise InputError(
            f"{path} is {list(shape)}, but must be [2, E], [E, 2] or a real, square matrix"
        )
    is_supported = array.dtype.isnative and array.dtype != np.float16
    matrix = scipy.sparse.coo_matrix(array if is_supported else array.astype(np.float32))
    matrix.eliminate_zeros()
    weights = None if (matrix.data == 1).all() else matrix.data
    ends = [matrix.row + first_id, matrix.col + first_id]
    return from_ends(path, ends, weights, range(first_id, first_id + shape[0]))


def read_edges(paths: Sequence[Path], options: Options, scratch: Scratch) -> Edges:
    path, kind = paths[0], files.kind_of_all(paths)
    if kind in ("table", "json"):
        return from_table(open_edge_table(paths, options, scratch), options)
    if options.source or options.target or options.weight or options.edge_split:
        raise InputError(f"{path} is an array, so it has no columns to choose from")
    if kind == "matrix":
        return from_array(path, load_matrix(path, scratch), first_id=1)
    if kind == "npy":
        return from_array(path, files.load_array(path, scratch))
    archive = files.Archive(path, scratch)
    array = archive.main("edge_index", "edges", "adj")
    edges, weights = from_array(path, array), archive.find("edge_weight", "weights")
    if weights is None or edges.ids is not None:
        return edges
    sources, targets = array if len(array) == 2 else array.T
    if weights.shape != sources.shape:
        raise InputError(f"{path} has {len(sources):,} edges, but weights of {list(weights.shape)}")
    return from_ends(path, [sources, targets], weights, None)
