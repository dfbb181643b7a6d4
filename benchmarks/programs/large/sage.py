"""Three-layer sampled GraphSAGE, set up as for ogbn-products. Every layer gets the whole batch."""

from itertools import pairwise

import harness
import torch
import torch.nn.functional as F
from loading import neighbor_loader
from torch_geometric.nn import SAGEConv


class SAGE(torch.nn.Module):
    def __init__(self, *widths):
        super().__init__()
        self.convs = torch.nn.ModuleList(SAGEConv(*pair) for pair in pairwise(widths))

    def forward(self, x, edge_index):
        for conv in self.convs[:-1]:
            x = F.dropout(conv(x, edge_index).relu(), 0.5, self.training)
        return self.convs[-1](x, edge_index)


def predict(batch):
    return model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]


options, dataset = harness.start()
model = SAGE(dataset.x.size(1), 256, 256, dataset.classes)
harness.fit_sampled(options, dataset, model, neighbor_loader, [15, 10, 5], predict)
