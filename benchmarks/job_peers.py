"""Stock PyG's side of jobs.py, which runs this through stock_pyg.py."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.nn.models import GraphSAGE, LightGCN

WIDTH, LAYERS = 64, 2


def both_ways(pairs):
    return torch.cat([pairs, pairs.flip(0)], 1)


def with_false_items(pairs, users, nodes):
    false = torch.stack([pairs[0], torch.randint(users, nodes, pairs[0].shape)])
    return torch.cat([pairs, false], 1)


def lightgcn_step(edges, users, nodes):
    """The model and one step of it, with the loss and the rate of PyG's example."""
    model = LightGCN(nodes, WIDTH, LAYERS)
    optimizer = torch.optim.Adam(model.parameters(), 0.001)

    def step(pairs):
        scored = with_false_items(pairs, users, nodes)
        optimizer.zero_grad()
        true, false = model(edges, scored).chunk(2)
        model.recommendation_loss(true, false, node_id=scored.unique()).backward()
        optimizer.step()

    return model, step


def sage_step(edges, users, nodes):
    table, model = torch.nn.Embedding(nodes, WIDTH), GraphSAGE(WIDTH, WIDTH, LAYERS)
    optimizer = torch.optim.Adam([table.weight, *model.parameters()], 0.01)

    def step(pairs):
        sources, targets = with_false_items(pairs, users, nodes)
        optimizer.zero_grad()
        rows = model(table.weight, edges)
        truth = (torch.arange(len(sources)) < pairs.shape[1]).float()
        binary_cross_entropy_with_logits((rows[sources] * rows[targets]).sum(1), truth).backward()
        optimizer.step()

    return model, step


def train_for(options, graph, users, nodes):
    """Saves the embeddings that the training edges give, and those with validation's too."""
    pairs = torch.from_numpy(graph["train"])
    model, step = lightgcn_step(both_ways(pairs), users, nodes)
    end = time.perf_counter() + options.seconds
    while time.perf_counter() < end:
        for batch in torch.randperm(pairs.shape[1]).split(8192):
            step(pairs[:, batch])
    known = [pairs, torch.cat([pairs, torch.from_numpy(graph["validation"])], 1)]
    with torch.no_grad():
        np.save(options.out, np.stack([model.get_embedding(both_ways(each)) for each in known]))


def time_epoch(options, graph, users, nodes):
    """As many steps as Edgewise takes, each along all but its own share. The first is not timed."""
    pairs, seconds = torch.from_numpy(graph["train"]), []
    share = pairs.shape[1] // options.steps
    new_step = lightgcn_step if options.model == "lightgcn" else sage_step
    _, step = new_step(both_ways(pairs[:, share:]), users, nodes)
    for _ in range(2):
        start = time.perf_counter()
        step(pairs[:, :share])
        seconds.append(time.perf_counter() - start)
    print(seconds[-1] * options.steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="an .npz of sizes, and of each part's pairs")
    parser.add_argument("--model", choices=["lightgcn", "sage"], default="lightgcn")
    parser.add_argument("--steps", type=int, help="in an epoch, whose seconds it prints")
    parser.add_argument("--seconds", type=float, help="to train LightGCN for")
    parser.add_argument("--out", type=Path, help="for its embeddings")
    options = parser.parse_args()
    torch.manual_seed(0)
    graph = np.load(options.graph)
    (time_epoch if options.steps else train_for)(options, graph, *graph["sizes"].tolist())


if __name__ == "__main__":
    main()
