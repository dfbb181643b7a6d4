"""The model of sage.py in DGL, whose sampler gives each layer a block of its own."""

from itertools import pairwise

import dgl
import harness
import torch
import torch.nn.functional as F
from dgl.dataloading import DataLoader, NeighborSampler
from dgl.nn import SAGEConv


class SAGE(torch.nn.Module):
    def __init__(self, *widths):
        super().__init__()
        self.convs = torch.nn.ModuleList(SAGEConv(*pair, "mean") for pair in pairwise(widths))

    def forward(self, x, blocks):
        for conv, block in zip(self.convs[:-1], blocks[:-1], strict=True):
            x = F.dropout(conv(block, x).relu(), 0.5, self.training)
        return self.convs[-1](blocks[-1], x)


def block_loader(dataset, seeds, fanouts, shuffle):
    graph = dgl.graph(tuple(dataset.edge_index), num_nodes=len(dataset.y)).formats("csc")
    graph.ndata.update(x=dataset.x, y=dataset.y)
    # DGL lists the fan-outs from the input layer, and PyG from the seeds.
    sampler = NeighborSampler(fanouts[::-1], prefetch_node_feats=["x"], prefetch_labels=["y"])
    return DataLoader(
        graph,
        seeds.nonzero().flatten(),
        sampler,
        batch_size=1024,
        shuffle=shuffle,
        num_workers=options.workers,
    )


def predict(batch):
    *_, blocks = batch
    return model(blocks[0].srcdata["x"], blocks), blocks[-1].dstdata["y"]


options, dataset = harness.start(workers=0)
dgl.seed(options.seed)
model = SAGE(dataset.x.size(1), 256, 256, dataset.classes)
harness.fit_sampled(options, dataset, model, block_loader, [15, 10, 5], predict)
