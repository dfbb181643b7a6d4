"""The steps of a model that take each row alone."""

import torch
from torch import Tensor, nn

from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.combination.terms import Drops
from edgewise.ops.dropout.rows import dropped_rows
from edgewise.train.inputs import Matrix, SparseInput


class Dropout(nn.Dropout):
    """On a CPU, torch draws one element at a time."""

    def draw(self) -> Drops | None:
        if not (self.training and self.p > 0):
            return None
        return Drops(draw_seed(), self.p, torch.tensor(1 / (1 - self.p)).item())

    def forward(self, input: Tensor) -> Tensor:
        if input.device.type == "lazy":  # It would draw anew whenever part of a step runs early.
            return input * super().forward(torch.ones(input.shape)).to(input)
        if not input.is_cpu:
            return super().forward(input)
        drops = self.draw()
        return input if drops is None else dropped_rows(input, *drops)


class Normalisation(nn.BatchNorm1d):
    """An epoch's last batch may be a single node, which has no spread of its own."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) > 1:
            return super().forward(input)
        statistics = self.running_mean, self.running_var
        return nn.functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


def linear(layer: nn.Linear, x: Matrix) -> Tensor:
    if not isinstance(x, SparseInput):
        return layer(x)
    out = x.times(layer.weight)
    return out if layer.bias is None else out + layer.bias
