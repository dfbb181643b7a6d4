"""The step `kernels` of a GPU run: ours beside torch's ops, cuSPARSE and torch.compile."""

import sys
import traceback
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import torch
from case import random_values
from cuda_device import call_seconds, device_seconds, graph_named, race, relative_error, set_up
from cuda_fitting import WIDTHS
from cuda_record import Record, needs_new_process
from suites import OURS

import edgewise as ew
from edgewise.graph.device_plans import planned_for_good

TOLERANCE = 1e-4


class Contest(NamedTuple):
    ours: Callable
    peers: dict
    expected: torch.Tensor  # from torch, in float64
    least_bytes: int
    # From a contender's result to what is compared.
    answer_of: Callable = lambda result: result


def scattered(src, index, nodes, how="sum"):
    out, spread = src.new_zeros(nodes, src.shape[1]), index.unsqueeze(1).expand_as(src)
    if how == "sum":
        return out.scatter_add_(0, spread, src)
    return out.scatter_reduce_(0, spread, src, "amax", include_self=False)


def propagated(x, weight, edges):
    return scattered(x[edges[0]] * weight.unsqueeze(1), edges[1], len(x))


def csr_products(ptr, columns, values, dense):
    matrix = torch.sparse_csr_tensor(ptr.int(), columns.int(), values, (len(ptr) - 1, len(dense)))
    products = {"cuSPARSE": lambda: matrix @ dense}
    if dense.shape[1] == 1:
        products["cuSPARSE's SpMV"] = lambda: torch.mv(matrix, dense[:, 0]).unsqueeze(1)
    return products


class Contests:
    """On one graph. The tests' device has no sparse tensors, so a rehearsal's peers use the CPU."""

    def __init__(self, graph, device):
        self.graph, self.nodes, self.device = graph, graph.nodes, device
        self.of_peers = device if device.type == "cuda" else torch.device("cpu")
        self.edges, self.ptr = graph.by_target.to(self.of_peers), graph.ptr.to(self.of_peers)
        self.unsorted = graph.edges.to(self.of_peers)
        self.count = self.edges.shape[1]

    @cached_property
    def planned(self):
        return ew.Graph(self.edges.to(self.device), self.nodes)

    def _values(self, rows, width):
        """Positive, so that a maximum may start from 0."""
        return random_values(rows, width).to(self.of_peers).abs_()

    def _ours(self, op, *arguments):
        moved = (each.to(self.device) if torch.is_tensor(each) else each for each in arguments)
        return partial(op, *moved)

    def _compiled(self, function, *arguments):
        torch.compiler.reset()  # Or it would turn to slower code, for any width.
        backend = "inductor" if self.device.type == "cuda" else "eager"
        return partial(torch.compile(function, backend=backend), *arguments)

    def _by_index(self, src, index, how):
        arguments = src, index, self.nodes, how
        peers = {"scatter": partial(scattered, *arguments)}
        peers["torch.compile"] = self._compiled(scattered, *arguments)
        if how == "sum":
            shape = self.nodes, src.shape[1]
            peers["index_add"] = lambda: src.new_zeros(shape).index_add_(0, index, src)
        return peers, scattered(src.double(), *arguments[1:])

    def segments(self, how, width):
        src, ptr = self._values(self.count, width), self.ptr
        peers, expected = self._by_index(src, self.edges[1], how)
        by_ptr = partial(torch.segment_reduce, reduce=how, offsets=ptr, unsafe=True, initial=0)
        peers["segment_reduce"] = partial(by_ptr, src)
        if width == 1:  # Torch hands only a vector to CUB.
            peers["segment_reduce, 1-D"] = lambda: by_ptr(src[:, 0]).unsqueeze(1)
        if how == "sum":
            columns = torch.arange(self.count, device=src.device)
            peers |= csr_products(ptr, columns, src.new_ones(self.count), src)
        least = src.nbytes + ptr.nbytes + expected.nbytes // 2
        return Contest(self._ours(ew.segment, src, ptr, how), peers, expected, least)

    def unsorted_sum(self, width):
        src, index = self._values(self.count, width), self.unsorted[1]
        peers, expected = self._by_index(src, index, "sum")
        least = src.nbytes + index.nbytes + expected.nbytes // 2
        return Contest(self._ours(ew.scatter, src, index, 0, self.nodes), peers, expected, least)

    def weighted_spmm(self, width):
        x, weight = self._values(self.nodes, width), self._values(self.count, 1)[:, 0]
        peers = csr_products(self.ptr, self.edges[0], weight, x)
        peers["scatter"] = partial(propagated, x, weight, self.edges)
        peers["torch.compile"] = self._compiled(propagated, x, weight, self.edges)
        expected = propagated(x.double(), weight.double(), self.edges)
        ours = self._ours(ew.spmm, self.planned, x, weight)
        return Contest(ours, peers, expected, 2 * x.nbytes + 8 * self.count)

    def sorting(self):
        """Both directions, as for a new `edge_index`. Torch only sorts, and makes no offsets."""
        edges, x = self.unsorted, self._values(self.nodes, 1)

        def sorts(dtype):
            return [row.to(dtype).sort(stable=True) for row in edges]

        def sums_by_target(result):
            if torch.is_tensor(result):
                return ew.spmm(result, x.to(self.device))
            targets, order = result[1]
            return scattered(x[edges[0][order]], targets.long(), self.nodes)

        peers = {f"torch.sort, {kind}": partial(sorts, kind) for kind in (torch.int32, torch.int64)}
        expected = scattered(x.double()[edges[0]], edges[1], self.nodes)
        ours = self._ours(planned_for_good, edges, (self.nodes, self.nodes))
        return Contest(ours, peers, expected, 2 * edges.nbytes, sums_by_target)


