"""A program for a device that has no sparse layouts. It expects Edgewise to be switched on."""

import copy
import sys
from importlib import import_module

import torch
from torch_geometric import EdgeIndex, nn, utils
from torch_geometric.data import Data
from torch_geometric.transforms import ToSparseTensor

DEVICE = (
    import_module("torch_xla").device() if "xla" in sys.argv else import_module("restricted").DEVICE
)
torch.manual_seed(0)
EDGES = utils.coalesce(torch.randint(9, (2, 40)), sort_by_row=False)
WEIGHTS, X = torch.rand(EDGES.shape[1]), torch.randn(9, 4)


def matrix(device, weights=WEIGHTS):
    data = Data(edge_index=EDGES, edge_weight=weights, num_nodes=9).to(device)
    return ToSparseTensor()(data).adj_t


def edges(device):
    return EdgeIndex(EDGES.to(device), sparse_size=(9, 9), sort_order="col")


def check(function):
    """`function` takes the features, and gives the same values and gradients as on the CPU."""
    found = []
    for device in "cpu", DEVICE:
        x = X.clone().to(device).requires_grad_()
        out = function(x)
        assert out.device == x.device
        found.append([out.cpu(), torch.autograd.grad(out.square().sum(), x)[0].cpu()])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def check_layer(layer, weights):
    check(lambda x: copy.deepcopy(layer).to(x.device)(x, matrix(x.device, weights)))


def check_reduction(how):
    check(lambda x: utils.spmm(matrix(x.device), x, how))
    check(lambda x: edges(x.device).matmul(x, reduce=how, transpose=True))
    check(lambda x: edges(x.device).matmul(x, WEIGHTS.to(x.device), reduce=how, transpose=True))


for layer in (
    nn.GCNConv(4, 3),
    nn.SAGEConv(4, 3),
    nn.GraphConv(4, 3, "max"),
    nn.GINConv(torch.nn.Identity()),
    nn.APPNP(2, 0.1),
    nn.MixHopConv(4, 3),  # It has no rule.
):
    for weights in None, WEIGHTS:
        check_layer(layer, weights)
for how in "sum", "mean", "min", "max":
    check_reduction(how)
check(lambda x: torch.mm(matrix(x.device), x))
check(lambda x: torch.matmul(matrix(x.device), x[:, 0].contiguous()))
check(lambda x: torch.matmul(x.T, matrix(x.device)))
check(lambda x: torch.sparse.mm(matrix(x.device), x, "amax"))
check(lambda x: torch.sparse.mm(matrix(x.device), matrix(x.device)).to_dense() @ x)
check(lambda x: edges(x.device).matmul(edges(x.device))[1].unsqueeze(1) * x[0])
print("agreed")
