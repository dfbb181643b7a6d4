"""A training step on the portable route, beside stock PyG on the same device.

Each contender runs in a process of its own, in turn. On a device that lives in the host's memory,
the peak is the growth of the process's resident set.
"""

import argparse
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
import workloads

import edgewise as ew
from edgewise.compat import import_pyg
from edgewise.dispatch import modes
from edgewise.dispatch.devices import set_up
from edgewise.dispatch.primitive import Primitive

STEPS, ROUNDS = 3, 2


def resident_bytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def measure(options):
    import_pyg()
    from torch_geometric.nn import GAT, GCN, GraphSAGE

    hardware = set_up(options.device)
    device = hardware.device
    if device.type == "cpu":  # Torch's own CPU ops stand for an eager device.
        modes._PLAIN_TYPES = ()
        Primitive._run_elsewhere = lambda self, values, is_eager: self.on_device()
    file, nodes, _ = workloads.prepare(options.graph, options.output / "graphs")
    torch.manual_seed(0)
    edges = torch.from_numpy(np.load(file)["edges"]).to(device)
    x, labels = torch.randn(nodes, 128).to(device), (torch.arange(nodes) % 40).to(device)
    kinds = {"gcn": GCN, "sage": GraphSAGE, "gat": partial(GAT, heads=8)}
    model = kinds[options.model](128, 64, 3, 40).to(device)
    if options.contender == "edgewise":
        ew.accelerate(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    before, seconds = resident_bytes("VmRSS"), []
    for _ in range(2 + STEPS):  # The first two compile.
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x, edges), labels)
        hardware.train_step(loss, optimizer)
        next(model.parameters()).cpu()
        seconds.append(time.perf_counter() - start)
    peak = resident_bytes("VmHWM") - before
    peak = torch.cuda.max_memory_allocated() if device.type == "cuda" else peak
    print(json.dumps({"seconds": seconds[2:], "peak": peak, "loss": loss.item()}))


def compare(options, model):
    results = {"pyg": [], "edgewise": []}
    for contender in list(results) * ROUNDS:
        command = [sys.executable, *sys.argv, "--contender", contender, "--model", model]
        results[contender].append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    np.testing.assert_allclose(*(runs[0]["loss"] for runs in results.values()), rtol=1e-3)
    cells = []
    for runs in results.values():
        seconds = [step for run in runs for step in run["seconds"]]
        peak = max(run["peak"] for run in runs) / 1e9
        cells.append(f"{median(seconds):.2f} s ±{np.ptp(seconds) / 2:.2f}, {peak:.2f} GB")
    print(f"| {options.device} | {model} | {' | '.join(cells)} |", flush=True)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--graph", default="small")
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    parser.add_argument("--model", choices=["gcn", "sage", "gat"])
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contender:
        return measure(options)
    workloads.prepare(options.graph, options.output / "graphs")
    print("| Device | Model | Stock PyG | Edgewise |\n| --- | --- | ---: | ---: |")
    models = [options.model] if options.model else ["gcn", "sage", "gat"]
    results = {model: compare(options, model) for model in models}
    return (options.output / f"devices-{options.device}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
