"""A run on a store, on one rank or many: its model, its checkpoints and its baselines."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from edgewise.dispatch.devices import Hardware
from edgewise.distributed.features import Features
from edgewise.distributed.placement import Placement, fingerprint
from edgewise.errors import CommandError
from edgewise.store.splits import TRAIN
from edgewise.train import history
from edgewise.train.checkpoint import Checkpoint, as_tensors, on_host
from edgewise.train.details import Details, Epoch, Evaluation
from edgewise.train.identity import aspects_of
from edgewise.train.inputs import Standardiser
from edgewise.train.learner import Learner
from edgewise.train.network import Network, Shape, learns_rows
from edgewise.train.objectives.base import Objective
from edgewise.train.settings import Duration, Settings
from edgewise.train.views.bare import Bare
from edgewise.train.views.base import Site
from edgewise.train.views.choosing import Views, views_for

_SECONDS_BETWEEN_CHECKPOINTS = 5.0
_WORK_PER_SAVING = 10  # A large model is saved less often.
_SECONDS_BETWEEN_PLOTS = 30


class Job:
    """`cached` is the share of the features to keep on the device."""

    def __init__(
        self,
        placement: Placement,
        hardware: Hardware,
        objective: Objective,
        settings: Settings,
        cached: float,
    ) -> None:
        store, ranks = placement.store, placement.ranks
        self._objective, self._settings, self._ranks = objective, settings, ranks
        if any(other != settings for other in ranks.gather(settings)):
            raise CommandError("the ranks were started with different options")
        statistics = store._arrays.get("feature_statistics")
        self._statistics = None if statistics is None else torch.tensor(statistics)
        self._site = Site(
            placement,
            hardware,
            settings.model,
            settings.layers,
            Features(placement) if store._features() is not None else None,
            Standardiser(self._statistics, hardware.device),
            settings.weight_unit,
        )
        seeds = objective.examples[TRAIN][:, 0]
        own = seeds[placement.shares(seeds)[ranks.rank]]
        self._views = views_for(self._site, objective.links, settings, cached, own)
        self._learner = self._new_learner(settings.model, self._views, objective)
        self.details: Details = {
            "settings": settings,
            "shape": self._learner.model.shape,
            "objective": objective.details,
            "features": store._manifest.get("features"),
            "encoding": store._manifest.get("encoding"),
            "kinds": [name for name, _ in store.kinds] if store.kinds else None,
            "graph": fingerprint(store),
            "aspects": aspects_of(store),
            "imported": None,
            "store": str(store.path),
            "epochs": None,
            "history": self._learner.history,
            "best_epoch": 0,
            "scores": {},
        }
        self.baselines: dict[str, Evaluation] = {}

    def _new_learner(self, model: str, views: Views, objective: Objective) -> Learner:
        store, settings = self._site.placement.store, self._settings
        stored = store._features()
        torch.manual_seed(settings.seed)
        shape = Shape(
            model=model,
            features=0 if stored is None else stored.shape[1],
            learned_rows=store.num_nodes if learns_rows(store, model) else 0,
            hidden=settings.hidden,
            layers=settings.layers,
            outputs=objective.outputs,
            dropout=settings.dropout,
            is_weighted=objective.links.weights is not None,
            is_standardised=self._statistics is not None,
        )
        network = Network(shape)
        if self._statistics is not None:
            network.statistics.copy_(self._statistics)
        return Learner(network, self._site, views, objective, settings)

    def resume(self, saved: Checkpoint) -> None:
        learner = self._learner
        learner.model.load_state_dict(as_tensors(saved.model))
        learner.optimizer.load(as_tensors(saved.optimizer))
        learner.best, learner.best_epoch = saved.best, saved.details["best_epoch"]
        learner.history += saved.details["history"]
        self.details["imported"] = saved.details["imported"]

    def _save(self, run: Path, scores: Evaluation) -> None:
        learner = self._learner
        self.details["best_epoch"], self.details["scores"] = learner.best_epoch, scores
        optimizer = on_host(learner.optimizer.state)
        weights = on_host(learner.model.state_dict())
        Checkpoint(self.details, weights, learner.best, optimizer).save(run)
        history.write_metrics(run, self.details, self.baselines)

    def _without_the_graph(self, duration: Duration) -> Evaluation:
        """The same network and training, with a linear map for each layer."""
        is_sampled = self._settings.fanout is not None
        views = Views(*[Bare(self._site)] * 2) if is_sampled else self._views
        learner = self._new_learner("mlp", views, self._objective.for_features_alone())
        deque(learner.epochs(duration), 0)
        return learner.final_scores()

    def _train(self, run: Path, duration: Duration, report: Callable[[Epoch], None]) -> None:
        ranks, learner = self._ranks, self._learner
        due, plotted = -math.inf, time.monotonic()
        for row in learner.epochs(duration):
            # The first rank's clock decides for all.
            if ranks.gather(time.monotonic() >= due)[0]:
                start = time.monotonic()
                ranks.from_first(partial(self._save, run, learner.best_scores()))
                saved = time.monotonic()
                due = saved + max(_SECONDS_BETWEEN_CHECKPOINTS, _WORK_PER_SAVING * (saved - start))
                if ranks.rank == 0 and saved > plotted + _SECONDS_BETWEEN_PLOTS:
                    history.draw_curves(run, self.details)
                    plotted = time.monotonic()
            report(row)

    def run(self, run: Path, duration: Duration, report: Callable[[Epoch], None]) -> None:
        self._train(run, duration, report)
        scores = self._learner.final_scores()
        self._ranks.from_first(partial(self._save, run, scores))  # The baselines may take a while.
        if scores:
            self.baselines = self._objective.baselines()
            if self._site.features is not None:
                self.baselines["features alone"] = self._without_the_graph(duration)
        if self._ranks.rank == 0:
            history.write_metrics(run, self.details, self.baselines)
            history.draw_curves(run, self.details)
