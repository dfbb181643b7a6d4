"""What every contender samples, loads and trains on, and the check of a batch."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from case import Case, random_values
from torch.nn.functional import cross_entropy

FANOUTS = [15, 10, 5]
BATCH_SIZE = 1024
BATCHES = {"sample": 4, "loader": 24, "minibatch": 4}
WIDTHS = (100, 256, 256, 47)
LAST_TIME = 1_000_000
# Even nodes are of the first type, and odd ones of the second.
NODE_TYPES = ("even", "odd")
_CHECKED_EDGES = 2000


class BatchCase(Case):
    """A run gives a function that describes its last batch.

    That returns its edges in the graph's own ids, and then any pair of nodes and their features.
    """

    @cached_property
    def seeds(self):
        step = 2 if self.variant == "hetero" else 1
        order = np.random.default_rng(2).permutation(self.graph.nodes // step) * step
        batches = min(BATCHES[self.suite], len(order) // BATCH_SIZE)  # The check needs whole ones.
        return torch.from_numpy(order[: BATCH_SIZE * batches])

    @cached_property
    def seed_batches(self):
        return (self.seeds // 2 if self.variant == "hetero" else self.seeds).split(BATCH_SIZE)

    @cached_property
    def x(self):
        return random_values(self.graph.nodes, WIDTHS[0])

    @cached_property
    def y(self):
        return torch.arange(self.graph.nodes) % WIDTHS[-1]

    @cached_property
    def weight(self):
        """Like `times`, in the order of `by_target`."""
        return random_values(self.graph.by_target.shape[1], seed=1).exp_()

    @cached_property
    def times(self):
        count = self.graph.by_target.shape[1]
        return torch.from_numpy(np.random.default_rng(3).integers(LAST_TIME, size=count))

    @cached_property
    def seed_times(self):
        return torch.linspace(LAST_TIME / 2, LAST_TIME, BATCH_SIZE).long()

    @cached_property
    def typed_counts(self):
        return {name: (self.graph.nodes + 1 - i) // 2 for i, name in enumerate(NODE_TYPES)}

    @cached_property
    def typed_edges(self):
        """Four relations, each sorted by target."""
        edges = self.graph.by_target
        kinds = edges[0] % 2 * 2 + edges[1] % 2
        return {
            (NODE_TYPES[i // 2], f"r{i}", NODE_TYPES[i % 2]): edges[:, kinds == i] // 2
            for i in range(4)
        }

    def load_inputs(self):
        return self.seeds

    def check(self, describe):
        edges, *features = describe()
        sources = self.graph.by_target[0].numpy()
        ptr = self.graph.ptr.numpy()
        for source, target in edges[:, :: 1 + edges.shape[1] // _CHECKED_EDGES].t().tolist():
            assert source in sources[ptr[target] : ptr[target + 1]], f"no edge {source}, {target}"
        drawn = np.bincount(edges[1].numpy(), minlength=self.graph.nodes)
        for place, seed in enumerate(self.seeds[-BATCH_SIZE:].tolist()):
            count = ptr[seed + 1] - ptr[seed]
            if self.variant == "temporal":
                count = (self.times[ptr[seed] : ptr[seed + 1]] < self.seed_times[place]).sum()
            assert drawn[seed] >= min(count, FANOUTS[0]), f"node {seed} has too few neighbours"
        for nodes, x in features:
            assert torch.equal(x, self.x[nodes]), "the features are not the nodes' own"


def untyped(edges_by_type):
    """Edges of the four relations in the graph's own ids."""
    return torch.cat(
        [
            torch.stack([2 * ends[i] + NODE_TYPES.index(key[2 * i]) for i in (0, 1)]).long()
            for key, ends in edges_by_type.items()
        ],
        1,
    )


def last_of(batches):
    for batch in batches:  # noqa: B007  Each is dropped as the next arrives.
        pass
    return batch


def sage_layers(make_layer):
    """`make_layer(inputs, outputs)` returns a layer, its neighbours' weight and its root's."""
    layers = torch.nn.ModuleList()
    for inputs, outputs in pairwise(WIDTHS):
        layer, *weights = make_layer(inputs, outputs)
        layers.append(layer)
        for seed, weight in enumerate(weights):
            weight.data.copy_(random_values(outputs, inputs, seed=3 + seed) / inputs**0.5)
    for name, parameter in layers.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.zeros_(parameter)
    return layers


def epoch_run(layers, loader, scores_and_labels):
    optimizer = torch.optim.Adam(layers.parameters(), 1e-3)

    def run():
        for batch in loader:
            optimizer.zero_grad()
            scores, labels = scores_and_labels(batch)
            cross_entropy(scores, labels).backward()
            optimizer.step()
        return scores.detach()

    return run
