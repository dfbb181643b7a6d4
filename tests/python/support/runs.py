"""Generated files, and the commands that train on them."""

import json

import numpy as np
import pandas as pd
import torch

from edgewise.cli.main import main

# isort: split
from torch_geometric.data import Data

NAMES = ["007", "NA", "=1+1", "-5", 'say "é", twice', "@home"]


def write_files(folder, nodes=300):
    """Three communities. A node's `kind` and `level` need its neighbours' features."""
    random = np.random.default_rng(0)
    ids, kinds = (
        np.array([*NAMES, *(f"n{i}" for i in range(len(NAMES), nodes))]),
        np.arange(nodes) % 3,
    )
    sources, others = random.integers(nodes, size=(2, 8 * nodes))
    targets = np.where(
        random.random(len(sources)) < 0.95, others - kinds[others] + kinds[sources], others
    )
    ends = {
        "source": ids[sources],
        "target": ids[targets],
        "w": random.uniform(0.5, 2, len(sources)),
    }
    pd.DataFrame(ends).to_csv(folder / "edges.csv", index=False)
    x = 1000 + 50 * (np.eye(3)[kinds] + random.normal(size=(nodes, 3)))
    table = pd.DataFrame({"id": ids, "a": x[:, 0], "b": x[:, 1], "c": x[:, 2]})
    table["kind"], table["level"] = np.array(["ant", "bee", "+cat"])[kinds], 500.5 + 20 * kinds
    table.to_csv(folder / "nodes.csv", index=False)
    return table


def communities(nodes, edges, features, classes):
    """Their members' features are too noisy to classify without their neighbours."""
    generator = torch.Generator().manual_seed(1)
    labels = torch.arange(nodes) % classes
    sources, anywhere = torch.randint(nodes - nodes % classes, (2, edges // 2), generator=generator)
    fellows = anywhere - labels[anywhere] + labels[sources]
    targets = torch.where(torch.rand(edges // 2, generator=generator) < 0.5, fellows, anywhere)
    centres = torch.randn(classes, features, generator=generator) / features**0.5
    x = centres[labels] + torch.randn(nodes, features, generator=generator)
    edge_index = torch.stack([torch.cat([sources, targets]), torch.cat([targets, sources])])
    return Data(x=x, edge_index=edge_index, y=labels)


def read(path):
    return pd.read_csv(path, dtype={"id": str}, keep_default_na=False)


def trained(run, *options, epochs=10):
    assert command("train", *options, "--hidden", 16, "--epochs", epochs, "--output", run) == 0
    return metrics(run)


def files(folder, label="kind"):
    paths = "--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"
    return *paths, "--columns", "a,b,c", "--label", label


def command(*words):
    return main([str(word) for word in words])


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def results(run):
    """All that two runs should share."""
    return [(row["loss"], row["validation"], row["test"]) for row in metrics(run)["epochs"]]
