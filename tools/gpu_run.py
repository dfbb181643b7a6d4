"""One step of a run on a GPU, with no network and within a time limit. See docs/gpu-run.md."""

import argparse
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "benchmarks"))

from gpu_steps import benchmarking, building, publishing, sanitizing, testing
from gpu_steps.folder import copy_earlier_results
from gpu_steps.running import ROOT, Run

MOST_MINUTES = 8


class Step(NamedTuple):
    work: Callable[[Run], str]  # It returns its table.
    minutes: float


STEPS = {
    "build": Step(building.build, 8),
    "correctness": Step(testing.check_correctness, 5),
    "sanitizers": Step(sanitizing.sanitize, 4),
    "tuner": Step(benchmarking.tune, 6),
    "kernels": Step(benchmarking.measure, 5),
    "layers": Step(benchmarking.measure, 4),
    "programs": Step(benchmarking.measure, 8),
}


def minutes_option(text):
    if not 0 < float(text) <= MOST_MINUTES:
        raise argparse.ArgumentTypeError(f"must be over 0, and at most {MOST_MINUTES}")
    return float(text)


def pattern_option(text):
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def new_path(text):
    return Path(text).resolve()


def existing_path(text):
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return new_path(text)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("step", choices=[*STEPS, "publish"])
    add("results", type=new_path, help="the folder of results; a step goes on from what it holds")
    add("--earlier", type=existing_path, help="results to start from, if that folder has none")
    add("--minutes", type=minutes_option, help="in place of the step's own limit")
    add("--only", type=pattern_option, default="", help="the cases that match this expression")
    add("--again", action="store_true", help="forgets what the step has saved")
    add("--wheels", type=existing_path, help="a folder with those of requirements-gpu.txt")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--wheel", type=existing_path, help="of Edgewise, in place of that among the results")
    source("--installed", action="store_true", help="takes the Edgewise that this Python has")
    add("--scratch", type=new_path, default=ROOT / "build/gpu", help="for builds and installs")
    add("--sanitizer", help="the program, if it is not compute-sanitizer on the path")
    add("--rehearse", action="store_true", help="with no GPU: under the emulator, at tiny sizes")
    return parser.parse_args()


def main():
    options = parse_options()
    if options.earlier:
        copy_earlier_results(options.earlier, options.results)
    if options.step == "publish":
        return publishing.publish(options.results)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that children end too
    step = STEPS[options.step]
    with Run(options, 60 * (options.minutes or step.minutes)) as run:
        table = step.work(run)
    return run.conclude(table)


if __name__ == "__main__":
    sys.exit(main())
