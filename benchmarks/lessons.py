"""Runs every tutorial and example in full, and prints its results and times."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from processes import TUNED_ALLOCATOR

ROOT = Path(__file__).parents[1]
SCRIPTS = [
    path for folder in ("tutorials", "examples") for path in sorted((ROOT / folder).glob("*.py"))
]
RESULT = re.compile(r"^(.+): (\S+)  \(([\d.]+) s\)$", re.MULTILINE)


def measure(script, python, flags, options):
    command = [python, script, "--output", options.out / "lessons", *flags]
    environment = os.environ | TUNED_ALLOCATOR
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=options.timeout
        )
    except subprocess.TimeoutExpired:
        return {"failure": f"over {options.timeout} s"}
    if done.returncode != 0:
        return {"failure": done.stderr.strip().rpartition("\n")[2][:200]}
    found = RESULT.findall(done.stdout)
    return {
        "results": {name: float(value) for name, value, _ in found},
        "seconds": float(found[-1][2]),
    }


def cell(run, with_names):
    if "failure" in run:
        return f"{run['failure']} |"
    shown = (f"{name} " * with_names + f"{value:.3g}" for name, value in run["results"].items())
    return f"{'; '.join(shown)} | {run['seconds']:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--extensions-python", default=sys.executable, help="has PyG's extensions and Edgewise")
    add("--xla-python", default=sys.executable, help="has torch_xla and Edgewise")
    add("--contenders", nargs="*", default=["edgewise", "stock", "xla"])
    add("--match", default="", help="a pattern for the scripts' paths")
    add("--timeout", type=int, default=600)
    add("--out", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    contenders = {
        "edgewise": (options.extensions_python, []),
        "stock": (options.extensions_python, ["--stock"]),
        "xla": (options.xla_python, ["--device", "xla"]),
    }
    for script in (path for path in SCRIPTS if re.search(options.match, str(path))):
        file = options.out / f"{script.parent.name}-{script.stem}.json"
        runs = json.loads(file.read_text()) if file.exists() else {}
        runs |= {name: measure(script, *contenders[name], options) for name in options.contenders}
        file.write_text(json.dumps(runs))
        cells = (cell(runs[name], name == "edgewise") for name in contenders if name in runs)
        print(f"| {script.parent.name}/{script.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
