"""Ops that order or cut the nodes of a pattern."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp
from edgewise.dispatch.operands import Count
from edgewise.ops.sparse.pattern import Pattern, for_each_row

# METIS adds weights up in integers that may have 32 bits.
_TOTAL_WEIGHT = 2**30
_USUAL_ROOM, _MOST_ROOM = 30, 100  # in thousandths of a part


def _whole(weights: Tensor | None, least: int) -> Tensor | None:
    if weights is None or not weights.any():
        return None
    if weights.sum() > _TOTAL_WEIGHT or not weights.equal(weights.round()):
        shares = weights / weights.max()
        weights = shares * (_TOTAL_WEIGHT / shares.sum())
    return weights.round().long().clamp(min=least)


class Partition(HostOp[Tensor], name="partition"):
    """METIS, on a symmetric pattern without loops or repeats."""

    pattern: Pattern
    edge_weights: Tensor | None
    node_weights: Tensor | None
    parts: Count
    recursive: bool

    def allocate(self) -> Tensor:
        return for_each_row(self.pattern)

    def _room(self) -> dict[str, int]:
        """If no part may take one more node, METIS can move none, and cuts many more edges."""
        one_node = math.ceil(1000 * self.parts / max(len(self.pattern.ptr) - 1, 1))
        is_tight = _USUAL_ROOM < one_node <= _MOST_ROOM and not self.recursive
        return {"ufactor": one_node} if is_tight else {}

    def native(self) -> Tensor:
        import pymetis

        def array(values: Tensor) -> NDArray[np.integer]:
            return values.numpy().astype(pymetis.zero_copy_dtype())

        node_weights, edge_weights = _whole(self.node_weights, 0), _whole(self.edge_weights, 1)
        found = pymetis.part_graph(
            self.parts,
            pymetis.CSRAdjacency(array(self.pattern.ptr), array(self.pattern.columns)),
            vweights=None if node_weights is None else array(node_weights),
            eweights=None if edge_weights is None else array(edge_weights),
            recursive=self.recursive,
            options=pymetis.Options(**self._room()),
        )
        labels = torch.from_numpy(np.array(found.vertex_part, dtype=np.int64))
        _native.fill_empty_parts(self.pattern, node_weights, self.parts, labels)
        return labels


class OrderNodes(HostOp[Tensor], name="order_nodes"):
    pattern: Pattern
    by_bandwidth: bool

    def allocate(self) -> Tensor:
        return for_each_row(self.pattern)

    def native(self) -> Tensor:
        (order,) = _native.order_nodes(self.pattern, self.by_bandwidth)
        return order
