"""Programs that run on PyG alone, and reach another branch once a compiled package is there."""

import inspect
from functools import partial
from itertools import product
from math import inf
from types import FunctionType
from unittest.mock import patch

import torch
import torch_geometric
from torch import Tensor
from torch_geometric import EdgeIndex, backend, nn, utils
from torch_geometric.data import Data
from torch_geometric.nn.conv import rgcn_conv
from torch_geometric.nn.models.tgn import LastAggregator
from torch_geometric.nn.to_hetero_module import ToHeteroLinear
from torch_geometric.transforms import ToSparseTensor

CASES = {}
PTR = torch.tensor([0, 3, 3, 4, 9])
INDEX = torch.repeat_interleave(PTR.diff())


def case(**choices):
    def add(function):
        for values in product(*choices.values()):
            name = "-".join([function.__name__, *map(str, values)])
            CASES[name] = partial(function, **dict(zip(choices, values, strict=True)))

    return add


def leaf(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype).requires_grad_()


def with_gradients(out, *leaves, twice=True):
    first = torch.autograd.grad((out.square() + 9 * out).sum(), leaves, create_graph=twice)
    second = torch.autograd.grad(sum(g.square().sum() for g in first), leaves) if twice else ()
    return out, *first, *second


class Squashing(nn.RGCNConv):
    def message(self, x_j: Tensor) -> Tensor:
        return x_j.tanh()


@case()
def copy_of_rgcn():
    """As in a program that holds its own copy of the layer's code."""
    names = vars(rgcn_conv) | {"torch_geometric": torch_geometric}
    forward = FunctionType(inspect.unwrap(nn.RGCNConv.forward).__code__, names)
    graph = torch.randn(6, 5), torch.randint(6, (2, 40)), torch.randint(3, (40,))
    return forward(nn.RGCNConv(5, 2, 300), *graph)


@case(aggr=["mean", "max", "add"], kind=["hooked", "subclass"], setting=[None, True])
def rgcn(aggr, kind, setting):
    """PyG's heuristic chooses `segment_matmul` for so many relations."""
    relations = 300 if setting is None else 3
    conv = (Squashing if kind == "subclass" else nn.RGCNConv)(5, 2, relations, aggr=aggr).double()
    conv.register_message_forward_hook(lambda *_: None)
    x, edges, types = leaf(6, 5), torch.randint(6, (2, 40)), torch.randint(3, (40,))
    with patch.object(backend, "use_segment_matmul", setting):
        out = conv(x, edges, types)
    return with_gradients(out, x, conv.weight) if setting else out


@case(rows=[0, 30], bias=[False, True], setting=[None, True], autocast=[False, True])
def hetero_linear(rows, bias, setting, autocast):
    dtype = torch.float32 if autocast else torch.float64
    layer, x = nn.HeteroLinear(3, 2, 4, bias=bias).to(dtype), leaf(rows, 3, dtype=dtype)
    with (
        patch.object(backend, "use_segment_matmul", setting),
        torch.autocast("cpu", enabled=autocast),
        patch.object(torch.cuda, "is_available", side_effect=AssertionError),
    ):
        out = layer(x, torch.randint(3, (rows,)))
    return with_gradients(out.mul_(2), x, layer.weight, twice=not autocast)


@case()
def hetero_linear_overridden():
    class Doubling(nn.HeteroLinear):
        def forward_naive(self, x, type_ptr):
            return 2 * super().forward_naive(x, type_ptr)

    return Doubling(3, 2, 4)(torch.randn(9, 3), INDEX)


@case(shape=[(4, 3), (2, 4, 3)])
def hetero_dict_linear(shape):
    """From ten types on it is one grouped product."""
    names = list("abcdefghijk")
    layer = nn.HeteroDictLinear(3, 2, names)
    layer.lins["c"].register_forward_hook(lambda module, args, out: -out)
    return layer({name: torch.randn(shape) for name in ["other", *reversed(names)]})


@case()
def hgt_on_types_in_another_order():
    names = list("abcdefghij")
    relations = [(name, "to", "a") for name in names]
    conv = nn.HGTConv(4, 4, (names, relations), heads=2)
    x = {name: torch.randn(3, 4) for name in reversed(names)}
    return conv(x, {relation: torch.randint(3, (2, 5)) for relation in relations})


@case(shape=[(4, 3), (2, 4, 3), (0, 3)])
def to_hetero_linear(shape):
    layer, x = ToHeteroLinear(nn.Linear(3, 2), ["a", "b"]).double(), leaf(*shape)
    out = layer({"b": x, "a": 2 * x})
    return with_gradients(out["a"].relu_() + out["b"], x, layer.hetero_module.weight)


