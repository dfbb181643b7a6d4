"""`dropout_edge`."""

from torch import Tensor
from torch_geometric.utils import dropout

from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.dropout.switch import keeps_torchs_draws
from edgewise.ops.structure.edges import DropEdges
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.everywhere.utilities.accepting import count_edges
from edgewise.pyg.refusal import require


def dropout_edge(
    edge_index: Tensor, p: float = 0.5, force_undirected: bool = False, training: bool = True
) -> tuple[Tensor, Tensor] | None:
    require(isinstance(p, (int, float)) and 0 <= p <= 1, "its p is not a plain probability")
    if p == 0 or not training:
        return None
    count_edges(edge_index)
    require(not keeps_torchs_draws(), "torch's own draws are kept")
    return DropEdges("dropout_edge", edge_index, p, bool(force_undirected), draw_seed()).run()


def hook() -> None:
    before_function(dropout, "dropout_edge", dropout_edge)
