"""Line graphs, and the probabilities that random walks return."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.host import HostOp, integers, unknown_size
from edgewise.dispatch.operands import Count


class LineGraphEdges(HostOp[tuple[Tensor, Tensor | None]], name="line_graph"):
    """Of coalesced edges. If undirected, also the numbers of the edges that touch each node."""

    edge_index: Tensor
    num_nodes: Count
    is_directed: bool

    def allocate(self) -> tuple[Tensor, Tensor | None]:
        return integers(2, unknown_size()), None if self.is_directed else integers(unknown_size())

    def native(self) -> tuple[Tensor, Tensor | None]:
        edges, incidences = _native.line_graph(self.edge_index, self.num_nodes, self.is_directed)
        return edges.view(2, -1), incidences


class ReturnProbabilities(HostOp[Tensor], name="return_probabilities"):
    """[nodes, steps] in float64, as the weights are. They only give each source's total."""

    edge_index: Tensor
    weights: Tensor | None
    num_nodes: Count
    steps: Count
    merges_repeats: bool

    def allocate(self) -> Tensor:
        return torch.empty(self.num_nodes, self.steps, dtype=torch.float64, device="cpu")

    def native(self) -> Tensor:
        _native.require_memory("random_walk_pe", 8.0 * self.num_nodes * self.steps)
        out = self.allocate()
        _native.return_probabilities(self.edge_index, self.weights, self.merges_repeats, out)
        return out
