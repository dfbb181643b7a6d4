"""The remote features that an epoch on a partitioned Gowalla fetches, under three caches."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import plots
import torch
import workloads
from matplotlib.figure import Figure

import edgewise as ew
from edgewise.ingest.importer import import_graph
from edgewise.ingest.options import Options
from edgewise.store.partition import assign, chances_of
from edgewise.store.ranking import most_likely

ROW_BYTES = 128 * 2  # float16
FANOUT = (15, 10, 5)
CACHES = np.arange(0, 31, 5) / 100
BATCH_SIZES = {0.011: 8, 0.6: 256}  # by the share of training nodes
PARTS = (8, 16)
EPOCHS = 10
RANKINGS = {"degree": "s-", "inclusion probability": "o-", "hindsight optimum": "k:"}


def batches_per_node(data, seeds, batch_size):
    """In an epoch, on average."""
    seeds, counts = torch.from_numpy(seeds), torch.zeros(data.num_nodes, dtype=torch.float64)
    loader = ew.NeighborLoader(
        data, list(FANOUT), input_nodes=seeds, batch_size=batch_size, shuffle=True
    )
    for _ in range(EPOCHS):
        for batch in loader:
            counts[batch.n_id] += 1
    return counts / EPOCHS


def measure(store, share, parts, method):
    """Prints a row for each ranking, and returns its megabytes per epoch at each cache size."""
    torch.manual_seed(0)
    is_training = (torch.randperm(store.num_nodes) < share * store.num_nodes).numpy()
    owners, data = assign(store, is_training, parts, method), store.data()
    degrees, batch_size = data.edge_index[1].bincount(), BATCH_SIZES[share]
    sampled, missed = 0, np.zeros((len(RANKINGS), len(CACHES)))
    for part in range(parts):
        seeds = np.flatnonzero(is_training & (owners == part))
        remote = torch.from_numpy(np.flatnonzero(owners != part))
        counts = batches_per_node(data, seeds, batch_size)
        sampled += counts.sum().item()
        for row, scores in enumerate(
            [degrees, chances_of(store, seeds, batch_size, FANOUT), counts]
        ):
            hits = [counts[most_likely(scores, remote, cache)].sum() for cache in CACHES]
            missed[row] += counts[remote].sum().item() - np.array(hits)
    cut, total = np.not_equal(*owners[data.edge_index.numpy()]).mean(), is_training.sum()
    case = f"{share:.1%} | {parts} | {method} | {cut:.1%} | {sampled / total:.1f}"
    for ranking, rows in zip(RANKINGS, missed, strict=True):
        cells = (f"{count * ROW_BYTES / 1e6:.1f} ({count / total:.1f})" for count in rows)
        print(f"| {case} | {ranking} | {' | '.join(cells)} |", flush=True)
    return missed * ROW_BYTES / 1e6


def draw(curves, file):
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    panels = figure.subplots(len(BATCH_SIZES), len(PARTS), sharex=True, sharey="row")
    for axes, ((share, parts), rows) in zip(panels.flat, curves.items(), strict=True):
        for (ranking, style), megabytes in zip(RANKINGS.items(), rows, strict=True):
            axes.plot(100 * CACHES, megabytes, style, label=ranking, markersize=4)
        title = f"{parts} parts, {share:.1%} for training, batches of {BATCH_SIZES[share]}"
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[:, 0]:
        axes.set(ylim=0, ylabel="remote MB per epoch")
    for axes in panels[-1]:
        axes.set_xlabel("cache, % of the remote nodes")
    figure.legend(handles=panels[0, 0].lines, loc="outside upper center", ncols=3, frameon=False)
    plots._save(figure, file)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("docs/caching.svg"), help="of METIS's")
    options = parser.parse_args()
    edges = Path(os.environ.get("EDGEWISE_DATA", "")) / workloads.REAL["gowalla"][0]
    if not edges.exists():
        parser.error("Gowalla is absent from EDGEWISE_DATA")
    with tempfile.TemporaryDirectory() as folder:
        import_graph(Options(edges=(edges,)), Path(folder))
        store = ew.Store(folder)
    print(f"{store.num_nodes:,} nodes and {store.num_edges:,} edges")
    print("Each cache size has remote MB per epoch over all parts (and remote rows per seed).")
    sizes = " | ".join(f"{cache:.0%}" for cache in CACHES)
    print(f"| Training | Parts | Method | Cut | Rows per seed | Ranking | {sizes} |")
    cases = [(share, parts) for share in BATCH_SIZES for parts in PARTS]
    draw({case: measure(store, *case, "metis") for case in cases}, options.plot)
    for case in cases:
        measure(store, *case, "streaming")


if __name__ == "__main__":
    main()
