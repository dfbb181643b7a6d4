"""Filling in the options that were not given, and choosing the whole graph or samples."""

import math
from typing import NamedTuple

import torch

from edgewise.distributed.placement import Placement
from edgewise.errors import CommandError, UsageError
from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.train.costs import Sizes
from edgewise.train.objectives.base import Objective
from edgewise.train.settings import Duration, Settings, Wishes

_INFERENCE_FANOUT = 20
NODES_PER_BATCH, _GRAPHS_PER_BATCH = 1024, 32
_MOST_STEPS_WITH_A_TABLE = 256  # in an epoch, since each updates all of it
_MARGIN = 2  # for the estimates' error; in doubt, the whole graph is the more exact
_USUAL_SHARE_OF_EPOCHS = 0.6  # that a long run takes before it stops early


class Plan(NamedTuple):
    settings: Settings
    reason: str  # for the whole graph or for samples


def duration_of(
    settings: Settings, objective: Objective, ranks: int, epochs: int | None
) -> Duration:
    if epochs is not None:
        return Duration(epochs, epochs)
    each = len(objective.examples[TRAIN]) / objective.phases / ranks
    steps = objective.phases * (math.ceil(each / settings.batch_size) if settings.batch_size else 1)
    epochs = min(max(objective.defaults.steps // steps, 10), 200)
    return Duration(epochs, max(epochs // 4, 5))


class Planner:
    def __init__(
        self, wishes: Wishes, objective: Objective, placement: Placement, device: torch.device
    ) -> None:
        self._wishes, self._objective, self._placement = wishes, objective, placement
        self._store, self._device, defaults = placement.store, device, objective.defaults
        self._whole = whole = Settings(
            task=wishes["task"],
            model=wishes.get("model", defaults.model),
            metric=wishes.get("metric", objective.metrics[0]),
            layers=wishes.get("layers", defaults.layers),
            hidden=wishes.get("hidden", defaults.hidden),
            dropout=wishes.get("dropout", defaults.dropout),
            lr=wishes.get("lr", defaults.lr),
            weight_decay=wishes.get("weight_decay", defaults.weight_decay),
            batch_size=wishes.get("batch_size"),
            seed=wishes["seed"],
            fanout=None,
            inference_fanout=None,
            weight_unit=objective.links.usual_weight(objective.examples[TRAIN][:, 0]),
        )
        if whole.metric not in objective.metrics:
            choices = ", ".join(objective.metrics)
            raise UsageError(f"this task has no --metric {whole.metric}, only {choices}")
        if objective.links.weights is not None and whole.model in ("gin", "sage-ri"):
            raise CommandError(
                f"{self._store.path} has weights, which need --model sage, gcn, gat or lightgcn"
            )
        if objective.details.get("directed") and whole.hidden == 1:
            raise UsageError("directed links need --hidden 2 or more, half for each end")
        self._may_be_exact = set(wishes.get("inference_fanout", (-1,))) == {-1}
        self._sizes = Sizes.of(self._store, whole.hidden, whole.layers)

    def _obstacle(self) -> str | None:
        """Why not even inference can take the whole graph."""
        if self._objective.links.times is not None:
            return "each node may see only its own past"
        return "the features are split" if self._placement.owners is not None else None

    def _sampled(self) -> Settings:
        wishes, layers, size = self._wishes, self._whole.layers, NODES_PER_BATCH
        if self._store._features() is None:
            size = max(size, len(self._objective.examples[TRAIN]) // _MOST_STEPS_WITH_A_TABLE)
        counts = wishes.get("inference_fanout", (_INFERENCE_FANOUT,))
        if len(counts) not in (1, layers):
            raise UsageError(f"--inference-fanout must have one count, or one for {layers} hops")
        is_exact = set(counts) == {-1} and self._placement.ranks.size == 1
        at_once = (
            is_exact
            and self._obstacle() is None
            and self._sizes.fit(self._device, is_training=False)
        )
        return self._whole._replace(
            batch_size=wishes.get("batch_size", size),
            fanout=wishes.get("fanout", (15, 10, *[5] * layers)[:layers]),
            inference_fanout=None if at_once else counts * (layers // len(counts)),
        )

    def _work(self, settings: Settings) -> float:
        objective, sizes, size = self._objective, self._sizes, settings.batch_size or 0
        epochs, patience = duration_of(settings, objective, 1, self._wishes.get("epochs"))
        expected = min(epochs, _USUAL_SHARE_OF_EPOCHS * epochs + patience)
        if not (settings.fanout and settings.inference_fanout):
            return expected * sizes.whole_epoch(objective.phases)
        counts = [len(part) for part in objective.examples]
        judged = min(sizes.nodes, (counts[VALIDATION] + counts[TEST]) * objective.seeds_per_example)
        seeds = min(size, counts[TRAIN]) * objective.seeds_per_example
        steps = max(objective.phases, math.ceil(counts[TRAIN] / size))
        return expected * (
            steps * sizes.batch(seeds, settings.fanout, is_training=True)
            + math.ceil(judged / size) * sizes.batch(size, settings.inference_fanout, False)
        )

    def _why_sampled(self) -> str | None:
        wishes = self._wishes
        asked = [name for name in ("fanout", "batch_size", "inference_fanout") if name in wishes]
        if asked and (asked != ["inference_fanout"] or not self._may_be_exact):
            return f"--{asked[0].replace('_', '-')} asks for it"
        if wishes.get("samples_inference"):
            return "--inference asks for it"
        if obstacle := self._obstacle():
            return obstacle
        if self._placement.ranks.size > 1:
            return "the ranks share the work"
        if not self._sizes.fit(self._device, is_training=True):
            needed = self._sizes.whole_bytes(self._device, is_training=True)
            return f"the whole graph would take about {needed / 1e9:.1f} GB"
        is_faster = _MARGIN * self._work(self._sampled()) < self._work(self._whole)
        return "that is faster" if is_faster else None

    def plan(self) -> Plan:
        wishes = self._wishes
        if "graph_ptr" in self._store._arrays:
            if "fanout" in wishes or not self._may_be_exact:
                raise UsageError(f"sampling needs one graph, but {self._store.path} has many")
            size = wishes.get("batch_size", _GRAPHS_PER_BATCH)
            return Plan(self._whole._replace(batch_size=size), "each is small")
        if wishes.get("whole_graph"):
            if obstacle := self._obstacle():
                raise UsageError(f"--whole-graph is impossible, since {obstacle}")
            return Plan(self._whole, "--whole-graph asks for it")
        if reason := self._why_sampled():
            return Plan(self._sampled(), reason)
        return Plan(self._whole, "it fits, and samples would save little")
