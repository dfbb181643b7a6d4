"""From two CSV files to a PyG data set, and a model trained on it."""

# %% [markdown]
# # Your own data set
# Data seldom arrives as tensors. More often there is a table of things, with names for keys, and a
# table of links between them. To have such files, we write Cora out as a database might: in no
# useful order, with each link one way only, one link twice, and one to a paper that is missing.

# %%
import csv
from pathlib import Path

import torch
from common import Lesson
from common.data import cora, split
from common.scores import fit_and_test
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.nn import GCN
from torch_geometric.transforms import NormalizeFeatures

import edgewise as ew

lesson = Lesson(__doc__, epochs=150, quick_epochs=40)
source, root = cora(lesson), lesson.output / "papers"
papers, citations = ["id,topic,words"], ["citing,cited"]
for node in torch.randperm(source.num_nodes).tolist():
    words = " ".join(f"w{word}" for word in (source.x[node] > 0).nonzero()[:, 0].tolist())
    papers.append(f"paper-{node},topic-{source.y[node]},{words}")
citations += [f"paper-{a},paper-{b}" for a, b in source.edge_index.t().tolist() if a < b]
citations += [citations[-1], "paper-0,paper-missing"]

(root / "raw").mkdir(parents=True, exist_ok=True)
for name, lines in [("papers.csv", papers), ("citations.csv", citations)]:
    (root / "raw" / name).write_text("\n".join(lines))
    print(*lines[:3], sep="\n")

# %% [markdown]
# ## Names become row numbers
# The one rule is that node $i$ is row $i$ of `x`, row $i$ of `y`, and the number $i$ in
# `edge_index`. So number the nodes once, and translate everything through that table. A mistake
# here raises no error: it gives a wrong graph, on which a model still trains, only worse.
#
# Then decide what an edge means. Messages flow only from source to target, and a citation
# says something about both papers, so we add the reverse edges. A repeated edge would count twice
# in every sum; `coalesce` merges them.


# %%
def numbered(names):
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def to_graph(papers, citations):
    ids, topics = (numbered(paper[column] for paper in papers) for column in ("id", "topic"))
    if len(ids) < len(papers):
        raise ValueError("two papers have the same id")
    vocabulary = numbered(word for paper in papers for word in paper["words"].split())
    x = torch.zeros(len(ids), len(vocabulary))
    for row, paper in enumerate(papers):
        x[row, [vocabulary[word] for word in paper["words"].split()]] = 1
    y = torch.tensor([topics[paper["topic"]] for paper in papers])

    pairs = [(ids.get(link["citing"]), ids.get(link["cited"])) for link in citations]
    edges = torch.tensor([pair for pair in pairs if None not in pair]).t()
    print("links to unknown papers, dropped:", len(pairs) - edges.size(1))
    edge_index, _ = ew.coalesce(torch.cat([edges, edges.flip(0)], dim=1), num_nodes=len(ids))
    return Data(x=x, edge_index=edge_index, y=y)


# %% [markdown]
# ## Parse once
# An `InMemoryDataset` runs `process` only if its processed file is missing, and otherwise just
# loads that. It does not notice when the raw files or your code change: pass `force_reload` then.
# The split is saved with the graph, so that every experiment is tested on the same nodes. A
# `transform` is not saved, and runs at each access.


# %%
class Papers(InMemoryDataset):
    raw_file_names = ("papers.csv", "citations.csv")
    processed_file_names = ("graph.pt",)

    def __init__(self, root, **options):
        super().__init__(root, **options)
        self.load(self.processed_paths[0])

    def process(self):
        tables = (csv.DictReader(Path(path).read_text().splitlines()) for path in self.raw_paths)
        graph = to_graph(*map(list, tables))
        graph.train, graph.valid, graph.test = split(graph.num_nodes)
        graph.validate()
        self.save([graph], self.processed_paths[0])


dataset = Papers(str(root), transform=NormalizeFeatures(), force_reload=True)
data = dataset[0]
print(data)

# %% [markdown]
# Look before you train. The share of edges that join nodes of one class, the *homophily*, would
# fall to chance if the numbering were wrong. The accuracy is higher than in the third tutorial
# only because this split labels 60% of the papers. For files too large for memory, see
# `edgewise import`.

# %%
homophily = torch.eq(*data.y[data.edge_index]).float().mean()
model = GCN(data.num_features, 16, 2, dataset.num_classes).to(lesson.device)
accuracy = fit_and_test(lesson, model, data.to(lesson.device), lr=0.03, weight_decay=1e-4)
lesson.report("accuracy", accuracy)
lesson.report("homophily", homophily)
lesson.report("edges gained or lost", data.num_edges - source.num_edges)
