"""A sum over all edges but the self-loops.

A loop is left out, and not given the weight 0, since 0 times an infinite feature is NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.cuda import RULE
from edgewise.dispatch.primitive import Gradients, Wanted
from edgewise.dispatch.samples import NODES, WITH_REPEATS, sample_of
from edgewise.graph.edges import Edges
from edgewise.graph.plans import kept_with
from edgewise.ops.reduce.rows import along
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.primitives import Product, Spmm


class _Others(NamedTuple):
    plan: _native.Plan
    ids: Tensor  # among all the edges


def _find_others(edges: Edges) -> _Others | None:
    is_other = ~edges.is_loop()
    if is_other.all():
        return None
    ids = is_other.nonzero().view(-1)
    others = edges.edge_index.index_select(1, ids)
    return _Others(_native.Plan(others, edges.num_rows, edges.num_columns), ids)


class SpmmWithoutLoops(Product, name="spmm_without_loops", serves="spmm"):
    def planned(self) -> tuple[_native.Plan, Tensor | None]:
        plan, weight = self.edges.plan(), self.weight
        others = kept_with(plan, "others", lambda: _find_others(self.edges))
        if others is None:
            return plan, weight
        return others.plan, None if weight is None else weight.index_select(0, others.ids)

    def _zero_at_loops(self, values: Tensor) -> Tensor:
        return torch.where(along(self.edges.is_loop(), 0, values.ndim), 0, values)

    def portable(self) -> Tensor:
        """The loops lead into a spare row. The caller must have checked the targets' bounds."""
        edges, spare = self.edges, self.edges.num_targets
        diverted = torch.stack([edges.sources, torch.where(edges.is_loop(), spare, edges.targets)])
        weight = None if self.weight is None else self._zero_at_loops(self.weight)
        edges = Edges(diverted, edges.num_sources, spare + 1)
        return self.finished(Spmm(edges, self.x, weight, self.reduce, self.source_scale).run()[:-1])

    def fits_cuda(self) -> bool:
        return self.reduce == "sum" and cuda.can_pass(self.edges, self.x)

    def cuda(self) -> Tensor:
        return self.on_kernels(RULE, skips_loops=True)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        found = super().gradients(grad, wanted, kept)
        grad_weight = found.get("weight")
        return (
            found if grad_weight is None else {**found, "weight": self._zero_at_loops(grad_weight)}
        )


@sample_of(SpmmWithoutLoops, WITH_REPEATS, NODES, (7,), NODES, (3,))
def _sample(edge_index: Tensor, x: Tensor, weight: Tensor, addend: Tensor, bias: Tensor) -> Tensor:
    scale = edge_index[0, :5].to(x.dtype) + 1
    edges = Edges(edge_index, 5, 5, reverse=True)
    return SpmmWithoutLoops(edges, x, weight, "sum", scale, scale / 2, -scale, addend, bias).run()
