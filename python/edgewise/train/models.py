"""Classifiers made of PyG's layers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, GINConv, GraphConv, SAGEConv

from edgewise.ops.reduce.scatter import segment
from edgewise.ops.spmm.functions import spmm


class Dropout(nn.Dropout):
    """On a CPU, torch draws 64 random bits for each element. Sixteen are enough."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p > 0 and input.is_cpu):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        dropped = int(self.p * 2**16)
        keeps = torch.ge(draws, dropped - 2**15, out=torch.empty_like(input, requires_grad=False))
        return input * keeps.mul_(2**16 / (2**16 - dropped))


class _Normalisation(nn.BatchNorm1d):
    """An epoch's last batch may be a single node, which has no spread of its own."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) > 1:
            return super().forward(input)
        statistics = self.running_mean, self.running_var
        return nn.functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


def _gin(inputs: int, outputs: int) -> nn.Module:
    hidden = max(outputs, 64)
    # Sums grow with the degree; the normalisation keeps hubs from swamping the rest.
    steps = nn.Linear(inputs, hidden), _Normalisation(hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    return GINConv(nn.Sequential(*steps))


def _gat(inputs: int, outputs: int, edge_dim: int | None = None) -> nn.Module:
    # Up to eight heads, each a multiple of eight features wide, or else a single one.
    heads = next(count for count in (8, 4, 2, 1) if count == 1 or outputs % (8 * count) == 0)
    return GATConv(inputs, outputs // heads, heads, edge_dim=edge_dim)


Layer = Callable[[int, int], nn.Module]
_LAYERS: dict[str, Layer] = {
    "gcn": GCNConv,
    "sage": SAGEConv,
    "gin": _gin,
    "gat": _gat,
}
_WEIGHTED_LAYERS: dict[str, Layer] = {
    "sage": partial(GraphConv, aggr="mean"),
    "gat": partial(_gat, edge_dim=1),
}


class Block(NamedTuple):
    """One layer's edges. It computes only the first `targets` rows, or else all of them."""

    edge_index: Tensor
    targets: int | None = None
    weights: Tensor | None = None
    degrees: Tensor | None = None  # in the whole graph: each node's count and total weight


class _SampledGCN(nn.Module):
    """GCNConv would take the degrees within the sample. This estimates the whole graph's sum."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, block: Block) -> Tensor:
        assert block.degrees is not None
        counts, totals = block.degrees[: len(x), :1], block.degrees[: len(x), 1:]
        scales, rows = (totals + 1).rsqrt(), block.targets or len(x)
        scaled = self.lin(x) * scales
        mean = spmm(block.edge_index, scaled, block.weights, "mean", size=(len(x), rows))
        return (mean * counts[:rows] + scaled[:rows]) * scales[:rows] + self.bias


def _convolve(layer: nn.Module, x: Tensor, block: Block) -> Tensor:
    if isinstance(layer, _SampledGCN):
        return layer(x, block)
    weights = () if block.weights is None else (block.weights,)
    return layer(
        x if block.targets is None else (x, x[: block.targets]), block.edge_index, *weights
    )


class Classifier(nn.Module):
    """Gives scores for each node or, if it has a `head`, for each graph of a batch."""

    layers: nn.ModuleList
    head: nn.Module | None
    reads_every_layer = False

    def step(self, depth: int, x: Tensor, block: Block) -> Tensor:
        raise NotImplementedError

    def score(self, features: list[Tensor], ptr: Tensor | None = None) -> Tensor:
        """Takes the last layer's output, or the input and every layer's if it reads them all."""
        x = features[0] if len(features) == 1 else torch.cat(features, 1)
        x = x if ptr is None else segment(x, ptr)
        return x if self.head is None else self.head(x)

    def forward(self, x: Tensor, blocks: Sequence[Block], ptr: Tensor | None = None) -> Tensor:
        earlier = []
        for depth, block in enumerate(blocks):
            if self.reads_every_layer:
                earlier.append(x[: blocks[-1].targets])
            x = self.step(depth, x, block)
        return self.score([*earlier, x], ptr)

    def whole(self, edge_index: Tensor) -> list[Block]:
        return [Block(edge_index)] * len(self.layers)


class _Stack(Classifier):
    def __init__(self, layer: Layer, widths: list[int], dropout: float, pools: bool) -> None:
        super().__init__()
        self.head = None
        if pools:
            self.head = nn.Sequential(
                nn.ReLU(), Dropout(dropout), nn.Linear(widths[-2], widths[-1])
            )
        convolved = widths[:-1] if pools else widths
        self.layers = nn.ModuleList(layer(*pair) for pair in pairwise(convolved))
        self.between = nn.Sequential(nn.ReLU(inplace=True), Dropout(dropout))

    def step(self, depth: int, x: Tensor, block: Block) -> Tensor:
        x = _convolve(self.layers[depth], x, block)
        return self.between(x) if depth + 1 < len(self.layers) else x


class _ResidualInception(Classifier):
    """GraphSAGE-RI (Kaler et al., 2022): each layer adds to its input; the head sees them all."""

    reads_every_layer = True

    def __init__(self, widths: list[int], dropout: float) -> None:
        super().__init__()
        *convolved, classes = widths
        pairs = list(pairwise(convolved))
        self.layers = nn.ModuleList(SAGEConv(*pair, bias=False) for pair in pairs)
        self.finishes = nn.ModuleList(
            nn.Sequential(_Normalisation(outputs), nn.LeakyReLU(inplace=True), Dropout(dropout))
            for _, outputs in pairs
        )
        self.shortcuts = nn.ModuleList(
            nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)
            for inputs, outputs in pairs
        )
        hidden = convolved[-1]
        self.head = nn.Sequential(
            nn.Linear(sum(convolved), hidden), nn.LeakyReLU(), nn.Linear(hidden, classes)
        )

    def step(self, depth: int, x: Tensor, block: Block) -> Tensor:
        out = self.finishes[depth](_convolve(self.layers[depth], x, block))
        return out + self.shortcuts[depth](x[: block.targets])


def new_classifier(
    model: str,
    inputs: int,
    hidden: int,
    classes: int,
    layers: int,
    dropout: float,
    pools: bool,
    *,
    is_sampled: bool = False,
    is_weighted: bool = False,
) -> Classifier:
    has_head = pools or model == "sage-ri"
    widths = [inputs, *[hidden] * (layers if has_head else layers - 1), classes]
    if model == "sage-ri":
        return _ResidualInception(widths, dropout)
    if model == "gcn" and is_sampled:
        return _Stack(_SampledGCN, widths, dropout, pools)
    return _Stack((_WEIGHTED_LAYERS if is_weighted else _LAYERS)[model], widths, dropout, pools)
