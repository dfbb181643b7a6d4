"""Recommendation. An example is a user and an item, which must beat all the other items."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.ingest.files import row_ranges
from edgewise.ops.ranking.functions import best_strangers
from edgewise.ops.sparse.compressing import Expand
from edgewise.ops.sparse.pattern import Pattern
from edgewise.ops.sparse.selecting import Submatrix
from edgewise.ops.spmm.functions import sddmm
from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.store.store import Store
from edgewise.train.affinity import Affinity, directions, ends_of
from edgewise.train.details import Evaluation
from edgewise.train.metrics import Metrics, cutoff_in, retrieval, retrieval_names
from edgewise.train.network import learns_rows
from edgewise.train.objectives.base import Defaults, Infer
from edgewise.train.objectives.links import LinkObjective
from edgewise.train.objectives.pooled_softmax import summed_normalisers
from edgewise.train.settings import Wishes, seed_for

_CUTOFF = 20
_ITEMS_PER_POOL, _EXAMPLES_PER_POOL = 256, 2048
_USERS_PER_EPOCH = 2000  # to validate. They stay the same, so the epochs compare well.
_USERS_AT_THE_END = 50_000  # The standard error of their mean is at most 0.0023.


class _Trial(NamedTuple):
    """One part of the split, for the users who have something in it."""

    users: Tensor
    known: Pattern  # what is not offered to them
    wanted: Pattern
    wanted_keys: Tensor

    def counts(self) -> Tensor:
        return self.wanted.ptr.diff()[self.users]

    def hits(self, users: Tensor, items: Tensor) -> Tensor:
        keys = users[:, None] * self.wanted.height + items
        places = torch.searchsorted(self.wanted_keys, keys).clamp_(max=len(self.wanted_keys) - 1)
        return (self.wanted_keys[places] == keys) & (items >= 0)


def _rows_of(pattern: Pattern) -> Tensor:
    return Expand("train", pattern).run().long()


class Recommendation(LinkObjective):
    """The loss is that of a softmax over all items, of which each block of users draws a pool.

    An item is drawn by the exponential of its bias, so the bias drops out of the pool's scores.
    """

    phases, seeds_per_example, is_estimated = 5, 2, True

    def __init__(self, store: Store, wishes: Wishes) -> None:
        super().__init__(store, wishes["seed"], wishes.get("joins_reverses", True))
        self._cutoff = wishes.get("k") or cutoff_in(wishes.get("metric", "")) or _CUTOFF
        self.metrics, model = retrieval_names(self._cutoff), wishes.get("model", "lightgcn")
        lr = 0.05 if model == "lightgcn" else 0.01
        self.defaults = Defaults("lightgcn", dropout=0.0, lr=lr, weight_decay=0.0, steps=200)
        self._affinity = Affinity(self.links, self._split.is_directed, learns_rows(store, model))
        self._first_item = self._split.targets.start
        odds = self._affinity.biases.double().exp()
        if (exists := self._split.existing(TRAIN)) is not None:
            odds *= exists
        self._odds_so_far = odds[self._first_item :].cumsum(0)

    def for_features_alone(self) -> "Recommendation":
        other = copy(self)
        other._affinity = Affinity(self.links, self._split.is_directed, learns_rows=False)
        return other

    def seeds_of(self, examples: Tensor, generator: torch.Generator) -> Tensor:
        """The users, their items, and the pools."""
        count = _ITEMS_PER_POOL * max(1, len(examples) // _EXAMPLES_PER_POOL)
        draws = torch.rand(count, dtype=torch.float64, generator=generator) * self._odds_so_far[-1]
        pools = torch.searchsorted(self._odds_so_far, draws, right=True) + self._first_item
        return torch.cat([examples.T.flatten(), pools])

    def loss(self, outputs: Tensor, places: Tensor, examples: Tensor) -> Tensor:
        is_directed, device = self._split.is_directed, outputs.device
        sources, targets = ends_of(directions(outputs, is_directed), is_directed)
        pairs, pools = places.tensor_split([examples.numel()])
        counts = pairs[: len(examples)].bincount()
        users = counts.nonzero()[:, 0]
        normalisers = summed_normalisers(
            sources.index_select(0, users.to(device)),
            counts[users].to(outputs),
            targets.index_select(0, pools.to(device)).unflatten(0, (-1, _ITEMS_PER_POOL)),
        )
        true = sddmm(pairs.view(2, len(examples)).to(device), sources, targets).sum()
        of_the_draw = len(examples) * math.log(self._odds_so_far[-1] / _ITEMS_PER_POOL)
        return normalisers - true + float(of_the_draw - self._affinity.biases[examples[:, 1]].sum())

    def _trial(self, part: int, most_users: int) -> _Trial:
        split = self._split
        known = self._trained_on
        if part == TEST:
            known = split.by_source(split.messages(split.until(VALIDATION)))
        wanted = split.by_source(split.messages(split.parts == part))
        users = wanted.ptr.diff()[: len(split.sources)].nonzero()[:, 0]
        generator = torch.Generator().manual_seed(seed_for(self._seed, "users"))
        users = users[torch.randperm(len(users), generator=generator)[:most_users].sort().values]
        return _Trial(users, known, wanted, _rows_of(wanted) * wanted.height + wanted.columns)

    @cached_property
    def _quick_trial(self) -> _Trial:
        return self._trial(VALIDATION, _USERS_PER_EPOCH)

    def _of_model(self, infer: Infer, trial: _Trial) -> Metrics:
        users, items = trial.users, self._split.targets
        nodes = torch.cat([users[users < items.start], torch.arange(items.start, items.stop)])
        sources, targets = self._affinity.ends(infer(nodes, lambda outputs: outputs), nodes)
        targets, count, found = targets[-len(items) :], min(self._cutoff, len(items)), []
        for part in row_ranges(len(users), count):
            own = sources[torch.searchsorted(nodes, users[part])]
            best = best_strangers(trial.known, users[part], count, items, own, targets)
            hits = trial.hits(users[part], best.nodes).nonzero()
            found.append(hits + torch.tensor([part.start, 0]))
        owners, places = torch.cat(found).T
        return retrieval(owners, places, trial.counts(), self._cutoff)

    def evaluate(self, infer: Infer, is_final: bool) -> Evaluation:
        if is_final:
            return self._at_the_end(lambda trial: self._of_model(infer, trial))
        return self.by_part(
            lambda part: self._of_model(infer, self._quick_trial) if part == VALIDATION else {}
        )

    def _at_the_end(self, measure: Callable[[_Trial], Metrics]) -> Evaluation:
        return self.by_part(lambda part: measure(self._trial(part, _USERS_AT_THE_END)))

    def _of_popularity(self, trial: _Trial) -> Metrics:
        """An item's place for a user is its place for all, less the better ones not offered."""
        known, nodes = trial.known, trial.known.height
        popularity = self._affinity.popularity.clone()
        popularity[: self._first_item] = -1
        ranks = popularity.argsort(descending=True, stable=True).argsort()
        known_keys = (_rows_of(known) * nodes + ranks[known.columns]).sort().values
        counts = trial.counts()
        owners = torch.repeat_interleave(counts)
        _, items, _ = Submatrix("train", trial.wanted, trial.users, None, False).run()
        users, overall = trial.users[owners], ranks[items]
        skipped = torch.searchsorted(known_keys, users * nodes + overall) - known.ptr[users]
        places = overall - skipped - (ranks[users] < overall).long()
        return retrieval(owners, places, counts, self._cutoff)

    def baselines(self) -> dict[str, Evaluation]:
        return {"popularity": self._at_the_end(self._of_popularity)}
