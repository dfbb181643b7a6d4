"""Classes and values."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edgewise.errors import CommandError
from edgewise.store.folder import Array
from edgewise.store.mapping import read_only
from edgewise.store.splits import TEST, TRAIN, VALIDATION, random_split, trains_late
from edgewise.store.store import Store
from edgewise.train.details import Evaluation
from edgewise.train.links import Links, Times
from edgewise.train.metrics import SEPARATION, Metrics, separation
from edgewise.train.objectives.base import Defaults, Infer, Objective


def links_for_labels(store: Store) -> Links:
    times = Times.of(store)
    if times is not None and times.nodes is None:
        raise CommandError(
            f"{store.path} has times for its edges only, so what a label may see is unknown; "
            "give --nodes the column of --time too"
        )
    return Links.of(store)._replace(times=times)


def _split_of(store: Store, seed: int) -> tuple[Array, str]:
    arrays, at_random = store._arrays, "split at random"
    if "graph_labels" in arrays:
        return random_split(len(arrays["graph_labels"]), seed), at_random
    split, timed = store._split(seed), "split by time" if "node_times" in arrays else at_random
    if "node_times" in arrays and trains_late(arrays["node_times"], split):
        raise CommandError(
            f"{store.path} trains on nodes that are later than some held-out ones; "
            "leave out --split to split by time, or else --time"
        )
    return split, "its own split" if "split" in arrays else timed


class _Labelled(Objective):
    def __init__(self, store: Store, seed: int, array: str, needs: str) -> None:
        if array not in store._arrays:
            raise CommandError(f"{store.path} has no {needs}; import it with such a --label")
        (split, self.origin), self._labels = _split_of(store, seed), read_only(store._arrays[array])
        self.examples = [torch.from_numpy(np.argwhere(split == part)) for part in range(3)]
        self.links, self.details = links_for_labels(store), {}
        if "kinds" in store._manifest:
            kinds = (self.examples[TRAIN] >= store._manifest["kinds"]["sources"]).unique()
            if len(kinds) == 1:
                self.details["labelled_kind"] = int(kinds)

    def _labels_of(self, part: int) -> Tensor:
        return self._labels[self.examples[part][:, 0]]

    def _condense(self, outputs: Tensor) -> Tensor:
        """What the metrics need of each row."""
        return outputs

    def _measure(self, rows: Tensor, part: int) -> Metrics:
        raise NotImplementedError

    def evaluate(self, infer: Infer, is_final: bool) -> Evaluation:
        validation, test = self.examples[VALIDATION][:, 0], self.examples[TEST][:, 0]
        rows = infer(torch.cat([validation, test]), self._condense)
        found = {VALIDATION: rows[: len(validation)], TEST: rows[len(validation) :]}
        return self.by_part(lambda part: self._measure(found[part], part))

    def _constant(self, output: Tensor) -> Evaluation:
        def infer(nodes: Tensor, condense: Callable[[Tensor], Tensor]) -> Tensor:
            return condense(output[None]).expand(len(nodes), -1)

        return self.evaluate(infer, True)


def _rows_at(outputs: Tensor, places: Tensor) -> Tensor:
    return outputs.index_select(0, places[:, 0].to(outputs.device))


class Classification(_Labelled):
    def __init__(self, store: Store, seed: int) -> None:
        of_graphs = "graph_labels" in store._arrays
        super().__init__(store, seed, "graph_labels" if of_graphs else "labels", "classes")
        classes = store.classes or []
        if len(classes) == 1:
            raise CommandError(
                f"every label in {store.path} is {classes[0]!r}, so any model would be right; "
                "label some of another class, or import another --label"
            )
        self.outputs, self.details["classes"] = len(classes), classes
        self.metrics = "accuracy", "macro_f1", *SEPARATION * (len(classes) == 2)
        self._counts = self._labels_of(TRAIN).bincount(minlength=len(classes))
        self._positive = len(classes) - 1 - int(self._counts.flip(0).argmin())
        if len(classes) == 2:
            self.details["positive"] = classes[self._positive]
        if of_graphs:  # A sum over a graph is large, so a higher rate would kill its ReLUs.
            self.defaults = Defaults(model="gin", dropout=0.0, lr=0.001, steps=4000)

    def loss(self, outputs: Tensor, places: Tensor, examples: Tensor) -> Tensor:
        labels = self._labels[examples[:, 0]].to(outputs.device)
        return functional.cross_entropy(_rows_at(outputs, places), labels, reduction="sum")

    def _condense(self, outputs: Tensor) -> Tensor:
        """The class, and how far the positive one is ahead. That is NaN if any output is."""
        margins = 2 * outputs[:, self._positive] - outputs.sum(1)
        return torch.stack([outputs.argmax(1).to(outputs.dtype), margins], 1)

    def _measure(self, rows: Tensor, part: int) -> Metrics:
        guesses, margins, labels = rows[:, 0].long(), rows[:, 1], self._labels_of(part)
        is_right, is_positive = guesses == labels, labels == self._positive
        hits = labels[is_right].bincount(minlength=self.outputs)
        mentions = torch.cat([guesses, labels]).bincount(minlength=self.outputs)
        return {
            "accuracy": is_right.double().mean().item(),
            "macro_f1": (2 * hits.double() / mentions).nanmean().item(),
            **(
                separation(margins[is_positive], margins[~is_positive]) if self.outputs == 2 else {}
            ),
        }

    def baselines(self) -> dict[str, Evaluation]:
        return {"majority class": self._constant(self._counts.double())}


class Regression(_Labelled):
    """The model learns standardised values."""

    outputs, metrics = 1, ("rmse", "mae", "r2")

    def __init__(self, store: Store, seed: int) -> None:
        super().__init__(store, seed, "values", "numbers to predict")
        values = self._labels_of(TRAIN).double()
        deviation = values.std(correction=0).item() if len(values) else 0
        self.details |= {"mean": values.mean().item(), "deviation": deviation or 1.0}

    def _standardised(self, examples: Tensor) -> Tensor:
        return (self._labels[examples].double() - self.details["mean"]) / self.details["deviation"]

    def loss(self, outputs: Tensor, places: Tensor, examples: Tensor) -> Tensor:
        values = self._standardised(examples).float().to(outputs.device)
        return (_rows_at(outputs, places) - values).square().sum()

    def _measure(self, rows: Tensor, part: int) -> Metrics:
        values, scale = self._standardised(self.examples[part]), self.details["deviation"]
        errors, spread = rows - values, values.var(correction=0).item()
        squared = errors.square().mean().item()
        metrics = {"rmse": scale * squared**0.5, "mae": scale * errors.abs().mean().item()}
        return metrics | ({"r2": 1 - squared / spread} if spread else {})

    def baselines(self) -> dict[str, Evaluation]:
        return {"the mean": self._constant(torch.zeros(1))}
