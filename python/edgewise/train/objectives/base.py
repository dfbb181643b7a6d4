"""What every task gives the trainer. An example is a row of nodes, or one graph."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.train.details import Evaluation, ObjectiveDetails
from edgewise.train.links import Links
from edgewise.train.metrics import Metrics

# Gives the model's outputs for some nodes, with the rows passed through a function.
Infer = Callable[[Tensor, Callable[[Tensor], Tensor]], Tensor]


class Defaults(NamedTuple):
    model: str = "sage"
    layers: int = 2
    hidden: int = 64
    dropout: float = 0.5
    lr: float = 0.01
    weight_decay: float = 5e-4
    steps: int = 300  # in a run, which has 10 to 200 epochs


class Phase(NamedTuple):
    """Some of an epoch's examples, and the edges that they may see."""

    links: Links
    examples: Tensor


class Objective:
    examples: list[Tensor]  # by part of the split
    origin: str  # of the split
    links: Links  # for evaluation
    outputs: int  # of the head; without one, the embedding is the output
    details: ObjectiveDetails
    metrics: tuple[str, ...]  # By default, the first picks the best epoch.
    defaults = Defaults()
    phases = 1  # in an epoch. On the whole graph, each is one step.
    seeds_per_example = 1
    is_estimated = False  # whether an epoch's metrics are those of a sample

    def for_epoch(self, generator: torch.Generator) -> Iterator[Phase]:
        """The ranks have the same generator, and share the examples out by their first column."""
        yield Phase(self.links, self.examples[TRAIN])

    def seeds_of(self, examples: Tensor, generator: torch.Generator) -> Tensor:
        """The nodes whose outputs the loss of a step reads."""
        return examples

    def loss(self, outputs: Tensor, places: Tensor, examples: Tensor) -> Tensor:
        """The sum over the examples. `places` has the row of `outputs` for each seed."""
        raise NotImplementedError

    def evaluate(self, infer: Infer, is_final: bool) -> Evaluation:
        raise NotImplementedError

    def baselines(self) -> dict[str, Evaluation]:
        """The scores of answers that need no training, by name."""
        raise NotImplementedError

    def for_features_alone(self) -> "Objective":
        """The same task, for a model that learns no row for each node."""
        return self

    def by_part(self, measure: Callable[[int], Metrics]) -> Evaluation:
        evaluation = Evaluation()
        if len(self.examples[VALIDATION]) > 0 and (metrics := measure(VALIDATION)):
            evaluation["validation"] = metrics
        if len(self.examples[TEST]) > 0 and (metrics := measure(TEST)):
            evaluation["test"] = metrics
        return evaluation
