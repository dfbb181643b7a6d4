"""Turns what whole_programs.py saved into Markdown. A *sample* is the record of one process."""

from collections import defaultdict
from statistics import fmean, geometric_mean, median, quantiles, stdev

import saved
from formats import markdown_table, megabytes, milliseconds
from suites import OURS

SUITE = "programs"
STOCK = "stock PyG"
SIDES = STOCK, OURS
# It shows what Edgewise costs other code, and so stays out of the averages.
WITHOUT_GRAPHS = "image_cnn"


def _warm(samples, steps="epochs"):
    """A process's first epoch plans and allocates, and has a column of its own."""
    return [each for sample in samples for each in sample[steps][1:] or sample[steps]]


def median_and_spread(times):
    if len(times) == 1:
        return milliseconds(times[0])
    lower, middle, upper = quantiles(times, method="inclusive")
    return f"{milliseconds(middle)} ±{(upper - lower) / 2 / middle:.0%}"


def _epoch(samples):
    return median_and_spread(_warm(samples))


def _first_epoch(samples):
    return milliseconds(median(sample["epochs"][0] for sample in samples))


def _evaluation(samples):
    return milliseconds(median(_warm(samples, "evaluations")))


def _process(samples):
    return f"{median(sample['seconds'] for sample in samples):.1f}"


def _peak(samples):
    return megabytes(max(sample["peak_bytes"] for sample in samples))


def _metric(samples):
    """Rounds repeat a seed, so they must not narrow the spread over seeds."""
    seeds = {sample["seed"] for sample in samples}
    values = [fmean(each["value"] for each in samples if each["seed"] == seed) for seed in seeds]
    return f"{fmean(values):.3f}" + (f" ±{stdev(values):.3f}" if len(values) > 1 else "")


_PAIRED_COLUMNS = {
    "First epoch, ms": _first_epoch,
    "Evaluation, ms": _evaluation,
    "Process, s": _process,
    "Peak MB": _peak,
}


def first_problem(samples):
    """The sample that has one. A failure is not hidden by the rounds that passed."""
    return next((sample for sample in samples if "problem" in sample), None)


def _cell(describe, samples):
    return problem["problem"] if (problem := first_problem(samples)) else describe(samples)


def _speedup(sides):
    if any(map(first_problem, sides.values())):
        return None
    return median(_warm(sides[STOCK])) / median(_warm(sides[OURS]))


def one_line(results):
    sides = {side: results[side]["samples"] for side in SIDES}
    times = ", ".join(f"{side} {_cell(_epoch, samples)}" for side, samples in sides.items())
    return f"{speedup:.2f}x; {times}" if (speedup := _speedup(sides)) else times


def _by_program(run):
    programs = defaultdict(lambda: {side: [] for side in SIDES})
    for case in run["cases"]:
        for side, samples in programs[case["program"]].items():
            samples += [{**each, "seed": case["seed"]} for each in case["results"][side]["samples"]]
    return programs


def _pair(describe, sides):
    return " / ".join(_cell(describe, samples) for samples in sides.values())


def _any_that_ran(sides):
    return next((each for each in sides[OURS] + sides[STOCK] if "problem" not in each), {})


def _results(sides, columns):
    return [
        f"{speedup:.2f}×" if (speedup := _speedup(sides)) else "",
        *(_pair(describe, sides) for describe in columns),
        f"{_any_that_ran(sides).get('metric', '')} {_pair(_metric, sides)}",
    ]


def _row(program, sides):
    return [
        f"`{program}`",
        _any_that_ran(sides).get("data", ""),
        *(_cell(_epoch, samples) for samples in sides.values()),
        *_results(sides, _PAIRED_COLUMNS.values()),
    ]


def ranked_table(run, purpose_of):
    """The manual's: the greatest gain first, and a * for generated data."""
    columns = {name: each for name, each in _PAIRED_COLUMNS.items() if each is not _evaluation}
    ranked = sorted(_by_program(run).items(), key=lambda each: -(_speedup(each[1]) or 0))
    rows = [
        [
            f"`{program}`",
            purpose_of(program) + " *" * (_any_that_ran(sides).get("data") == "generated"),
            _pair(_epoch, sides),
            *_results(sides, columns.values()),
        ]
        for program, sides in ranked
    ]
    header = ["Program", "What it trains", "Epoch, ms", "Speed-up", *columns, "Final metric"]
    return markdown_table(header, rows, texts=2)


def speedups(run, left_out=(WITHOUT_GRAPHS,)):
    """Of the programs that ran on both sides."""
    found = {name: _speedup(sides) for name, sides in _by_program(run).items()}
    return {name: each for name, each in found.items() if each and name not in left_out}


def _averages(speedups):
    if not speedups:
        return "No graph program ran on both sides."
    worst, values = min(speedups, key=speedups.get), speedups.values()
    return (
        f"Over the graph programs ({len(values)}), the median is {median(values):.2f}×, the "
        f"geometric mean {geometric_mean(values):.2f}×, and the worst {speedups[worst]:.2f}× "
        f"(`{worst}`)."
    )


def table_of(run):
    header = ["Program", "Data", *(f"Epoch of {side}, ms" for side in SIDES), "Speed-up"]
    header += [*_PAIRED_COLUMNS, "Final metric"]
    return markdown_table(header, [_row(*each) for each in _by_program(run).items()])


def _section(run):
    programs = _by_program(run)
    notes = [
        _averages(speedups(run)),
        f"A pair of figures is {STOCK} / {OURS}. An epoch's ± is half its interquartile range, "
        "and a metric's is the standard deviation over seeds.",
        f"Processor: {run['processor']}. Threads: {run['threads']}.",
        *(f"Installed for {side}: {run['packages'][side]}." for side in SIDES),
    ]
    notes += [
        f"`{program}`, {side}, {problem['problem']}: {problem['reason']}"
        for program, sides in programs.items()
        for side, samples in sides.items()
        if (problem := first_problem(samples))
    ]
    listed = "".join(f"- {note}\n" for note in notes)
    return f"## Under the {run['allocator']} allocator\n\n{table_of(run)}\n{listed}"


def write(folder):
    """Writes programs.md. Returns its text, and whether any process failed."""
    runs = [run for run in saved.load(folder).values() if run["suite"] == SUITE]
    summary = "\n".join(map(_section, runs))
    (folder / f"{SUITE}.md").write_text(summary)
    sides = [side for run in runs for each in _by_program(run).values() for side in each.values()]
    return summary, any(sample.get("problem") == "failed" for side in sides for sample in side)
