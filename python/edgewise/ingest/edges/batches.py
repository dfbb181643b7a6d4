"""Edges as every reader gives them, and those that are in two arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from edgewise.ingest import files
from edgewise.ingest.files import InputError
from edgewise.ingest.names import Ids, as_text
from edgewise.store.folder import Array

LARGEST_WEIGHT = float(np.finfo(np.float32).max)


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
    ids: tuple[Ids, Ids] | None = None  # of all sources and targets, where the format says
    names: tuple[str, str] = ("source", "target")
    suggests_kinds: bool = False
    has_times: bool = False
    notes: Callable[[], list[str]] = list  # complete once the batches have been read
    is_directed: bool | None = None  # where the format says
    lone_ids: Sequence[str] = ()  # of nodes that the file lists, but that have no edge


def _text(path: Path, values: Array, first: int) -> pa.StringArray:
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


def _named(path: Path, places: Array, first: int, ids: Ids | None) -> pa.StringArray:
    if ids is None:
        return _text(path, places, first)
    if isinstance(ids, range):
        return _text(path, places.astype(np.int64) + ids.start if ids.start else places, first)
    return ids.take(places)


def batches_of(
    path: Path,
    ends: Sequence[Array],
    weights: Array | None,
    ids: tuple[Ids, Ids] | None = None,
    times: Array | None = None,
) -> Iterator[Batch]:
    """The ends are ids, or else places in `ids`."""
    for part in files.row_ranges(len(ends[0]), 2):
        sources, targets = (_named(path, ends[i][part], part.start, ids and ids[i]) for i in (0, 1))
        own = None if weights is None else weights[part]
        if own is not None and not (
            own.dtype.kind in "biuf" and (abs(own.astype(float)) <= LARGEST_WEIGHT).all()
        ):
            raise InputError(f"{path} holds a weight that is not a finite, real number")
        where = partial(_edge_at, path, part.start)
        yield Batch(sources, targets, where, own, None, None if times is None else times[part])


def from_ends(path: Path, ends: Sequence[Array], weights: Array | None, nodes: int | None) -> Edges:
    """`nodes` is how many there are, where the format says."""
    ids = None if nodes is None else (range(nodes), range(nodes))
    description = "an array" if weights is None else "weighted by its values"
    return Edges(batches_of(path, ends, weights), description, ids)
