"""What the views share."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.devices import Hardware
from edgewise.distributed.features import Features
from edgewise.distributed.placement import Placement
from edgewise.store.rows import Rows
from edgewise.train.inputs import Block, Inputs, Standardiser
from edgewise.train.links import Links


class Site(NamedTuple):
    """Where a model runs, and what it reads."""

    placement: Placement
    hardware: Hardware
    model: str
    layers: int
    features: Callable[[Tensor], Rows] | None  # of some nodes
    standardise: Standardiser
    weight_unit: float = 1.0
    is_recoded: bool = False  # whether `features` gives other rows than the store holds

    @property
    def needs_degrees(self) -> bool:
        return self.model in ("gcn", "lightgcn")

    @property
    def remote_bytes(self) -> int:
        return self.features.remote_bytes if isinstance(self.features, Features) else 0

    def moved(self, tensor: Tensor | None) -> Tensor | None:
        return None if tensor is None else tensor.to(self.hardware.device)

    def scaled(self, block: Block) -> Block:
        weights, degrees = block.weights, block.degrees
        if weights is None:
            return block
        if degrees is not None:
            degrees = torch.stack([degrees[:, 0], degrees[:, 1] / self.weight_unit], 1)
        return block._replace(weights=weights / self.weight_unit, degrees=degrees)


class Step(NamedTuple):
    inputs: Inputs
    places: Tensor  # of each seed in the model's output, on the CPU


class View:
    """Seeds are nodes, or else graphs, in a tensor of any shape. They may repeat."""

    def steps(self, links: Links, seeds: Sequence[Tensor], seed: int) -> Iterator[Step]:
        """One for each tensor. Every rank must ask for as many, if only with empty ones."""
        raise NotImplementedError


def distinct(seeds: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Each step's own seeds, and the places among them. A rank with none still takes part."""
    found = [part.unique(return_inverse=True) for part in seeds]
    own = [nodes if len(nodes) > 0 else torch.zeros(1, dtype=torch.int64) for nodes, _ in found]
    return own, [places for _, places in found]
