"""What the large programs share. It imports neither PyG nor DGL, and the runner reads its lines."""

import argparse
import ctypes
import gc
import re
import time
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

_CHECKED_NODES = 20_000
_CHECKED_DEGREE = 5


class Dataset(NamedTuple):
    edge_index: torch.Tensor
    x: torch.Tensor
    y: torch.Tensor

    @property
    def classes(self):
        return int(self.y.max()) + 1

    def first_nodes(self, share):
        """A mask. Ids are shuffled, so these are nodes at random."""
        return torch.arange(len(self.y)) < share * len(self.y)

    def miniature(self):
        """So sparse that a batch can take every neighbour, and then all samplers agree."""
        nodes = min(len(self.y), _CHECKED_NODES)
        edge_index = self.edge_index[:, : nodes * _CHECKED_DEGREE] % nodes
        return Dataset(edge_index, self.x[:nodes], self.y[:nodes])


def start(**own_options):
    """The options, of which `own_options` gives further defaults, and the data."""
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="a folder that large_programs.py generated")
    for name, default in {"steps": 3, "seed": 0, **own_options}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    arrays = (np.load(options.data / f"{name}.npy") for name in Dataset._fields)
    return options, Dataset(*map(torch.from_numpy, arrays))


def endless(loader):
    """The batches of one epoch after another, so that a loader that works ahead can do so."""
    return chain.from_iterable(repeat(loader))


@torch.no_grad()
def set_weights(model, transposed=False):
    """The same in every library. A matrix is [outputs, inputs], unless it is `transposed`."""
    random = np.random.default_rng(0)
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.zero_()
        else:
            matrix = parameter.T if transposed else parameter
            values = random.standard_normal(matrix.shape) / matrix.shape[-1] ** 0.5
            matrix.copy_(torch.from_numpy(values))


def check(model, predict):
    """Prints the loss and the length of its gradient, without dropout, for the runner to compare.

    `predict()` returns scores and their labels.
    """
    model.eval()
    loss = F.cross_entropy(*predict())
    loss.backward()
    gradient = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    print(f"check: loss {loss.item():.7g}, gradient {gradient.double().norm().item():.7g}")


def train_step(model, optimizer, predict):
    model.train()
    optimizer.zero_grad()
    loss = F.cross_entropy(*predict())
    loss.backward()
    optimizer.step()
    return loss.item()


def _resident_bytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def time_steps(steps, **kinds):
    """Runs each kind of step `steps` times, one kind after another, and then prints the memory."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # The tuned allocator would keep what the set-up freed.
    set_up_peak, held = _resident_bytes("VmHWM"), _resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    for kind, step in kinds.items():
        for number in range(1, steps + 1):
            wall, cpu = time.perf_counter(), time.process_time()
            loss = step()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"{kind} {number}: {wall:.6f} s ({cpu:.6f} s of CPU), loss {loss:.4f}")
    peak = _resident_bytes("VmHWM")
    print(f"memory: {max(peak, set_up_peak)} bytes at most, {peak - held} more than before")


def check_sampled(dataset, model, make_loader, hops, predict):
    """Sets the weights, and checks one batch of `make_loader(dataset, seeds, fanouts, shuffle)`."""
    set_weights(model)
    miniature = dataset.miniature()
    loader = make_loader(miniature, miniature.first_nodes(0.05), [-1] * hops, False)
    check(model, lambda: predict(next(iter(loader))))


def fit_sampled(options, dataset, model, make_loader, fanouts, predict):
    """A step loads one batch, and trains on `predict(batch)`."""
    check_sampled(dataset, model, make_loader, len(fanouts), predict)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    batches = endless(make_loader(dataset, dataset.first_nodes(0.08), fanouts, True))
    time_steps(
        options.steps, batch=lambda: train_step(model, optimizer, lambda: predict(next(batches)))
    )


def fit_whole_graph(options, dataset, model, forward):
    """Steps with the loss on a tenth of the nodes, and then on all. `forward()` scores them all."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
    train_mask = dataset.first_nodes(0.1)

    def on_a_tenth():
        return forward()[train_mask], dataset.y[train_mask]

    check(model, on_a_tenth)
    time_steps(
        options.steps,
        tenth=lambda: train_step(model, optimizer, on_a_tenth),
        all=lambda: train_step(model, optimizer, lambda: (forward(), dataset.y)),
    )
