"""Runs the programs of programs/large/ beside stock PyG and DGL. See docs/benchmarks.md.

After a change to Edgewise, the same command with the same --out measures its sides again, and keeps
the peers'. Each program is also an ordinary script, once a run has generated its data:

    edgewise run --report benchmarks/programs/large/sage.py build/benchmarks/data/products-large
"""

import argparse
import itertools
import os
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

import large_data
import large_report
import workloads
from large_cases import CASES, PUBLISHED, SIDES
from large_report import SUITE
from processes import variables_for
from saved import Results, digest_of_install
from whole_programs import (
    HERE,
    ROOT,
    STEP,
    command_option,
    count_option,
    packages_of,
    problem_of,
    processor,
    run_to_end,
)

_CHECK = re.compile(r"^check: loss (\S+), gradient (\S+)$", re.MULTILINE)
_MEMORY = re.compile(r"^memory: (\d+) bytes at most, (-?\d+) more than before$", re.MULTILINE)
_SWITCHES = {side.without for side in SIDES.values()}


def _launchers(options):
    return {
        "pyg": [options.extensions_python, HERE / "stock_pyg.py"],
        "edgewise": [options.python, "-m", "edgewise", "run"],
        "dgl": [options.dgl_python],
    }


def measure(case, name, seed, options):
    """The figures of one process of the side with that name, or else its `problem`."""
    side, (program, steps) = SIDES[name], case.sides[name]
    command = [*_launchers(options)[side.library], HERE / "programs" / "large" / f"{program}.py"]
    command += [large_data.prepare(case.data, options.data, options.graph), f"--seed={seed}"]
    command += [f"--steps={options.steps or steps}", *case.arguments, *side.arguments]
    inherited = variables_for(options.allocator, options.threads)
    variables = {key: value for key, value in inherited.items() if key not in _SWITCHES}
    variables |= {"DGLBACKEND": "pytorch"} | ({side.without: "0"} if side.without else {})
    status, printed, seconds, _ = run_to_end(command, variables)
    check, memory = _CHECK.search(printed), _MEMORY.search(printed)
    if status or not (check and memory):
        return problem_of(status, printed, is_peer=side.library != "edgewise")
    times = defaultdict(list)
    for kind, taken, *_ in STEP.findall(printed):
        times[kind].append(float(taken))
    return {
        "steps": times,
        "check": list(map(float, check.groups())),
        "seconds": seconds,
        "peak_bytes": int(memory[1]),
        "added_bytes": int(memory[2]),
    }


def complete(options, results, machine, build):
    """The sides of a case run back to back, and in the opposite order in the next round."""
    for number, name in itertools.product(range(options.rounds), options.cases):
        offered = PUBLISHED.get(name, ()) if options.published else CASES[name].sides
        sides = [side for side in offered if side in options.sides]
        for side in reversed(sides) if number % 2 else sides:
            is_ours = SIDES[side].library == "edgewise"
            entry = {"case": name, "side": side, "build": build if is_ours else None}
            saved = results.find(SUITE, options.allocator, entry)
            if saved and saved["passes"] > number:
                continue
            sample = measure(CASES[name], side, number, options)
            results.add_pass(
                SUITE, options.allocator, machine, entry, {side: {"samples": [sample]}}
            )
            print(f"{name}, {side}: {large_report.one_line(sample)}", flush=True)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--cases", nargs="*", choices=CASES, default=list(CASES), help="none: only report")
    add("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    add("--published", action="store_true", help="only the cases and sides of the published run")
    add("--allocator", choices=["tuned", "default"], default="tuned")
    add("--rounds", type=count_option, default=1, help="processes for each side")
    add("--steps", type=count_option, help="in place of each side's own few")
    add("--graph", choices=workloads.GENERATED, help="in place of each case's own")
    add("--threads", type=count_option, default=len(os.sched_getaffinity(0)))
    add("--python", type=command_option, default=sys.executable, help="has the Edgewise to time")
    add("--extensions-python", type=command_option, help="has stock PyG; by default the same")
    add("--dgl-python", type=command_option, help="has DGL; by default the same")
    add("--data", type=Path, default=ROOT / "data", help="keeps the generated data, 2 GB")
    add("--out", type=Path, help=f"a run to resume, or a new folder; by default one in {ROOT}")
    options = parser.parse_args()
    if not options.cases and not (options.out and any(options.out.glob(f"{SUITE}.*.json"))):
        parser.error("--out must name the saved run to report on")
    if options.cases and not any(
        CASES[name].sides.keys() & options.sides for name in options.cases
    ):
        parser.error("none of those cases has any of those sides")
    options.extensions_python = options.extensions_python or options.python
    options.dgl_python = options.dgl_python or options.python
    options.out = options.out or ROOT / f"{SUITE}-{time.strftime('%Y%m%d-%H%M%S')}"
    return options


def main():
    options = parse_options()
    build = digest_of_install(options.python)
    if options.cases:
        packages = {name: packages_of(words[0]) for name, words in _launchers(options).items()}
        machine = {"processor": processor(), "threads": options.threads, "packages": packages}
        setting = {**machine, "--steps": options.steps, "--graph": options.graph}
        results = Results(options.out, setting)
        print(f"Each side is saved as it ends. To resume, add --out {options.out}", flush=True)
        complete(options, results, machine, build)
    summary, has_failed = large_report.write(options.out, build)
    print(f"\n{summary}")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