@case(dim=[0, -2], index_dtype=[torch.int64, torch.int32], hooked=[True, False])
def softmax(dim, index_dtype, hooked):
    x = leaf(9, 2)
    function = utils.softmax if hooked else getattr(utils.softmax, "__wrapped__", utils.softmax)
    out = function(x, INDEX, PTR.to(index_dtype), 4, dim).mul_(2)
    return with_gradients(out, x, twice=False)


@case(reduce=["sum", "mean", "min", "max", "amax", "prod"], dtype=[torch.float64, torch.float32])
def segment(reduce, dtype):
    x = leaf(9, 2, dtype=dtype)
    return with_gradients(utils.segment(x, PTR, reduce), x, twice=False)


@case(reduce=["min", "max"])
def segment_of_masked_rows(reduce):
    x = torch.randn(9, 2).index_fill(0, torch.tensor([0, 3]), -inf if reduce == "max" else inf)
    return utils.segment(x, PTR, reduce)


@case(aggr=["sum", "mean", "max", "std"], dim=[0, 1])
def aggregation(aggr, dim):
    module = nn.resolver.aggregation_resolver(aggr)
    x = leaf(9, 9, 2)
    whole = module(torch.randint(-9, 9, (9, 9)), INDEX, PTR, dim=dim) if aggr == "mean" else None
    return whole, with_gradients(module(x, INDEX, PTR, dim=dim), x, twice=False)


@case()
def last_message_of_tgn():
    times, nodes = torch.tensor([5, 7, 7, 1, 1, 0]), torch.tensor([0, 0, 0, 2, 2, 3])
    return LastAggregator()(torch.randn(6, 2), nodes, times, 8)


@case(dtype=[torch.int64, torch.int16, torch.float32], shape=[(12,), (3, 4), (0,)])
def index_sort(dtype, shape):
    keys = (torch.randperm(torch.Size(shape).numel()) - 4).view(shape).to(dtype)
    found = utils.index_sort(keys, max_value=3)
    return found.values, found.indices


@case(
    reduce=["sum", "mean", "min", "amax"],
    transpose=[False, True],
    dtypes=[(torch.float64,) * 2, (torch.float32, torch.float64), (torch.float64, torch.float32)],
)
def edge_index_matmul(reduce, transpose, dtypes):
    edges = EdgeIndex(torch.randint(5, (2, 14)), sparse_size=(6, 6))
    edges = edges.sort_by("col" if transpose else "row", stable=True).values
    x, weight = leaf(6, 3, dtype=dtypes[0]), leaf(14, dtype=dtypes[1])
    out = edges.matmul(x, weight, reduce=reduce, transpose=transpose)
    return with_gradients(out.clone().mul_(2), x, weight)


@case(shape=[(4,), (4, 2), (4, 4, 2)])
def edge_index_max_with_ties(shape):
    edges = EdgeIndex([[0, 0, 0, 2], [0, 1, 3, 1]], sparse_size=(4, 4), sort_order="row")
    x = torch.randint(1, 3, shape).double().requires_grad_()
    return with_gradients(edges.matmul(x, reduce="max"), x)


@case()
def edge_index_weighting_integers():
    edges = EdgeIndex([[0, 0, 2], [0, 1, 1]], sparse_size=(3, 3), sort_order="row")
    weight = leaf(3, 1)
    return with_gradients(edges.matmul(torch.tensor([[1], [5], [2]]), weight), weight)


@case()
def to_sparse_tensor():
    edges = (torch.rand(6, 6) < 0.4).fill_diagonal_(False).nonzero().t()
    data = Data(edge_index=edges, edge_weight=torch.rand(edges.shape[1]), num_nodes=6)
    adj, x = ToSparseTensor()(data).adj_t, leaf(6, 2, dtype=torch.float32)
    products = torch.sparse.mm(adj, x), torch.mm(adj, x), adj @ x, nn.GCNConv(2, 2)(x, adj)
    return (
        [with_gradients(out, x, twice=False) for out in products],
        [adj.crow_indices(), adj.col_indices(), adj.values(), adj.to_sparse_coo().indices()],
        [*adj.shape, *adj.size(), adj.size(1), adj._nnz()],
    )


if hasattr(torch_geometric, "HashTensor"):

    @case(dtype=[torch.int64, torch.int32, torch.float32])
    def hash_tensor(dtype):
        keys = (torch.randperm(9) * 10**8 + 7).to(dtype)
        table = torch_geometric.HashTensor(keys[:6], torch.randn(6, 2))
        return table[keys], table[keys.view(3, 3)[:, 0]], table._key
