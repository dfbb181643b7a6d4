"""Runs the programs of programs/ under stock PyG and under `edgewise run`. See docs/benchmarks.md.

Each is also an ordinary script, and is profiled as one:

    edgewise run --report benchmarks/programs/citation_gcn.py --epochs 20
    edgewise run -m cProfile -s tottime benchmarks/programs/citation_gcn.py
    python benchmarks/stock_pyg.py benchmarks/programs/citation_gcn.py
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import program_report
from processes import variables_for
from program_report import STOCK, SUITE
from saved import Results, digest_of_install
from suites import OURS

HERE = Path(__file__).resolve().parent
PROGRAMS = {file.stem: file for file in sorted((HERE / "programs").glob("*.py"))}
ROOT = Path("build/benchmarks")

STEP = re.compile(r"^(\w+) \d+: (\S+) s \(.*\), (\w+) (\S+)$", re.MULTILINE)
_REAL_DATA = re.compile(r"^data: (.+)$", re.MULTILINE)
_MISSING_PACKAGE = re.compile(
    r"(Import|ModuleNotFound)Error: .*(torch.(scatter|sparse|cluster)|pyg.lib|'dgl')"
)
_NO_METIS = "ModuleNotFoundError: No module named 'pymetis'"
_LIST_PACKAGES = """
from importlib.metadata import distributions
for name in "torch torch_geometric torch_scatter torch_sparse torch_cluster pyg_lib dgl".split():
    if found := next(iter(distributions(name=name)), None):
        print(name, found.version)
"""


def packages_of(python):
    listed = subprocess.check_output([python, "-c", _LIST_PACKAGES], text=True)
    return ", ".join(listed.splitlines())


def processor():
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return named[1] if named else os.uname().machine


def run_to_end(command, variables):
    """Its exit status, what it printed, its seconds and its peak resident bytes."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        started = time.perf_counter()
        variables = {**variables, "PYTHONUNBUFFERED": "1"}  # So that an error is the last line.
        with subprocess.Popen(command, env=variables, stdout=output, stderr=output) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - started
        output.seek(0)
        return process.returncode, output.read(), seconds, usage.ru_maxrss * 1024


def problem_of(status, printed, is_peer):
    """The sample of a process that gave no figures. Only a peer may lack one of PyG's packages."""
    last_line = printed.strip().rpartition("\n")[2]
    if last_line == _NO_METIS or (is_peer and _MISSING_PACKAGE.match(last_line)):
        return {"problem": "absent", "reason": last_line}
    print(printed[-4000:], file=sys.stderr)
    return {"problem": "failed", "reason": f"status {status}: {last_line}"}


def launchers(python, stock_python):
    return {STOCK: [stock_python, HERE / "stock_pyg.py"], OURS: [python, "-m", "edgewise", "run"]}


def measure(side, program, seed, options):
    launcher = launchers(options.python, options.extensions_python)[side]
    command = [*launcher, PROGRAMS[program], f"--seed={seed}"]
    command += [f"--epochs={options.epochs}"] if options.epochs else []
    return sample_of(command, variables_for(options.allocator, options.threads), side)


def sample_of(command, variables, side):
    """One process's figures, or else its `problem`."""
    status, printed, seconds, peak_bytes = run_to_end(command, variables)
    steps = STEP.findall(printed)
    if status or not steps:
        return problem_of(status, printed, is_peer=side == STOCK)
    *_, metric, value = steps[-1]
    return {
        "data": ", ".join(_REAL_DATA.findall(printed)) or "generated",
        "epochs": [float(step[1]) for step in steps if step[0] == "epoch"],
        "evaluations": [float(step[1]) for step in steps if step[0] == "evaluation"],
        "seconds": seconds,
        "peak_bytes": peak_bytes,
        "metric": metric,
        "value": float(value),
    }


def complete(options, results, machine):
    """Every program has its turn before any has another, so a run that is cut short covers all."""
    turns = itertools.product(range(options.rounds), range(options.seeds), options.programs)
    for number, seed, program in turns:
        case = {"program": program, "seed": seed}
        saved = results.find(SUITE, options.allocator, case)
        if saved and saved["passes"] > number:
            continue
        sides = (OURS, STOCK) if (number + seed) % 2 else (STOCK, OURS)
        measured = {side: {"samples": [measure(side, program, seed, options)]} for side in sides}
        results.add_pass(SUITE, options.allocator, machine, case, measured)
        print(f"{program}, seed {seed}: {program_report.one_line(measured)}", flush=True)


def count_option(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def command_option(text):
    if not shutil.which(text):
        raise argparse.ArgumentTypeError(f"{text} is not a command")
    return text


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--programs", nargs="*", choices=PROGRAMS, default=list(PROGRAMS), help="none: only report")
    add("--allocator", choices=["tuned", "default"], default="tuned")
    add("--seeds", type=count_option, default=1, help="how many, to compare the metrics")
    add(
        "--rounds",
        type=count_option,
        help="for each seed: two by default, or one if there are several",
    )
    add("--epochs", type=count_option, help="in place of each program's own few")
    add("--threads", type=count_option, default=len(os.sched_getaffinity(0)))
    add("--python", type=command_option, default=sys.executable, help="has the Edgewise to time")
    add("--extensions-python", type=command_option, help="has stock PyG; by default the same")
    add("--out", type=Path, help=f"a run to resume, or a new folder; by default one in {ROOT}")
    options = parser.parse_args()
    if not options.programs and not (options.out and any(options.out.glob(f"{SUITE}.*.json"))):
        parser.error("--out must name the saved run to report on")
    options.rounds = options.rounds or (2 if options.seeds == 1 else 1)
    options.extensions_python = options.extensions_python or options.python
    options.out = options.out or ROOT / f"{SUITE}-{time.strftime('%Y%m%d-%H%M%S')}"
    return options


def main():
    options = parse_options()
    if options.programs:
        packages = {
            STOCK: packages_of(options.extensions_python),
            OURS: packages_of(options.python),
        }
        machine = {"processor": processor(), "threads": options.threads, "packages": packages}
        setting = {
            **machine,
            "--epochs": options.epochs,
            "EDGEWISE_DATA": os.environ.get("EDGEWISE_DATA"),
            "build of Edgewise": digest_of_install(options.python),
        }
        results = Results(options.out, setting)
        print(f"Each case is saved as it ends. To resume, add --out {options.out}", flush=True)
        complete(options, results, machine)
    summary, has_failed = program_report.write(options.out)
    print(f"\n{summary}")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
