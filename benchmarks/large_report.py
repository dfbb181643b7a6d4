"""Turns what large_programs.py saved into Markdown. A *sample* is the record of one process."""

from math import isclose
from statistics import median, quantiles

import saved
from formats import markdown_table, milliseconds
from large_cases import CASES, SIDES
from program_report import first_problem, median_and_spread

SUITE = "large"
_TOLERANCE = 1e-3


def _warm(samples, kinds):
    """The first third of a process's steps plan, and grow the heap. Several kinds are summed."""
    times = []
    for sample in samples:
        steps = list(map(sum, zip(*(sample["steps"][kind] for kind in kinds), strict=True)))
        times += steps[len(steps) // 3 :]
    return times


def _quartiles(times):
    return quantiles(times, method="inclusive") if len(times) > 1 else times * 3


def _agree(sample, reference):
    pairs = zip(sample["check"], reference["check"], strict=True)
    return all(isclose(*pair, rel_tol=_TOLERANCE) for pair in pairs)


def _checked(sides):
    """Marks each sample that computes something else than stock PyG, or failing that DGL."""
    in_order = sorted(sides, key=lambda side: ("pyg", "dgl", "edgewise").index(SIDES[side].library))
    ran = [(side, each) for side in in_order for each in sides[side] if "problem" not in each]

    def checked(sample):
        if "problem" in sample or _agree(sample, ran[0][1]):
            return sample
        reason = "the loss and gradient are {check}, ".format(**sample)
        reason += f"against {ran[0][1]['check']} for {SIDES[ran[0][0]].title}"
        return {"problem": "wrong", "reason": reason}

    return {side: list(map(checked, samples)) for side, samples in sides.items()}


def _chosen_entries(run, build):
    """For each case and side, what this build of Edgewise gave, or else the last build to run."""
    entries = sorted(run["cases"], key=lambda entry: entry["build"] == build)
    return {(entry["case"], entry["side"]): entry for entry in entries}


def _by_case(entries):
    cases = {
        name: {
            side: entries[name, side]["results"][side]["samples"]
            for side in case.sides
            if (name, side) in entries
        }
        for name, case in CASES.items()
    }
    return {name: _checked(sides) for name, sides in cases.items() if sides}


def _why_missing(sides, side):
    if side not in sides:
        return "not run"
    return (first_problem(sides[side]) or {}).get("problem")


def _verdict(target, is_met):
    return f"{target}, {'met' if is_met else '**missed**'}"


def _ratio_row(case, ratio, sides):
    times = {
        side: _warm(sides[side], ratio.kinds)
        for side in (ratio.ours, *ratio.peers)
        if not _why_missing(sides, side)
    }
    peers = [side for side in ratio.peers if side in times]
    peer = min(peers, key=lambda side: median(times[side]), default=ratio.peers[0])
    row = [case.title, ratio.work]
    for side in ratio.ours, peer:
        row += [SIDES[side].title, _why_missing(sides, side) or median_and_spread(times[side])]
    target = f"{ratio.target:g}×" if ratio.target else ""
    if not (peers and ratio.ours in times):
        return [*row, "", "", target]
    theirs, ours = _quartiles(times[peer]), _quartiles(times[ratio.ours])
    lower, middle, upper = (each / own for each, own in zip(theirs, ours[::-1], strict=True))
    verdict = target and _verdict(target, middle >= ratio.target)
    has_spread = min(len(times[peer]), len(times[ratio.ours])) > 1
    return [*row, f"{middle:.2f}×", f"{lower:.2f} to {upper:.2f}" if has_spread else "", verdict]


def _memory_cell(sides, side, field, target):
    def peak(side):
        return max(sample[field] for sample in sides[side])

    text = f"{peak(side) / 1e6:,.0f}"
    if side == "stock" or _why_missing(sides, "stock") or not peak("stock"):
        return text
    share = peak(side) / peak("stock")
    verdict = f"; target {_verdict(f'{target:.0%}', share <= target)}" if target else ""
    return f"{text} ({share:.0%}{verdict})"


def _process_row(case, sides, side):
    target = case.memory_target if side == "edgewise" else None
    return [
        case.title,
        SIDES[side].title,
        milliseconds(median(next(iter(each["steps"].values()))[0] for each in sides[side])),
        f"{median(each['seconds'] for each in sides[side]):.0f}",
        *(_memory_cell(sides, side, field, target) for field in ("peak_bytes", "added_bytes")),
    ]


def one_line(sample):
    if "problem" in sample:
        return "{problem}: {reason}".format(**sample)
    times = (f"{kind} {median_and_spread(_warm([sample], [kind]))}" for kind in sample["steps"])
    return f"{', '.join(times)} ms"


def _every_side(cases):
    return [(name, sides, side) for name, sides in cases.items() for side in sides]


def _tables(cases, is_shown):
    ratios = markdown_table(
        ["Case", "Step", "Side", "ms", "Against", "ms", "Speed-up", "Spread", "Target"],
        [
            _ratio_row(CASES[name], ratio, sides)
            for name, sides in cases.items()
            for ratio in CASES[name].ratios
            if ratio.ours in sides and is_shown(ratio, sides)
        ],
        texts=3,
    )
    processes = markdown_table(
        ["Case", "Side", "First step, ms", "Process, s", "Peak MB", "Added by the steps, MB"],
        [
            _process_row(CASES[name], sides, side)
            for name, sides, side in _every_side(cases)
            if not _why_missing(sides, side)
        ],
        texts=2,
    )
    return ratios, processes


def tables(run):
    """The manual's: the ratios against peers that were run, and the processes."""
    cases = _by_case(_chosen_entries(run, build=None))
    return _tables(cases, lambda ratio, sides: sides.keys() & ratio.peers)


def _section(run, build):
    """Its text, and whether any side failed or was wrong."""
    entries = _chosen_entries(run, build)
    cases = _by_case(entries)
    ratios, processes = _tables(cases, lambda ratio, sides: True)
    every_side = _every_side(cases)
    problems = [(name, side, first_problem(sides[side])) for name, sides, side in every_side]
    problems = [each for each in problems if each[-1]]
    notes = [
        "A time is the median step, ± half the interquartile range. A spread sets the quartiles "
        "of one side against those of the other. Memory in % is of stock PyG's.",
        f"Processor: {run['processor']}. Threads: {run['threads']}.",
        *(f"Installed for {library}: {found}." for library, found in run["packages"].items()),
        *(f"`{name}`, {side}, {one_line(problem)}" for name, side, problem in problems),
    ]
    if stale := [key for key, entry in entries.items() if entry["build"] not in (None, build)]:
        notes.append(f"Of another build of Edgewise: {'; '.join(map(', '.join, stale))}.")
    listed = "".join(f"- {note}\n" for note in notes)
    text = f"## Under the {run['allocator']} allocator\n\n{ratios}\n{processes}\n{listed}"
    return text, any(problem["problem"] != "absent" for *_, problem in problems)


def write(folder, build):
    """Writes large.md. Returns its text, and whether any side failed or was wrong."""
    runs = [run for run in saved.load(folder).values() if run["suite"] == SUITE]
    sections = [_section(run, build) for run in runs]
    summary = "\n".join(text for text, _ in sections)
    (folder / f"{SUITE}.md").write_text(summary)
    return summary, any(has_failed for _, has_failed in sections)
