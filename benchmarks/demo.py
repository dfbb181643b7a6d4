"""`make demo`: one ordinary script, under `python` and then under `edgewise run`."""

import argparse
import os
import re
import sys
from pathlib import Path

from whole_programs import HERE, launchers, run_to_end

_RESULT = re.compile(r"^trained in (\S+) s, test accuracy (\S+)$", re.MULTILINE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = HERE.parent / "docs" / "sample" / "demo.py"
    parser.add_argument("script", type=Path, nargs="?", default=usual)
    script = os.path.relpath(parser.parse_args().script)
    print(f"Running {script} twice. It knows nothing of Edgewise.\n")
    print(f"{'':14}{'training':>10}{'whole process':>16}{'test accuracy':>16}", flush=True)
    times = []
    sides = launchers(sys.executable, sys.executable).values()
    for name, launcher in zip(("python", "edgewise run"), sides, strict=True):
        status, printed, seconds, _ = run_to_end([*launcher, script], os.environ)
        if status or not (found := _RESULT.search(printed)):
            sys.exit(f"{printed}\nUnder {name}, {script} gave no result.")
        times.append((float(found[1]), seconds))
        print(f"{name:14}{found[1]:>8} s{seconds:14.1f} s{found[2]:>16}", flush=True)
    training, process = (stock / ours for stock, ours in zip(*times, strict=True))
    print(f"\nTraining ran at {training:.1f} times the speed, and the process at {process:.1f}.")
    print("Part of that is fewer page faults, from the memory pool of `edgewise run`.")
    print("The two draw different numbers for dropout, so their accuracies may differ a little.")


if __name__ == "__main__":
    main()
