"""The model: features or a learned table, message passing, and a head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgewise.store.store import Store
from edgewise.train.encoders import new_encoder
from edgewise.train.inputs import Inputs, Matrix
from edgewise.train.rowwise import Dropout, linear


class Shape(NamedTuple):
    """Checkpoints hold these fields, and the names of the parameters that they lead to."""

    model: str
    features: int
    learned_rows: int  # Each node learns its own, or none does.
    hidden: int
    layers: int
    outputs: int  # With none, the embedding is the output.
    dropout: float
    is_weighted: bool
    is_standardised: bool


def learns_rows(store: Store, model: str) -> bool:
    return model == "lightgcn" or store._features() is None


class Network(nn.Module):
    statistics: Tensor  # The view applies them. They are kept here so that a checkpoint has them.

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, hidden = shape, shape.hidden
        self.table = nn.Embedding(shape.learned_rows, hidden) if shape.learned_rows else None
        if self.table is not None:
            nn.init.normal_(self.table.weight, std=0.1)
        if shape.learned_rows and shape.features:
            self.of_features = nn.Linear(shape.features, hidden, bias=False)
            nn.init.zeros_(self.of_features.weight)
        self.register_buffer("statistics", torch.ones(2, shape.features * shape.is_standardised))
        widths = shape.features or hidden, *[hidden] * shape.layers
        self.encoder = new_encoder(shape.model, widths, shape.dropout, shape.is_weighted)
        self.head = nn.Sequential()
        if shape.outputs:
            self.head.extend([nn.ReLU(), Dropout(shape.dropout), nn.Linear(hidden, shape.outputs)])

    def _first_rows(self, inputs: Inputs) -> Matrix | None:
        if self.table is None:
            return inputs.x
        rows = self.table.weight if inputs.nodes is None else self.table(inputs.nodes)
        if inputs.x is None:
            return rows
        # Adam moves each weight alike, so many features would swamp a node's own row.
        return rows.add(linear(self.of_features, inputs.x), alpha=1 / self.shape.features)

    def embed(self, inputs: Inputs) -> Tensor:
        return self.encoder(self._first_rows(inputs), inputs.blocks, inputs.ptr)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.head(self.embed(inputs))
