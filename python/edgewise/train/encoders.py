"""From features and each layer's edges to an embedding of each node, or of each graph."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from edgewise.ops.reduce.scatter import segment
from edgewise.train.inputs import Block, Matrix, SparseInput
from edgewise.train.layers import NewLayer, Sage, convolve, layer_maker, normalised_sum
from edgewise.train.rowwise import Dropout, Normalisation, linear


def _pooled(x: Tensor, ptr: Tensor | None) -> Tensor:
    return x if ptr is None else segment(x, ptr)


class _Stack(nn.Module):
    def __init__(self, layer: NewLayer, widths: list[int], dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(*pair) for pair in pairwise(widths))
        self.dropout = Dropout(dropout)

    def forward(self, x: Matrix, blocks: Sequence[Block], ptr: Tensor | None = None) -> Tensor:
        *inner, (last, last_block) = zip(self.layers, blocks, strict=True)
        for layer, block in inner:
            x = convolve(layer, x, block, self.dropout)
        return _pooled(convolve(last, x, last_block), ptr)


class _ResidualInception(nn.Module):
    """GraphSAGE-RI (Kaler et al., 2022): each layer adds to its input; the head sees them all."""

    def __init__(self, widths: list[int], outputs: int, dropout: float) -> None:
        super().__init__()
        pairs, hidden = list(pairwise(widths)), widths[-1]
        self._features = widths[0]
        self.layers = nn.ModuleList(Sage(*pair, is_weighted=False, bias=False) for pair in pairs)
        self.finishes = nn.ModuleList(
            nn.Sequential(Normalisation(width), nn.LeakyReLU(inplace=True), Dropout(dropout))
            for _, width in pairs
        )
        self.shortcuts = nn.ModuleList(
            nn.Identity() if before == after else nn.Linear(before, after)
            for before, after in pairs
        )
        self.head = nn.Sequential(
            nn.Linear(sum(widths), hidden), nn.LeakyReLU(), nn.Linear(hidden, outputs)
        )

    def _shortcut(self, depth: int, x: Matrix, rows: int | None) -> Tensor:
        shortcut = self.shortcuts[depth]
        if not isinstance(x, SparseInput):
            return shortcut(x[:rows])
        if isinstance(shortcut, nn.Linear):
            return linear(shortcut, x)[:rows]
        return x.times(torch.eye(self._features).to(next(self.parameters())))[:rows]

    def forward(self, x: Matrix, blocks: Sequence[Block], ptr: Tensor | None = None) -> Tensor:
        first, rows, outputs = cast(nn.Linear, self.head[0]), blocks[-1].targets, []
        of_features, of_layers = first.weight.tensor_split([self._features], 1)
        if isinstance(x, SparseInput):
            total = x.times(of_features)[:rows]
        else:
            total = x[:rows] @ of_features.t()
        for depth, block in enumerate(blocks):
            out = self.finishes[depth](convolve(self.layers[depth], x, block))
            x = out + self._shortcut(depth, x, block.targets)
            outputs.append(x[:rows])
        total = total + torch.cat(outputs, 1) @ of_layers.t()
        return self.head[1:](_pooled(total, ptr) + first.bias)


class _LightGCN(nn.Module):
    """LightGCN (He et al., 2020): the mean of the rows and of each round of their messages."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, blocks: Sequence[Block], ptr: Tensor | None = None) -> Tensor:
        rounds, rows = [self.dropout(x)], blocks[-1].targets
        for block in blocks:
            rounds.append(normalised_sum(rounds[-1], block, with_loops=False))
        # Even a whole slice would cost a copy of its gradient.
        first, second, *later = rounds if rows is None else (each[:rows] for each in rounds)
        return _pooled(reduce(Tensor.add_, later, first + second).mul_(1 / len(rounds)), ptr)


def new_encoder(
    model: str, widths: Sequence[int], dropout: float, is_weighted: bool = False
) -> nn.Module:
    """`widths` are those of the input, and of each layer's output."""
    if model == "lightgcn":
        return _LightGCN(dropout)
    if model == "sage-ri":
        inputs, hidden, *_ = widths
        return _ResidualInception([inputs, *[hidden] * (len(widths) - 1)], widths[-1], dropout)
    return _Stack(layer_maker(model, is_weighted), list(widths), dropout)
