"""Prints what parts of programs cost on the emulated GPU, as JSON: stock, or with `installed`."""

# ruff: noqa: E402 - PyG must be imported after the stand-ins are switched on.
import json
import sys
import warnings

import edgewise as ew
from edgewise.compat import import_pyg

if sys.argv[1] == "installed":
    ew.install()
import_pyg()

import emulated  # noqa: F401
import metering
import torch
import torch.nn.functional as F
from device_steps import SIZES, counted_hooks, edges_of
from restricted import DEVICE
from torch_geometric import EdgeIndex, Index, nn, utils
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from edgewise.dispatch import tuning

tuning.hooks, tuning.cusparse_widths = counted_hooks(), set()
warnings.simplefilter("ignore")
torch.manual_seed(0)
NODES, EDGES = SIZES["cora"]
edges, x = edges_of("cora").to(DEVICE), torch.rand(NODES, 64).to(DEVICE).requires_grad_()
batch, ptr = (
    (torch.arange(NODES) // 20).to(DEVICE),
    torch.arange(0, NODES + 20, 20).clamp(max=NODES).to(DEVICE),
)
types = torch.randint(3, (EDGES,)).to(DEVICE)
molecules = [
    Data(torch.rand(20, 64), torch.randint(20, (2, 44)), y=torch.ones(1)) for _ in range(64)
]
resident = [each.clone().to(DEVICE) for each in molecules]


class Own(nn.MessagePassing):
    def __init__(self):
        super().__init__("mean")
        self.linear = torch.nn.Linear(128, 64)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return self.linear(torch.cat([x_i, x_j - x_i], 1)).relu()


def training(model, *arguments):
    optimizer = torch.optim.Adam(model.to(DEVICE).parameters())

    def step():
        optimizer.zero_grad()
        out = model(*arguments)
        (out[0] if isinstance(out, tuple) else out)[:100].sum().backward()
        optimizer.step()

    return step


def epoch_over(graphs):
    model = nn.GIN(64, 64, 2).to(DEVICE)

    def epoch():
        for each in DataLoader(graphs, batch_size=32):
            each = each.to(DEVICE)
            nn.global_add_pool(model(each.x, each.edge_index), each.batch).sum().backward()

    return epoch


def differentiating(function):
    return lambda: function().sum().backward()


PARTS = {
    "dropout": differentiating(lambda: F.dropout(x, 0.5)),
    "dropout in place": differentiating(lambda: F.dropout(x + 1, 0.5, inplace=True)),
    "batches from the host": epoch_over(molecules),
    "batches on the device": epoch_over(resident),
    "rows of a deep model": training(nn.GraphSAGE(64, 64, 3, dropout=0.5), x, edges),
    "a GCN": training(nn.GCN(64, 16, 2, 7, dropout=0.5, jk="max"), x, edges),
    "a GAT": training(nn.GAT(64, 64, 2, 7, heads=8, dropout=0.6), x, edges),
    "an own message": training(Own(), x, edges),
    "a message with a max": training(nn.EdgeConv(torch.nn.Linear(128, 64)), x, edges),
    "several aggregations": training(nn.SAGEConv(64, 8, ["mean", "max", "std"]), x, edges),
    "relations": training(nn.RGCNConv(64, 16, 3), x, edges, types),
    "types of nodes": training(nn.HeteroLinear(64, 16, 3), x, batch % 3),
    "top k": training(nn.TopKPooling(64), x, edges, None, batch),
    "a readout by attention": training(nn.AttentionalAggregation(torch.nn.Linear(64, 1)), x, batch),
    "a decoder": differentiating(lambda: nn.InnerProductDecoder()(x, edges)),
    "indexing": differentiating(lambda: x[edges[0]] * x.index_select(0, edges[1])),
    "mean pool": differentiating(lambda: nn.global_mean_pool(x, batch)),
    "max pool": differentiating(lambda: nn.global_max_pool(x, batch)),
    "a narrow max": differentiating(
        lambda: utils.scatter(x[edges[0], :1], edges[1], 0, NODES, "max")
    ),
    "a narrow max alone": differentiating(lambda: utils.scatter(x[:, :1], batch, reduce="max")),
    "a max in half": differentiating(lambda: utils.scatter(x[:, :4].half(), batch, reduce="max")),
    "top scores": training(nn.TopKPooling(64, min_score=0.01), x, edges, None, batch),
    "a product": differentiating(lambda: utils.scatter(x, batch, 0, NODES, "mul")),
    "softmax by ptr": differentiating(lambda: utils.softmax(x, ptr=ptr)),
    "narrow softmax by ptr": differentiating(lambda: utils.softmax(x[:, :1], ptr=ptr)),
    "sum by ptr": differentiating(lambda: utils.segment(x, ptr)),
    "max by ptr": differentiating(lambda: utils.segment(x, ptr, "max")),
    "dense batch": differentiating(lambda: utils.to_dense_batch(x, batch)[0]),
    "negatives": lambda: utils.structured_negative_sampling(edges, NODES),
    "loops": lambda: utils.add_remaining_self_loops(edges, num_nodes=NODES),
    "degrees": lambda: utils.degree(edges[0], NODES),
    "coalescing": lambda: utils.to_undirected(edges, num_nodes=NODES),
    "sorting": lambda: EdgeIndex(edges, sparse_size=(NODES, NODES)).sort_by("col"),
    "an index's ptr": lambda: Index(batch, dim_size=NODES, is_sorted=True).get_indptr(),
    "a subgraph": lambda: utils.subgraph(batch < 50, edges, relabel_nodes=True),
}

costs = {}
for name, part in PARTS.items():
    part()  # The kernels are checked at first use.
    with metering.metered() as costs[name]:
        part()
print(json.dumps(costs))
