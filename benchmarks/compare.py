"""Compares Edgewise's times in two saved runs, or in one that was made with --against.

Fails if a case is slower by more than the tolerance, or is missing from the later run.
"""

import argparse
import sys
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median, quantiles

import saved
from suites import BASELINE, OURS

TOLERANCE = 0.1


def paired_ratios(case):
    """Samples of one round were taken moments apart, so the machine's drift cancels in each."""
    before, after = (case["results"][name]["samples"] for name in (BASELINE, OURS))
    return [new / old for old, new in zip(before, after, strict=True)]


def _cases(folder, contender):
    cases = {
        f"{suite}, {allocator}: {case['graph']}, {case['variant']}": case
        for (suite, allocator), run in saved.load(folder).items()
        for case in run["cases"]
        if contender in case["results"]
    }
    return cases or sys.exit(f"{folder} holds no times of {contender}")


def _line(name, before, after, ratios):
    low, _, high = quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    times = (f"{median(samples) * 1e3:.4g}" for samples in (before, after))
    change = f"{median(ratios) - 1:+.1%} | {low - 1:+.0%} to {high - 1:+.0%}"
    return f"| {name} | {' | '.join(times)} | {change} | {len(after)} |"


def compare(before_folder, after_folder=None, tolerance=TOLERANCE):
    """Prints every case, the most slowed last, and returns whether all are within the tolerance."""
    former = OURS if after_folder else BASELINE
    before, after = _cases(before_folder, former), _cases(after_folder or before_folder, OURS)
    changes, lines = {}, {}
    for name in (name for name in before if name in after):
        samples = (
            before[name]["results"][former]["samples"],
            after[name]["results"][OURS]["samples"],
        )
        if after_folder:
            ratios = [new / old for old, new in product(*samples)]
        else:
            ratios = paired_ratios(after[name])
        changes[name], lines[name] = median(ratios), _line(name, *samples, ratios)
    if not changes:
        sys.exit("The two runs have no case in common")
    print("| Case | Before, ms | After, ms | Change in time | Quartiles | Samples |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    print(*(lines[name] for name in sorted(changes, key=changes.get)), "", sep="\n")
    slower = [name for name, change in changes.items() if change > 1 + tolerance]
    missing = [name for name in before if name not in after]
    for verdict, names in ("slower", slower), ("missing from the later run", missing):
        for name in names:
            print(f"{verdict}: {name}")
    print(
        f"{len(slower)} of {len(changes)} cases are over {tolerance:.0%} slower. "
        f"The geometric mean of the change is {geometric_mean(changes.values()) - 1:+.1%}."
    )
    return not slower and not missing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path, nargs="?")
    parser.add_argument("--tolerance", type=float, default=TOLERANCE, help="0.1 stands for 10%%")
    options = parser.parse_args()
    sys.exit(not compare(options.before, options.after, options.tolerance))


if __name__ == "__main__":
    main()
