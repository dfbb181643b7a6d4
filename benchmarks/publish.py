"""The published run, from which manual.py writes the manual's figures. See docs/benchmarks.md."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from processes import variables_for
from saved import digest_of_install, read_parts, write_parts
from whole_programs import HERE, ROOT, command_option, processor


class Part(NamedTuple):
    # A script of this folder, and its arguments. Names in braces are filled in.
    command: str
    minutes: float
    # If set, the script prints a table, and saves nothing itself.
    is_printed: bool = False
    allocator: str = "tuned"


_RUN = "--python {python} --out {out}"
_SIZED = f"run.py {_RUN} --dgl-python {{dgl}} --extensions-python {{python}} --inputs {{graphs}}"
SUITES_OF = {
    "messages": "messages edge-networks",
    "tiny-messages": "tiny-messages",
    "steps": "train attention layers",
    "kernels": "spmm-sum spmm-cold weighted weighted-new weighted-bare weighted-bare-new spmm-max "
    "spmm-backward scatter-sum scatter-max segment-sum softmax-sorted softmax-unsorted",
    "loaders": "sample loader minibatch",
    "utilities": "neighbors features fps walks sparse matmul standins",
}


def _suites(name, minutes, rounds=3):
    options = f"--size published --min-rounds {rounds} --suites {SUITES_OF[name]}"
    return {name: Part(f"{_SIZED} {options}", minutes)}


# In order of importance, with the minutes that each takes on two cores.
PARTS = {
    "programs": Part(f"whole_programs.py {_RUN} --rounds 1", 4.5),
    **_suites("messages", 6, rounds=2),
    **_suites("tiny-messages", 1.3),
    "large": Part(f"large_programs.py {_RUN} --dgl-python {{dgl}} --data {{data}} --published", 8),
    **_suites("steps", 1.7),
    **_suites("kernels", 2.5),
    **_suites("loaders", 1),
    **_suites("utilities", 1.2),
    "pipeline": Part("pipeline.py --graphs slashdot --out {inputs}", 0.3, is_printed=True),
    "reordering": Part(
        "reordering.py --graphs communities facebook gowalla --out {inputs}", 0.3, is_printed=True
    ),
    "importing": Part(
        "importing.py --edges 10000000 --nodes 700000 --rounds 3 --out {inputs}",
        0.3,
        is_printed=True,
    ),
    "pool": Part("tensor_pool.py --short", 0.7, is_printed=True, allocator="default"),
    "devices": Part("devices.py --graph mini --model gat --output {inputs}", 0.5, is_printed=True),
}


def measure(name, options):
    """Whether it ran to its end."""
    part, out, inputs = PARTS[name], options.out / name, options.inputs
    script, *words = part.command.split()
    names = {"python": options.python, "dgl": options.dgl_python, "out": out, "inputs": inputs}
    names |= {"graphs": inputs / "graphs", "data": inputs / "data"}
    # The drivers start their own workers, and need only what draws the plots.
    python = options.python if part.is_printed else sys.executable
    command = [python, HERE / script, *(word.format(**names) for word in words)]
    if not part.is_printed:
        return subprocess.run(command).returncode == 0
    variables = variables_for(part.allocator, len(os.sched_getaffinity(0)))
    done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="")
    if done.returncode == 0:
        out.mkdir(exist_ok=True)
        (out / "printed.md").write_text(done.stdout)
    return done.returncode == 0


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, help="only those")
    add("--again", nargs="+", choices=PARTS, default=[], help="only those, from their start")
    add("--python", type=command_option, default=sys.executable, help="has Edgewise and its peers")
    add("--dgl-python", type=command_option, help="has DGL; by default the same")
    add("--out", type=Path, default=ROOT / "published", help="goes on from what it holds")
    add("--inputs", type=Path, default=ROOT, help="keeps the graphs and data between runs, 4 GB")
    options = parser.parse_args()
    options.dgl_python = options.dgl_python or options.python
    return options


def main():
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    ended = {
        name: part for name, part in read_parts(options.out).items() if name not in options.again
    }
    write_parts(options.out, ended)
    for name in options.again:
        shutil.rmtree(options.out / name, ignore_errors=True)
    named = [*(options.parts or ()), *options.again] or PARTS
    due, failed = [name for name in PARTS if name in named and name not in ended], []
    for number, name in enumerate(due):
        left = sum(PARTS[each].minutes for each in due[number:])
        print(f"\n== {name}; about {left:.0f} minutes are left", flush=True)
        build, started = digest_of_install(options.python), time.monotonic()
        if measure(name, options):
            minutes = (time.monotonic() - started) / 60
            machine = f"{processor()}, {len(os.sched_getaffinity(0))} threads"
            ended[name] = {"minutes": minutes, "build": build, "machine": machine}
            write_parts(options.out, ended)
        else:
            failed.append(name)
    if failed:
        sys.exit(
            f"Failed: {' '.join(failed)}. Repeat the command to go on, or name them in --again."
        )
    print(f"\nTo write the manual's figures: python benchmarks/manual.py {options.out}")


if __name__ == "__main__":
    main()
