"""Turns saved results into the Markdown to publish. It needs neither torch nor a GPU."""

import sys

import cuda_report
from cuda_record import failures, only_done, read_steps, remaining

from gpu_steps import benchmarking, folder, sanitizing, testing

_TABLES = {**benchmarking.TABLES, "correctness": testing.summary, "sanitizers": sanitizing.summary}


def _section(name, step):
    setting = step["setting"]
    notes = [f"On {setting['card']}, with {setting['versions']}; build {setting['code']}."]
    if step.get("is_stale"):
        notes.append("The kernels were built from older sources than the checkout's.")
    notes += [f"**{each} failed**: {case['reason']}" for each, case in failures(step).items()]
    if left := remaining(step):
        notes.append(f"{len(left)} of its {len(step['planned'])} cases have not run.")
    return f"## {name.capitalize()}\n\n{_TABLES[name](step).strip()}\n\n" + "\n".join(notes) + "\n"


def publish(results):
    if any(folder.is_rehearsed(results)):
        sys.exit(f"{results} holds a rehearsal, whose figures say nothing of a GPU")
    steps = read_steps(results)
    timed = [
        steps[name] for name in benchmarking.TABLES if name in steps and only_done(steps[name])
    ]
    if not timed:
        sys.exit(f"{results} holds no figures")
    cards = " and ".join(sorted({step["setting"]["card"] for step in timed}))
    sections = [f"## Targets, on {cards}\n\n{cuda_report.targets(steps)}"]
    sections += [_section(name, steps[name]) for name in _TABLES if name in steps]
    (results / folder.TABLES).write_text("\n".join(sections))
    print(f"Wrote {results / folder.TABLES}\n\n{sections[0]}")
