"""What `reorder` and reverse Cuthill-McKee cost, and what they do to SpMM, in that order."""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit

import torch
import workloads
from case import Topology, random_values
from formats import markdown_table

import edgewise as ew

WIDTHS = (16, 128)
WARM_UP_CALLS = 10  # A Graph orders its own rows at its eighth use.
ROUNDS = 7


def speedups(graphs, width):
    """Of each graph over the first."""
    x = random_values(graphs[0].size[0], width)
    runs = [partial(ew.spmm, graph, x) for graph in graphs]
    for run in runs:
        timeit(run, number=WARM_UP_CALLS)
    samples = [[timeit(run, number=2) for run in runs] for _ in range(ROUNDS)]
    given, *others = map(median, zip(*samples, strict=True))
    return [f"{given / seconds:.2f}×" for seconds in others]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--graphs", nargs="+", default=["communities", "facebook", "gowalla", "slashdot", "small"]
    )
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    header = ["Graph", "Cost in ms", *(f"Width {width}" for width in WIDTHS)]
    print(markdown_table(header, []), end="")
    for name in options.graphs:
        prepared = workloads.prepare(name, options.out / "graphs")
        if prepared is None:
            print(f"{name} is absent from EDGEWISE_DATA", file=sys.stderr)
            continue
        edges, nodes = Topology(name, prepared[0]).edges, prepared[1]
        graphs, costs = [ew.Graph(edges, nodes)], []
        for method in (ew.reorder, ew.reverse_cuthill_mckee):
            costs.append(f"{timeit(partial(method, graphs[0]), number=1) * 1e3:.0f}")
            graphs.append(ew.Graph(torch.argsort(method(graphs[0]))[edges], nodes))
        cells = [costs, *(speedups(graphs, width) for width in WIDTHS)]
        print(f"| {name} | {' | '.join(' / '.join(cell) for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
