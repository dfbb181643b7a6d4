"""Two sampled GraphSAGE layers, and inference one layer at a time, set up as for Reddit.

An epoch on Reddit trains on 150 batches, and then takes 228 through each layer. A step here keeps
that proportion, with two and three.
"""

from itertools import islice

import harness
import torch
import torch.nn.functional as F
from loading import neighbor_loader
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv

TRAINED_BATCHES, INFERRED_BATCHES = 2, 3
HIDDEN = 256


class SAGE(torch.nn.Module):
    def __init__(self, features, hidden, classes):
        super().__init__()
        self.first = SAGEConv(features, hidden)
        self.second = SAGEConv(hidden, classes)

    def forward(self, x, edge_index):
        x = F.dropout(self.first(x, edge_index).relu_(), 0.5, self.training)
        return self.second(x, edge_index)


def predict(batch):
    return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]


def train():
    for _ in range(TRAINED_BATCHES):
        loss = harness.train_step(model, optimizer, lambda: predict(next(train_batches)))
    return loss


def through_layer(conv, inputs, batches):
    """The ids of the next few batches' seeds, and their rows."""
    ids, rows = [], []
    for batch in islice(batches, INFERRED_BATCHES):
        x = conv(inputs[batch.n_id], batch.edge_index)
        if conv is model.first:
            x = x.relu_()
        rows.append(x[: batch.batch_size].cpu())
        ids.append(batch.n_id[: batch.batch_size])
    return torch.cat(ids), torch.cat(rows)


@torch.no_grad()
def infer():
    model.eval()
    ids, rows = through_layer(model.first, dataset.x, first_batches)
    hidden[ids] = rows
    ids, scores = through_layer(model.second, hidden, second_batches)
    return F.cross_entropy(scores, dataset.y[ids]).item()


options, dataset = harness.start()
model = SAGE(dataset.x.size(1), HIDDEN, dataset.classes)
harness.check_sampled(dataset, model, neighbor_loader, 2, predict)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
train_batches = harness.endless(neighbor_loader(dataset, dataset.first_nodes(0.66), [25, 10], True))
structure = Data(edge_index=dataset.edge_index, num_nodes=len(dataset.y))
inference_loader = NeighborLoader(structure, [-1], batch_size=1024)
first_batches, second_batches = harness.endless(inference_loader), harness.endless(inference_loader)
# Noise stands for the first layer's rows in the batches that are left out.
hidden = torch.rand(len(dataset.y), HIDDEN)
harness.time_steps(options.steps, training=train, inference=infer)
