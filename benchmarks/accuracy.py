"""Trains each model on our loader and on PyG's, which needs pyg_lib, and compares their scores."""

import argparse
from statistics import mean, stdev

import torch
from scipy.stats import mannwhitneyu

import edgewise as ew
from edgewise.pyg.datasets import load_graphs
from edgewise.train.encoders import new_encoder
from edgewise.train.views.sampled import blocks_of

# isort: split
from torch_geometric import loader as stock
from torch_geometric.data import Data

FANOUTS = [15, 10, 5]
INFERENCE_FANOUTS = [20, 20, 20]
EPOCHS = {"Cora": 100, "Tolokers": 20}


def percentage(scores, labels):
    """Accuracy, or for two classes the area under the ROC curve, since Tolokers is lopsided."""
    if scores.shape[1] > 2:
        return 100 * (scores.argmax(1) == labels).float().mean().item()
    margins = scores[:, 1] - scores[:, 0]
    positive, negative = margins[labels == 1], margins[labels == 0]
    return 100 * mannwhitneyu(positive, negative).statistic / len(positive) / len(negative)


def score(graph, epochs, name, kind, seed):
    torch.manual_seed(seed)
    masks = graph.train_mask, graph.test_mask
    train, test = (mask.view(len(mask), -1)[:, 0].nonzero()[:, 0] for mask in masks)
    data = Data(x=graph.x, y=graph.y, edge_index=graph.edge_index)
    model = new_encoder(name, [graph.x.shape[1], 64, 64, int(graph.y.max()) + 1], 0.5)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    training = kind(data, FANOUTS, train, batch_size=1024, shuffle=True)
    for _ in range(epochs):
        for batch in training:
            optimizer.zero_grad()
            scores = model(batch.x, blocks_of(batch))
            torch.nn.functional.cross_entropy(scores, batch.y[: batch.batch_size]).backward()
            optimizer.step()
    testing = kind(data, INFERENCE_FANOUTS, test, batch_size=1024)
    with torch.no_grad():
        scores = torch.cat([model.eval()(batch.x, blocks_of(batch)) for batch in testing])
    return percentage(scores, graph.y[test])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="as for `edgewise train`")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    print("| Data set | Model | Edgewise | PyG |\n| --- | --- | ---: | ---: |")
    for dataset, epochs in EPOCHS.items():
        (graph,) = load_graphs(dataset, options.root)
        for name in ("sage", "gat", "gin", "sage-ri"):
            cells = [dataset, name]
            for kind in (ew.NeighborLoader, stock.NeighborLoader):
                scores = [score(graph, epochs, name, kind, seed) for seed in range(options.seeds)]
                cells.append(f"{mean(scores):.1f} ± {stdev(scores):.1f}")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
