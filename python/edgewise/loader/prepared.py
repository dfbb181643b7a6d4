"""What the C++ pipeline returns for one batch."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise import _native


class Prepared(NamedTuple):
    # Each node type's ids and trees, each relation's ends and ids, each column, the links' ends.
    tensors: list[Tensor]
    nodes_per_hop: list[list[int]]
    edges_per_hop: list[list[int]]
    plans: list[tuple[int, _native.Plan]]
    sampling_seconds: float
    slicing_seconds: float

    @classmethod
    def of(cls, result: tuple[Any, ...]) -> "Prepared":
        return cls([torch.from_dlpack(capsule) for capsule in result[0]], *result[1:])

    def nodes(self, node_type: int) -> list[Tensor]:
        """The ids and the trees."""
        return self.tensors[2 * node_type : 2 * node_type + 2]

    def seeds(self, node_type: int) -> Tensor:
        return self.nodes(node_type)[0][: self.nodes_per_hop[node_type][0]]

    def expanded(self, node_type: int, subgraph: str) -> Tensor:
        """The nodes whose incoming edges the sampler has looked at."""
        ids = self.nodes(node_type)[0]
        return ids if subgraph == "induced" else ids[: sum(self.nodes_per_hop[node_type][:-1])]

    def edges(self, relation: int) -> list[Tensor]:
        """The `edge_index` and the ids."""
        return self.nodes(len(self.nodes_per_hop) + relation)

    @property
    def columns(self) -> list[Tensor]:
        return self.tensors[2 * (len(self.nodes_per_hop) + len(self.edges_per_hop)) : -1]

    @property
    def link_ends(self) -> Tensor:
        return self.tensors[-1]
