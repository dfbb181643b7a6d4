"""Writing the edges: numbered into scratch files, and then sorted a window of nodes at a time."""

import resource
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from edgewise import _native
from edgewise.ingest.edges.batches import Batch
from edgewise.ingest.files import InputError, row_ranges
from edgewise.ingest.limits import memory
from edgewise.ingest.names import Names, refuse_two_spellings
from edgewise.ingest.options import Options
from edgewise.store.folder import Array, Writer

_DTYPES = {
    "sources": np.int32,
    "targets": np.int32,
    "weights": np.float32,
    "split": np.float32,
    "times": np.int64,
}
_ENDS = ("sources", "targets")
_WORKING_BYTES_PER_EDGE = 32
_TARGETS_AT_ONCE = 1 << 20


class _EdgeList(NamedTuple):
    """In the order in which the core takes them."""

    sources: Array
    targets: Array
    values: Array  # empty, or one for each edge
    is_undirected: bool


class _Window(NamedTuple):
    """The edges into a run of nodes, sorted, with duplicates merged."""

    sources: Array
    values: Array


def edges_per_window() -> int:
    """They take about an eighth of the memory that this process may use."""
    return memory(resource.RLIMIT_DATA) // 8 // _WORKING_BYTES_PER_EDGE


def _spans(offsets: Array, most: int) -> Iterator[tuple[int, int]]:
    """Runs of nodes with at most that many edges, or else of one node."""
    first = 0
    while first < len(offsets) - 1:
        end = max(first + 1, int(np.searchsorted(offsets, offsets[first] + most, "right")) - 1)
        yield first, end
        first = end


class Lookup(NamedTuple):
    """The ids of one end. With `listed_in`, which lists them all, a new id is an error."""

    names: Names
    listed_in: str | None


def encode_ends(batch: Batch, lookups: Sequence[Lookup]) -> list[Array]:
    ends = []
    for text, (names, listed_in) in zip((batch.sources, batch.targets), lookups, strict=True):
        ends.append(names.encode(text, listed_in is None))
        if len(text) > 0 and ends[-1].min() < 0:
            row = int(ends[-1].argmin())
            name = text[row].as_py().strip()
            if not name:
                raise InputError(f"{batch.where(row)}: an end is empty")
            names.encode(text[row : row + 1], True)  # to see whether it has a twin
            refuse_two_spellings(batch.where(row), names.text(), names)
            raise InputError(f"{batch.where(row)}: the node {name!r} is not in {listed_in}")
    return ends


