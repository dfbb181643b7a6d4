"""Sorting indices and edges. Both give int64."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.checks import check_bounds
from edgewise.dispatch.host import unknown_size
from edgewise.dispatch.operands import Count
from edgewise.dispatch.primitive import Primitive
from edgewise.dispatch.samples import INDEX, sample_of
from edgewise.ops.reduce.rows import as_positions


def _new_indices(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.int64)


class IndexSort(Primitive[tuple[Tensor, Tensor]], name="index_sort"):
    """The values in order, and the position that each came from."""

    index: Tensor

    def allocate(self) -> tuple[Tensor, Tensor]:
        index = self.index
        return _new_indices(index, index.shape[0]), _new_indices(index, index.shape[0])

    def native(self) -> tuple[Tensor, Tensor]:
        values, order = self.allocate()
        _native.index_sort(self.index, values, order)
        return values, order

    def portable(self) -> tuple[Tensor, Tensor]:
        values, order = self.index.long().sort(stable=True)
        return values, as_positions(order)


class Coalesce(Primitive[tuple[Tensor, Tensor]], name="coalesce"):
    """The distinct edges in order, and the place of each input edge among them."""

    edge_index: Tensor
    bound: Count
    by_row: bool

    routes = ("host",)  # The size of its result depends on the data.

    def allocate(self) -> tuple[Tensor, Tensor]:
        edges = self.edge_index
        return _new_indices(edges, 2, unknown_size()), _new_indices(edges, edges.shape[1])

    def native(self) -> tuple[Tensor, Tensor]:
        given, count = self.edge_index, self.edge_index.shape[1]
        edges, places = _new_indices(given, 2, count), _new_indices(given, count)
        kept = _native.coalesce(given, self.by_row, self.bound, edges, places)
        return edges if kept == count else edges.view(-1)[: 2 * kept].view(2, kept).clone(), places

    def portable(self) -> tuple[Tensor, Tensor]:
        check_bounds("coalesce", "edge_index", self.edge_index, self.bound)
        major, minor = self.edge_index if self.by_row else self.edge_index.flip(0)
        # Two sorts: a combined key could overflow.
        order = as_positions(minor.argsort(stable=True))
        order = order[as_positions(major[order].argsort(stable=True))]
        edges = self.edge_index.long()[:, order]
        differs = (edges[:, 1:] != edges[:, :-1]).any(0)
        is_first = torch.cat([torch.ones_like(order[:1], dtype=torch.bool), differs])
        return edges[:, is_first], torch.zeros_like(order).scatter(0, order, is_first.cumsum(0) - 1)


@sample_of(IndexSort, INDEX)
def _sample(index: Tensor) -> tuple[Tensor, Tensor]:
    return IndexSort(index).run()
