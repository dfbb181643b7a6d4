"""Three-layer GraphSAGE on sampled neighbourhoods, evaluated one layer at a time."""

import torch
import torch.nn.functional as F
from common import data, loop, metrics
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv


class SAGE(torch.nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.convs = torch.nn.ModuleList(
            [SAGEConv(features, hidden), SAGEConv(hidden, hidden), SAGEConv(hidden, classes)]
        )

    def layer(self, conv, x, edge_index):
        x = conv(x, edge_index)
        return x if conv is self.convs[-1] else F.dropout(x.relu(), 0.5, self.training)

    def forward(self, x, edge_index):
        for conv in self.convs:
            x = self.layer(conv, x, edge_index)
        return x

    def infer(self, x, loader):
        for conv in self.convs:
            rows = []
            for batch in loop.batches_for(self, loader):
                rows.append(self.layer(conv, x[batch.n_id], batch.edge_index)[: batch.batch_size])
            x = torch.cat(rows)
        return x


epochs, device = loop.start(epochs=3)
graph = data.like_products(nodes=25_000)
train_loader = NeighborLoader(
    graph, [15, 10, 5], input_nodes=graph.train_mask, batch_size=1024, shuffle=True
)
structure = Data(edge_index=graph.edge_index, num_nodes=graph.num_nodes)
inference_loader = NeighborLoader(structure, [-1], batch_size=4096)
model = SAGE(graph.num_features, 256, int(graph.y.max()) + 1).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)


def loss_of(batch):
    scores = model(batch.x, batch.edge_index)[: batch.batch_size]
    return F.cross_entropy(scores, batch.y[: batch.batch_size])


def train():
    return loop.train_on_batches(model, optimizer, train_loader, loss_of)


@torch.no_grad()
def evaluate():
    model.eval()
    scores = model.infer(graph.x.to(device), inference_loader)
    return metrics.accuracy(scores[graph.test_mask], graph.y[graph.test_mask].to(device))


loop.fit(epochs, train, evaluate, "accuracy", evaluate_every=5)
