"""One side of cuda_duel.py: a process that answers a line of JSON with another."""

import json
import os
import sys
import traceback
from itertools import count

from suites import OURS

SIDE, ROUTE, IS_REHEARSAL = json.loads(sys.argv[1])
if SIDE == OURS:
    import edgewise

    edgewise.install()  # It must come before PyG is imported.
    edgewise.set_route(ROUTE)

import torch  # noqa: E402
from cuda_device import call_seconds, graph_named, set_up  # noqa: E402
from cuda_sketches import sketch  # noqa: E402
from cuda_work import work_named  # noqa: E402


class Side:
    def __init__(self):
        self.device = set_up(IS_REHEARSAL, has_edgewise=SIDE == OURS)

    def open(self, name, graph, width, is_new):
        """Returns sketches of two steps, as the second may use what the first has kept."""
        self.work = None  # Its memory is freed first.
        torch.manual_seed(0)
        self.work = work_named(name, graph_named(graph), width, self.device)
        self.shifts = count(1) if is_new else None
        return [[sketch(part) for part in self.work.step(each)] for each in self._indices(2)]

    def _indices(self, calls):
        if self.shifts is None:
            return [self.work.index] * calls
        return [self.work.shifted(next(self.shifts)) for _ in range(calls)]

    def seconds(self, calls):
        indices = self._indices(calls)
        return call_seconds(lambda: self.work.step(indices.pop()), calls, self.device)

    def why_not_fused(self):
        layers = edgewise.report(self.work.module).layers
        return next((layer.reason for layer in layers if not layer.fused), "")


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever else is printed must not be taken for an answer.
    side = Side()
    if SIDE != OURS and "edgewise" in sys.modules:
        sys.exit("This PyG is not stock: Edgewise is linked, or is running this command.")
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            answer = {"value": getattr(side, method)(*arguments)}
        except Exception as error:
            traceback.print_exc()
            answer = {"error": f"{SIDE}: {type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
