"""The step `correctness`: the op suite and the CUDA kernels' tests, on the device."""

import os
import sys
from collections import Counter
from importlib.util import find_spec

from formats import markdown_table

from gpu_steps.installing import begin_with_edgewise
from gpu_steps.running import ROOT, put_on_python_path

ON_CUDA, ON_DEVICE = (f"tests/python/dispatch/on_{name}.py" for name in ("cuda", "device"))
PYTEST = sys.executable, "-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider"
_MOST_PROCESSES = 4


def variables_for_tests(run):
    return {
        "TEST_DEVICE": "emulated" if run.options.rehearse else "cuda",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "OMP_WAIT_POLICY": "passive",
    }


def run_tests(run, *files):
    put_on_python_path(ROOT / "tools", ROOT / "benchmarks")
    command = [*PYTEST, "-p", "gpu_steps.recording", f"--results={run.results}", *files]
    processes = min(len(os.sched_getaffinity(0)) // 4, _MOST_PROCESSES)
    if processes > 1 and find_spec("xdist"):
        command += ["-p", "xdist.plugin", f"--numprocesses={processes}", "--max-worker-restart=0"]
    run.work_through(command, **variables_for_tests(run))


def summary(step):
    outcomes = {}
    for name in step["planned"]:
        case = step["cases"].get(name, {})
        outcome = case.get("outcome") or ("failed" if "reason" in case else "not run")
        outcomes.setdefault(name.partition("::")[0], Counter())[outcome] += 1
    kinds = "passed", "skipped", "failed", "not run"
    rows = [[file, *(str(counts[kind]) for kind in kinds)] for file, counts in outcomes.items()]
    return markdown_table(["Tests", *map(str.capitalize, kinds)], rows)


def check_correctness(run):
    begin_with_edgewise(run)
    run_tests(run, ON_CUDA, ON_DEVICE)
    return summary(run.record.step)
