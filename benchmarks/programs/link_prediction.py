"""Link prediction on Cora: a GCN encoder, dot products, and new negative edges in each epoch."""

import torch
import torch.nn.functional as F
from common import data, loop, metrics
from torch_geometric.nn import GCNConv
from torch_geometric.transforms import NormalizeFeatures, RandomLinkSplit
from torch_geometric.utils import negative_sampling


class Encoder(torch.nn.Module):
    def __init__(self, features, hidden, width):
        super().__init__()
        self.first = GCNConv(features, hidden)
        self.second = GCNConv(hidden, width)

    def forward(self, x, edge_index):
        return self.second(F.relu(self.first(x, edge_index)), edge_index)


def score(z, pairs):
    sources, targets = pairs
    return (z[sources] * z[targets]).sum(dim=1)


epochs, device = loop.start(epochs=60)
graph = NormalizeFeatures()(data.citations("Cora"))
split = RandomLinkSplit(0.05, 0.1, is_undirected=True, add_negative_train_samples=False)
known, _, held_out = (part.to(device) for part in split(graph))
model = Encoder(graph.num_features, 128, 64).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def train():
    model.train()
    optimizer.zero_grad()
    z = model(known.x, known.edge_index)
    positives = known.edge_label_index
    negatives = negative_sampling(known.edge_index, known.num_nodes, positives.size(1))
    scores = torch.cat([score(z, positives), score(z, negatives)])
    labels = torch.cat(
        [
            torch.ones(positives.size(1), device=device),
            torch.zeros(negatives.size(1), device=device),
        ]
    )
    loss = F.binary_cross_entropy_with_logits(scores, labels)
    loss.backward()
    optimizer.step()
    return loss.item()


@torch.no_grad()
def evaluate():
    model.eval()
    z = model(held_out.x, held_out.edge_index)
    return metrics.roc_auc(score(z, held_out.edge_label_index), held_out.edge_label)


loop.fit(epochs, train, evaluate, "AUC")
