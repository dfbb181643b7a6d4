"""The arguments of PyG's two loaders that bear on sampling."""

from collections.abc import Mapping
from inspect import BoundArguments
from typing import NamedTuple

from torch import Tensor
from torch_geometric.sampler import NumNeighbors
from torch_geometric.sampler.base import SubgraphType

from edgewise.loader.pyg_types import EdgeType, NodeType


class Options(NamedTuple):
    """As the program gave them, and not yet checked."""

    num_neighbors: list[int] | Mapping[EdgeType, list[int]] | NumNeighbors
    replace: bool
    subgraph_type: SubgraphType | str
    directed: bool
    disjoint: bool
    temporal_strategy: str
    time_attr: str | None
    weight_attr: str | None
    is_sorted: bool
    # A NeighborLoader's
    input_nodes: Tensor | NodeType | tuple[NodeType, Tensor | None] = None
    input_time: Tensor | None = None
    # A LinkNeighborLoader's
    edge_label_index: Tensor | EdgeType | tuple[EdgeType, Tensor | None] = None
    edge_label: Tensor | None = None
    edge_label_time: Tensor | None = None

    @classmethod
    def among(cls, bound: BoundArguments) -> "Options":
        return cls(**{name: each for name, each in bound.arguments.items() if name in cls._fields})
