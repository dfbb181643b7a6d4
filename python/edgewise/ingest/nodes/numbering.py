"""The nodes' final numbers, once the edges have been read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest.edges.batches import Edges
from edgewise.ingest.edges.structure import Spool
from edgewise.ingest.files import InputError
from edgewise.ingest.names import natural_order, refuse_two_spellings
from edgewise.ingest.nodes.known import KnownNodes
from edgewise.store.folder import Array, Writer

# What programs write for a number that they do not have.
_NO_VALUE = r"(?i)^(na|n/a|-?nan|<na>|null|none|\\N|[-?]|#n/a|#name\?|#[a-z/0]+!)$"
# Excel saves a long number as it shows it, with six digits.
_ROUNDED = r"^\d[.,]\d{1,5}E\+[1-9]\d$"
_PLAIN_NUMBER = r"^-?(0|[1-9]\d*)(\.\d+)?(e\+\d+)?$"


def _refuse_missing_ends(path: Path, words: pa.LargeStringArray, known: KnownNodes) -> None:
    """Among codes and names, NA may be an id. So it is if a file of nodes lists it."""
    marks = words.filter(pc.match_substring_regex(words, _NO_VALUE)).cast(pa.string())
    unlisted = marks.filter(pa.array(known.names.encode(marks, False) >= known.count))
    if len(unlisted):
        numbers = pc.sum(pc.match_substring_regex(known.names.text(), _PLAIN_NUMBER)).as_py()
        if 0 < numbers == len(known.names) - len(marks):
            raise InputError(
                f"{path}: among numbered ids, the end {unlisted[0].as_py()!r} seems to be missing; "
                "remove its rows, or list it in --nodes if it is a node"
            )


def _refuse_rounded(path: Path, words: pa.LargeStringArray) -> None:
    if len(rounded := words.filter(pc.match_substring_regex(words, _ROUNDED))):
        raise InputError(
            f"{path}: the id {rounded[0].as_py()!r} has lost its last digits; save the ids as text"
        )


class Numbered:
    """The nodes of one kind, from `first` on. Unless a file gave their order, they are sorted."""

    def __init__(self, path: Path, known: KnownNodes, first: int) -> None:
        self.known, self.count = known, len(known.names)
        self.span = slice(first, first + self.count)
        self._ids = known.names.text()
        words = self._ids.filter(pc.invert(pc.ascii_is_decimal(self._ids)))
        refuse_two_spellings(path, words, known.names)
        _refuse_missing_ends(path, words, known)
        _refuse_rounded(path, words)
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


def _has_edge(kinds: Sequence[KnownNodes], kind: int, node: int, spool: Spool) -> bool:
    ends = (0, 1) if len(kinds) == 1 else (kind,)
    return any(spool.is_end(end, len(kinds[kind].names))[node] for end in ends)


def refuse_totals(kinds: Sequence[KnownNodes], spool: Spool) -> None:
    for kind, known in enumerate(kinds):
        for node, where in filter(None, (table.totals for table in known.tables)):
            if not _has_edge(kinds, kind, node, spool):
                raise InputError(f"{where}: it seems to be a row of totals; remove it")


def refuse_off_by_one(path: Path, kinds: Sequence[KnownNodes], spool: Spool) -> None:
    """With --add-nodes, ids from 1 beside an array would each get their neighbour's row."""
    for kind, known in enumerate(kinds):
        if known.listed_in and not known.tables and len(known.names) == known.count + 1:
            last = known.names.encode(pa.array([str(known.count)]), False)[0]
            if last == known.count and not _has_edge(kinds, kind, 0, spool):
                raise InputError(
                    f"{path}: its ids seem to count from 1, unlike {known.listed_in}; "
                    "list the rows' ids in --nodes"
                )


def refuse_overlap(path: Path, edges: Edges, kinds: Sequence[KnownNodes], spool: Spool) -> None:
    """No id may be of both kinds if only their names tell them apart, or the file has one set."""
    ids = kinds[0].names.text()
    if len(kinds) == 1:
        is_shared = spool.is_end(0, len(ids)) & spool.is_end(1, len(ids))
    else:
        is_shared = kinds[1].names.encode_ids(ids, False) >= 0
    if not is_shared.any():
        return
    shared = ids[int(is_shared.argmax())].as_py()
    if edges.is_directed is not None:
        raise InputError(
            f"{path}: the node {shared!r} is at both ends; drop --bipartite, or give a table "
            "with a column for each kind"
        )
    raise InputError(
        f"{path}: {' and '.join(edges.names)} seem to be two kinds of node, but both have the id "
        f"{shared!r}; pass --bipartite to keep them apart, or --no-bipartite if they are one kind"
    )


def write_ids(writer: Writer, ids: pa.LargeStringArray) -> None:
    _, offsets, letters = ids.buffers()
    ends = np.frombuffer(offsets, np.int64, len(ids) + 1)
    writer.add("id_ends", ends)
    writer.add("id_text", np.frombuffer(letters, np.uint8, ends[-1]))