def check_ours(found, expected, name=OURS):
    if (error := relative_error(found, expected)) > TOLERANCE:
        raise ValueError(f"{name} is off by {error:.2g}")


def measure(make_contest, device):
    contest = make_contest()
    check_ours(contest.answer_of(contest.ours()), contest.expected)
    contenders, notes = {OURS: contest.ours}, {}
    for name, run in contest.peers.items():
        try:
            error = relative_error(contest.answer_of(run()), contest.expected)
        except Exception as failure:
            if needs_new_process(failure):
                raise
            traceback.print_exc()
            notes[name] = f"did not run: {type(failure).__name__}"
            continue
        contenders[name] = run
        if error > TOLERANCE:  # It still counts: leaving it out could only flatter Edgewise.
            notes[name] = f"is off by {error:.2g}"
    if len(contenders) == 1:
        raise RuntimeError("no peer ran")
    return {
        "on_device": race(contenders, device_seconds, device),
        "calls": race(contenders, call_seconds, device),
        "bytes": contest.least_bytes,
        "notes": notes,
    }


def bandwidth(device):
    block = torch.rand(1 << 27, device=device) if device.type == "cuda" else torch.rand(64)
    return {"bytes": 2 * block.nbytes, **race({"on_device": block.clone}, device_seconds, device)}


def main():
    record = Record(sys.argv[1], "kernels")
    device = set_up(record.is_rehearsal)
    contests = Contests(graph_named("small@0.0005" if record.is_rehearsal else "small"), device)
    kinds = {
        "sorted sum": partial(contests.segments, "sum"),
        "sorted max": partial(contests.segments, "max"),
        "unsorted sum": contests.unsorted_sum,
        "weighted SpMM": contests.weighted_spmm,
    }
    makers = {"sorting": contests.sorting}
    makers |= {
        f"{kind}, {width}": partial(kinds[kind], width) for kind in kinds for width in WIDTHS
    }
    cases = {name: partial(measure, make, device) for name, make in makers.items()}
    record.run({"copying": partial(bandwidth, device), **cases})


if __name__ == "__main__":
    main()
