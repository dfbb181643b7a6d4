"""Writing the edges: numbered into scratch files, and then sorted a window of nodes at a time."""

import os
import resource
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgewise import _native
from edgewise.ingest.edges import Batch
from edgewise.ingest.files import InputError, row_ranges
from edgewise.ingest.names import Names
from edgewise.ingest.options import Options
from edgewise.store.folder import Array, Writer

_DTYPES = {"sources": np.int32, "targets": np.int32, "weights": np.float32, "split": np.float32}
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
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = resource.getrlimit(resource.RLIMIT_DATA)[0]
    return min(memory, memory if limit < 0 else limit) // 8 // _WORKING_BYTES_PER_EDGE


def _spans(offsets: Array, most: int) -> Iterator[tuple[int, int]]:
    """Runs of nodes with at most that many edges, or else of one node."""
    first = 0
    while first < len(offsets) - 1:
        end = max(first + 1, int(np.searchsorted(offsets, offsets[first] + most, "right")) - 1)
        yield first, end
        first = end


def encode_ends(batch: Batch, names: Names, listed_in: Path | str | None) -> list[Array]:
    """With `listed_in`, the file that lists every node, a new id is an error."""
    ends = []
    for text in (batch.sources, batch.targets):
        ends.append(names.encode(text, listed_in is None))
        if len(text) > 0 and ends[-1].min() < 0:
            row = int(ends[-1].argmin())
            name = text[row].as_py().strip()
            cause = f"the node {name!r} is not in {listed_in}" if name else "an end is empty"
            raise InputError(f"{batch.where(row)}: {cause}")
    return ends


class Spool:
    """The edges as they were listed, with numbers for ids."""

    def __init__(
        self, writer: Writer, batches: Iterator[Batch], names: Names, listed_in: Path | str | None
    ) -> None:
        self._writer, self.count = writer, 0
        paths = {name: writer.scratch(f"listed_{name}") for name in _DTYPES}
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in paths.values()]
            for batch in batches:
                parts = *encode_ends(batch, names, listed_in), batch.weights, batch.split
                for file, part, dtype in zip(files, parts, _DTYPES.values(), strict=True):
                    file.write(b"" if part is None else np.ascontiguousarray(part, dtype).data)
                self.count += len(batch.sources)
        self._arrays: dict[str, Array] = {
            name: np.memmap(path, _DTYPES[name], "r+")
            if path.stat().st_size
            else np.empty(0, _DTYPES[name])
            for name, path in paths.items()
        }

    def has_end(self, node: int) -> bool:
        ends = self._arrays["sources"], self._arrays["targets"]
        return any(node in end[part] for end in ends for part in row_ranges(self.count, 1))

    def renumber(self, numbers: Array) -> None:
        def rewrite(name: str) -> None:
            for part in row_ranges(self.count, 16):
                ends = self._arrays[name][part]
                ends[:] = numbers.take(ends)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(rewrite, ("sources", "targets")))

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
        if len(arrays["weights"]):
            weights = merged(arrays["weights"], options.duplicates)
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
