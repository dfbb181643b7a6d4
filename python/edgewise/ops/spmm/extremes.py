"""The gradient of SpMM's min and max, which ties share evenly."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.cuda import call, messages
from edgewise.dispatch.primitive import Primitive
from edgewise.graph.edges import Edges
from edgewise.ops.reduce.rows import Rows
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.portable import chunks_of, ends, is_large, part_of, sum_after, times


class ExtremeBackward(
    Primitive[tuple[Tensor, Tensor]], name="spmm_extreme_backward", serves="spmm"
):
    """The gradient of x, and that of the weights, which is empty unless `for_weight`."""

    edges: Edges
    grad: Tensor
    x: Tensor
    weight: Tensor | None
    result: Tensor
    for_weight: bool

    @property
    def learned_weight(self) -> Tensor | None:
        return self.weight if self.for_weight else None

    def allocate(self) -> tuple[Tensor, Tensor]:
        x, weight = self.x, self.learned_weight
        return x.new_empty(x.shape), x.new_empty((0,) if weight is None else weight.shape)

    def native(self) -> tuple[Tensor, Tensor]:
        edges, (grad_x, grad_weight) = self.edges, self.allocate()
        inputs = self.grad, self.x, self.weight, self.result
        wanted = grad_weight if self.for_weight else None
        _native.spmm_extreme_backward(edges.plan(), edges.reverse, *inputs, grad_x, wanted)
        return grad_x, grad_weight

    def portable(self) -> tuple[Tensor, Tensor]:
        sources, targets = ends("spmm", self.edges)
        sent, weight = sources.spread(self.x), self.learned_weight
        winners = targets.winners(times(sent, self.weight), self.result)
        shares = targets.spread(self.grad / targets.ties(winners, sent.dtype))
        grad_x = sources.sum(times(torch.where(winners, shares, 0), self.weight))
        if weight is None:
            return grad_x, sent.new_empty(0)
        return grad_x, sum_after(torch.where(winners, shares * sent, 0), weight.ndim)

    def on_device(self) -> tuple[Tensor, Tensor]:
        if not is_large(self.edges, self.x):
            return self.portable()
        x, weight, chunks = self.x, self.learned_weight, chunks_of(self.edges, self.x)
        sources, targets = ends("spmm", self.edges)

        def contest(chunk: slice) -> tuple[Tensor, Tensor]:
            sent = x.index_select(0, sources.index[chunk])
            rows = Rows(targets.index[chunk], 0, targets.size)
            return sent, rows.winners(times(sent, part_of(self.weight, chunk)), self.result)

        ties, grad_x, parts = torch.zeros_like(self.result), torch.zeros_like(x), []
        for chunk in chunks:
            _, winners = contest(chunk)
            ties.index_add_(0, targets.index[chunk], winners.to(x.dtype))
        shares = self.grad / ties.clamp(min=1)
        for chunk in chunks:
            sent, winners = contest(chunk)
            won = torch.where(winners, shares.index_select(0, targets.index[chunk]), 0)
            grad_x.index_add_(0, sources.index[chunk], times(won, part_of(self.weight, chunk)))
            if weight is not None:
                parts.append(sum_after(torch.where(winners, won * sent, 0), weight.ndim))
        return grad_x, x.new_empty(0) if weight is None else torch.cat(parts)

    def fits_cuda(self) -> bool:
        return cuda.can_pass(self.edges, self.grad)

    def cuda(self) -> tuple[Tensor, Tensor]:
        graph = *cuda.ends(self.edges), *cuda.both_ways(self.edges)
        grad_x, grad_weight = self.allocate()
        inputs = messages(self.x, self.weight), self.grad, self.result
        wanted = grad_weight if self.for_weight else None
        call("spmm_extreme_backward", grad_x.device, graph, *inputs, grad_x, wanted)
        return grad_x, grad_weight
