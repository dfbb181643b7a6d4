"""Ops that find neighbours. Points are [n, dimensions], in float32 or float64."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import count_from
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count

_METHOD = "automatic"


def _pairs(flat: Tensor) -> Tensor:
    return flat.view(2, flat.shape[0] // 2)


def cloud_count(batch: Tensor | None) -> int:
    count = 1 if batch is None else max(count_from(batch), 1)
    _native.require_memory("clouds", 100.0 * count)
    return count


class Neighbors(HostOp[Tensor], name="neighbors"):
    """Pairs of a row of y and a row of x."""

    x: Tensor
    batch: Tensor | None
    y: Tensor
    batch_y: Tensor | None
    most: Count
    radius: float
    cosine: bool

    _search = staticmethod(_native.find_neighbors)

    def allocate(self) -> Tensor:
        return integers(2, unknown_size())

    def native(self) -> Tensor:
        sets = self.x, self.batch, self.y, self.batch_y
        (flat,) = self._search(*sets, self.most, self.radius, self.cosine, _METHOD)
        return _pairs(flat)


class OtherNeighbors(Neighbors, name="other_neighbors"):
    """Row i of y never finds row i of x."""

    _search = staticmethod(_native.find_other_neighbors)


class Nearest(HostOp[Tensor], name="nearest"):
    x: Tensor
    batch: Tensor | None
    y: Tensor
    batch_y: Tensor | None
    cosine: bool

    def allocate(self) -> Tensor:
        return integers(self.x.shape[0])

    def native(self) -> Tensor:
        sets = self.y, self.batch_y, self.x, self.batch
        try:
            rows, found = Neighbors(self.op, *sets, 1, float("inf"), self.cosine).native()
        except ValueError as error:  # The search calls its points x and its queries y.
            names = {"x": "y", "y": "x"}
            raise ValueError(
                " ".join(names.get(word, word) for word in str(error).split())
            ) from None
        if len(rows) < len(self.x):
            row = int((rows == torch.arange(len(rows), device="cpu")).sum())
            raise ValueError(f"nearest: the cloud of row {row} of x has no points in y")
        return found.clone()


class NeighborGraph(HostOp[Tensor], name="neighbor_graph"):
    x: Tensor
    batch: Tensor | None
    most: Count
    radius: float
    cosine: bool
    loops: bool
    outward: bool

    def allocate(self) -> Tensor:
        return integers(2, unknown_size())

    def native(self) -> Tensor:
        search = self.x, self.batch, self.most, self.radius, self.cosine, _METHOD
        edges, _ = _native.neighbor_graph(*search, self.loops, self.outward, None, None)
        return _pairs(edges)


class PeriodicGraph(HostOp[tuple[Tensor, Tensor]], name="periodic_graph"):
    """The edges, and how many cells each one crosses."""

    x: Tensor
    batch: Tensor | None
    most: Count
    radius: float
    loops: bool
    outward: bool
    cell: Tensor
    periodic: Tensor

    def allocate(self) -> tuple[Tensor, Tensor]:
        count = unknown_size()
        return integers(2, count), integers(count, self.x.shape[1])

    def native(self) -> tuple[Tensor, Tensor]:
        cells = self.cell.double()
        cells = cells if cells.ndim == 3 else cells.expand(cloud_count(self.batch), -1, -1)
        flags = self.periodic.expand(cells.shape[:2])
        search = self.x, self.batch, self.most, self.radius, False, _METHOD
        edges, shifts = _native.neighbor_graph(*search, self.loops, self.outward, cells, flags)
        return _pairs(edges), shifts.view(-1, self.x.shape[1])
