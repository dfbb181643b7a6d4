"""Features from arrays and from JSON."""

import json
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from edgewise.ingest import files
from edgewise.ingest.features.blocks import Block, check_width
from edgewise.ingest.files import InputError, Matrix, Scratch
from edgewise.ingest.matrix_market import load_matrix
from edgewise.ingest.names import Names
from edgewise.ingest.numpy_files import Archive, load_array
from edgewise.store.folder import Array

ARRAY_NAMES = ("x", "features", "node_features", "node_feat")
_WIDEST_BY_NUMBER = 100_000


def load_rows(path: Path, scratch: Scratch) -> Matrix:
    kind = files.kind_of(path)
    if kind == "npz":
        return Archive(path, scratch).main(*ARRAY_NAMES)
    return load_matrix(path, scratch) if kind == "matrix" else load_array(path, scratch)


def as_rows(path: Path, rows: Matrix) -> Matrix:
    """Its shape is tested before any node is numbered for it."""
    rows = rows.reshape(-1, 1) if rows.ndim == 1 else rows
    if rows.ndim != 2 or rows.dtype.kind not in "biuf" or rows.shape[1] == 0:
        raise InputError(f"{path} is {rows.dtype} {list(rows.shape)}, not a matrix of real numbers")
    check_width(path, rows.shape[1])
    return rows


def from_array(path: Path, rows: Matrix, nodes: Array) -> Block:
    """Row i is that of `nodes[i]`."""
    if isinstance(rows, np.ndarray):
        rows = np.asarray(rows)  # Indexing a memmap is slower.
    else:
        rows = rows.tocsr()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return Block(path, "array", list(map(str, range(rows.shape[1]))), nodes, rows)


def nodes_of_rows(path: Path, count: int, names: Names, order: str | None) -> Array:
    """Whose each row of an array is: by the order of the nodes, or by their ids."""
    if count != len(names):
        raise InputError(f"{path} has {count:,} rows, but there are {len(names):,} nodes")
    in_order = np.arange(count)
    first = int(names.encode(pa.array(["0"]), False)[0] < 0)  # Ids may count from 1.
    by_id = names.encode_ids(range(first, first + count), False)
    is_complete = bool((by_id >= 0).all())
    if order == "id" and not is_complete:
        raise InputError(
            f"{path}: its rows go by id, but there is no node {first + by_id.argmin()}"
        )
    if order is None and is_complete and (by_id != in_order).any():
        raise InputError(
            f"{path}: its rows may go by id or as the table's do; pass --feature-rows id or table"
        )
    return by_id if order == "id" else in_order


def _read_lists(path: Path) -> list[tuple[str, list[int | str]]]:
    """Each node's id and its active features. A dict would hide an id that is there twice."""
    floats: set[str] = set()

    def number(text: str) -> int | float:
        floats.add(text)
        value = float(text)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    files.refuse_long_runs(path, b",")
    with files.reading(path), files.open_bytes(path) as file:
        found = json.loads(file.read(), object_pairs_hook=tuple, parse_float=number)
    pairs = list(found) if isinstance(found, tuple) else [(str(i), v) for i, v in enumerate(found)]
    for name, active in pairs:
        if not isinstance(active, list) or not {int, str}.issuperset(map(type, active)):
            raise InputError(
                f"{path}: node {name!r} must have a list of features' numbers or names"
            )
    is_rectangle = len({len(active) for _, active in pairs}) == 1
    if is_rectangle and (floats or any(len(set(active)) < len(active) for _, active in pairs)):
        raise InputError(
            f"{path} seems to hold values, not active features; save those as .npy or CSV"
        )
    return pairs


def from_json(path: Path, names: Names, listed_in: Path | str | None) -> Block:
    """{"id": [its active features], ...}"""
    from scipy.sparse import csr_matrix

    pairs = _read_lists(path)
    ids = [name for name, _ in pairs]
    with files.reading(path):
        nodes = names.encode(pa.array(ids, pa.string()), listed_in is None)
    counts = np.bincount(nodes + 1)[nodes + 1]
    unknown = f"is not in {listed_in}" if listed_in else "has an empty id"
    for is_bad, cause in (nodes < 0, unknown), (counts > 1, "is there twice"):
        if is_bad.any():
            raise InputError(f"{path}: the node {ids[is_bad.argmax()]!r} {cause}")
    items = list(chain.from_iterable(active for _, active in pairs))
    distinct = set(items)
    vocabulary = sorted(set(map(str, distinct)), key=lambda name: (len(name), name))
    if not vocabulary:
        raise InputError(f"{path} lists no features")
    check_width(path, len(vocabulary))
    last = vocabulary[-1]
    if all(map(str.isdecimal, vocabulary)) and float(last) < _WIDEST_BY_NUMBER:
        numbered = list(map(str, range(int(float(last)) + 1)))
        vocabulary = numbered if set(vocabulary) <= set(numbered) else vocabulary
    by_name = {name: place for place, name in enumerate(vocabulary)}
    places = {item: by_name[str(item)] for item in distinct}
    columns = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
    ptr = np.cumsum([0, *(len(active) for _, active in pairs)])
    rows = csr_matrix((np.ones(len(items), bool), columns, ptr), (len(pairs), len(vocabulary)))
    rows.sum_duplicates()
    return Block(path, "lists", vocabulary, nodes, rows)
