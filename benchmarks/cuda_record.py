"""`results.json`: what each step of a GPU run has found so far. See docs/gpu-run.md.

A step has a `setting`, the names of the cases that it has `planned`, and the `cases` that it has
tried. One process writes at a time.
"""

import json
import re
import sys
import traceback
from pathlib import Path

from saved import write_json

FILE = "results.json"
GRAPHS = Path("build/benchmarks/graphs")
# A case's `problem`. The first is written before a case runs, and so stays if its process dies.
RUNNING, FAILED, TO_RETRY = "running", "failed", "to retry"
_CUDA_ERROR = re.compile(r"CUDA (error|says|out of memory)|CU(BLAS|SPARSE|DNN)_STATUS")


def read_steps(folder):
    file = Path(folder, FILE)
    return json.loads(file.read_text()) if file.exists() else {}


def only_done(step):
    return {name: case for name, case in step["cases"].items() if "problem" not in case}


def failures(step):
    cases = step["cases"].items()
    return {name: case for name, case in cases if case.get("problem") == FAILED}


def remaining(step):
    """Those never tried come first, so that one that hangs cannot keep the others from running."""
    cases = step["cases"]
    again = [name for name, case in cases.items() if case.get("problem") in (RUNNING, TO_RETRY)]
    return [name for name in step["planned"] if name not in cases] + again


def is_complete(step):
    return bool(step["planned"]) and set(step["planned"]) <= set(only_done(step))


def needs_new_process(error):
    """After one of CUDA's errors, every later call may fail too."""
    return isinstance(error, ConnectionError) or bool(_CUDA_ERROR.search(str(error)))


class Record:
    def __init__(self, folder, name):
        self.folder, self.name = Path(folder), name
        self.reload()

    def reload(self):
        self.steps = read_steps(self.folder)
        self.step = self.steps.setdefault(self.name, {"setting": {}, "planned": [], "cases": {}})
        self.cases = self.step["cases"]

    @property
    def is_rehearsal(self):
        return self.step["setting"]["is_rehearsal"]

    def save(self):
        write_json(self.folder / FILE, self.steps)

    def begin(self, setting, only="", is_anew=False):
        """Keeps what was found in the same setting. Returns the keys that differ."""
        before = self.step["setting"]
        changed = [key for key in setting if before and before.get(key) != setting[key]]
        if changed or is_anew:
            self.cases.clear()
            self.step.update(planned=[], seconds=0)
        for name in failures(self.step):
            if re.search(only, name):
                self.cases[name] = {"problem": TO_RETRY}
        self.settle_running({"problem": TO_RETRY})
        self.step.update(setting=setting, only=only)
        self.save()
        return changed

    def plan(self, names):
        self.step["planned"] = list(names)
        for name in set(self.cases) - set(names):
            del self.cases[name]
        self.save()

    def due(self):
        return [name for name in remaining(self.step) if re.search(self.step["only"], name)]

    def put(self, name, case):
        self.cases.pop(name, None)  # The latest stands last.
        self.cases[name] = case
        self.save()

    def settle_running(self, case):
        """Says what became of the cases whose process has ended."""
        for name in [name for name, each in self.cases.items() if each.get("problem") == RUNNING]:
            self.put(name, dict(case))

    def run(self, cases):
        """Calls the function of each case that is due, and saves what it returns."""
        self.plan(cases)
        for name in self.due():
            print(f"== {name}", flush=True)
            self.put(name, {"problem": RUNNING})
            try:
                self.put(name, cases[name]())
            except Exception as error:
                traceback.print_exc()
                reason = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
                self.put(name, {"problem": FAILED, "reason": reason})
                if needs_new_process(error):
                    sys.exit(1)
