"""One case's inputs, the same in every process, and the check of a result against float64 NumPy."""

from functools import cached_property

import numpy as np
import torch
from suites import SUITES

# A prime, so that rows of any width differ. Repeating a block is quicker than drawing gigabytes.
_BLOCK = torch.from_numpy(np.random.default_rng(0).standard_normal(1_000_003, dtype=np.float32))
_CHECKED_NODES = 40


def random_values(*shape, seed=0):
    values = torch.empty(*shape)
    block = _BLOCK.roll(seed * 7919)
    for part in values.view(-1).split(len(block)):
        part.copy_(block[: len(part)])
    return values


class Topology:
    def __init__(self, name, file):
        self.name = name
        self.saved = np.load(file)
        self.nodes = int(self.saved["nodes"])

    @cached_property
    def edges(self):
        return torch.from_numpy(self.saved["edges"]).clone()

    @cached_property
    def by_target(self):
        """Sorted by target and then by source."""
        return torch.from_numpy(self.saved["by_target"]).clone(
            memory_format=torch.contiguous_format
        )

    @cached_property
    def order(self):
        """The place in `edges` of each edge of `by_target`."""
        return (self.edges[1] * self.nodes + self.edges[0]).argsort(stable=True)

    @cached_property
    def ptr(self):
        return torch.searchsorted(self.by_target[1], torch.arange(self.nodes + 1))

    @cached_property
    def csr32(self):
        return self.ptr.int(), self.by_target[0].int()

    @cached_property
    def checked(self):
        """Some nodes, the largest hub among them."""
        hub = int(self.ptr.diff().argmax())
        return [hub, *np.random.default_rng(1).integers(self.nodes, size=_CHECKED_NODES).tolist()]

    def _edges_at(self, ends):
        picked = np.flatnonzero(np.isin(ends.numpy(), self.checked, kind="table"))
        return [picked[ends.numpy()[picked] == node] for node in self.checked]

    @cached_property
    def unsorted_into(self):
        return self._edges_at(self.edges[1])

    @cached_property
    def sorted_into(self):
        return self._edges_at(self.by_target[1])

    @cached_property
    def sorted_out_of(self):
        return self._edges_at(self.by_target[0])


class Case:
    def __init__(self, suite, graph, variant):
        self.suite, self.graph, self.variant = suite, graph, variant
        self.reduce = "max" if suite.endswith("max") else "sum"
        self.is_sorted = suite.endswith("-sorted")

    @cached_property
    def x(self):
        return random_values(self.graph.nodes, self.variant)

    @cached_property
    def rows(self):
        return random_values(self.graph.by_target.shape[1], self.variant)

    @cached_property
    def weight(self):
        return random_values(self.graph.by_target.shape[1], seed=1)

    @cached_property
    def grad(self):
        return random_values(self.graph.nodes, self.variant, seed=2)

    def load_inputs(self):
        """Makes the inputs now, so that no contender's first call pays for them."""
        kind = self.suite.split("-")[0]
        names = ["x", "grad", "weight"] if "backward" in self.suite else ["x"]
        names = ["rows"] if kind in ("scatter", "segment", "softmax") else names
        names = [] if SUITES[self.suite].reference else names
        return [self.graph.edges, self.graph.ptr, *(getattr(self, name) for name in names)]

    def backward_of(self, forward):
        """Runs `forward(x, weight)` once, and returns what computes its two gradients."""
        inputs = self.x.detach().requires_grad_(), self.weight.detach().requires_grad_()
        out = forward(*inputs)
        return lambda: torch.autograd.grad(out, inputs, self.grad, retain_graph=True)

    def _compare(self, actual, groups):
        for node, rows in zip(self.graph.checked, groups, strict=True):
            if len(rows):  # The peers disagree about the max of nothing.
                expected = getattr(rows.astype(np.float64), self.reduce)(0)
                np.testing.assert_allclose(
                    actual[node].numpy(), expected, atol=1e-3 * len(rows) ** 0.5
                )

    def check(self, result):
        graph = self.graph
        sources, targets = graph.by_target.numpy()
        if self.suite == "spmm-backward":
            x, weight, grad = self.x.numpy(), self.weight.numpy(), self.grad.numpy()
            self._compare(
                result[0], [weight[e, None] * grad[targets[e]] for e in graph.sorted_out_of]
            )
            edges = np.concatenate(graph.sorted_into)
            expected = (x[sources[edges]].astype(np.float64) * grad[targets[edges]]).sum(1)
            np.testing.assert_allclose(result[1].numpy()[edges], expected, atol=1e-3)
        elif self.suite.startswith("softmax"):
            for edges in graph.sorted_into if self.is_sorted else graph.unsorted_into:
                terms = np.exp(self.rows.numpy()[edges].astype(np.float64))
                actual = result.numpy()[edges].reshape(terms.shape)
                np.testing.assert_allclose(actual, terms / terms.sum(0), rtol=1e-3)
        elif self.suite.startswith("scatter"):
            self._compare(result, [self.rows.numpy()[e] for e in graph.unsorted_into])
        elif self.suite.startswith("segment"):
            self._compare(result, [self.rows.numpy()[e] for e in graph.sorted_into])
        else:
            self._compare(result, [self.x.numpy()[sources[e]] for e in graph.sorted_into])
