"""The step `programs` of a GPU run: each of programs/, under stock PyG and `edgewise run`."""

import math
import os
import sys
from functools import partial

from cuda_record import Record
from processes import variables_for
from program_report import SIDES, STOCK
from suites import OURS
from whole_programs import HERE, PROGRAMS, launchers, sample_of


def command_for(side, program, is_rehearsal):
    launcher = launchers(sys.executable, sys.executable)[side]
    if not is_rehearsal:
        return [*launcher, PROGRAMS[program], "--device=cuda"]
    return [*launcher, HERE / "cuda_rehearsal.py", PROGRAMS[program], "--epochs=2"]


def measure(program, sides, is_rehearsal):
    variables = variables_for("tuned", len(os.sched_getaffinity(0)))
    samples = {
        side: sample_of(command_for(side, program, is_rehearsal), variables, side) for side in sides
    }
    for side, sample in samples.items():
        if sample.get("problem") == "failed":
            raise RuntimeError(f"{side}: {sample['reason']}")
    if not math.isfinite(samples[OURS].get("value", 0)):
        raise ValueError(f"Edgewise's {samples[OURS]['metric']} is {samples[OURS]['value']}")
    return {"program": program, "seed": 0, "results": {s: {"samples": [samples[s]]} for s in SIDES}}


def main():
    record = Record(sys.argv[1], "programs")
    orders = (STOCK, OURS), (OURS, STOCK)
    record.run(
        {
            program: partial(measure, program, orders[number % 2], record.is_rehearsal)
            for number, program in enumerate(PROGRAMS)
        }
    )


if __name__ == "__main__":
    main()
