"""Features from arrays and from JSON, and writing those of every origin side by side."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from edgewise.ingest import files
from edgewise.ingest.files import InputError, Matrix, Scratch
from edgewise.ingest.matrix_market import load_matrix
from edgewise.ingest.names import Names
from edgewise.store.folder import Array, Writer

ARRAY_NAMES = ("x", "features", "node_features", "node_feat")
_WIDEST_BY_NUMBER = 100_000


class Part(NamedTuple):
    nodes: Array
    rows: Array


class Statistics(NamedTuple):
    """For each column, to standardise by."""

    means: list[float]
    deviations: list[float]


class Block(NamedTuple):
    """Some columns. A node that is in none of the parts gets the mean."""

    path: Path
    names: Sequence[str]
    parts: Iterator[Part]
    description: str
    is_narrow: bool = False  # exact in float16
    statistics: Statistics | None = None


def load_rows(path: Path, scratch: Scratch) -> Matrix:
    kind = files.kind_of(path)
    if kind == "npz":
        return files.Archive(path, scratch).main(*ARRAY_NAMES)
    return load_matrix(path, scratch) if kind == "matrix" else files.load_array(path, scratch)


def _dense(rows: Matrix) -> Array:
    return rows.toarray() if hasattr(rows, "toarray") else rows


def from_array(path: Path, rows: Matrix, nodes: Array) -> Block:
    """Row i is that of `nodes[i]`."""
    rows = rows.tocsr() if hasattr(rows, "tocsr") else rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or rows.dtype.kind not in "biuf" or rows.shape[1] == 0:
        raise InputError(f"{path} is {rows.dtype} {list(rows.shape)}, not a matrix of real numbers")
    parts = (Part(nodes[part], _dense(rows[part])) for part in files.row_ranges(*rows.shape))
    is_narrow = rows.dtype in (np.float16, np.bool_, np.int8, np.uint8)
    return Block(
        path, list(map(str, range(rows.shape[1]))), parts, f"an array of {rows.dtype}", is_narrow
    )


def nodes_of_rows(path: Path, count: int, names: Names, order: str | None) -> Array:
    """Whose each row of an array is: by the order of the nodes, or by their ids."""
    if count != len(names):
        raise InputError(f"{path} has {count:,} rows, but there are {len(names):,} nodes")
    in_order = np.arange(count)
    first = int(names.encode(pa.array(["0"]), False)[0] < 0)  # Ids may count from 1.
    by_id = names.encode_range(first, count, False)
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
    with files.reading(path), files.open_bytes(path) as file:
        found = json.loads(file.read(), object_pairs_hook=tuple)
    pairs = list(found) if isinstance(found, tuple) else [(str(i), v) for i, v in enumerate(found)]
    for name, active in pairs:
        if not isinstance(active, list) or any(type(item) not in (int, str) for item in active):
            raise InputError(
                f"{path}: node {name!r} must have a list of features' numbers or names"
            )
    if len({len(active) for _, active in pairs}) == 1 and any(
        len(set(a)) < len(a) for _, a in pairs
    ):
        raise InputError(
            f"{path} seems to hold values, not active features; save those as .npy or CSV"
        )
    return pairs


def from_json(path: Path, names: Names, listed_in: Path | str | None) -> Block:
    """{"id": [its active features], ...}"""
    pairs = _read_lists(path)
    ids = [name for name, _ in pairs]
    with files.reading(path):
        nodes = names.encode(pa.array(ids, pa.string()), listed_in is None)
    counts = np.bincount(nodes + 1)[nodes + 1]
    unknown = f"is not in {listed_in}" if listed_in else "has an empty id"
    for is_bad, cause in (nodes < 0, unknown), (counts > 1, "is there twice"):
        if is_bad.any():
            raise InputError(f"{path}: the node {ids[is_bad.argmax()]!r} {cause}")
    vocabulary = sorted(
        {str(item) for _, active in pairs for item in active}, key=lambda s: (len(s), s)
    )
    if not vocabulary:
        raise InputError(f"{path} lists no features")
    if all(map(str.isdecimal, vocabulary)) and int(vocabulary[-1]) < _WIDEST_BY_NUMBER:
        numbered = list(map(str, range(int(vocabulary[-1]) + 1)))
        vocabulary = numbered if set(vocabulary) <= set(numbered) else vocabulary
    places = {name: place for place, name in enumerate(vocabulary)}

    def parts() -> Iterator[Part]:
        for part in files.row_ranges(len(pairs), len(places)):
            rows = np.zeros((len(nodes[part]), len(places)), np.float16)
            for row, (_, active) in zip(rows, pairs[part], strict=True):
                row[[places[str(item)] for item in active]] = 1
            yield Part(nodes[part], rows)

    return Block(path, vocabulary, parts(), f"lists of active ones, for {len(pairs):,} nodes", True)


def write_features(
    writer: Writer,
    blocks: list[Block],
    ids: pa.LargeStringArray,
    numbers: Array | None,
    float16: bool,
) -> str:
    """`numbers` gives each node's place, if they have been sorted. Returns what it wrote."""
    names = [name for block in blocks for name in block.names]
    dtype = np.dtype(np.float16 if float16 or all(b.is_narrow for b in blocks) else np.float32)
    out, begin = writer.zeros("features", dtype, (len(ids), len(names))), 0
    means, deviations = np.zeros(len(names)), np.ones(len(names))
    for block in blocks:
        columns = slice(begin, begin + len(block.names))
        if block.statistics:
            means[columns], deviations[columns] = block.statistics
            with np.errstate(over="ignore"):
                out[:, columns] = means[columns]
        for nodes, rows in block.parts:
            places = nodes if numbers is None else numbers[nodes]
            with np.errstate(over="ignore"):
                stored = rows.astype(dtype, copy=False)
            if not (is_finite := np.isfinite(stored)).all():
                row, column = np.argwhere(~is_finite)[0]
                raise InputError(
                    f"{block.path}: feature {block.names[column]} of node {ids[places[row]]} is "
                    f"{rows[row, column]}, which is not a finite {dtype}"
                )
            out[places, columns] = stored
        begin = columns.stop
    writer.details["features"] = names
    if means.any() or (deviations != 1).any():
        writer.add("feature_statistics", np.stack([means, deviations]).astype(np.float32))
    return f"{len(names):,}, as {dtype}: {'; '.join(block.description for block in blocks)}"
