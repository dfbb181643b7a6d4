"""What is learned: nodes' classes, nodes' values, or links.

An example is a row of nodes: one, or for a link its two ends and a false end.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgewise.errors import CommandError
from edgewise.store.mapping import read_only
from edgewise.store.splits import TEST, TRAIN, VALIDATION, random_split
from edgewise.store.store import Store
from edgewise.train.batches import Links, seed_for
from edgewise.train.details import Evaluation, Metrics, ObjectiveDetails

# Gives the model's outputs for some nodes, each row passed through a function.
Infer = Callable[[Tensor, Callable[[Tensor], Tensor]], Tensor]


class Objective:
    examples: list[Tensor]  # by part of the split
    links: Links
    outputs: int
    details: ObjectiveDetails
    is_lower_better = False

    def for_epoch(self, generator: torch.Generator) -> Tensor:
        return self.examples[TRAIN][torch.randperm(len(self.examples[TRAIN]), generator=generator)]

    def loss(self, outputs: Tensor, examples: Tensor) -> Tensor:
        """The sum over the examples. `outputs` has a row for each of their nodes."""
        raise NotImplementedError

    def _condense(self, outputs: Tensor) -> Tensor:
        return outputs

    def _measure(self, rows_of: Callable[[Tensor], Tensor], examples: Tensor) -> Metrics:
        raise NotImplementedError

    def evaluate(self, infer: Infer) -> Evaluation:
        validation, test = self.examples[VALIDATION], self.examples[TEST]
        nodes = torch.cat([validation, test]).unique()
        found = infer(nodes, self._condense)

        def rows_of(ids: Tensor) -> Tensor:
            return found[torch.searchsorted(nodes, ids.contiguous())]

        evaluation = Evaluation()
        if len(validation) > 0:
            evaluation["validation"] = self._measure(rows_of, validation)
        if len(test) > 0:
            evaluation["test"] = self._measure(rows_of, test)
        return evaluation


class _OnNodes(Objective):
    def __init__(self, store: Store, seed: int, array: str, needs: str) -> None:
        if array not in store._arrays:
            raise CommandError(f"{store.path} has no {needs}; import it with such a --label")
        split, self._labels = store._split(seed), read_only(store._arrays[array])
        self.examples = [torch.from_numpy(np.argwhere(split == part)) for part in range(3)]
        self.links = Links.of(store)


class Classification(_OnNodes):
    def __init__(self, store: Store, seed: int) -> None:
        super().__init__(store, seed, "labels", "classes")
        classes = store.classes or []
        self.outputs, self.details = len(classes), {"classes": classes}

    def loss(self, outputs: Tensor, examples: Tensor) -> Tensor:
        labels = self._labels[examples[:, 0]].to(outputs.device)
        return functional.cross_entropy(outputs[:, 0], labels, reduction="sum")

    def _condense(self, outputs: Tensor) -> Tensor:
        return torch.where(outputs.sum(1).isfinite(), outputs.argmax(1), -1)

    def _measure(self, rows_of: Callable[[Tensor], Tensor], examples: Tensor) -> Metrics:
        guesses, labels = rows_of(examples[:, 0]), self._labels[examples[:, 0]]
        if guesses.min() < 0:
            return {"accuracy": math.nan}
        is_right = guesses == labels
        hits = labels[is_right].bincount(minlength=self.outputs)
        mentions = torch.cat([guesses, labels]).bincount(minlength=self.outputs)
        return {
            "accuracy": is_right.double().mean().item(),
            "macro_f1": (2 * hits.double() / mentions).nanmean().item(),
        }


class Regression(_OnNodes):
    """The model learns standardised values."""

    outputs, is_lower_better = 1, True

    def __init__(self, store: Store, seed: int) -> None:
        super().__init__(store, seed, "values", "numbers to predict")
        values = self._labels[self.examples[TRAIN]].double()
        deviation = values.std(correction=0).item() if len(values) else 0
        self.details = {"mean": values.mean().item(), "deviation": deviation or 1.0}

    def _standardised(self, examples: Tensor) -> Tensor:
        return (self._labels[examples].double() - self.details["mean"]) / self.details["deviation"]

    def loss(self, outputs: Tensor, examples: Tensor) -> Tensor:
        return (
            (outputs[:, 0] - self._standardised(examples).float().to(outputs.device)).square().sum()
        )

    def _measure(self, rows_of: Callable[[Tensor], Tensor], examples: Tensor) -> Metrics:
        values, scale = self._standardised(examples), self.details["deviation"]
        errors, spread = rows_of(examples[:, 0]) - values, values.var(correction=0).item()
        squared = errors.square().mean().item()
        metrics = {"rmse": scale * squared**0.5, "mae": scale * errors.abs().mean().item()}
        return metrics | ({"r2": 1 - squared / spread} if spread else {})


def link_scores(sources: Tensor, targets: Tensor, is_directed: bool) -> Tensor:
    """With direction, each end has its own half of the embedding."""
    if is_directed:
        half = sources.shape[-1] // 2
        sources, targets = sources[..., :half], targets[..., half : 2 * half]
    return (sources * targets).sum(-1)


def area_under_curve(true: Tensor, false: Tensor) -> float:
    """The chance that a true link outscores a false one. A tie counts half."""
    false = false.sort().values
    below = torch.searchsorted(false, true) + torch.searchsorted(false, true, right=True)
    return below.double().mean().item() / 2 / len(false)


class LinkPrediction(Objective):
    """Messages pass along the training edges only."""

    outputs = 0
    _REDRAWS = 16

    def __init__(self, store: Store, seed: int) -> None:
        edges, weights, _ = Links.of(store)
        self._nodes, self._is_directed = store.num_nodes, store._manifest["directed"]
        self.details = {"directed": self._is_directed}
        sources, targets = edges
        is_listed = sources != targets if self._is_directed else sources < targets
        listed = is_listed.nonzero()[:, 0]
        given = store._arrays.get("edge_split")
        split = random_split(len(listed), seed) if given is None else given[listed.numpy()]
        parts = [listed[torch.from_numpy(split == part)] for part in range(3)]
        kept, weights = edges[:, parts[TRAIN]], None if weights is None else weights[parts[TRAIN]]
        if not self._is_directed:
            kept = torch.cat([kept, kept.flip(0)], 1)
            weights = None if weights is None else weights.repeat(2)
        self.links = Links(kept, weights, kept[1].bincount(minlength=self._nodes))
        generator = torch.Generator().manual_seed(seed_for(seed, "false links"))
        self.examples = [self._with_false_ends(edges[:, p].T.long(), generator) for p in parts]
        known = targets.long() * self._nodes + sources  # ascending, as the store is sorted
        for part in (VALIDATION, TEST):
            self._redraw_true_ends(self.examples[part], known, generator)

    def _with_false_ends(self, pairs: Tensor, generator: torch.Generator) -> Tensor:
        if not self._is_directed:  # Or the false links would all start at the lower id.
            is_flipped = torch.rand(len(pairs), 1, generator=generator) < 0.5
            pairs = torch.where(is_flipped, pairs.flip(1), pairs)
        return torch.cat(
            [pairs, torch.randint(self._nodes, (len(pairs), 1), generator=generator)], 1
        )

    def _redraw_true_ends(
        self, examples: Tensor, known: Tensor, generator: torch.Generator
    ) -> None:
        rows = torch.arange(len(examples))
        for _ in range(self._REDRAWS):
            sources, _, ends = examples[rows].T
            keys = ends * self._nodes + sources
            is_known = known[torch.searchsorted(known, keys).clamp(max=len(known) - 1)] == keys
            rows = rows[is_known | (ends == sources)]
            examples[rows, 2] = torch.randint(self._nodes, rows.shape, generator=generator)

    def for_epoch(self, generator: torch.Generator) -> Tensor:
        return self._with_false_ends(super().for_epoch(generator)[:, :2], generator)

    def loss(self, outputs: Tensor, examples: Tensor) -> Tensor:
        scores = link_scores(outputs[:, :1], outputs[:, 1:], self._is_directed)
        return (functional.softplus(-scores[:, 0]) + functional.softplus(scores[:, 1])).sum() / 2

    def _measure(self, rows_of: Callable[[Tensor], Tensor], examples: Tensor) -> Metrics:
        rows = map(rows_of, examples.split(1 << 16))
        scores = torch.cat(
            [link_scores(each[:, :1], each[:, 1:], self._is_directed) for each in rows]
        )
        return {"auc": area_under_curve(*scores.T.contiguous())}


OBJECTIVES: dict[str, Callable[[Store, int], Objective]] = {
    "classification": Classification,
    "regression": Regression,
    "link": LinkPrediction,
}


def default_task(store: Store) -> str:
    return "classification" if store.classes else "regression" if store._has_labels() else "link"
