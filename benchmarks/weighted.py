"""Weighted SpMM as users call it: edges and weights come in their natural order, not by target."""

from functools import cached_property
from timeit import repeat

import numpy as np
import torch
from case import Case, random_values

# New weights are windows on one array, a cache line apart. None returns within this many calls.
_WINDOWS = 64
_LINE = 16


class WeightedCase(Case):
    def __init__(self, suite, graph, variant):
        super().__init__(suite, graph, variant)
        self.is_bare = "-bare" in suite
        self.has_new_weights = suite.endswith("-new")
        self.calls = 0

    @cached_property
    def windows(self):
        edges = self.graph.edges.shape[1]
        values = random_values(edges + _WINDOWS * _LINE, seed=1)
        return [values[i * _LINE :][:edges] for i in range(_WINDOWS if self.has_new_weights else 1)]

    @property
    def weight(self):
        return self.windows[self.calls % len(self.windows)]

    def next_weight(self):
        """The weights of the next call, in the order of `graph.edges`."""
        self.calls += 1
        return self.weight

    @cached_property
    def _quickest_sort(self):
        """Which of torch's gathers is quickest depends on its version, and on the thread count."""
        order = self.graph.order
        narrow_order, out = order.int(), torch.empty(len(order))
        ways = (
            lambda weight, out: torch.index_select(weight, 0, narrow_order, out=out),
            lambda weight, out: torch.gather(weight, 0, order, out=out),
            lambda weight, out: torch.take(weight, order, out=out),
        )
        return min(ways, key=lambda way: min(repeat(lambda: way(self.weight, out), number=1)))

    def on_sorted_weights(self, build):
        """A peer's call. `build(weights)` makes it, from a tensor in the order of `by_target`.

        That tensor is filled again before each call only if the weights are new.
        """
        weights = self.weight[self.graph.order]
        multiply = build(weights)
        if not self.has_new_weights:
            return multiply
        sort = self._quickest_sort

        def run():
            sort(self.next_weight(), weights)
            return multiply()

        return run

    def load_inputs(self):
        return [*super().load_inputs(), self.weight]

    def check(self, result):
        sources, x, weight = self.graph.edges[0].numpy(), self.x.numpy(), self.weight.numpy()
        rows = [weight[e, np.newaxis] * x[sources[e]] for e in self.graph.unsorted_into]
        self._compare(result.view(len(x), -1), rows)
