"""Writes a run of publish.py into the manual: its pictures, and every table between two marks.

A table that the run lacks is taken out, so that the pages never mix two runs.
"""

import argparse
import ast
import json
import re
import sys
from pathlib import Path
from statistics import geometric_mean, median

import large_report
import message_report
import plots
import program_report
import report
import saved
from formats import markdown_table, milliseconds
from publish import PARTS, SUITES_OF
from suites import MESSAGES, SUITES
from whole_programs import HERE, PROGRAMS

PAGES = "benchmarks.md", "benchmark-cases.md"
ABSENT = "This was not measured in the published run.\n"
_BLOCK = re.compile(r"(<!-- figures: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
OWN, OUTSIDE = "the programs of this repository", "examples of PyG and OGB, and three models"


def _headline_row(label, speedups):
    worst, best = (pick(speedups, key=speedups.get) for pick in (min, max))
    return [
        label[0].upper() + label[1:],
        str(len(speedups)),
        *(f"{average(speedups.values()):.2f}×" for average in (median, geometric_mean)),
        *(f"{speedups[name]:.2f}× ({name})" for name in (worst, best)),
    ]


def _headline(groups):
    together = {name: speedup for group in groups.values() for name, speedup in group.items()}
    lines = {"**All**": together, **groups} if len(groups) > 1 else groups
    header = ["Programs", "Count", "Median", "Geometric mean", "Worst", "Best"]
    return markdown_table(header, [_headline_row(*line) for line in lines.items()])


def _outside_table(examples, speedups):
    rows = [
        [
            name + " *" * examples[name]["is_generated"],
            " / ".join(milliseconds(examples[name][side]) for side in ("stock", "edgewise")),
            f"{speedups[name]:.2f}×",
        ]
        for name in sorted(speedups, key=speedups.get, reverse=True)
    ]
    return markdown_table(["Example", "Epoch, ms", "Speed-up"], rows)


def _purpose(program):
    return ast.get_docstring(ast.parse(PROGRAMS[program].read_text())).splitlines()[0].rstrip(".")


def of_programs(runs, examples, docs):
    blocks, groups = {}, {}
    if examples:
        groups[OUTSIDE] = {
            name: each["stock"] / each["edgewise"] for name, each in examples.items()
        }
        blocks["examples"] = _outside_table(examples, groups[OUTSIDE])
    if run := runs.get((program_report.SUITE, "tuned")):
        groups[OWN] = program_report.speedups(run)
        blocks["programs"] = program_report.ranked_table(run, _purpose)
    if groups := {label: group for label, group in groups.items() if group}:
        blocks["headline"] = _headline(groups)
        plots.draw_programs(groups, docs / "programs.svg")
    return blocks


def of_messages(runs):
    found = {suite: runs[suite, "tuned"] for suite in MESSAGES if (suite, "tuned") in runs}
    blocks = {suite: message_report.table(run) for suite, run in found.items()}
    return blocks | ({"message-groups": message_report.summary(found.values())} if found else {})


def of_large(runs):
    run = runs.get((large_report.SUITE, "tuned"))
    return (
        dict(zip(("large", "large-processes"), large_report.tables(run), strict=True))
        if run
        else {}
    )


def _losses(runs):
    rows = []
    for name, suite in SUITES.items():
        cases = runs.get((name, "tuned"), {}).get("cases", [])
        lost = [
            f"{case['graph']}, {case['variant']}: {speedup:.2f}×"
            for case in cases
            if (speedup := report.speedup(case)) and speedup < 0.995
        ]
        rows += [[suite.title, f"{len(lost)} of {len(cases)}", "; ".join(lost)]] if lost else []
    return markdown_table(["Suite", "Lost", "Graph, width or model, and speed-up"], rows, texts=3)


def of_parts(runs, docs):
    runs = {key: run for key, run in runs.items() if key[0] in SUITES and key[0] not in MESSAGES}
    blocks = {}
    for part, suites in SUITES_OF.items():
        for name, chosen in [
            (part, set(suites.split()) - {"standins"}),
            ("standins", {"standins"}),
        ]:
            if lines := list(report.summarise({k: v for k, v in runs.items() if k[0] in chosen})):
                blocks[name] = report.summary_table(lines)
    if runs:
        blocks |= {"losses": _losses(runs), "cases": report.case_sections(runs)}
        lines = [(label, tuned) for label, tuned, _ in report.summarise(runs)]
        plots.draw_summary(lines, docs / "speedups.svg")
    return blocks


def of_machine(runs, ended):
    if not ended:
        return {}
    installed = {
        ", ".join(f"{name} {version}".strip() for name, version in versions.items()): None
        for run in runs.values()
        for versions in (each["versions"] for each in run.get("environments", ()))
        if "+edgewise" not in "".join(versions.values())  # Those are the stand-ins.
    }
    builds = {}
    for name, part in ended.items():
        builds.setdefault(part["build"], []).append(name)
    rows = [
        ["Machine", "; ".join({part["machine"]: None for part in ended.values()})],
        ["Length of the run", f"{sum(part['minutes'] for part in ended.values()):.0f} minutes"],
        *(["Versions in one process", each] for each in _widest(installed)),
    ]
    if len(builds) > 1:
        rows += [[f"Edgewise's build {build}", ", ".join(names)] for build, names in builds.items()]
    return {"machine": markdown_table(["This run", "Had"], rows, texts=2)}


def _widest(listings):
    """Those that no other one includes."""
    sets = {listing: set(listing.split(", ")) for listing in listings}
    return [each for each in sets if not any(sets[each] < other for other in sets.values())]


def fill(page, blocks):
    """Returns the names of the page's tables that `blocks` lacks."""
    text = page.read_text()
    page.write_text(_BLOCK.sub(lambda m: f"{m[1]}\n{blocks.get(m[2], ABSENT)}\n{m[3]}", text))
    return [name for _, name, _ in _BLOCK.findall(text) if name not in blocks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("run", type=Path, help="the folder that publish.py wrote")
    add("--examples", type=Path, help="JSON of {name: {stock, edgewise, is_generated}}, in seconds")
    add("--docs", type=Path, default=HERE.parent / "docs")
    options = parser.parse_args()
    runs = {key: run for name in PARTS for key, run in saved.load(options.run / name).items()}
    if not runs:
        sys.exit(f"{options.run} holds no published run")
    ended = saved.read_parts(options.run)
    examples = json.loads(options.examples.read_text()) if options.examples else {}
    blocks = {file.parent.name: file.read_text() for file in options.run.glob("*/printed.md")}
    blocks |= of_programs(runs, examples, options.docs) | of_large(runs)
    blocks |= of_parts(runs, options.docs) | of_messages(runs) | of_machine(runs, ended)
    absent = [name for page in PAGES for name in fill(options.docs / page, blocks)]
    print(blocks.get("headline", ""), end="")
    if absent:
        print(f"Not measured, and so taken out: {' '.join(absent)}")
    if unfinished := [name for name in PARTS if name not in ended]:
        print(f"Parts that did not run to their end: {' '.join(unfinished)}")


if __name__ == "__main__":
    main()
