"""Times work of cuda_work.py under stock PyG and under Edgewise, in turns.

Each side has a process of its own, so that stock PyG pays for no hook.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

import cuda_sketches
import workloads
from cuda_record import GRAPHS
from program_report import SIDES, STOCK
from suites import OURS

_SAMPLE_SECONDS, _MOST_CALLS, _ROUNDS = 0.01, 40, 5


class Duel:
    """`route` is forced on Edgewise's side, unless it is None."""

    def __init__(self, is_rehearsal, route=None):
        self.is_rehearsal, self.route, self.processes = is_rehearsal, route, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.communicate()

    def _start(self, side):
        script = Path(__file__).with_name("cuda_side.py")
        command = [sys.executable, script, json.dumps([side, self.route, self.is_rehearsal])]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def _ask(self, sides, method, *arguments):
        for side in sides:
            print(json.dumps([method, arguments]), file=self.processes[side].stdin, flush=True)
        lines = {side: self.processes[side].stdout.readline() for side in sides}
        for side, line in lines.items():
            if not line:
                raise ConnectionError(f"{side} ended with status {self.processes[side].wait()}")
            if error := json.loads(line).get("error"):
                raise RuntimeError(error)
        return [json.loads(line)["value"] for line in lines.values()]

    def _seconds(self, side, calls):
        return self._ask([side], "seconds", calls)[0]

    def _samples(self):
        if self.is_rehearsal:
            return {side: [self._seconds(side, 1)] for side in SIDES}
        slower = max(self._seconds(side, 2) for side in SIDES)
        calls = min(math.ceil(_SAMPLE_SECONDS / slower), _MOST_CALLS)
        for side in SIDES:  # The allocator takes its memory now.
            self._seconds(side, calls)
        samples = {side: [] for side in SIDES}
        for number in range(_ROUNDS):
            for side in (OURS, STOCK) if number % 2 else (STOCK, OURS):
                samples[side].append(self._seconds(side, calls))
        return samples

    def measure(self, name, graph, width, is_new):
        """Checks Edgewise against stock PyG, and then times both."""
        self.processes = self.processes or {side: self._start(side) for side in SIDES}
        if not workloads.prepare(graph, GRAPHS):  # Both sides would write it at once.
            graph = f"like-{graph}"
            workloads.prepare(graph, GRAPHS)
        cuda_sketches.check(*self._ask(SIDES, "open", name, graph, width, is_new))
        samples = self._samples()
        return {"graph": graph, "calls": samples, "unfused": self._ask([OURS], "why_not_fused")[0]}
