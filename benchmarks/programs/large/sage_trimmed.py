"""sage.py, trimmed by hand: each layer is bipartite, and computes only the rows that are read."""

from itertools import accumulate, pairwise

import harness
import torch
import torch.nn.functional as F
from loading import neighbor_loader
from torch_geometric.nn import SAGEConv


class TrimmedSAGE(torch.nn.Module):
    def __init__(self, *widths):
        super().__init__()
        self.convs = torch.nn.ModuleList(SAGEConv(*pair) for pair in pairwise(widths))

    def forward(self, x, edge_index, nodes_by_hop, edges_by_hop):
        # A batch lists its nodes and edges hop by hop, so each layer needs a prefix of both.
        targets, edges = list(accumulate(nodes_by_hop[:-1])), list(accumulate(edges_by_hop))
        for conv in self.convs:
            x = conv((x, x[: targets.pop()]), edge_index[:, : edges.pop()])
            if targets:
                x = F.dropout(x.relu_(), 0.5, self.training)
        return x


def predict(batch):
    scores = model(batch.x, batch.edge_index, batch.num_sampled_nodes, batch.num_sampled_edges)
    return scores, batch.y[: batch.batch_size]


options, dataset = harness.start()
model = TrimmedSAGE(dataset.x.size(1), 256, 256, dataset.classes)
harness.fit_sampled(options, dataset, model, neighbor_loader, [15, 10, 5], predict)
