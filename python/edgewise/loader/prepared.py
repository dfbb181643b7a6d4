"""What the C++ pipeline returns for one batch."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise import _native

# The fields of `Prepared`, with DLPack capsules for its tensors.
_Exported = tuple[
    Sequence[object], list[list[int]], list[list[int]], list[tuple[int, _native.Plan]], float, float
]


class SampledNodes(NamedTuple):
    ids: Tensor
    trees: Tensor  # In a disjoint sample, the seed that each was reached from.


class SampledEdges(NamedTuple):
    edge_index: Tensor
    ids: Tensor


class Prepared(NamedTuple):
    # In the order of the rooms that the core fills: each node type's ids and trees, each relation's
    # ends and ids, and each column. Then come the links' ends.
    tensors: list[Tensor]
    nodes_per_hop: list[list[int]]
    edges_per_hop: list[list[int]]
    plans: list[tuple[int, _native.Plan]]
    sampling_seconds: float
    slicing_seconds: float

    @classmethod
    def of(cls, exported: _Exported) -> "Prepared":
        capsules, nodes_per_hop, edges_per_hop, plans, sampling, slicing = exported
        tensors = [torch.from_dlpack(capsule) for capsule in capsules]
        return cls(tensors, nodes_per_hop, edges_per_hop, plans, sampling, slicing)

    def nodes(self, node_type: int) -> SampledNodes:
        first = 2 * node_type
        return SampledNodes(self.tensors[first], self.tensors[first + 1])

    def seeds(self, node_type: int) -> Tensor:
        return self.nodes(node_type).ids[: self.nodes_per_hop[node_type][0]]

    def expanded(self, node_type: int, subgraph: str) -> Tensor:
        """The nodes whose incoming edges the sampler has looked at."""
        ids = self.nodes(node_type).ids
        return ids if subgraph == "induced" else ids[: sum(self.nodes_per_hop[node_type][:-1])]

    def edges(self, relation: int) -> SampledEdges:
        first = 2 * (len(self.nodes_per_hop) + relation)
        return SampledEdges(self.tensors[first], self.tensors[first + 1])

    def column(self, number: int) -> Tensor:
        return self.tensors[2 * (len(self.nodes_per_hop) + len(self.edges_per_hop)) + number]

    @property
    def link_ends(self) -> Tensor:
        return self.tensors[-1]
