"""METIS, on a symmetric pattern without loops or repeats."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp
from edgewise.ops.primitives.patterns import PATTERN
from edgewise.ops.primitives.traversal import for_each_row

# METIS adds weights up in integers that may have 32 bits.
_TOTAL_WEIGHT = 2**30


def _whole(weights: Tensor | None, least: int) -> Tensor | None:
    if weights is None or not weights.any():
        return None
    if weights.sum() > _TOTAL_WEIGHT or not weights.equal(weights.round()):
        shares = weights / weights.max()
        weights = shares * (_TOTAL_WEIGHT / shares.sum())
    return weights.round().long().clamp(min=least)


def _partition(
    ptr: Tensor,
    columns: Tensor,
    nodes: int,
    edge_weights: Tensor | None,
    node_weights: Tensor | None,
    parts: int,
    recursive: bool,
) -> Tensor:
    import pymetis

    def array(values: Tensor | None) -> Any:
        return None if values is None else values.numpy().astype(pymetis.zero_copy_dtype())

    node_weights = _whole(node_weights, 0)
    found = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(array(ptr), array(columns)),
        vweights=array(node_weights),
        eweights=array(_whole(edge_weights, 1)),
        recursive=recursive,
    )
    labels = torch.from_numpy(np.array(found.vertex_part, dtype=np.int64))
    _native.fill_empty_parts((ptr, columns, nodes), node_weights, parts, labels)
    return labels


partition = HostOp(
    "partition",
    f"({PATTERN}, Tensor? edge_weights, Tensor? node_weights, SymInt parts, bool recursive) "
    "-> Tensor",
    _partition,
    for_each_row,
)
