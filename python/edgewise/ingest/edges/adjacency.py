"""Edges from a matrix with a row for each source and a column for each target."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest import limits
from edgewise.ingest.edges.batches import Edges, batches_of
from edgewise.ingest.edges.ends import names_ends
from edgewise.ingest.edges.vocabulary import TOTALS, names_an_id
from edgewise.ingest.files import InputError, Matrix
from edgewise.ingest.names import Ids
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Table, simplified
from edgewise.ingest.tables.numbers import MISSING, is_number, is_word

if TYPE_CHECKING:
    from scipy.sparse import coo_matrix

_ZERO_OR_ONE = re.compile(r"[01]([.,]0+(e\+00)?)?")
_MANY = 10  # columns, for a list of edges
_WIDE = 100  # A table's first rows may be fewer than this many columns.


def _entries(path: Path, array: Matrix, options: Options) -> "coo_matrix":
    import scipy.sparse

    shape = tuple(map(int, array.shape))
    if len(shape) != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{path} is {array.dtype} {list(shape)}, not a matrix of real numbers")
    if shape[0] != shape[1] and not options.bipartite:
        raise InputError(
            f"{path} is a {shape[0]:,} × {shape[1]:,} matrix, which is not square; "
            "pass --bipartite if its rows and its columns are two kinds of node"
        )
    limits.check_nodes(path, sum(shape) if options.bipartite else shape[0], array.size)
    is_supported = array.dtype.isnative and array.dtype != np.float16
    return scipy.sparse.coo_matrix(array if is_supported else array.astype(np.float32))


def from_matrix(
    path: Path, array: Matrix, options: Options, ids: tuple[Ids, Ids] | int = 0
) -> Edges:
    """Repeated entries add up, and a zero is no edge. `ids` may be just the first of them."""
    import scipy.sparse

    entries = _entries(path, array, options)
    matrix, notes = entries.tocsr(), ["a matrix"]
    if repeats := entries.nnz - matrix.nnz:
        notes.append(f"{repeats:,} repeated entries summed")
    if zeros := int((matrix.data == 0).sum()):
        notes.append(f"{zeros:,} entries are zero, and so no edges")
        matrix.eliminate_zeros()
    if not (options.directed or options.bipartite) and matrix.nnz:
        if (matrix != matrix.T).nnz == 0:  # An entry's mirror image is no repeat of it.
            matrix = scipy.sparse.tril(matrix)
            notes[0] = "a symmetric matrix"
        elif (
            matrix.dtype.kind in "if" and not options.duplicates and (matrix != -matrix.T).nnz == 0
        ):
            raise InputError(f"{path} is skew-symmetric, so its weights cancel; pass --directed")
    listed = matrix.tocoo()
    weights = None if (listed.data == 1).all() else listed.data
    notes += [] if weights is None else ["weighted by its values"]
    if isinstance(ids, int):
        ids = range(ids, ids + listed.shape[0]), range(ids, ids + listed.shape[1])
    return Edges(batches_of(path, [listed.row, listed.col], weights, ids), "; ".join(notes), ids)


class _Layout(NamedTuple):
    """Of a matrix in a table."""

    column_names: list[str] | None
    has_row_names: bool
    skipped_rows: int  # 1 if its header passed for data


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _ascends(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 20]
    return len(cells) == len(numbers) > 2 and numbers == sorted(set(numbers))


def _layout(table: Table) -> _Layout:
    rows, width = table.first_rows(), len(table.names)
    if table.has_header:
        top, skipped = table.given_names, 0
    else:
        is_tall = len(rows) == width + 1 or width >= _WIDE
        corner, *others = rows[0]
        is_wordy = all(map(is_word, others)) and not is_number(corner)
        is_pivot = is_word(corner) and table.options.header != "no" and _ascends(others)
        skipped = int(not corner or is_wordy or is_pivot or (_counts_up(rows[0]) and is_tall))
        top = rows[0] if skipped else []
    side = [row[0] for row in rows[skipped:]]
    has_row_names = (
        top[:1] in ([""], ["Unnamed: 0"])
        or (bool(top) and not is_number(top[0]) and all(map(is_number, top[1:])))
        or (bool(top) and names_an_id(top[0]) and not any(map(names_an_id, top[1:])))
        or any(map(is_word, side))
        or (_counts_up(side) and len(side) > 2 and (len(side) == width - 1 or width >= _WIDE))
        or (len(set(side)) == len(side) and set(side) <= set(top[1:]))
    )
    names = top[has_row_names:]
    if has_row_names and _counts_up(side):  # R puts a letter before a column's number.
        numbers = [name.lstrip("VX") for name in names]
        names = numbers if _counts_up(numbers) else names
    return _Layout(names or None, has_row_names, skipped)


def holds_matrix(table: Table, options: Options) -> bool:
    """Where a square of numbers could as well be a list of edges, this asks."""
    asked = options.source, options.target, options.weight, options.edge_split
    if options.adjacency and any(asked):
        raise InputError("--adjacency takes a whole matrix, so it has no columns to choose from")
    if not table.first_rows() or any(asked):
        return options.adjacency and bool(table.first_rows())
    names, has_row_names, skipped = _layout(table)
    rows, size = table.first_rows()[skipped:], len(table.names) - has_row_names
    if options.adjacency or not (len(rows) == size or (size >= _WIDE and len(rows) < size)):
        return options.adjacency
    has_named_ends = names_ends(table.given_names)
    if has_named_ends and size < _MANY:
        return False
    cells = [
        ["0" if cell.lower() in MISSING else cell for cell in row[has_row_names:][:_WIDE]]
        for row in rows[:_WIDE]
    ]
    distinct = {cell for row in cells for cell in row}
    if not cells or not all(map(is_number, distinct)):
        return False
    if names and has_row_names and {row[0] for row in rows} <= set(names):
        return True
    is_binary = all(_ZERO_OR_ONE.fullmatch(cell) for cell in distinct)
    is_symmetric = all(cells[i][j] == cells[j][i] for i in range(len(cells)) for j in range(i))
    if (is_binary and size > 2) or (is_symmetric and size > 3):
        return True
    if size > 3 and not (has_named_ends or (table.has_header and size < _MANY)):
        raise InputError(
            f"{table.path} is a square of numbers; pass --adjacency if it is a matrix, "
            "or --source and --target if it is a list of edges"
        )
    return False


def _distinct(path: Path, names: list[str], what: str) -> pa.StringArray:
    if "" in names or len(set(names)) < len(names):
        raise InputError(f"{path}: a {what} of its matrix has no name, or that of another")
    return pa.array(names, pa.string())


def _read_cells(table: Table, layout: _Layout) -> tuple["coo_matrix", list[str]]:
    """The values, where a missing one is 0, and the rows' names."""
    import scipy.sparse

    columns = range(len(table.names))
    blocks: list[scipy.sparse.csr_matrix] = []
    side: list[str] = []
    for chunk in table.chunks(columns):
        values, skipped = [], 0 if blocks else layout.skipped_rows
        for column in columns[layout.has_row_names :]:
            parsed = chunk.parsed(column)
            is_stray = parsed.is_word & (np.arange(len(parsed.values)) >= skipped)
            chunk.refuse(is_stray, column, "which is no weight")
            values.append(np.nan_to_num(parsed.values))
        blocks.append(scipy.sparse.csr_matrix(np.stack(values, 1)))
        side += chunk.ids(0).to_pylist() if layout.has_row_names else []
    matrix = scipy.sparse.vstack(blocks, "csr")[layout.skipped_rows :]
    return matrix.tocoo(), [name.strip() for name in side[layout.skipped_rows :]]


