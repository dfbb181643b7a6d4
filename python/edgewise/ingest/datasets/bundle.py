"""A graph that comes whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgewise.ingest.edges.batches import Edges
from edgewise.ingest.files import InputError, Matrix
from edgewise.store.folder import Array
from edgewise.store.splits import TRAIN, UNUSED


class Bundle(NamedTuple):
    path: Path
    edges: Edges
    features: "Matrix | None" = None
    labels: Array | None = None
    split: Array | None = None
    graph_ptr: Array | None = None  # With it, the labels are the graphs'.
    node_times: Array | None = None


def split_of_parts(path: Path, nodes: int, parts: Sequence[ArrayLike | None]) -> Array | None:
    """Each part is a mask, several masks of which the first counts, or a list of nodes."""
    if parts[TRAIN] is None:
        return None
    split = np.full(nodes, UNUSED, np.int8)
    for number, given in enumerate(parts):
        part = np.zeros(nodes, bool) if given is None else np.asarray(given)
        if part.ndim == 2 and part.size:
            part = part[:, 0] if len(part) == nodes else part[0]
        fits = (
            part.shape == (nodes,) if part.dtype == bool else ((part >= 0) & (part < nodes)).all()
        )
        if not fits:
            raise InputError(f"{path}: its split does not fit its {nodes:,} labels")
        split[part] = number
    return split
