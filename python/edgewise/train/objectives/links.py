"""Links. An example is a link's two ends, and in training also a false target."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.ops.ranking.functions import common_neighbours
from edgewise.ops.spmm.functions import sddmm
from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.store.store import Store
from edgewise.train.affinity import ends_of
from edgewise.train.details import Evaluation
from edgewise.train.link_split import LinkSplit, are_among
from edgewise.train.metrics import RANKS, SEPARATION, Metrics, ranks, separation
from edgewise.train.objectives.base import Defaults, Infer, Objective, Phase
from edgewise.train.objectives.false_targets import FalseTargets
from edgewise.train.settings import seed_for

_RANKED_LINKS = 50_000  # of a part, at most; the standard error of their MRR is under 0.003
_RIVALS = 100


def _pairs_in(trial: Tensor) -> Tensor:
    """From each row's first node to each of its others."""
    sources, targets = trial[:, :1], trial[:, 1:]
    return torch.stack([sources.expand_as(targets), targets]).flatten(1)


class _Trials(NamedTuple):
    """Rows of a source, its true target, and false ones."""

    separated: Tensor
    ranked: Tensor


class LinkObjective(Objective):
    """No link that is scored carries a message, in training or after it."""

    outputs = 0

    def __init__(self, store: Store, seed: int, joins_reverses: bool) -> None:
        self._split = split = LinkSplit(store, seed, joins_reverses)
        self._seed, self.origin, self.details = seed, split.origin, {"directed": split.is_directed}
        self._training = (split.parts == TRAIN).nonzero()[:, 0]
        self.examples = [split.pairs[split.parts == part] for part in range(3)]
        self.links = split.messages(split.parts == TRAIN)
        self._link_of_each_edge = split.links_of_messages(split.parts == TRAIN)
        self._trained_on = split.by_source(self.links)

    def _examples_of(self, pairs: Tensor, generator: torch.Generator) -> Tensor:
        return self._split.either_way(pairs, generator)

    def _random_shares(
        self, links: Tensor, count: int, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        # Shares keep the store's order, in which their nodes are found much faster.
        shares = torch.full(self._split.parts.shape, -1, dtype=torch.int8)
        shares[links] = (torch.randperm(len(links), generator=generator) % count).char()
        of_edges = self._split.with_reverses(shares).index_select(0, self._link_of_each_edge)
        is_shared = of_edges >= 0
        for number in range(count):
            yield (shares == number).nonzero()[:, 0], is_shared & (of_edges != number)

    def _shares(self, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Each share's links, and a mask of the training edges that they may see."""
        training, times = self._training, self._split.times
        count = min(self.phases, len(training))
        if times is None:
            yield from self._random_shares(training, count, generator)
            return
        in_order = training[times[training].argsort(stable=True)]
        # The earliest have no past. If they are many, the model would seldom learn from a message.
        earliest = int((times[training] == times[in_order[0]]).sum())
        if (filled := count * earliest // len(training)) > 1:
            yield from self._random_shares(in_order[:earliest], filled, generator)
            in_order, count = in_order[earliest:], count - filled
        of_edges = times.index_select(0, self._link_of_each_edge)
        for share in in_order.tensor_split(min(count, len(in_order))) if count else ():
            yield share, of_edges < times[share[0]]

    def for_epoch(self, generator: torch.Generator) -> Iterator[Phase]:
        """Each share of the links is learned from the others or, with times, from earlier ones."""
        for share, is_seen in self._shares(generator):
            examples = self._examples_of(self._split.pairs.index_select(0, share), generator)
            if len(examples) > 0:
                yield Phase(self.links.where(is_seen), examples)


class LinkPrediction(LinkObjective):
    metrics, phases, seeds_per_example = (*SEPARATION, *RANKS), 10, 3

    def __init__(self, store: Store, seed: int, joins_reverses: bool = True) -> None:
        super().__init__(store, seed, joins_reverses)
        model = "lightgcn" if store._features() is None else "sage"
        # Dropout or decay would wear away the embeddings that a score is made of.
        self.defaults = Defaults(model, dropout=0.0, weight_decay=0.0)

    @cached_property
    def _false_targets(self) -> FalseTargets:
        return FalseTargets(self._split, TRAIN, self._trained_on)

    def _examples_of(self, pairs: Tensor, generator: torch.Generator) -> Tensor:
        return self._false_targets.beside(pairs, 1, generator)

    def loss(self, outputs: Tensor, places: Tensor, examples: Tensor) -> Tensor:
        pairs = _pairs_in(places).to(outputs.device)
        scores = sddmm(pairs, *ends_of(outputs, self._split.is_directed)).view(-1, 2)
        return (functional.softplus(-scores[:, 0]) + functional.softplus(scores[:, 1])).sum() / 2

    @cached_property
    def _trials(self) -> dict[int, _Trials]:
        split, trials = self._split, {}
        for part in (VALIDATION, TEST):
            generator = torch.Generator().manual_seed(seed_for(self._seed, "false links", part))
            pairs = self.examples[part]
            ranked = pairs[torch.randperm(len(pairs), generator=generator)[:_RANKED_LINKS]]
            so_far = None if split.times is None else split.messages(split.until(part))
            false = FalseTargets(split, part, split.by_source(so_far))
            trials[part] = _Trials(
                false.beside(pairs, 1, generator), false.beside(ranked, _RIVALS, generator)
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
            scores = sddmm(_pairs_in(trial), *ends_of(rows, self._split.is_directed))
            return scores.view(len(trial), trial.shape[1] - 1)

        return self._judged(score)

    def baselines(self) -> dict[str, Evaluation]:
        by_target, degrees = self.links.by_target, self.links.ptr.diff()

        def in_common(trial: Tensor) -> Tensor:
            sources, targets = trial[:, 0].contiguous(), trial[:, 1:].contiguous()
            return common_neighbours(self._trained_on, by_target, sources, targets)

        def is_returned(trial: Tensor) -> Tensor:
            reverses = _pairs_in(trial).flip(0).T
            return are_among(reverses, self.examples[TRAIN]).view_as(trial[:, 1:]).int()

        found = {"popularity": self._judged(lambda trial: degrees[trial[:, 1:]])}
        if not self._split.is_bipartite:  # Two kinds have no neighbour in common.
            found["common neighbours"] = self._judged(in_common)
        held_out = torch.cat(self.examples[VALIDATION:])
        if self._split.is_directed and are_among(held_out.flip(1), self.examples[TRAIN]).any():
            found["the reverse link"] = self._judged(is_returned)
        return found
