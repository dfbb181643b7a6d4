"""Regression on molecules, with embedded atoms and bonds and four residual GINE layers."""

import torch
import torch.nn.functional as F
from common import data, loop
from torch import nn
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP, GINEConv, global_add_pool


class Block(nn.Module):
    def __init__(self, bond_kinds, hidden):
        super().__init__()
        self.bonds = nn.Embedding(bond_kinds, hidden)
        self.conv = GINEConv(MLP([hidden, 2 * hidden, hidden]), train_eps=True)
        self.norm = nn.BatchNorm1d(hidden)

    def forward(self, x, edge_index, bonds):
        update = self.norm(self.conv(x, edge_index, self.bonds(bonds))).relu()
        return x + F.dropout(update, 0.1, self.training)


class Regressor(nn.Module):
    def __init__(self, atom_kinds, bond_kinds, hidden):
        super().__init__()
        self.atoms = nn.Embedding(atom_kinds, hidden)
        self.blocks = nn.ModuleList(Block(bond_kinds, hidden) for _ in range(4))
        self.head = MLP([hidden, hidden, 1])

    def forward(self, graphs):
        x = self.atoms(graphs.x)
        for block in self.blocks:
            x = block(x, graphs.edge_index, graphs.edge_attr)
        return self.head(global_add_pool(x, graphs.batch)).squeeze(1)


epochs, device = loop.start(epochs=4)
dataset = data.like_zinc(graphs=1200)
held_out = len(dataset) // 6
train_loader = DataLoader(dataset[:-held_out], batch_size=64, shuffle=True)
test_loader = DataLoader(dataset[-held_out:], batch_size=64)
model = Regressor(atom_kinds=28, bond_kinds=4, hidden=128).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.001)


def loss_of(batch):
    return F.l1_loss(model(batch), batch.y)


def train():
    return loop.train_on_batches(model, optimizer, train_loader, loss_of)


@torch.no_grad()
def evaluate():
    model.eval()
    batches = loop.batches_for(model, test_loader)
    total = sum(loss_of(batch).item() * batch.num_graphs for batch in batches)
    return total / len(test_loader.dataset)


loop.fit(epochs, train, evaluate, "MAE")
