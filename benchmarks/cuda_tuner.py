"""The step `tuner` of a GPU run: the timings from which cuda_fitting.py fits both tables."""

import sys
from functools import cache, partial
from itertools import product
from unittest.mock import patch

import torch
from case import random_values
from cuda_device import call_seconds, device_seconds, race, set_up
from cuda_duel import Duel
from cuda_fitting import CORNERS, DEFAULT_WIDTH, WIDTHS, fastest_tile, is_gain
from cuda_peers import check_ours, propagated, scattered
from cuda_record import Record
from suites import LAYERS, OURS

import edgewise as ew
from edgewise.dispatch import tuning
from edgewise.graph.arguments import edges_leaving
from edgewise.ops.reduce.cuda import reduce
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.spmm.primitives import Spmm

STEPS = (1, 2, 4, 8, 16, 32, 64)
WIDEST_SCAN = 16
# On either side of the thresholds of `choose_shape`, in src/kernels/cuda/tiled_reduction.h.
EDGES = {"few edges": 100_000, "many edges": 4_000_000}
DEGREES = {"short rows": 8, "long rows": 64}
# Edges times width, from the most down. A hook is timed until it no longer gains.
ELEMENTS = tuple(1 << power for power in range(26, 12, -2))
USUAL_WIDTH = 64
_EDGES_OF_SMALL = 2_315_598
_MOST_EDGES = 1 << 23  # More would take long to generate.
_FUNCTIONS = "gather", "scatter/sum", "scatter/mean", "scatter/max", "softmax"
# The work of cuda_work.py that each entry of tuning.json decides on. It must gain on all.
WORK_OF_HOOKS = {name: [name] for name in (*LAYERS, *_FUNCTIONS)} | {
    "cached": ["GCNConv-cached"],
    "LGConv": ["LGConv", "GCNConv-weighted"],
    "segment": ["segment/sum", "segment/mean", "segment/max"],
}


@cache
def _random_graph(size, rows, device):
    count = EDGES[size] if device.type == "cuda" else 128
    nodes, random = count // DEGREES[rows], torch.Generator().manual_seed(0)
    edges = (torch.rand(2, count, generator=random) ** 2 * nodes).long().clamp(max=nodes - 1)
    targets = edges[1].sort().values
    ptr = torch.searchsorted(targets, torch.arange(nodes + 1))
    return edges.to(device), targets.to(device), ptr.to(device), ew.Graph(edges.to(device), nodes)


def _shape(tile):
    """From the table's form, in which a scan's steps are negated."""
    return int(tile) < 0, abs(int(tile))


def _checked_race(contenders, expected, clock):
    for name, run in contenders.items():
        check_ours(run(), expected, name)
    return race(contenders, clock, expected.device)


def time_kernels(size, rows, width, device):
    """Every tile on a segment sum and on SpMM, and then SpMM at its best beside cuSPARSE."""
    edge_index, targets, ptr, graph = _random_graph(size, rows, device)
    nodes, steps = len(ptr) - 1, STEPS if device.type == "cuda" else STEPS[:2]
    x, src = (random_values(length, width).to(device) for length in (nodes, len(targets)))
    weight = random_values(len(targets), seed=1).to(device)
    edges = edges_leaving("spmm", graph, x, None)
    plain, weighted = (Spmm(edges, x, each).cuda for each in (None, weight))
    expected = {
        plain: propagated(x, torch.ones_like(weight), edge_index),
        weighted: propagated(x, weight, edge_index),
    }
    segment = partial(reduce, src, Groups(ptr, by_ptr=True), nodes, "sum")
    tiles = [*steps, *(-each for each in steps if width <= WIDEST_SCAN)]
    by_tile = [
        _checked_race({t: partial(op, tile=_shape(t)) for t in tiles}, answer, device_seconds)
        for op, answer in ((segment, scattered(src, targets, nodes)), (plain, expected[plain]))
    ]
    best = _shape(fastest_tile(by_tile))
    with patch.multiple(tuning, cusparse_widths={width}, LEAST_FOR_CUSPARSE=0):
        products = [
            _checked_race({OURS: partial(op, tile=best), "cuSPARSE": op}, answer, call_seconds)
            for op, answer in expected.items()
        ]
    return {"tiles": by_tile, "products": products}


def _graph_of(edges):
    return f"small@{min(edges, _MOST_EDGES) / _EDGES_OF_SMALL:.6g}"


def time_hook(name, least_width, duel):
    """At its least width and at a usual one, on a repeated graph and on new ones."""
    ladder, usual = ((1 << 10, 1 << 9), 16) if duel.is_rehearsal else (ELEMENTS, USUAL_WIDTH)
    usual = max(least_width, usual)

    @cache
    def duels(elements, width):
        graph, forms = _graph_of(elements // width), product(WORK_OF_HOOKS[name], (False, True))
        return [duel.measure(work, graph, width, is_new) for work, is_new in forms]

    def gains(width):
        return all(map(is_gain, duels(ladder[0], width)))

    if gains(usual):  # A loss on narrow messages must not switch the hook off for all.
        least_width = next(filter(gains, (least_width, *(w for w in WIDTHS if w > least_width))))
    rungs = []
    for elements in ladder:
        timed = [each for width in sorted({least_width, usual}) for each in duels(elements, width)]
        rungs.append({"elements": elements, "duels": timed})
        if not all(map(is_gain, timed)):
            break
    return {"width": least_width, "rungs": rungs}


def main():
    record = Record(sys.argv[1], "tuner")
    device = set_up(record.is_rehearsal)
    cases = {
        f"{size}, {rows}, {width}": partial(time_kernels, size, rows, width, device)
        for size, rows in CORNERS
        for width in WIDTHS
    }
    with Duel(record.is_rehearsal, route="native") as duel:
        for name, least in tuning.hooks.items():
            if name in WORK_OF_HOOKS:
                cases[name] = partial(
                    time_hook, name, least.width if least else DEFAULT_WIDTH, duel
                )
        record.run(cases)


if __name__ == "__main__":
    main()