def from_text_matrix(table: Table, options: Options) -> Edges:
    """Nodes are called as its rows and columns are, or else numbered from 0."""
    layout, path = _layout(table), table.path
    if len(table.names) == layout.has_row_names:
        raise InputError(f"{path} has no columns of numbers; pass --delimiter")
    if not layout.has_row_names and [*filter(names_an_id, table.names)] == table.names[-1:]:
        raise InputError(f"{path}: {table.names[-1]} seems to name the rows; put that column first")
    matrix, side = _read_cells(table, layout)
    if table.has_empty_rows and not side:
        raise InputError(f"{path}: an empty row may be a node; fill it with zeros, or remove it")
    rows = _distinct(path, side, "row") if side else None
    columns = _distinct(path, layout.column_names, "column") if layout.column_names else None
    lasts = [simplified(names[-1]) for names in (side, layout.column_names) if names]
    if TOTALS.intersection(lasts) or lasts == ["all", "all"]:  # as pandas calls its margins
        raise InputError(f"{path}: its last row or column seems to hold totals; remove it")
    if not options.bipartite and matrix.shape[0] == matrix.shape[1]:
        if rows is not None and columns is not None:
            places = pc.index_in(columns, rows)
            if places.null_count:
                name = columns.filter(places.is_null())[0].as_py()
                raise InputError(
                    f"{path}: {name!r} is a column but no row; name them alike, or pass "
                    "--bipartite if they are two kinds of node"
                )
            matrix.col = places.to_numpy()[matrix.col]
        rows = columns = columns if rows is None else rows
    ids = (
        range(matrix.shape[0]) if rows is None else rows,
        range(matrix.shape[1]) if columns is None else columns,
    )
    return from_matrix(path, matrix, options, ids)._replace(notes=lambda: table.notes)
