"""GATv2's scores on the CUDA kernels, which hold no row for each edge."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise.dispatch.composite import pull_back
from edgewise.dispatch.cuda import DTYPES, call, messages, width_of
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.graph.edges import Edges
from edgewise.ops.spmm.cuda import End, ends
from edgewise.ops.spmm.primitives import Sddmm


def _read_products(slopes: Tensor, rows: Tensor) -> Tensor:
    """A row that no edge reads has the slope 0, and may hold NaN."""
    return torch.where(slopes == 0, 0, slopes * rows).sum(0)


class RectifiedScores(Primitive[Tensor]):
    """[edges, heads]. It is a step of attention's eager form, and so has no name of its own."""

    edges: Edges
    key: Tensor
    query: Tensor
    vector: Tensor
    slope: float

    def cuda(self) -> Tensor:
        key, (sources, targets) = self.key, ends(self.edges)
        out = key.new_empty(self.edges.num_edges, key.shape[1])
        shape = out.shape[0], width_of(key), key.shape[1], DTYPES[torch.float32]
        operands = sources.operand(key), targets.operand(self.query)
        call("rectified_scores", key.device, shape, *operands, self.vector, self.slope, out)
        return out

    def _composed(self, key: Tensor, query: Tensor, vector: Tensor) -> Tensor:
        sums = Sddmm(self.edges, key, query, "add", 3).run()
        return (leaky_relu(sums, self.slope) * vector).sum(-1)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        key, query, vector = self.key, self.query, self.vector
        if torch.is_grad_enabled():  # The kernels' gradient has none of its own.
            found = pull_back(self._composed, (key, query, vector), [grad])
            return dict(zip(("key", "query", "vector"), found, strict=True))

        def slopes(end: End, other_end: End, own: Tensor, other: Tensor) -> Tensor:
            out, incoming = own.new_empty(own.shape), end.incoming(other_end)
            call("sum_slopes", own.device, incoming, messages(other, grad), own, self.slope, out)
            return out

        sources, targets = ends(self.edges)
        at_keys, at_queries = (
            slopes(sources, targets, key, query),
            slopes(targets, sources, query, key),
        )
        # leaky_relu(z) is z times its slope, so the vector's gradient needs no pass over the edges.
        grad_vector = _read_products(at_keys, key) + _read_products(at_queries, query)
        return {
            "key": at_keys * vector,
            "query": at_queries * vector,
            "vector": grad_vector.view(vector.shape),
        }
