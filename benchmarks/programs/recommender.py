"""Predicts MovieLens's ratings with GraphSAGE, made heterogeneous by `to_hetero`."""

import torch
import torch.nn.functional as F
from common import data, loop
from torch import nn
from torch_geometric.nn import SAGEConv, to_hetero
from torch_geometric.transforms import RandomLinkSplit, ToUndirected

RATES, RATED_BY = ("user", "rates", "movie"), ("movie", "rev_rates", "user")


class Encoder(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.first = SAGEConv(hidden, hidden)
        self.second = SAGEConv(hidden, hidden)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


class Recommender(nn.Module):
    def __init__(self, graph, hidden):
        super().__init__()
        self.users = nn.Embedding(graph["user"].num_nodes, hidden)
        self.genres = nn.Linear(graph["movie"].num_features, hidden)
        self.encoder = to_hetero(Encoder(hidden), graph.metadata())
        self.head = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, graph):
        x = {"user": self.users.weight, "movie": self.genres(graph["movie"].x)}
        z = self.encoder(x, graph.edge_index_dict)
        user, movie = graph[RATES].edge_label_index
        return self.head(torch.cat([z["user"][user], z["movie"][movie]], dim=1)).squeeze(1)


epochs, device = loop.start(epochs=25)
graph = ToUndirected()(data.movie_ratings())
del graph[RATED_BY].edge_label
split = RandomLinkSplit(0.1, 0.1, neg_sampling_ratio=0, edge_types=RATES, rev_edge_types=RATED_BY)
known, _, held_out = (part.to(device) for part in split(graph))
model = Recommender(graph, 64).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)


def train():
    model.train()
    optimizer.zero_grad()
    loss = F.mse_loss(model(known), known[RATES].edge_label)
    loss.backward()
    optimizer.step()
    return loss.item()


@torch.no_grad()
def evaluate():
    model.eval()
    return F.mse_loss(model(held_out).clamp(0.5, 5), held_out[RATES].edge_label).sqrt().item()


loop.fit(epochs, train, evaluate, "RMSE")
