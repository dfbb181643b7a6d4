"""Links. An example is a link's two ends, and in training also a false target."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.graph.graph import Graph
from edgewise.ops.ranking.functions import common_neighbours, draw_false_ends
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.spmm.functions import sddmm
from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.store.store import Store
from edgewise.train.affinity import ends_of
from edgewise.train.details import Evaluation
from edgewise.train.link_split import LinkSplit
from edgewise.train.metrics import RANKS, SEPARATION, Metrics, ranks, separation
from edgewise.train.objectives.base import Defaults, Infer, Objective, Phase
from edgewise.train.settings import seed_for

_RANKED_LINKS = 50_000  # of a part, at most; the standard error of their MRR is under 0.003
_RIVALS = 100


def pair_scores(rows: Tensor, pairs: Graph | Tensor, is_directed: bool) -> Tensor:
    return sddmm(pairs, *ends_of(rows, is_directed))


def _pairs_in(trial: Tensor) -> Tensor:
    """From each row's first node to each of its others."""
    sources, targets = trial[:, :1], trial[:, 1:]
    return torch.stack([sources.expand_as(targets), targets]).flatten(1)


def _seed_from(generator: torch.Generator) -> int:
    return int(torch.randint(1 << 62, (), generator=generator))


class _Trials(NamedTuple):
    """Rows of a source, its true target, and false ones."""

    separated: Tensor
    ranked: Tensor


class LinkObjective(Objective):
    """No link that is scored carries a message, in training or after it."""

    outputs = 0

    def __init__(self, store: Store, seed: int) -> None:
        self._split = split = LinkSplit(store, seed)
        self._seed, self.origin, self.details = seed, split.origin, {"directed": split.is_directed}
        self._training = (split.parts == TRAIN).nonzero()[:, 0]
        self.examples = [split.pairs[split.parts == part] for part in range(3)]
        self.links = split.messages(split.parts == TRAIN)
        self._trained_on = split.by_source(self.links)

    def _examples_of(self, pairs: Tensor, generator: torch.Generator) -> Tensor:
        return self._split.either_way(pairs, generator)

    def for_epoch(self, generator: torch.Generator) -> Iterator[Phase]:
        """Each share of the links is learned from the others or, with times, from earlier ones."""
        split, times = self._split, self._split.times
        order = self._training[torch.randperm(len(self._training), generator=generator)]
        if times is not None:
            order = order[times[order].argsort(stable=True)]
        for share in order.tensor_split(min(self.phases, len(order))):
            is_seen = split.parts == TRAIN
            is_seen[share] = False
            if times is not None:
                is_seen &= times < times[share[0]]
                share = share[torch.randperm(len(share), generator=generator)]
            examples = self._examples_of(split.pairs[share], generator)
            if len(examples) > 0:
                yield Phase(split.messages(is_seen), examples)


class LinkPrediction(LinkObjective):
    metrics, phases, seeds_per_example = (*SEPARATION, *RANKS), 10, 3
    # Either would wear away the embeddings that a score is made of.
    defaults = Defaults(dropout=0.0, weight_decay=0.0)

    def _with_false_targets(
        self, pairs: Tensor, known: Pattern, count: int, generator: torch.Generator
    ) -> Tensor:
        """A source that has every target can be told nothing, and is left out."""
        split = self._split
        pairs = split.either_way(pairs, generator)
        sources = pairs[:, 0].contiguous()
        false = draw_false_ends(known, sources, count, split.targets, _seed_from(generator))
        return torch.cat([pairs, false], 1)[false[:, 0] >= 0]

    def _examples_of(self, pairs: Tensor, generator: torch.Generator) -> Tensor:
        return self._with_false_targets(pairs, self._trained_on, 1, generator)

    def loss(self, outputs: Tensor, places: Tensor, examples: Tensor) -> Tensor:
        pairs = _pairs_in(places).to(outputs.device)
        scores = pair_scores(outputs, pairs, self._split.is_directed).view(-1, 2)
        return (functional.softplus(-scores[:, 0]) + functional.softplus(scores[:, 1])).sum() / 2

    @cached_property
    def _trials(self) -> dict[int, _Trials]:
        known, trials = self._split.by_source(), {}
        for part in (VALIDATION, TEST):
            generator = torch.Generator().manual_seed(seed_for(self._seed, "false links", part))
            pairs = self.examples[part]
            ranked = pairs[torch.randperm(len(pairs), generator=generator)[:_RANKED_LINKS]]
            trials[part] = _Trials(
                self._with_false_targets(pairs, known, 1, generator),
                self._with_false_targets(ranked, known, _RIVALS, generator),
            )
        return trials

    def _judged(self, score: Callable[[Tensor], Tensor]) -> Evaluation:
        def measure(part: int) -> Metrics:
            separated, ranked = map(score, self._trials[part])
            return separation(separated[:, 0], separated[:, 1]) | ranks(ranked)

        return self.by_part(measure)

    @cached_property
    def _involved(self) -> Tensor:
        is_involved = torch.zeros(self.links.num_nodes, dtype=torch.bool)
        for trials in self._trials.values():
            for trial in trials:
                is_involved[trial] = True
        return is_involved.nonzero()[:, 0]

    def evaluate(self, infer: Infer, is_final: bool) -> Evaluation:
        rows = infer(self._involved, lambda outputs: outputs)
        if len(rows) < self.links.num_nodes:
            rows = rows.new_zeros(self.links.num_nodes, rows.shape[1]).index_copy_(
                0, self._involved, rows
            )

        def score(trial: Tensor) -> Tensor:
            scores = pair_scores(rows, _pairs_in(trial), self._split.is_directed)
            return scores.view(len(trial), trial.shape[1] - 1)

        return self._judged(score)

    def baselines(self) -> dict[str, Evaluation]:
        by_target, degrees = self.links.by_target, self.links.ptr.diff()

        def in_common(trial: Tensor) -> Tensor:
            sources, targets = trial[:, 0].contiguous(), trial[:, 1:].contiguous()
            return common_neighbours(self._trained_on, by_target, sources, targets)

        found = {"popularity": self._judged(lambda trial: degrees[trial[:, 1:]])}
        if not self._split.is_bipartite:  # Two kinds have no neighbour in common.
            found["common neighbours"] = self._judged(in_common)
        return found
