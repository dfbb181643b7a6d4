"""Layers on a block of edges, with PyG's results and names. Sparse features change neither."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from edgewise.compat import import_pyg
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.graph.arguments import edges_leaving
from edgewise.graph.edges import Edges
from edgewise.ops.combination.composed import summed
from edgewise.ops.combination.fused import fused
from edgewise.ops.combination.terms import Combination, Neighbours, Term
from edgewise.ops.spmm.primitives import Spmm
from edgewise.pyg import accelerate
from edgewise.train.inputs import Block, Matrix, SparseInput
from edgewise.train.rowwise import Dropout, Normalisation, linear

NewLayer = Callable[[int, int], nn.Module]

MESSAGE_COST = 6  # of one value along one edge, in the multiplications of a dense product


def _edges_of(block: Block, x: Tensor) -> Edges:
    return edges_leaving("train", block.edge_index, x, (len(x), block.targets or len(x)))


def normalised_sum(x: Tensor, block: Block, with_loops: bool, bias: Tensor | None = None) -> Tensor:
    """GCNConv would take the degrees within a sample. This estimates the whole graph's sum."""
    assert block.degrees is not None
    counts, totals = block.degrees[: len(x), 0], block.degrees[: len(x), 1] + with_loops
    scales, rows = torch.where(totals > 0, totals.rsqrt(), 0), block.targets or len(x)
    of_targets = (counts * scales)[:rows]
    product = partial(Spmm, _edges_of(block, x), x, block.weights, "mean", scales, of_targets)
    if not with_loops:
        return product(bias=bias).run()
    if rows == len(x):
        return product(self_scale=scales.square(), bias=bias).run()
    return product(addend=x[:rows] * scales[:rows, None].square(), bias=bias).run()


def _finished(out: Tensor, dropout: Dropout | None) -> Tensor:
    return out if dropout is None else dropout(out.relu())


def _combined(call: Combination, dropout: Dropout | None) -> Tensor:
    out = None
    if is_eager_cpu(call.terms[0].x):
        out = fused(
            call if dropout is None else call._replace(activation="relu", drops=dropout.draw())
        )
    return _finished(summed(call), dropout) if out is None else out


class Sage(nn.Module):
    """SAGEConv, or with weights GraphConv."""

    def __init__(self, inputs: int, outputs: int, is_weighted: bool, bias: bool = True) -> None:
        super().__init__()
        self._names = ("lin_rel", "lin_root") if is_weighted else ("lin_l", "lin_r")
        for name, has_bias in zip(self._names, (bias, False), strict=True):
            self.add_module(name, nn.Linear(inputs, outputs, has_bias))

    def _terms(self, x: Matrix, block: Block, of_others: Tensor, of_own: Tensor) -> list[Term]:
        if isinstance(x, SparseInput):
            mapped = x.times(of_others)
            mean = Neighbours(_edges_of(block, mapped), "mean", block.weights)
            return [Term(mapped, None, mean), Term(x.times(of_own))]
        (outputs, inputs), edges = of_others.shape, _edges_of(block, x)
        saved_values = inputs * (1 + x.requires_grad) - 2 * outputs
        extra_work = (len(x) - edges.num_targets) * inputs * outputs
        maps_first = MESSAGE_COST * edges.num_edges * saved_values > extra_work
        mean = Neighbours(edges, "mean", block.weights)
        return [Term(x, of_others, mean, maps_first=maps_first), Term(x, of_own)]

    def forward(self, x: Matrix, block: Block, dropout: Dropout | None) -> Tensor:
        of_others, of_own = (getattr(self, name) for name in self._names)
        terms = self._terms(x, block, of_others.weight, of_own.weight)
        return _combined(Combination(block.targets or len(x), (*terms,), of_others.bias), dropout)


class _Unlinked(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = nn.Linear(inputs, outputs)

    def forward(self, x: Matrix, block: Block, dropout: Dropout | None) -> Tensor:
        weight = self.lin.weight
        term = Term(x.times(weight)) if isinstance(x, SparseInput) else Term(x, weight)
        return _combined(Combination(len(x), (term,), self.lin.bias), dropout)


class _GCN(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.lin = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Matrix, block: Block, dropout: Dropout | None) -> Tensor:
        return _finished(normalised_sum(linear(self.lin, x), block, True, self.bias), dropout)


class _GIN(nn.Module):
    eps: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = max(outputs, 64)
        # Sums grow with the degree; the normalisation keeps hubs from swamping the rest.
        self.nn = nn.Sequential(
            nn.Linear(inputs, hidden), Normalisation(hidden), nn.ReLU(), nn.Linear(hidden, outputs)
        )
        self.register_buffer("eps", torch.zeros(1))

    def _summed(self, x: Tensor, block: Block) -> Tensor:
        return Spmm(_edges_of(block, x), x, addend=x[: block.targets] * (1 + self.eps)).run()

    def forward(self, x: Matrix, block: Block, dropout: Dropout | None) -> Tensor:
        if not isinstance(x, SparseInput):
            return _finished(self.nn(self._summed(x, block)), dropout)
        weight, bias = self.nn[0].parameters()
        return _finished(self.nn[1:](self._summed(x.times(weight), block) + bias), dropout)


def _gat(inputs: int, outputs: int, is_weighted: bool) -> nn.Module:
    import_pyg()
    from torch_geometric.nn import GATConv

    # Up to eight heads, each a multiple of eight features wide, or else a single one.
    heads = next(count for count in (8, 4, 2, 1) if count == 1 or outputs % (8 * count) == 0)
    return accelerate(GATConv(inputs, outputs // heads, heads, edge_dim=int(is_weighted) or None))


def _attend(layer: nn.Module, x: Matrix, block: Block) -> Tensor:
    replaced = {}
    if isinstance(x, SparseInput):  # The layer's first step is done for it.
        x = x.times(layer.get_parameter("lin.weight"))
        replaced["lin.weight"] = torch.eye(x.shape[1], device=x.device)
    ends = x if block.targets is None else (x, x[: block.targets])
    return torch.func.functional_call(layer, replaced, (ends, block.edge_index, block.weights))


def layer_maker(model: str, is_weighted: bool) -> NewLayer:
    makers: dict[str, NewLayer] = {
        "gcn": _GCN,
        "sage": partial(Sage, is_weighted=is_weighted),
        "gin": _GIN,
        "gat": partial(_gat, is_weighted=is_weighted),
        "mlp": _Unlinked,
    }
    return makers[model]


def convolve(layer: nn.Module, x: Matrix, block: Block, dropout: Dropout | None = None) -> Tensor:
    """With `dropout`, a ReLU and then that follow."""
    if isinstance(layer, (Sage, _Unlinked, _GCN, _GIN)):
        return layer(x, block, dropout)
    return _finished(_attend(layer, x, block), dropout)
