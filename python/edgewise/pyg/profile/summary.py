"""The text that says where the time went."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from edgewise.pyg.profile.costs import Category, Cost

_SHOWN = (Category.KERNELS, Category.DENSE, Category.LOADING, Category.REST)
_MAX_THINGS, _MAX_LINES = 6, 3
_LEAST_SHARE = 0.02
_LEAST_SAMPLES, _AMPLE_SAMPLES = 10, 200
_ON_DEVICE = """\
These are the host's times. A device works behind its back, so they show launching and waiting, and
a wait falls on the line that reads a result. CUDA_LAUNCH_BLOCKING=1 gives each op its own time."""


def _percentages(parts: list[float]) -> list[int]:
    """They add up to 100: those that rounding down costs most are rounded up."""
    exact = [100 * part / sum(parts) for part in parts]
    whole = [int(each) for each in exact]
    by_loss = sorted(range(len(parts)), key=lambda i: whole[i] - exact[i])
    for i in by_loss[: 100 - sum(whole)]:
        whole[i] += 1
    return whole


def _shares(costs: Mapping[Cost, float]) -> Iterator[str]:
    parts = [sum(costs[cost] for cost in costs if cost.category is each) for each in _SHOWN]
    for category, seconds, percentage in zip(_SHOWN, parts, _percentages(parts), strict=True):
        row = f"{percentage:4}%  {category.value:18}  {seconds:8.2f} s"
        ours = costs.get(Cost(category), 0) if category is Category.LOADING else 0
        yield f"{row}, {ours:.2f} s of it in Edgewise" if ours >= 0.005 else row


def _place(cost: Cost) -> str:
    file = "-c" if cost.file == "<string>" else cost.file
    with suppress(OSError):  # The program may have removed its folder.
        file = file.removeprefix(os.getcwd() + os.sep)
    return f"{file}:{cost.line}"


def _lines(shares: Mapping[str, float]) -> str:
    places = sorted(shares, key=lambda place: -shares[place])
    shown = places[:1] + [place for place in places[1:_MAX_LINES] if shares[place] >= 0.005]
    if len(shown) == 1 and sum(shares.values()) - shares[places[0]] < 0.005:
        return places[0]
    others = len(places) - len(shown)
    listed = ", ".join(f"{place} ({shares[place]:.0%})" for place in shown)
    return f"{listed}, and {others} more" if others else listed


def _costliest(costs: Mapping[Cost, float], total: float) -> Iterator[str]:
    things: dict[str, float] = defaultdict(float)
    lines: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for cost, seconds in costs.items():
        if cost.what:
            thing = f"{cost.what}: {cost.reason}"
            things[thing] += seconds / total
            if cost.file:
                lines[thing][_place(cost)] += seconds / total
    for thing in sorted(things, key=lambda thing: -things[thing])[:_MAX_THINGS]:
        if things[thing] >= _LEAST_SHARE:
            yield f"{things[thing]:5.0%}  {thing}"
            if thing in lines:
                yield f"       at {_lines(lines[thing])}"


def summarize(costs: Mapping[Cost, float], start_up: float, samples: int, on_device: bool) -> str:
    """`costs` are in seconds, and `start_up` is the time before the first sample."""
    start_up += sum(costs[cost] for cost in costs if cost.category is Category.START_UP)
    work = {cost: costs[cost] for cost in costs if cost.category is not Category.START_UP}
    total = sum(work.values())
    rows = [f"{total:.2f} s of work, apart from {start_up:.2f} s of imports and start-up"]
    samples = round(samples * total / (sum(costs.values()) or 1))
    if samples < _LEAST_SAMPLES:
        return f"{rows[0]}: too short to say where it went"
    rows += _shares(work)
    if costliest := list(_costliest(work, total)):
        rows += ["", "not accelerated, with backward passes", *costliest]
    if samples < _AMPLE_SAMPLES:
        rows += ["", f"The shares are rough: they come from {samples} samples."]
    if on_device:
        rows += ["", _ON_DEVICE]
    return "\n".join(rows)
