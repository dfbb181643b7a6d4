"""A script's options, device, training step, pictures and result."""

import argparse
import random
import sys
import time
from pathlib import Path

import torch

import edgewise as ew
from edgewise.dispatch.devices import set_up

# The same as running the script under `edgewise run`.
if "--stock" not in sys.argv:
    ew.install()

_IN_NOTEBOOK = "ipykernel" in sys.modules


class Lesson:
    """`epochs` is the length of a full run, and `quick_epochs` that of one with --quick."""

    def __init__(self, about, epochs=1, quick_epochs=1):
        parser = argparse.ArgumentParser(description=about)
        add = parser.add_argument
        add("--device", default="cpu", help="such as cuda, xla, hpu, mps or xpu")
        add("--epochs", type=int, help=f"(default: {epochs})")
        add("--seed", type=int, default=0)
        add("--quick", action="store_true", help="a brief run on generated data")
        add("--stock", action="store_true", help="leave PyG as it is, to compare times")
        add("--output", type=Path, default=Path("output"), help="for pictures, logs and data sets")
        options = parser.parse_args([] if _IN_NOTEBOOK else None)
        self.quick, self.output = options.quick, options.output
        self.epochs = options.epochs or (quick_epochs if self.quick else epochs)
        self._hardware = set_up(options.device)
        self.device, self.results = self._hardware.device, {}
        self.output.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(options.seed)
        random.seed(options.seed)  # PyG draws negative edges with it.
        self._start = time.perf_counter()

    def step(self, loss, optimizer):
        """Backward and an update, with the marks that a lazy device needs."""
        optimizer.zero_grad()
        self._hardware.train_step(loss, optimizer)

    def show(self, figure, name):
        """A notebook shows a pyplot figure by itself."""
        from matplotlib import pyplot

        if not _IN_NOTEBOOK:
            figure.savefig(self.output / f"{name}.png", dpi=40 if self.quick else 120)
            pyplot.close(figure)
            print(f"drew {self.output / name}.png")

    def report(self, name, value):
        self.results[name] = float(value)
        print(f"{name}: {self.results[name]:.4g}  ({time.perf_counter() - self._start:.1f} s)")
