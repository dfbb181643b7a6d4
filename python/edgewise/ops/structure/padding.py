"""Padding each graph's rows to one length, and the reverse, which is its derivative."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import PTR, ROWS, sample_of


class PaddedLayout(HostOp[tuple[Tensor, Tensor]], name="padded_layout"):
    """For an ascending `batch`: the graphs' ptr, and a mask [graphs, length] of the nodes' rows."""

    batch: Tensor
    graphs: int | None
    length: int | None

    def allocate(self) -> tuple[Tensor, Tensor]:
        graphs, length = (unknown_size() if n is None else n for n in (self.graphs, self.length))
        return integers(graphs + 1), integers(graphs, length, dtype=torch.bool)

    def native(self) -> tuple[Tensor, Tensor]:
        ptr, length = _native.padded_shape(self.batch, self.graphs, self.length)
        mask = torch.empty(ptr.shape[0] - 1, length, dtype=torch.bool, device="cpu")
        _native.mark_padded_rows(ptr, length, mask)
        return ptr, mask


def _rows_or_fill(rows: Tensor, places: Tensor, is_row: Tensor, fill: Tensor | None) -> Tensor:
    shape = 1, *rows.shape[1:]
    extended = torch.cat([rows, rows.new_zeros(shape) if fill is None else fill.expand(shape)])
    return extended.index_select(0, torch.where(is_row, places, rows.shape[0]).flatten())


class PadRows(Primitive[Tensor], name="pad_rows"):
    """[nodes, ...] -> [graphs, length, ...]. The padding is the scalar `fill`, or else zero."""

    x: Tensor
    ptr: Tensor
    length: Count
    fill: Tensor | None = None

    def _shape(self) -> tuple[int, ...]:
        return self.ptr.shape[0] - 1, self.length, *self.x.shape[1:]

    def allocate(self) -> Tensor:
        return new_output("to_dense_batch", self.x, self._shape())

    def native(self) -> Tensor:
        out = self.allocate()
        _native.pad_rows(self.x, self.ptr, self.fill, out)
        return out

    def portable(self) -> Tensor:
        places = self.ptr[:-1, None] + torch.arange(self.length, device=self.ptr.device)
        is_row = places < self.ptr[1:, None]
        return _rows_or_fill(self.x, places, is_row, self.fill).reshape(self._shape())

    def unread(self) -> Sequence[str]:
        return "x", "fill"

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"x": UnpadRows(grad, self.ptr, wanted["x"][0]).run()}


class UnpadRows(Primitive[Tensor], name="unpad_rows", serves="pad_rows"):
    """Rows that were cut off come back as zero."""

    padded: Tensor
    ptr: Tensor
    nodes: Count

    def allocate(self) -> Tensor:
        return self.padded.new_empty(self.nodes, *self.padded.shape[2:])

    def native(self) -> Tensor:
        out = self.allocate()
        _native.unpad_rows(self.padded, self.ptr, out)
        return out

    def portable(self) -> Tensor:
        (graphs, length, *row), ptr = self.padded.shape, self.ptr
        nodes = torch.arange(self.nodes, device=ptr.device)
        batch = torch.searchsorted(ptr, nodes, right=True) - 1
        ranks = nodes - ptr.index_select(0, batch)
        rows = self.padded.reshape(graphs * length, *row)
        return _rows_or_fill(rows, batch * length + ranks, ranks < length, None)

    def unread(self) -> Sequence[str]:
        return ("padded",)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        return {"padded": PadRows(grad, self.ptr, wanted["padded"][1]).run()}


@sample_of(PadRows, PTR, ROWS)
def _sample(ptr: Tensor, x: Tensor) -> list[Tensor]:
    fill = torch.full((), -2.0, dtype=x.dtype, device=x.device)
    return [PadRows(x, ptr, 2).run(), PadRows(x, ptr, 4, fill).run()]
