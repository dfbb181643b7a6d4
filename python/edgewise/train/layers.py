"""The layers of the models, and how each takes a block. Sparse features give the same result."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv, GINConv, GraphConv, SAGEConv

from edgewise.dispatch.runtime import draw_seed
from edgewise.graph.arguments import edges_leaving
from edgewise.ops.dropout import primitives
from edgewise.ops.spmm.functions import spmm
from edgewise.ops.spmm.primitives import Spmm
from edgewise.train.inputs import Block, Matrix, SparseInput

Layer = Callable[[int, int], nn.Module]


class Dropout(nn.Dropout):
    """On a CPU, torch draws one element at a time."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p > 0 and input.is_cpu):
            return super().forward(input)
        scale = torch.tensor(1 / (1 - self.p), dtype=input.dtype).item()
        return primitives.Dropout(input, draw_seed(), self.p, scale).run()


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


def neighbours(x: Tensor, block: Block, reduce: str) -> Tensor:
    size = len(x), block.targets or len(x)
    return spmm(block.edge_index, x, block.weights, reduce, size=size)


def normalised_sum(x: Tensor, block: Block, with_loops: bool, bias: Tensor | None = None) -> Tensor:
    """GCNConv would take the degrees within a sample. This estimates the whole graph's sum."""
    assert block.degrees is not None
    counts, totals = block.degrees[: len(x), 0], block.degrees[: len(x), 1] + with_loops
    scales, rows = torch.where(totals > 0, totals.rsqrt(), 0), block.targets or len(x)
    edges = edges_leaving("gcn", block.edge_index, x, (len(x), rows))
    product = partial(Spmm, edges, x, block.weights, "mean", scales, (counts * scales)[:rows])
    if not with_loops:
        return product(bias=bias).run()
    if rows == len(x):
        return product(self_scale=scales.square(), bias=bias).run()
    return product(addend=x[:rows] * scales[:rows, None].square(), bias=bias).run()


class _GCN(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))


def _gin(inputs: int, outputs: int) -> nn.Module:
    hidden = max(outputs, 64)
    # Sums grow with the degree; the normalisation keeps hubs from swamping the rest.
    steps = nn.Linear(inputs, hidden), Normalisation(hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    return GINConv(nn.Sequential(*steps))


def _gat(inputs: int, outputs: int, edge_dim: int | None = None) -> nn.Module:
    # Up to eight heads, each a multiple of eight features wide, or else a single one.
    heads = next(count for count in (8, 4, 2, 1) if count == 1 or outputs % (8 * count) == 0)
    return GATConv(inputs, outputs // heads, heads, edge_dim=edge_dim)


LAYERS: dict[str, Layer] = {
    "gcn": _GCN,
    "sage": SAGEConv,
    "gin": _gin,
    "gat": _gat,
    "mlp": nn.Linear,
}
WEIGHTED_LAYERS: dict[str, Layer] = LAYERS | {
    "sage": partial(GraphConv, aggr="mean"),
    "gat": partial(_gat, edge_dim=1),
}


def _arguments(x: Tensor, block: Block) -> tuple[object, ...]:
    weights = () if block.weights is None else (block.weights,)
    return x if block.targets is None else (x, x[: block.targets]), block.edge_index, *weights


def _mapped_first(layer: nn.Module, x: SparseInput, block: Block) -> Tensor:
    """Each of these layers is linear in x up to some point, so its first map can come first."""
    if isinstance(layer, GATConv):
        mapped = x.times(layer.lin.weight)
        unchanged = {"lin.weight": torch.eye(mapped.shape[1], device=mapped.device)}
        return torch.func.functional_call(layer, unchanged, _arguments(mapped, block))
    if isinstance(layer, GINConv):
        first, *rest = layer.nn
        mapped = x.times(first.weight)
        out = neighbours(mapped, block, "sum") + mapped[: block.targets] + first.bias
        return nn.Sequential(*rest)(out)
    names = ("lin_l", "lin_r") if isinstance(layer, SAGEConv) else ("lin_rel", "lin_root")
    of_others, of_own = (getattr(layer, name) for name in names)
    out = neighbours(x.times(of_others.weight), block, "mean") + linear(of_own, x)[: block.targets]
    return out if of_others.bias is None else out + of_others.bias


def convolve(layer: nn.Module, x: Matrix, block: Block) -> Tensor:
    if isinstance(layer, nn.Linear):
        return linear(layer, x)
    if isinstance(layer, _GCN):
        return normalised_sum(linear(layer.lin, x), block, True, layer.bias)
    if isinstance(x, SparseInput):
        return _mapped_first(layer, x, block)
    return layer(*_arguments(x, block))
