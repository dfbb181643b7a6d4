"""Samples of the negative draws."""

import torch
from torch import Tensor

from edgewise.dispatch.runtime import draw_seed
from edgewise.dispatch.samples import add_utility
from edgewise.ops.negatives.primitives import (
    AbsentEdges,
    AbsentEdgesByGraph,
    AbsentTargets,
    HasAbsentTargets,
)


def _negatives(x: Tensor, edges: Tensor) -> object:
    op, nodes = "negatives", x.shape[0]
    graphs = torch.arange(nodes, device=edges.device) % 3
    return [
        AbsentEdges(op, edges, nodes, nodes, "mirrored", 99, 1).run(),
        AbsentEdgesByGraph(op, edges, graphs, graphs, "directed", None, 0.5, 2).run(),
        AbsentTargets(op, edges, nodes, False, draw_seed()).run(),
        HasAbsentTargets(op, edges, nodes, False).run(),
    ]


add_utility("negatives", _negatives)
