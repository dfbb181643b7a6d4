"""The nodes' final numbers, once the edges have been read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.edges.batches import Edges
from edgewise.ingest.edges.kinds import refuse_shared_id
from edgewise.ingest.edges.structure import Spool
from edgewise.ingest.files import InputError, row_ranges
from edgewise.ingest.names import natural_order, refuse_two_spellings
from edgewise.ingest.nodes.known import KnownNodes
from edgewise.store.folder import Array, Writer


class Numbered:
    """The nodes of one kind, from `first` on. Unless a file gave their order, they are sorted."""

    def __init__(self, path: Path, known: KnownNodes, first: int) -> None:
        self.known, self.count = known, len(known.names)
        self.span = slice(first, first + self.count)
        self._ids = known.names.text()
        words = self._ids.filter(pc.invert(pc.ascii_is_decimal(self._ids)))
        refuse_two_spellings(path, words, known.names)
        self.remarks = ""
        if 0 < known.count < self.count:
            self.remarks += f", of which {self.count - known.count:,} are only in the edges"
        if 0 < len(words) < self.count / 2:  # such as a last row of totals
            self.remarks += f"; ids are numbers, except {len(words):,} such as {words[0].as_py()!r}"
        self._order = natural_order(self._ids) if known.listed_in is None else None
        self.numbers: Array | None = None  # for each of `known.names`, unless they stay
        if self._order is not None or first > 0:
            self.numbers = np.empty(self.count, np.int32)
            places = slice(None) if self._order is None else self._order
            self.numbers[places] = np.arange(self.span.start, self.span.stop)

    def ids(self) -> pa.LargeStringArray:
        return self._ids if self._order is None else self._ids.take(self._order)

    def among_all(self, values: Array, nodes: int, fill: float) -> Array:
        """From a value for each node of a table, whose order they keep."""
        if self.count == nodes:
            return values
        out = np.full((nodes, *values.shape[1:]), fill, values.dtype)
        out[self.span] = values
        return out


def refuse_totals(kinds: Sequence[KnownNodes], spool: Spool) -> None:
    for kind, known in enumerate(kinds):
        for node, where in filter(None, (table.totals for table in known.tables)):
            ends = (0, 1) if len(kinds) == 1 else (kind,)
            if not any(spool.is_end(end, len(known.names))[node] for end in ends):
                raise InputError(f"{where}: it seems to be a row of totals; remove it")


def refuse_overlap(path: Path, edges: Edges, kinds: Sequence[KnownNodes], spool: Spool) -> None:
    """Where only their names say that the ends are two kinds, no id may be at both."""
    ids = kinds[0].names.text()
    is_target = spool.is_end(1, len(kinds[-1].names))
    is_source = spool.is_end(0, len(ids))
    for part in row_ranges(len(ids), 16):
        twins = kinds[-1].names.encode(pa.concat_arrays([ids[part]]).cast(pa.string()), False)
        if (is_shared := is_source[part] & (twins >= 0) & is_target[twins]).any():
            refuse_shared_id(path, edges, ids[part][int(is_shared.argmax())].as_py())


def write_ids(writer: Writer, ids: pa.LargeStringArray) -> None:
    _, offsets, letters = ids.buffers()
    ends = np.frombuffer(offsets, np.int64, len(ids) + 1)
    writer.add("id_ends", ends)
    writer.add("id_text", np.frombuffer(letters, np.uint8, ends[-1]))
