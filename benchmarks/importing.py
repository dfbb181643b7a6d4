"""Importing a large CSV of edges, against the time that pandas takes just to read it."""

import argparse
import contextlib
import io
import shutil
from pathlib import Path
from statistics import median
from timeit import timeit

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from formats import markdown_table, megabytes

from edgewise.cli.main import main as edgewise


def generate(path, edges, nodes):
    """In no order, and with skewed in-degrees."""
    random = np.random.default_rng(0)
    sources = random.integers(nodes, size=edges)
    targets = random.permutation(nodes)[(nodes * random.random(edges) ** 2).astype(np.int64)]
    pyarrow.csv.write_csv(pa.table({"source": sources, "target": targets}), path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=30_000_000)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / f"edges-{options.edges}-{options.nodes}.csv"
    store = options.out / "imported"
    if not path.exists():
        generate(path, options.edges, options.nodes)

    def run_import(*flags):
        with contextlib.redirect_stdout(io.StringIO()):
            assert edgewise(["import", "--edges", str(path), *flags, str(store)]) == 0

    runs = {
        "pandas.read_csv": lambda: pd.read_csv(path),
        "pandas.read_csv, engine=pyarrow": lambda: pd.read_csv(path, engine="pyarrow"),
        "edgewise import --directed": lambda: run_import("--directed"),
        "edgewise import": run_import,
    }
    seconds = {name: [] for name in runs}
    for _ in range(options.rounds):
        for name, run in runs.items():
            shutil.rmtree(store, ignore_errors=True)
            seconds[name].append(timeit(run, number=1))
    rows = [
        [
            f"`{name}`",
            f"{median(taken):.2f} ({min(taken):.2f} to {max(taken):.2f})",
            f"{median(taken) / median(seconds['pandas.read_csv']):.1f}×",
        ]
        for name, taken in seconds.items()
    ]
    size = megabytes(path.stat().st_size)
    read = f"{options.edges:,} edges among {options.nodes:,} nodes, {size} MB"
    print(markdown_table([read, "Seconds", "Time, as a multiple of pandas's"], rows), end="")
    shutil.rmtree(store)


if __name__ == "__main__":
    main()
