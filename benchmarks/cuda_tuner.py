"""Fits the CUDA kernels' table of tile shapes on this GPU, and rewrites its header."""

import argparse
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from cuda_peers import WIDTHS, race

from edgewise.dispatch.devices import set_up
from edgewise.graph import device_plans as plans
from edgewise.graph.edges import Edges
from edgewise.ops.reduce import cuda as reducing
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.spmm.primitives import Spmm

HEADER = Path(__file__).parents[1] / "src/kernels/cuda/tile_table.h"
STEPS = (1, 2, 4, 8, 16, 32, 64)
DEGREES = (8, 64)  # On either side of the rule's threshold, as the counts of edges are.


def random_edges(count, degree, device):
    nodes = count // degree
    return (torch.rand(2, count) ** 2 * (nodes - 1)).long().to(device), nodes


def best_shape(edges, nodes, width):
    """The one whose times for a segment sum and for SpMM have the least product."""
    x, src = (torch.rand(rows, width).to(edges.device) for rows in (nodes, edges.shape[1]))
    ptr = plans.known(edges[1], nodes).segments.ptr
    shapes = [(False, steps) for steps in STEPS] + [(True, steps) for steps in STEPS if width <= 16]
    ops = (
        partial(reducing.reduce, src, Groups(ptr, by_ptr=True), nodes, "sum"),
        Spmm(Edges(edges, nodes, nodes), x).cuda,
    )
    first, second = (race({s: partial(op, tile=s) for s in shapes}, edges.device) for op in ops)
    is_parallel, steps = min(shapes, key=lambda shape: first[shape][0] * second[shape][0])
    return -steps if is_parallel else steps


def fitted_row(count, degree, device):
    edges, nodes = random_edges(count, degree, device)
    edges = plans.planned(edges, nodes, nodes)
    return [best_shape(edges, nodes, width) for width in WIDTHS]


def widest_for_atomics(count, device):
    (edges, nodes), widest = random_edges(count, DEGREES[0], device), 0

    def scatter(src, is_atomic):
        with patch.object(plans, "takes_atomics", lambda *_: is_atomic):
            return reducing.reduce(src, Groups(edges[1]), nodes, "sum")

    for width in WIDTHS:
        src = torch.rand(count, width).to(device)
        times = race({way: partial(scatter, src, way) for way in (False, True)}, device)
        widest = width if times[True] < times[False] else widest
    return widest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--edges", type=int, nargs=2, default=(100_000, 4_000_000))
    parser.add_argument("--header", type=Path, default=HEADER)
    options = parser.parse_args()
    device = set_up(options.device).device
    table = [[fitted_row(count, degree, device) for degree in DEGREES] for count in options.edges]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
    text = HEADER.read_text()
    options.header.write_text(
        f"// Fitted on {name} by `benchmarks/cuda_tuner.py`, which rewrites this file.\n"
        f"{text[text.index('#pragma') : text.index('[8] = ')]}[8] = "
        f"{str(table).translate(str.maketrans('[]', '{}'))};\n"
        "inline constexpr std::int64_t kWidestForAtomics = "
        f"{widest_for_atomics(options.edges[1], device)};\n\n}}  // namespace edgewise::cuda\n"
    )
    print(f"Wrote {options.header}. Run `make format`, and install again.")


if __name__ == "__main__":
    main()
