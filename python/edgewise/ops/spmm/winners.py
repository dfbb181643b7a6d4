"""The min or max of each row's messages, and the entry that wins."""

from collections.abc import Sequence

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.dtypes import cast, full_precision
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import EDGE_INDEX, PTR, SOURCES, sample_of
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import EXTREMES, Gather, ReduceArg
from edgewise.ops.reduce.rows import along
from edgewise.ops.sparse.pattern import Pattern


class SpmmArg(Primitive[tuple[Tensor, Tensor]], name="spmm_arg", serves="reduce_arg"):
    """Row t of the pattern lists the sources of t. The gradient goes to the first winner alone.

    An empty row gives 0, and the number of entries.
    """

    pattern: Pattern
    x: Tensor
    weight: Tensor | None
    reduce: str

    def allocate(self) -> tuple[Tensor, Tensor]:
        out = new_output("spmm", self.x, (self.pattern.height, *self.x.shape[1:]))
        return out, torch.empty_like(out, dtype=torch.int64)

    def native(self) -> tuple[Tensor, Tensor]:
        out, arg = self.allocate()
        _native.spmm_arg(self.pattern, self.x, self.weight, self.reduce, out, arg)
        return out, arg

    def portable(self) -> tuple[Tensor, Tensor]:
        ptr, columns, _ = self.pattern
        sent = Gather(self.x, Groups(columns), columns.shape[0]).run()
        sent = sent if self.weight is None else sent * along(self.weight, 0, sent.ndim)
        return ReduceArg(sent, Groups(ptr, by_ptr=True), ptr.shape[0] - 1, self.reduce).run()

    def unread(self) -> Sequence[str]:
        return () if self.weight is not None and self.weight.requires_grad else ("x",)

    def kept(self, output: tuple[Tensor, Tensor]) -> Sequence[Tensor]:
        _, arg = output
        return (arg,)

    def gradients(
        self, grad: tuple[Tensor, Tensor], wanted: Wanted, kept: Sequence[Tensor]
    ) -> Gradients:
        (grad_out, _), (arg,), columns = grad, kept, self.pattern.columns
        if columns.shape[0] == 0:
            return {name: grad_out.new_zeros(shape) for name, shape in wanted.items()}
        has_winner, winners = arg < columns.shape[0], arg.clamp(max=columns.shape[0] - 1)

        def won(values: Tensor) -> Tensor:
            return torch.where(has_winner, full_precision(values), 0)

        found, shares, sources = {}, won(grad_out), columns[winners].long()
        if "x" in wanted:
            terms = shares if self.weight is None else shares * won(self.weight[winners])
            found["x"] = terms.new_zeros(wanted["x"]).scatter_add(0, sources, terms)
        if "weight" in wanted:
            terms = (shares * won(self.x.gather(0, sources))).reshape(-1)
            found["weight"] = terms.new_zeros(wanted["weight"]).scatter_add(
                0, winners.flatten(), terms
            )
        return {name: cast(gradient, grad_out.dtype) for name, gradient in found.items()}


@sample_of(SpmmArg, PTR, EDGE_INDEX, SOURCES, (7,))
def _sample(ptr: Tensor, edge_index: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
    pattern = Pattern(ptr, edge_index[0], 5)
    return [part for how in EXTREMES for part in SpmmArg(pattern, x, weight, how).run()]
