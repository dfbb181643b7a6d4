"""The device of a GPU run, its graphs and its clocks. A rehearsal has the tests' device instead."""

import time
from functools import cache

import torch
import workloads
from case import Topology
from cuda_record import GRAPHS

_MORE_THAN_L2_BYTES = 1 << 28
_MORE_THAN_CYCLES_PER_SECOND = 3e9


def set_up(is_rehearsal, has_edgewise=True):
    if not is_rehearsal:
        return torch.device("cuda", torch.cuda.current_device())
    import cuda_rehearsal

    return cuda_rehearsal.set_up(has_edgewise)


@cache
def graph_named(name):
    return Topology(name, workloads.prepare(name, GRAPHS)[0])


def _wait(device):
    if device.type == "cuda":
        torch.cuda.synchronize()


def call_seconds(run, calls, device):
    """What a loop pays for each call: the host's work or the device's, whichever is longer."""
    _wait(device)
    start = time.perf_counter()
    for _ in range(calls):
        run()
    _wait(device)
    return (time.perf_counter() - start) / calls


def device_seconds(run, calls, device):
    """The device's work alone, from a cold cache."""
    seconds = call_seconds(run, 1, device)
    if device.type != "cuda":
        return seconds
    spoiler = torch.empty(_MORE_THAN_L2_BYTES, dtype=torch.uint8, device=device)
    marks = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in marks:
        spoiler.zero_()
        # The host queues the whole call meanwhile, so that no gap between launches is timed.
        torch.cuda._sleep(int(min(seconds, 1e-3) * _MORE_THAN_CYCLES_PER_SECOND))
        start.record()
        run()
        end.record()
    _wait(device)
    return sum(start.elapsed_time(end) for start, end in marks) / calls / 1e3


def race(contenders, clock, device):
    """Each one's samples, taken in turns."""
    rounds, calls = (5, 10) if device.type == "cuda" else (1, 1)
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            samples[name].append(clock(run, calls, device))
    return samples


def relative_error(found, expected):
    """Infinite for another shape, or for a NaN."""
    if found.shape != expected.shape:
        return float("inf")
    if found.device.type != "cuda" or expected.device.type != "cuda":
        found, expected = found.cpu(), expected.cpu()
    error = (found.double() - expected.double()).norm() / expected.double().norm()
    return error.nan_to_num(float("inf")).item()
