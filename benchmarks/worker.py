"""Runs contenders in one Python environment, answering the driver one JSON line at a time."""

import gc
import importlib
import json
import os
import signal
import sys
import time
import warnings
from contextlib import nullcontext
from statistics import mean

import torch
from batches import BatchCase
from case import Case, Topology
from footprint import LIBC, giving_memory_back, reset_peak, status_bytes
from suites import OURS, SUITES, WEIGHTED
from training import fingerprint
from utilities import UtilityCase
from weighted import WeightedCase

SAMPLE_SECONDS = 0.01
WARM_UP_STEPS = 3
LONG_STEP_SECONDS = 2
REWARMED_BELOW_SECONDS = 0.05
# These follow the first call on a new plan, and so bear the cost of whatever it builds later.
EARLY_CALLS = 9
PR_SET_PDEATHSIG = 1


def _kind_of(suite):
    if SUITES[suite].is_utility:
        return UtilityCase
    if SUITES[suite].samples:
        return BatchCase
    return WeightedCase if suite in WEIGHTED else Case


class Worker:
    def __init__(self):
        self.makers, self.runs, self.seconds = {}, {}, {}
        self.case = self.topology = self.threads = self.clock = None

    def _timed(self, run, calls=1):
        start = self.clock()
        for _ in range(calls):
            result = None  # Freed first, so that its memory can be reused.
            result = run()
        return (self.clock() - start) / calls, result

    def _timed_from_second_call(self, run):
        run.forget()
        run()
        return self._timed(run, EARLY_CALLS)[0]

    def load(self, modules, alone_as, threads, clock):
        self.threads, self.clock = threads, getattr(time, clock)
        torch.set_num_threads(threads)
        absent = []
        for module in modules:
            try:
                suites = importlib.import_module(f"contenders.{module}").CONTENDERS
            except (ImportError, OSError) as error:
                absent.append(f"{module}: {error}")
                continue
            for suite, makers in suites.items():
                offered = {alone_as: makers[OURS]} if alone_as else makers
                self.makers.setdefault(suite, {}).update(offered)
        loaded = ["torch", "edgewise", "torch_geometric", "torch_scatter", "torch_sparse"]
        loaded += ["torch_cluster", "pyg_lib", "dgl", "scipy", "pykdtree", "fpsample"]
        versions = {
            name: getattr(sys.modules[name], "__version__", "")
            for name in loaded
            if name in sys.modules
        }
        return {"absent": absent, "versions": versions}

    def open_case(self, suite, name, file, variant):
        self.runs, self.case = {}, None
        if suite not in self.makers:
            return []
        if "torch._dynamo" in sys.modules:
            torch._dynamo.reset()  # Past its limit of recompilations, it would run eagerly.
        if self.topology is None or self.topology.name != name:
            self.topology = Topology(name, file)
            gc.collect()
            LIBC.malloc_trim(0)
        elif suite in (
            "attention",
            "messages",
        ):  # Two peers' heaps together nearly fill the machine.
            LIBC.malloc_trim(0)
        elif SUITES[suite].samples:
            gc.collect()  # A loader, with its processes and formats, is part of a cycle.
            LIBC.malloc_trim(0)
        torch.set_num_threads(1 if variant == "serial" else self.threads)
        self.case = _kind_of(suite)(suite, self.topology, variant)
        return list(self.makers[suite])

    def first_call(self, name, measures_memory):
        """Builds the contender's formats, and checks its result."""
        run = self.makers[self.case.suite][name](self.case)
        if run is None:
            return None
        self.case.load_inputs()
        # Only models take further steps, which grow the heap again, before they are timed.
        is_exact = measures_memory and SUITES[self.case.suite].reference
        with giving_memory_back() if is_exact else nullcontext():
            if measures_memory:
                reset_peak()
            before = status_bytes("VmRSS")
            self.seconds[name], result = self._timed(run)
            peak_bytes = status_bytes("VmHWM") - before
        self.runs[name] = run
        answer = {"seconds": self.seconds[name]}
        if measures_memory:
            answer["peak_bytes"] = peak_bytes
        if SUITES[self.case.suite].reference:
            answer["fingerprint"] = fingerprint(result)
            del result
            # The first steps grow the heap and settle each library's plans.
            steps = 1 if self.seconds[name] > LONG_STEP_SECONDS else WARM_UP_STEPS
            self.seconds[name] = self._timed(run, steps)[0]
        elif self.case.suite != "standins":  # Those have no common form to check.
            try:
                self.case.check(result)
            except (AssertionError, IndexError) as error:
                answer["wrong"] = str(error)
        return answer

    def sample(self, name):
        run, seconds = self.runs[name], self.seconds[name]
        if seconds < REWARMED_BELOW_SECONDS:  # Others have had the caches and the cores since.
            seconds = self._timed(run, int(SAMPLE_SECONDS / seconds) + 2)[0]
        calls = int(SAMPLE_SECONDS / seconds) + 1
        if hasattr(run, "forget"):
            plans = range(calls // EARLY_CALLS + 1)
            self.seconds[name] = mean(self._timed_from_second_call(run) for _ in plans)
        else:
            self.seconds[name] = self._timed(run, calls)[0]
        return self.seconds[name]

    def list_calls(self, name, file):
        from package_calls import calls_on

        return list(calls_on(Topology(name, file)))

    def bandwidth(self):
        """Bytes per second, reading a gigabyte."""
        values = torch.ones(1 << 28)
        return values.nbytes / min(self._timed(values.sum)[0] for _ in range(5))


def main():
    # A stopped worker would not see its input end, and so would outlive a driver that is killed.
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    warnings.simplefilter("ignore")
    # Whatever a library prints goes to stderr, and leaves the answers alone.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=answers)


if __name__ == "__main__":
    main()
