"""When each node came to be."""

from collections.abc import Sequence

import numpy as np

from edgewise.ingest.files import InputError
from edgewise.ingest.nodes.numbering import Numbered
from edgewise.store.folder import Array, Writer

_CLOCK_SIZED = 1e7  # as 20240131 is, and seconds since 1970 or any finer unit
_UNITS_APART = 500


def _refuse_two_units(column: str, samples: Sequence[Array]) -> None:
    """Such as years beside dates, or seconds beside milliseconds, whose order would be wrong."""
    sizes = [float(abs(times.astype(np.float64)).max()) for times in samples]
    if max(sizes) > _CLOCK_SIZED and 0 < min(sizes) * _UNITS_APART < max(sizes):
        raise InputError(
            f"the times in {column!r} seem to be in other units in one file than in another; "
            "write them all as dates, or all as numbers of one unit"
        )


def write_node_times(
    writer: Writer,
    column: str,
    kinds: Sequence[Numbered],
    bundled: Array | None,
    of_edges: Array | None,
) -> None:
    """A node that has none has been there from the start. `of_edges` are some of the edges'."""
    found = [kind.known.tables[0].times() if kind.known.tables else bundled for kind in kinds]
    given = [times for times in found if times is not None]
    samples = given if of_edges is None else [*given, of_edges]
    if not samples:
        raise InputError(f"neither the edges nor the nodes have a column {column!r}")
    _refuse_two_units(column, samples)
    if given:
        start = min(times.min() for times in given)
        joined = np.full(kinds[-1].span.stop, start, np.result_type(*given))
        for kind, times in zip(kinds, found, strict=True):
            if times is not None:
                joined[kind.span][: len(times)] = times
        writer.add("node_times", joined)
