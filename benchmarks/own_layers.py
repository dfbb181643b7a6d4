"""Layers that are not PyG's, written as a researcher would, with no thought of Edgewise."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor
from torch_geometric.utils import softmax


class GatedDifference(MessagePassing):
    """Each neighbour passes through a gate that sees both ends."""

    def __init__(self, width):
        super().__init__(aggr="mean")
        self.gate, self.value = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.root = nn.Linear(width, width)

    def forward(self, x, edge_index):
        return self.root(x) + self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        gate = torch.sigmoid(self.gate(torch.cat([x_i, x_j], dim=-1)))
        return gate * self.value(x_j - x_i)


class EdgeAttention(MessagePassing):
    """Dot-product attention, whose keys an edge's features scale, and whose values they shift."""

    def __init__(self, width, heads, edge_width):
        super().__init__(aggr="add", node_dim=0)
        self.heads, self.columns = heads, width // heads
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.edge = nn.Linear(edge_width, width)

    def forward(self, x, edge_index, edge_attr):
        return self.propagate(edge_index, x=x, edge_attr=edge_attr).flatten(1)

    def message(self, x_i, x_j, edge_attr, index, ptr: OptTensor, size_i):
        shape = -1, self.heads, self.columns
        query, key = self.query(x_i).view(shape), self.key(x_j).view(shape)
        edge = self.edge(edge_attr).view(shape)
        score = (query * key * edge).sum(-1) / self.columns**0.5
        weight = softmax(score, index, ptr, size_i)
        return weight.unsqueeze(-1) * (self.value(x_j).view(shape) + edge)


class PlainTorch(nn.Module):
    def __init__(self, width, edge_width):
        super().__init__()
        self.message = nn.Linear(2 * width + edge_width, width)
        self.update = nn.Linear(2 * width, width)

    def forward(self, x, edge_index, edge_attr):
        source, target = edge_index
        messages = F.relu(self.message(torch.cat([x[source], x[target], edge_attr], dim=1)))
        total = torch.zeros_like(x).index_add_(0, target, messages)
        return self.update(torch.cat([x, total], dim=1))


class EGNN(nn.Module):
    """One layer of Satorras, Hoogeboom and Welling (2021)."""

    def __init__(self, width):
        super().__init__()
        self.edge = nn.Sequential(
            nn.Linear(2 * width + 1, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.coordinate = nn.Sequential(
            nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1, bias=False)
        )
        self.node = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, h, pos, edge_index):
        source, target = edge_index
        offset = pos[target] - pos[source]
        squared = (offset**2).sum(1, keepdim=True)
        messages = self.edge(torch.cat([h[target], h[source], squared], dim=1))
        moves = torch.zeros_like(pos).index_add_(0, target, offset * self.coordinate(messages))
        degree = torch.bincount(target, minlength=len(h)).clamp(min=1).unsqueeze(1)
        total = torch.zeros_like(h).index_add_(0, target, messages)
        return h + self.node(torch.cat([h, total], dim=1)), pos + moves / degree
