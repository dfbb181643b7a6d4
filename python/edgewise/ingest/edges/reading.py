"""Reading edges from any format, as batches of ids."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgewise.ingest import files
from edgewise.ingest.edges.adjacency import from_matrix, from_text_matrix, holds_matrix
from edgewise.ingest.edges.batches import LARGEST_WEIGHT, Batch, Edges, from_ends
from edgewise.ingest.edges.ends import cells_of, choose_ends, names_ends
from edgewise.ingest.edges.vocabulary import TOTALS, suggest_two_kinds
from edgewise.ingest.files import InputError, Matrix, Scratch
from edgewise.ingest.matrix_market import load_matrix
from edgewise.ingest.nodes.columns import split_of
from edgewise.ingest.numpy_files import Archive, load_array
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Chunk, Table, simplified
from edgewise.ingest.tables.numbers import is_number
from edgewise.ingest.tables.opening import open_table

EDGE_NAMES, WEIGHT_NAMES = ("edge_index", "edges", "adj"), ("edge_weight", "weights")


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


def _without_totals(table: Table, used: list[int]) -> Iterator[Chunk]:
    """A spreadsheet's last row may say Total in a first column of numbers."""
    may_total, totals = any(map(is_number, cells_of(table, 0)[:1])), None
    for chunk in table.chunks([*used, 0] if may_total else used):
        if may_total and (rows := len(first := chunk.columns[0])):
            totals = chunk.where(rows - 1) if simplified(str(first[-1])) in TOTALS else None
        yield chunk
    if totals:
        raise InputError(f"{totals}: it seems to be a row of totals; remove it")


def _refuse_sizes(table: Table, count: int) -> None:
    """A list may begin with the numbers of its nodes and edges."""
    if table.has_header or table.options.header == "no" or count < 4:
        return
    first, *others = table.first_rows()
    ends = [cell for row in others for cell in row[:2]]
    is_counted = first[-1] == str(count - 1) and all(map(str.isdecimal, [first[0], *ends]))
    if is_counted and all(int(end) <= int(first[0]) for end in ends):
        raise InputError(
            f"{table.path}: its first row may count the nodes and the edges; "
            "pass --header yes if it does, or --header no if it is an edge"
        )


def from_table(table: Table, options: Options, kinds: Sequence[str] = ()) -> Edges:
    weight, split = (table.column(n) if n else None for n in (options.weight, options.edge_split))
    time = _time_column(table, options)
    source, target = choose_ends(table, options, [weight, split, time], kinds)
    used = [column for column in (source, target, weight, split, time) if column is not None]
    if len(set(used)) < len(used):
        raise InputError(f"{table.path}: one column has two roles; pass --source and --target")

    def batches() -> Iterator[Batch]:
        count = 0
        for chunk in _without_totals(table, used):
            count, weights = count + len(chunk.columns[source]), None
            if weight is not None:
                weights = chunk.parsed(weight).values
                chunk.refuse(~(abs(weights) <= LARGEST_WEIGHT), weight, "which is no weight")
            parts = None if split is None else split_of(chunk, split)
            times = None if time is None else chunk.times(time)
            yield Batch(chunk.ids(source), chunk.ids(target), chunk.where, weights, parts, times)
        _refuse_sizes(table, count)

    names = table.names[source], table.names[target]
    notes = ["from {} to {}".format(*names)]
    notes += [] if weight is None else [f"weighted by {table.names[weight]}"]
    notes += [] if time is None else [f"timed by {table.names[time]}"]
    if unused := [name for column, name in enumerate(table.names) if column not in used]:
        notes.append(f"not using {', '.join(unused)}")
    shared = set(cells_of(table, source)).intersection(cells_of(table, target))
    share_words = not all(map(is_number, shared))
    is_named_apart = table.has_header and suggest_two_kinds(*names, share_words)
    return Edges(
        batches(),
        "; ".join(notes),
        names=names,
        suggests_kinds=table.has_kinds or is_named_apart,
        has_times=time is not None,
        notes=lambda: table.notes,
        is_directed=table.is_directed,
        lone_ids=table.lone_nodes,
    )


def _from_array(path: Path, array: Matrix, options: Options) -> Edges:
    """A list of pairs, or an adjacency matrix."""
    if options.adjacency or not isinstance(array, np.ndarray) or array.ndim != 2:
        return from_matrix(path, array, options)
    if min(array.shape) in (3, 4) and len(array) != array.shape[1]:
        raise InputError(
            f"{path} is {list(array.shape)}; save just the two ends, or a table, if it lists "
            "edges with their values, or pass --adjacency --bipartite if it is a matrix"
        )
    if 2 not in array.shape:
        return from_matrix(path, array, options)
    if array.shape == (2, 2):
        raise InputError(f"{path} is 2 × 2, so its edges may be rows or columns; use a CSV")
    return from_ends(path, list(array if len(array) == 2 else array.T), None, None)


def read_edges(
    paths: Sequence[Path], options: Options, scratch: Scratch, kinds: Sequence[str] = ()
) -> Edges:
    """`kinds` are the names of the ends in a graph that these edges refer to."""
    path, kind = paths[0], files.kind_of_all(paths)
    if kind in ("table", "json"):
        table = open_edge_table(paths, options, scratch, kinds)
        if not kinds and holds_matrix(table, options):
            return from_text_matrix(table, options)
        return from_table(table, options, kinds)
    if options.source or options.target or options.weight or options.edge_split:
        raise InputError(f"{path} is an array, so it has no columns to choose from")
    if kind == "matrix":
        return from_matrix(path, load_matrix(path, scratch), options, ids=1)
    if kind == "npy":
        return _from_array(path, load_array(path, scratch), options)
    archive = Archive(path, scratch)
    array = archive.main(*EDGE_NAMES)
    edges, weights = _from_array(path, array, options), archive.find(*WEIGHT_NAMES)
    if weights is None or edges.ids is not None:
        return edges
    sources, targets = array if len(array) == 2 else array.T
    if weights.shape != sources.shape:
        raise InputError(f"{path} has {len(sources):,} edges, but weights of {list(weights.shape)}")
    return from_ends(path, [sources, targets], weights, None)
