"""An ordinary PyG script: a three-layer GCN classifies the nodes of a generated graph."""

from time import perf_counter

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_undirected


def communities(nodes=20_000, degree=14, features=128, classes=40):
    """Half of the edges stay within a class. A node's own features say little about it."""
    y = torch.arange(nodes) % classes
    source, anywhere = torch.randint(nodes, (2, nodes * degree // 2))
    fellow = anywhere - y[anywhere] + y[source]
    target = torch.where(torch.rand(len(source)) < 0.5, fellow, anywhere)
    x = torch.randn(nodes, features) + 0.15 * torch.randn(classes, features)[y]
    edge_index = to_undirected(torch.stack([source, target]))
    return Data(x=x, edge_index=edge_index, y=y, train_mask=torch.rand(nodes) < 0.5)


class GCN(torch.nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.first, self.second = GCNConv(features, hidden), GCNConv(hidden, hidden)
        self.last = GCNConv(hidden, classes)

    def forward(self, x, edge_index):
        for conv in self.first, self.second:
            x = F.dropout(conv(x, edge_index).relu(), 0.5, self.training)
        return self.last(x, edge_index)


torch.manual_seed(0)
data = communities()
model = GCN(data.num_features, 64, int(data.y.max()) + 1)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

start = perf_counter()
for _ in range(20):
    optimizer.zero_grad()
    scores = model(data.x, data.edge_index)
    F.cross_entropy(scores[data.train_mask], data.y[data.train_mask]).backward()
    optimizer.step()
seconds = perf_counter() - start

model.eval()
with torch.no_grad():
    is_right = model(data.x, data.edge_index).argmax(1) == data.y
print(f"trained in {seconds:.1f} s, test accuracy {is_right[~data.train_mask].float().mean():.1%}")
