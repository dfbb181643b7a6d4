"""Reading edges from any format, as batches of ids."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from edgewise.ingest import files
from edgewise.ingest.columns import split_of
from edgewise.ingest.ends import cells_of, choose_ends, names_ends
from edgewise.ingest.files import InputError, Matrix, Scratch
from edgewise.ingest.matrix_market import load_matrix
from edgewise.ingest.names import as_text
from edgewise.ingest.numbers import is_number
from edgewise.ingest.options import Options
from edgewise.ingest.tables import Table, open_table, simplified
from edgewise.ingest.vocabulary import suggest_two_kinds
from edgewise.store.folder import Array

_LARGEST_WEIGHT = float(np.finfo(np.float32).max)


class Batch(NamedTuple):
    sources: pa.StringArray
    targets: pa.StringArray
    where: Callable[[int], str]
    weights: Array | None = None
    split: Array | None = None
    times: Array | None = None


class Edges(NamedTuple):
    batches: Iterator[Batch]
    description: str
    ids: tuple[range, range] | None = None  # of all sources and targets, where the format says
    names: tuple[str, str] = ("source", "target")
    suggests_kinds: bool = False
    has_times: bool = False
    notes: Callable[[], list[str]] = list  # complete once the batches have been read
    is_directed: bool | None = None  # where the format says
    lone_ids: Sequence[str] = ()  # of nodes that the file lists, but that have no edge


def open_edge_table(
    paths: Sequence[Path], options: Options, scratch: Scratch, kinds: Sequence[str] = ()
) -> Table:
    asked = [options.source, options.target, options.weight, options.edge_split]
    wanted = {simplified(name) for name in asked if name and not name.isdecimal()}
    known = set(map(simplified, kinds))

    def recognizes(cells: Sequence[str]) -> bool:
        names = set(map(simplified, cells))
        return any(each and each <= names for each in (wanted, known)) or names_ends(cells)

    return open_table(paths, options, scratch, recognizes, "--header")


def _time_column(table: Table, options: Options) -> int | None:
    """It may be a column of the nodes instead, unless it is given by its number."""
    if options.time is None:
        return None
    is_here = options.time.isdecimal() or not (options.nodes or options.features)
    return table.column(options.time) if is_here else table.find(simplified(options.time) or "?")


def from_table(table: Table, options: Options, kinds: Sequence[str] = ()) -> Edges:
    weight, split = (table.column(n) if n else None for n in (options.weight, options.edge_split))
    time = _time_column(table, options)
    source, target = choose_ends(table, options, [weight, split, time], kinds)
    used = [column for column in (source, target, weight, split, time) if column is not None]
    if len(set(used)) < len(used):
        raise InputError(f"{table.path}: one column has two roles; pass --source and --target")
    if time is not None and options.duplicates:
        raise InputError("with --time a repeated edge keeps its earliest row; drop --duplicates")

    def batches() -> Iterator[Batch]:
        for chunk in table.chunks(used):
            weights = None
            if weight is not None:
                weights = chunk.parsed(weight).values
                chunk.refuse(~(abs(weights) <= _LARGEST_WEIGHT), weight, "which is no weight")
            parts = None if split is None else split_of(chunk, split)
            times = None if time is None else chunk.times(time)
            yield Batch(chunk.ids(source), chunk.ids(target), chunk.where, weights, parts, times)

    names = table.names[source], table.names[target]
    notes = ["from {} to {}".format(*names)]
    notes += [] if weight is None else [f"weighted by {table.names[weight]}"]
    notes += [] if time is None else [f"timed by {table.names[time]}"]
    if unused := [name for column, name in enumerate(table.names) if column not in used]:
        notes.append(f"not using {', '.join(unused)}")
    are_numbered = all(map(is_number, cells_of(table, source) + cells_of(table, target)))
    return Edges(
        batches(),
        "; ".join(notes),
        names=names,
        suggests_kinds=table.has_header and suggest_two_kinds(*names, are_numbered),
        has_times=time is not None,
        notes=lambda: table.notes,
        is_directed=table.is_directed,
        lone_ids=table.lone_nodes,
    )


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

    both = None if ids is None else (ids, ids)
    return Edges(batches(), "an array" if weights is None else "weighted by its values", both)


def from_array(path: Path, array: Matrix, options: Options, first_id: int = 0) -> Edges:
    """A list of pairs, or an adjacency matrix with a row for each source."""
    import scipy.sparse

    shape = tuple(array.shape)
    if not scipy.sparse.issparse(array) and len(shape) == 2 and 2 in shape:
        if shape == (2, 2):
            raise InputError(f"{path} is 2 × 2, so its edges may be rows or columns; use a CSV")
        return from_ends(path, list(array if shape[0] == 2 else array.T), None, None)
    if (
        len(shape) != 2
        or (shape[0] != shape[1] and not options.bipartite)
        or array.dtype.kind not in "biuf"
    ):
        raise InputError(
            f"{path} is {list(shape)}, but must be [2, E], [E, 2] or a real, square matrix"
        )
    is_supported = array.dtype.isnative and array.dtype != np.float16
    matrix = scipy.sparse.coo_matrix(array if is_supported else array.astype(np.float32))
    matrix.eliminate_zeros()
    weights = None if (matrix.data == 1).all() else matrix.data
    ends = [matrix.row + first_id, matrix.col + first_id]
    rows, columns = (range(first_id, first_id + size) for size in shape)
    return from_ends(path, ends, weights, None)._replace(ids=(rows, columns))


def read_edges(
    paths: Sequence[Path], options: Options, scratch: Scratch, kinds: Sequence[str] = ()
) -> Edges:
    """`kinds` are the names of the ends in a graph that these edges refer to."""
    path, kind = paths[0], files.kind_of_all(paths)
    if kind in ("table", "json"):
        return from_table(open_edge_table(paths, options, scratch, kinds), options, kinds)
    if options.source or options.target or options.weight or options.edge_split:
        raise InputError(f"{path} is an array, so it has no columns to choose from")
    if kind == "matrix":
        return from_array(path, load_matrix(path, scratch), options, first_id=1)
    if kind == "npy":
        return from_array(path, files.load_array(path, scratch), options)
    archive = files.Archive(path, scratch)
    array = archive.main("edge_index", "edges", "adj")
    edges, weights = from_array(path, array, options), archive.find("edge_weight", "weights")
    if weights is None or edges.ids is not None:
        return edges
    sources, targets = array if len(array) == 2 else array.T
    if weights.shape != sources.shape:
        raise InputError(f"{path} has {len(sources):,} edges, but weights of {list(weights.shape)}")
    return from_ends(path, [sources, targets], weights, None)