def _flip_negatives(bits: Array) -> Array:
    """Turns floats' bits into integers of the same order, and back."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


class Spool:
    """The edges as they were listed, with numbers for ids."""

    def __init__(self, writer: Writer, batches: Iterator[Batch], lookups: Sequence[Lookup]) -> None:
        self._writer, self.count = writer, 0
        self._has_float_times, whole_times = False, []
        self.first_times: Array | None = None
        paths = {name: writer.scratch(f"listed_{name}") for name in _DTYPES}
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in paths.values()]
            for batch in batches:
                times, rows = batch.times, slice(self.count, self.count + len(batch.sources))
                if self.first_times is None and len(batch.sources):
                    self.first_times = times
                if times is not None and times.dtype.kind == "f":
                    self._has_float_times, times = True, _flip_negatives(times.view(np.int64))
                elif times is not None:
                    whole_times.append(rows)
                parts = *encode_ends(batch, lookups), batch.weights, batch.split, times
                for file, part, dtype in zip(files, parts, _DTYPES.values(), strict=True):
                    file.write(b"" if part is None else np.ascontiguousarray(part, dtype).data)
                self.count = rows.stop
        self._arrays: dict[str, Array] = {
            name: np.memmap(path, _DTYPES[name], "r+")
            if path.stat().st_size
            else np.empty(0, _DTYPES[name])
            for name, path in paths.items()
        }
        for rows in whole_times if self._has_float_times else ():
            keys = self._arrays["times"][rows]
            keys[:] = _flip_negatives(keys.astype(np.float64).view(np.int64))

    def is_end(self, end: int, nodes: int) -> Array:
        """Which nodes are a source, for 0, or a target, for 1."""
        found = np.zeros(nodes, bool)
        for part in row_ranges(self.count, 1):
            found[self._arrays[_ENDS[end]][part]] = True
        return found

    def renumber(self, numbers: Sequence[Array | None]) -> None:
        """By one list for the sources and one for the targets."""

        def rewrite(name: str, own: Array | None) -> None:
            if own is not None:
                for part in row_ranges(self.count, 16):
                    ends = self._arrays[name][part]
                    ends[:] = own.take(ends)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(rewrite, _ENDS, numbers))

    def _write_earliest(self, edges: _EdgeList, offsets: Array, sizes: Array) -> None:
        """All of an edge's first row, since a later one would tell the future."""
        keys, shape, done = self._arrays["times"], (int(sizes.sum()),), 0
        dtype = np.float64 if self._has_float_times else np.int64
        times = self._writer.zeros("edge_times", dtype, shape).view(np.int64)
        others = {
            name: self._writer.zeros(stored, kind, shape)
            for name, stored, kind in (("weights", "weights", "f4"), ("split", "edge_split", "i1"))
            if len(self._arrays[name])
        }
        for first, end in _spans(offsets, edges_per_window() // 2):
            room = offsets[end] - offsets[first]
            sources, places = np.empty(room, np.int32), np.empty(room, np.int64)
            kept = _native.collect_earliest(
                edges, first, offsets[first : end + 1], sizes[first:end], keys, sources, places
            )
            found = keys.take(places[:kept])
            times[done : done + kept] = _flip_negatives(found) if self._has_float_times else found
            for name, stored in others.items():
                stored[done : done + kept] = self._arrays[name].take(places[:kept])
            done += kept

    def _windows(
        self, edges: _EdgeList, offsets: Array, sizes: Array, merge: str
    ) -> Iterator[_Window]:
        for first, end in _spans(offsets, edges_per_window()):
            room = offsets[end] - offsets[first]
            sources = np.empty(room, np.int32)
            values = np.empty(room * (len(edges.values) > 0), np.float32)
            kept = _native.collect_rows(
                edges, first, offsets[first : end + 1], sizes[first:end], merge, sources, values
            )
            yield _Window(sources[:kept], values[:kept])

    def write(self, nodes: int, options: Options) -> str:
        """Returns what it found."""
        arrays, writer = self._arrays, self._writer
        offsets, sizes = np.empty(nodes + 1, np.int64), np.empty(nodes, np.int64)
        ptr = np.zeros(nodes + 1, np.int64)

        def edges(values: Array) -> _EdgeList:
            return _EdgeList(arrays["sources"], arrays["targets"], values, not options.directed)

        def merged(values: Array, merge: str) -> Iterator[Array]:
            return (window.values for window in self._windows(edges(values), offsets, sizes, merge))

        def both_rows() -> Iterator[Array]:
            bare = edges(np.empty(0, np.float32))
            yield from (window.sources for window in self._windows(bare, offsets, sizes, "sum"))
            sizes.cumsum(out=ptr[1:])
            for first, end in _spans(ptr, _TARGETS_AT_ONCE):
                yield np.arange(first, end, dtype=np.int32).repeat(sizes[first:end])

        _native.count_rows(edges(arrays["weights"]), offsets)
        writer.stream("edge_index", np.int32, both_rows(), (2, -1))
        writer.add("ptr", ptr)
        if len(arrays["times"]):
            self._write_earliest(edges(np.empty(0, np.float32)), offsets, sizes)
        else:
            if len(arrays["weights"]):
                weights = merged(arrays["weights"], options.duplicates or "mean")
                writer.stream("weights", np.float32, weights, (-1,))
            if len(arrays["split"]):  # An edge that is listed for testing too is not trained on.
                writer.stream("edge_split", np.int8, merged(arrays["split"], "max"), (-1,))
        looped = [
            arrays["sources"][part][arrays["sources"][part] == arrays["targets"][part]]
            for part in row_ranges(self.count, 1)
        ]
        loops, stored = len(np.unique(np.concatenate([[], *looped]))), int(sizes.sum())
        distinct = stored if options.directed else (stored + loops) // 2
        return (
            f"{self.count:,} listed, {self.count - distinct:,} duplicates merged, {loops:,} loops; "
            + ("directed" if options.directed else f"undirected, so {stored:,} are stored")
        )
