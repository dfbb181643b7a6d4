"""A run's folder: `setting.json`, and `SUITE.ALLOCATOR.json` with every case that has ended."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

_FIND_PACKAGE = (
    "from importlib.util import find_spec;"
    "print(*find_spec('edgewise').submodule_search_locations, sep='\\n')"
)


def write_json(file, value):
    """Whole or not at all, whenever the run is killed."""
    unfinished = file.with_suffix(".part")
    unfinished.write_text(json.dumps(value))
    unfinished.replace(file)


def digest_of_install(python):
    """Changes with any source file or extension of the Edgewise that `python` imports."""
    found = subprocess.run([python, "-c", _FIND_PACKAGE], capture_output=True, text=True)
    if found.returncode:
        sys.exit(f"{python} has no Edgewise")
    digest = hashlib.sha256()
    for folder in found.stdout.splitlines():
        for file in sorted(Path(folder).rglob("*")):
            if file.suffix in (".py", ".so"):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def load(folder):
    """The saved suites, by name and allocator."""
    runs = [json.loads(file.read_text()) for file in sorted(folder.glob("*.*.json"))]
    return {(run["suite"], run["allocator"]): run for run in runs}


def read_parts(folder):
    """What publish.py recorded of each part that ran to its end."""
    file = folder / "parts.json"
    return json.loads(file.read_text()) if file.exists() else {}


def write_parts(folder, parts):
    write_json(folder / "parts.json", parts)


class Results:
    """Goes on from what the folder holds, if that was measured in the same `setting`."""

    def __init__(self, folder, setting):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.runs = folder, load(folder)
        file = folder / "setting.json"
        before = json.loads(file.read_text()) if file.exists() else {}
        changed = [key for key in setting if before.get(key) != setting[key]]
        if self.runs and changed:
            sys.exit(f"{folder} holds a run with another {', '.join(changed)}: give a new --out")
        write_json(file, setting)

    def find(self, suite, allocator, case):
        """The saved case, or None."""
        cases = self.runs.get((suite, allocator), {}).get("cases", [])
        return next((each for each in cases if case.items() <= each.items()), None)

    def add_pass(self, suite, allocator, setting, case, results):
        """Saves one more pass over a case, and returns the case with all of its samples."""
        new_run = {**setting, "suite": suite, "allocator": allocator, "cases": []}
        run = self.runs.setdefault((suite, allocator), new_run)
        if saved := self.find(suite, allocator, case):
            saved["passes"] += 1
            for name, result in results.items():
                saved["results"][name]["samples"] += result["samples"]
        else:
            saved = {**case, "passes": 1, "results": results}
            run["cases"].append(saved)
        write_json(self.folder / f"{suite}.{allocator}.json", run)
        return saved
