"""What each aggregation cannot see, and PNA, which uses several at once."""

# %% [markdown]
# # Aggregation functions and PNA
# An aggregation squeezes any number of messages into one, and so must lose something. Whenever it
# maps two neighbourhoods to the same value, no later layer can tell them apart. Each pair below
# fools some aggregations, and no aggregation tells all three pairs apart.

# %%
import torch
from common import Lesson
from common.data import small_graphs
from common.training import accuracy
from torch import nn
from torch_geometric.data import Batch

import edgewise as ew

lesson = Lesson(__doc__, epochs=100, quick_epochs=12)
for left, right in [([1, 3], [1, 1, 3, 3]), ([1, 3], [2, 2]), ([0, 3, 3], [1, 1, 4])]:
    values, side = torch.tensor(left + right).float(), [0] * len(left) + [1] * len(right)
    fooled = [
        reduce
        for reduce in ("sum", "mean", "min", "max", "std")
        if torch.isclose(*ew.scatter(values, torch.tensor(side), reduce=reduce, correction=0))
    ]
    print(left, "and", right, "look alike to", ", ".join(fooled))

# %% [markdown]
# ## Use several
# Principal neighbourhood aggregation (Corso et al., 2020) takes the mean, minimum, maximum and
# standard deviation together. None of those can count, as the first pair shows. A sum can, but it
# grows with the degree, layer upon layer. So PNA adds copies that are scaled gently:
#
# $$\big[1,\ s_i,\ 1 / s_i\big] \otimes \big[\mathrm{mean}, \min, \max, \mathrm{std}\big],
# \qquad s_i = \log(d_i + 1) / \delta$$
#
# Here $\delta$ is the mean of $\log(d + 1)$ in the training set. `multi_spmm` finds all four
# statistics in one pass over the edges.
#
# We classify the molecules of MUTAG by whether they cause mutations. A `Batch` joins graphs into
# one, and its `batch` vector names each node's graph.

# %%
train, _, test = (Batch.from_data_list(part).to(lesson.device) for part in small_graphs(lesson))


def log_degree(graphs):
    targets = graphs.edge_index[1]
    degree = ew.scatter(torch.ones_like(targets), targets, dim_size=graphs.num_nodes)
    return degree.clamp(min=1).float().log1p()[:, None]


delta = log_degree(train).mean()


def principal(graphs, x):
    statistics = ew.multi_spmm(graphs.edge_index, x, ["mean", "min", "max", "std"], correction=0)
    joined, scale = torch.cat(statistics, dim=1), log_degree(graphs) / delta
    return torch.cat([joined, joined * scale, joined / scale], dim=1)


def mean_only(graphs, x):
    return ew.spmm(graphs.edge_index, x, reduce="mean")


class Classifier(nn.Module):
    def __init__(self, aggregate, copies, width=16):
        super().__init__()
        self.aggregate, self.embed = aggregate, nn.Linear(train.num_features, width)
        self.updates = nn.ModuleList(nn.Linear((1 + copies) * width, width) for _ in range(2))
        self.classify = nn.Linear(width, 2)

    def forward(self, graphs):
        x = self.embed(graphs.x)
        for update in self.updates:
            x = update(torch.cat([x, self.aggregate(graphs, x)], dim=1)).relu()
        return self.classify(ew.scatter(x, graphs.batch, dim_size=len(graphs), reduce="mean"))


# %% [markdown]
# The two models differ only in their aggregation. The test set has 38 molecules, so one of them is
# worth 2.6 points: try several values of `--seed` before you believe a gap.

# %%
for name, aggregate, copies in [("accuracy", principal, 12), ("with the mean alone", mean_only, 1)]:
    model = Classifier(aggregate, copies).to(lesson.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(lesson.epochs):
        lesson.step(nn.functional.cross_entropy(model(train), train.y), optimizer)
    lesson.report(name, accuracy(model(test), test.y))
