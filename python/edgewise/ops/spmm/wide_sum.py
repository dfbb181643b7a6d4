"""A weighted sum over edges whose float64 weights may lie beyond the range of the float32 rows."""

import torch
from torch import Tensor

from edgewise.dispatch.derived import Multilinear, given
from edgewise.dispatch.samples import EDGE_INDEX, ROWS, SOURCES, sample_of
from edgewise.graph.edges import Edges
from edgewise.ops.spmm.primitives import Sddmm, Spmm, row_for_each_target


def _fits_float32(weight: Tensor) -> bool:
    if weight.numel() == 0:
        return True
    limits, sizes = torch.finfo(torch.float32), weight.abs()
    least, greatest = sizes.masked_fill_(sizes == 0, 1).aminmax()
    return limits.tiny <= least.item() and greatest.item() <= limits.max


class WideSum(Multilinear, name="wide_sum"):
    """`weight` has `ndim` dimensions, and matches the first feature dimensions of x."""

    edges: Edges
    ndim: int
    x: Tensor | None
    weight: Tensor | None
    out: Tensor | None = None

    routes = ("host",)  # Some devices have no float64.

    def _summed(self) -> tuple[Edges, Tensor]:
        """With weights: the direction of the sum, and its rows."""
        return (self.edges.reversed(), given(self.out)) if self.x is None else (self.edges, self.x)

    def allocate(self) -> Tensor:
        if self.weight is not None:
            return row_for_each_target(*self._summed())
        x = given(self.x)
        return x.new_empty((self.edges.num_edges, *x.shape[1 : self.ndim]), dtype=torch.float64)

    def _contracted(self, weight: Tensor | None) -> Tensor:
        if weight is None:
            x, out = given(self.x).double(), given(self.out).double()
            return Sddmm(self.edges, x, out, "dot", self.ndim).run()
        edges, rows = self._summed()
        return Spmm(edges, rows.to(weight.dtype), weight).run().to(rows.dtype)

    def _has_float32_rows(self) -> bool:
        _, rows = self._summed()
        return rows.dtype == torch.float32

    def native(self) -> Tensor:
        weight = self.weight
        if weight is not None and self._has_float32_rows() and _fits_float32(weight):
            weight = weight.float()
        return self._contracted(weight)

    def portable(self) -> Tensor:
        return self._contracted(self.weight)


@sample_of(WideSum, EDGE_INDEX, SOURCES, ROWS)
def _sample(edge_index: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    return WideSum(Edges(edge_index, 5, 4), 2, x, weight.double()).run()
