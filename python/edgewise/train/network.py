"""The model that trains on a store: an input stage, message passing, and a head."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from edgewise.dispatch.dtypes import full_precision
from edgewise.train.models import Dropout, new_classifier
from edgewise.train.sampled import blocks_of


class Shape(NamedTuple):
    """Checkpoints hold these fields, and the names of the parameters that they lead to."""

    model: str
    features: int
    learned_rows: int  # Without features, each node learns its own.
    hidden: int
    layers: int
    outputs: int  # With none, the embedding is the output.
    dropout: float
    is_weighted: bool
    is_standardised: bool


class Network(nn.Module):
    statistics: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, hidden = shape, shape.hidden
        self.table = nn.Embedding(shape.learned_rows, hidden) if shape.learned_rows else None
        if self.table is not None:
            nn.init.normal_(self.table.weight, std=0.1)
        self.register_buffer("statistics", torch.ones(2, shape.features * shape.is_standardised))
        sizes = shape.features or hidden, hidden, hidden, shape.layers
        self.encoder = new_classifier(
            shape.model,
            *sizes,
            shape.dropout,
            pools=False,
            is_sampled=True,
            is_weighted=shape.is_weighted,
        )
        self.head = nn.Sequential()
        if shape.outputs:
            self.head.extend([nn.ReLU(), Dropout(shape.dropout), nn.Linear(hidden, shape.outputs)])

    def embed(self, batch: Data) -> Tensor:
        """The seeds' rows come first."""
        x = full_precision(batch.x) if self.table is None else self.table(batch.n_id)
        if self.shape.is_standardised:
            # Unpacking it would fail on the lazy device.
            means, deviations = self.statistics[0], self.statistics[1]
            x = (x - means).div_(deviations)
        return self.encoder(x, blocks_of(batch))

    def forward(self, batch: Data) -> Tensor:
        return self.head(self.embed(batch))
