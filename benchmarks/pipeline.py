"""How long a sleeping consumer waits for the loader, and the loader's memory over many batches."""

import argparse
import re
import sys
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import torch
import workloads
from batches import BATCH_SIZE, FANOUTS, BatchCase
from case import Topology
from formats import markdown_table
from suites import SAMPLED_GRAPHS

import edgewise as ew
from edgewise.compat import import_pyg

SLEEP_FACTOR = 1.5
EPOCHS = 5
MEMORY_BATCHES = (1000, 5000, 10_000)
MEMORY_BATCH_SIZE = 64


def resident_megabytes():
    return int(re.search(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def waiting(data, batches):
    """The loader's time for each batch, and the share of each epoch that the consumer waits."""
    seeds = torch.randperm(data.num_nodes)[: batches * BATCH_SIZE]
    loader = ew.NeighborLoader(data, FANOUTS, seeds, batch_size=BATCH_SIZE, shuffle=True)
    for _ in range(2):  # The first epoch fills the buffers.
        start = perf_counter()
        for _ in loader:
            pass
    preparation, shares = (perf_counter() - start) / len(loader), []
    for _ in range(EPOCHS):
        for _ in loader:
            sleep(SLEEP_FACTOR * preparation)
        shares.append(loader.stats().waiting / loader.stats().elapsed)
    return len(loader), preparation, shares


def memory(data):
    seeds = torch.randint(data.num_nodes, [MEMORY_BATCHES[-1] * MEMORY_BATCH_SIZE])
    loader = ew.NeighborLoader(data, FANOUTS, seeds, batch_size=MEMORY_BATCH_SIZE)
    return [resident_megabytes() for number, _ in enumerate(loader, 1) if number in MEMORY_BATCHES]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=SAMPLED_GRAPHS)
    parser.add_argument("--batches", type=int, default=200, help="the most in an epoch")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    import_pyg()
    from torch_geometric.data import Data

    counts = ", ".join(f"{count:,}" for count in MEMORY_BATCHES)
    header = ["Graph", "Batches", "Preparation", "Waiting", f"Resident MB after {counts} batches"]
    print(markdown_table(header, []), end="")
    for name in options.graphs:
        prepared = workloads.prepare(name, options.out / "graphs")
        if prepared is None:
            print(f"{name} is absent from EDGEWISE_DATA", file=sys.stderr)
            continue
        case = BatchCase("loader", Topology(name, prepared[0]), "epoch")
        data = Data(x=case.x, y=case.y, edge_index=case.graph.by_target)
        batches, preparation, shares = waiting(data, options.batches)
        sizes = "; ".join(f"{size:,.0f}" for size in memory(data))
        waited = f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
        print(f"| {name} | {batches} | {preparation * 1e3:.2f} ms | {waited} | {sizes} |")


if __name__ == "__main__":
    main()
