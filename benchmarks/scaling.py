"""The commands on two ranks against one, and on features far larger than their memory."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import workloads

ON_LOOPBACK = "--master-addr", "127.0.0.1", "--master-port", "29731"


def edgewise(*words, ranks=1, memory=None, cores=None):
    def limit():
        if cores:
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
        if memory:
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))

    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *ON_LOOPBACK]
    command = [sys.executable, *launcher * (ranks > 1), "-m", "edgewise", *map(str, words)]
    start, environment = time.perf_counter(), {"GLOO_SOCKET_IFNAME": "lo", **os.environ}
    subprocess.run(command, check=True, preexec_fn=limit, env=environment, stdout=sys.stderr)
    return time.perf_counter() - start


def files_for(graph, width, folder):
    """Random features, of which the first eight give the label."""
    file, nodes, _ = workloads.prepare(graph, folder / "graphs")
    random, path = np.random.default_rng(0), folder / f"{graph}-{width}.npy"
    x = np.lib.format.open_memmap(path, "w+", np.float32, (nodes, width))
    for rows in np.array_split(x, 1 + x.size // 2**24):
        rows[:] = random.random(rows.shape, np.float32) - 0.5
    table = np.stack([np.arange(nodes), x[:, :8].argmax(1)], 1)
    np.savetxt(folder / "nodes.csv", table, "%d", ",", header="id,label", comments="")
    np.save(folder / "edges.npy", np.load(file)["edges"])
    tables = "--edges", folder / "edges.npy", "--nodes", folder / "nodes.csv"
    return (*tables, "--label", "label", "--features", path), x.nbytes


def train(folder, store, *options, **launch):
    shutil.rmtree(folder / "run", ignore_errors=True)
    edgewise("train", "--store", folder / store, "--output", folder / "run", *options, **launch)
    return json.loads((folder / "run" / "metrics.json").read_text())


def ranks(options):
    folder = options.output
    edgewise("import", *files_for("small", 128, folder)[0], folder / "store")
    edgewise("partition", folder / "store", folder / "parts", "--parts", 2, "--cache", 0.1)
    cases = {
        "one rank, one core": ("store", 1, 1),
        "one rank, whose loader has a second core": ("store", 1, 2),
        "two ranks": ("store", 2, 2),
        "two parts": ("parts", 2, 2),
    }
    seconds = {name: [] for name in cases}
    for _ in range(options.rounds):
        for name, (store, count, cores) in cases.items():
            settings = "--threads", 1, "--epochs", 4, "--hidden", options.hidden
            settings += "--fanout", "15,10"  # Or one rank would take the whole graph.
            epochs = train(folder, store, *settings, ranks=count, cores=cores)["epochs"]
            seconds[name] += [epoch["seconds"] for epoch in epochs[1:]]
    for name, times in seconds.items():
        speedup = median(seconds["one rank, one core"]) / median(times)
        print(
            f"{name}: {median(times):.2f} s ({min(times):.2f} to {max(times):.2f}), {speedup:.2f}×"
        )


def memory(options):
    folder, limit = options.output, int(options.limit * 2**30)
    files, size = files_for("large", options.width, folder)
    seconds = edgewise("import", *files, folder / "store", memory=limit)
    found = train(
        folder,
        "store",
        "--epochs",
        1,
        "--fanout",
        "5,5",
        "--inference-fanout",
        5,
        "--batch-size",
        512,
        memory=limit,
    )
    print(
        f"{size / 2**30:.2f} GiB of features, {size / limit:.1f} times the limit: "
        f"import {seconds:.0f} s, epoch {found['epochs'][0]['seconds']:.0f} s, "
        f"test accuracy {found['test']['accuracy']:.1%}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["ranks", "memory"])
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--limit", type=float, default=1.5, help="GiB of private memory")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    globals()[arguments.case](arguments)
