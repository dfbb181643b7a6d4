"""The driver's side of worker.py: one process for each Python environment."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import NamedTuple

from suites import BASELINE, GENERAL, MESSAGES, OURS

TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "100000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_OWN_MODULES = "with_edgewise", "sampling_edgewise", "utilities_edgewise"
_PEER_MODULES = (
    *("with_torch", "with_pyg"),
    *("utilities_scientific", "utilities_pykdtree", "utilities_fpsample"),
)
# What may be timed beside Edgewise in the suites of messages, each in a process of its own.
SIDES = {"stock": "stock_messages", "undeferred": "undeferred", "general": "without_rules"}


class Environment(NamedTuple):
    python: str
    modules: tuple
    # If set, only Edgewise runs here, under this name.
    alone_as: str = ""


def environments_of(suite, options):
    # The stand-ins get a process of their own, since PyG takes other branches beside them.
    own = ("stand_in",) if suite == "standins" else _OWN_MODULES
    own = ("installed",) if suite in MESSAGES else own
    if options.against:
        return Environment(options.python, own, OURS), Environment(options.against, own, BASELINE)
    if suite in MESSAGES:
        usual = ["general" if MESSAGES[suite].reference == GENERAL else "stock"]
        sides = usual if options.sides is None else options.sides
        peers = [(options.python, (SIDES[side],)) for side in sides]
    elif suite == "standins":
        peers = [(options.extensions_python, ("real_packages",))]
    else:
        own += _PEER_MODULES
        extensions = "with_extensions", "sampling_pyg", "utilities_extensions"
        peers = [
            (options.extensions_python, extensions),
            (options.dgl_python, ("with_dgl", "sampling_dgl", "utilities_dgl")),
        ]
    return tuple(Environment(*each) for each in [(options.python, own), *peers])


def variables_for(allocator, threads):
    variables = {key: value for key, value in os.environ.items() if key not in TUNED_ALLOCATOR}
    variables.update(TUNED_ALLOCATOR if allocator == "tuned" else {})
    return {**variables, "OMP_NUM_THREADS": str(threads)}


class Worker:
    """A process that is stopped between requests: its idle threads would spin on the same cores."""

    def __init__(self, python, allocator, threads):
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**variables_for(allocator, threads), "DGLBACKEND": "pytorch"},
            text=True,
            # When its shell exits, the kernel hangs up a group that holds a stopped process.
            start_new_session=True,
        )

    def send(self, method, *arguments):
        self.request = f"{method}{arguments}"
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([method, arguments]), file=self.process.stdin, flush=True)

    def receive(self):
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"a worker ended with {self.process.wait()} at {self.request}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)

    def ask(self, method, *arguments):
        self.send(method, *arguments)
        return self.receive()

    def close(self):
        self.process.kill()
        self.process.communicate()


class Team:
    """The workers that are running now, and the `setting` that they found."""

    def __init__(self, threads, clock):
        self.threads, self.clock = threads, clock
        self.workers, self.purpose, self.setting, self.absent = [], None, {}, set()

    def ready(self, environments, allocator, lifetime):
        """The workers, which are started anew whenever an argument changes."""
        if self.purpose == (environments, allocator, lifetime):
            return self.workers
        self.close()
        for python, modules, alone_as in environments:
            self.workers.append(Worker(python, allocator, self.threads))
            self.workers[-1].send("load", modules, alone_as, self.threads, self.clock)
        found = [worker.receive() for worker in self.workers]
        for line in sorted({line for each in found for line in each["absent"]} - self.absent):
            self.absent.add(line)
            print(f"absent: {line}")
        self.setting = {"threads": self.threads, "environments": found}
        # Two installs are compared in processes that have done exactly the same.
        if not environments[0].alone_as:
            self.setting["bandwidth"] = self.workers[0].ask("bandwidth")
        self.purpose = environments, allocator, lifetime
        return self.workers

    def close(self):
        while self.workers:
            self.workers.pop().close()
        self.purpose = None
