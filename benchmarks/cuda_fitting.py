"""Fits tile_table.h and tuning.json to cuda_tuner.py's timings. What was not timed is kept."""

import json
import re
from itertools import product, takewhile
from math import prod
from pathlib import Path
from statistics import geometric_mean, median

from cuda_record import only_done
from cuda_report import speedup
from formats import markdown_table
from suites import OURS

_ROOT = Path(__file__).resolve().parents[1]
HEADER = _ROOT / "src/kernels/cuda/tile_table.h"
TUNING = _ROOT / "python/edgewise/dispatch/tuning.json"
WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)
CORNERS = tuple(product(("few edges", "many edges"), ("short rows", "long rows")))
DEFAULT_WIDTH = 8
LEAST_GAIN = 1.03  # Less may be noise.
_TABLE = re.compile(r"(?<=kTileTable\[2\]\[2\]\[8\] = )[^;]+")


def fastest_tile(by_op):
    """The one whose times for the ops have the least product."""
    return int(min(by_op[0], key=lambda tile: prod(median(times[tile]) for times in by_op)))


def is_gain(duel):
    return not duel["unfused"] and speedup(duel["calls"]) >= LEAST_GAIN


def _timed_at(cases, width):
    return [cases.get(f"{size}, {rows}, {width}") for size, rows in CORNERS]


def tiles_in(text):
    """A header's row for each of the corners."""
    tiles = [int(number) for number in re.findall(r"-?\d+", _TABLE.search(text)[0])]
    return [tiles[first : first + len(WIDTHS)] for first in range(0, len(tiles), len(WIDTHS))]


def _fitted_header(cases, card):
    text = HEADER.read_text()
    rows = tiles_in(text)
    for column, width in enumerate(WIDTHS):
        for row, case in zip(rows, _timed_at(cases, width), strict=True):
            row[column] = fastest_tile(case["tiles"]) if case else row[column]
    table = f"{{\n    {rows[:2]},\n    {rows[2:]}}}".translate(str.maketrans("[]", "{}"))
    body = _TABLE.sub(table, text[text.index("#pragma") :])
    return f"// Fitted on {card} by `tools/gpu_run.py tuner`, which rewrites this file.\n{body}"


def _cusparse_wins(timed):
    """On many edges, since it is never given few."""
    large = (case for (size, _), case in zip(CORNERS, timed, strict=True) if size == "many edges")
    products = [times for case in large for times in case["products"]]
    gains = (median(times[OURS]) / median(times["cuSPARSE"]) for times in products)
    return geometric_mean(gains) >= LEAST_GAIN


def _least_call(case):
    gaining = list(takewhile(lambda rung: all(map(is_gain, rung["duels"])), case["rungs"]))
    if not gaining:
        return None
    # Below the last size, only launches count.
    elements = 0 if len(gaining) == len(case["rungs"]) else gaining[-1]["elements"]
    return {"width": case["width"], "elements": elements}


def _fitted_tuning(cases, card):
    table = json.loads(TUNING.read_text())
    widths = set(table["cusparse_widths"])
    for width in WIDTHS:
        if all(timed := _timed_at(cases, width)):
            widths = widths | {width} if _cusparse_wins(timed) else widths - {width}
    hooks = {name: _least_call(cases[name]) for name in table["hooks"] if name in cases}
    return table | {
        "card": card,
        "cusparse_widths": sorted(widths),
        "hooks": table["hooks"] | hooks,
    }


def fitted_files(step):
    """The new text of each."""
    cases, card = only_done(step), step["setting"]["card"]
    tuning = json.dumps(_fitted_tuning(cases, card), indent=2)
    return {HEADER: _fitted_header(cases, card), TUNING: f"{tuning}\n"}


def summary(step):
    cases = only_done(step)
    table, rows = _fitted_tuning(cases, None), []
    for name, least in table["hooks"].items():
        taken = f"{least['width']}, {least['elements']:,}" if least else "never"
        if name in cases:
            gains = [speedup(duel["calls"]) for duel in cases[name]["rungs"][0]["duels"]]
            rows.append([name, taken, f"{min(gains):.2f}× to {max(gains):.2f}×"])
        else:
            rows.append([name, taken, "not timed"])
    header = "Hook", "From width, edges × width", "Speed-up at the largest size"
    hooks = markdown_table(header, rows)
    return f"{hooks}\nWidths for cuSPARSE: {table['cusparse_widths'] or 'none'}.\n"
