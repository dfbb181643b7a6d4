"""Training on a store, on one rank or many, with a checkpoint after each epoch."""

import dataclasses
import json
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from edgewise.dispatch.devices import set_up
from edgewise.distributed.placement import Placement, fingerprint
from edgewise.errors import CommandError
from edgewise.pyg import accelerate
from edgewise.store.splits import TRAIN
from edgewise.train import checkpoint, history
from edgewise.train.batches import Batches, seed_for
from edgewise.train.checkpoint import Checkpoint, as_tensors, on_host
from edgewise.train.details import Details, Epoch, best_epoch, chief_metric
from edgewise.train.fit import Settings, require_finite
from edgewise.train.inference import Inference, in_equal_steps, or_any_node
from edgewise.train.network import Network, Shape
from edgewise.train.objectives import OBJECTIVES

# By default a run takes about this many steps, in 10 to 200 epochs.
_USUAL_STEPS = 300
_SECONDS_BETWEEN_PLOTS = 30


class Job:
    """`settings.epochs` may be 0, for the default."""

    def __init__(
        self, placement: Placement, task: str, settings: Settings, cache: float, store_path: str
    ) -> None:
        store, ranks = placement.store, placement.ranks
        self._placement, self._ranks, self._settings = placement, ranks, settings
        self._hardware = set_up(ranks.own_device(settings.device))
        self._objective = objective = OBJECTIVES[task](store, settings.seed)
        training = objective.examples[TRAIN]
        if len(training) == 0:
            raise CommandError(f"{store.path} has nothing to train on: its split leaves none")
        steps = math.ceil(len(training) / settings.batch_size / ranks.size)
        self.epochs = settings.epochs or min(max(_USUAL_STEPS // steps, 10), 200)
        self._model = self._new_model()
        self._optimizer = torch.optim.Adam(
            self._model.parameters(), settings.lr, weight_decay=settings.weight_decay
        )
        self._batches = Batches(placement, objective.links, self._hardware, settings.model)
        self._fanout = settings.fanout or ()
        own = training[placement.shares(training[:, 0])[ranks.rank], 0]
        self._batches.keep_on_device(cache, own, settings.batch_size, self._fanout)
        inferred = settings.inference_fanout or (-1,) * settings.layers
        self._inference = Inference(
            placement, self._batches, inferred, settings.batch_size, settings.seed
        )
        self._best = on_host(self._model.state_dict())
        fixed = dataclasses.asdict(settings) | {"inference_fanout": inferred}
        self.details: Details = {
            "task": task,
            "settings": json.loads(
                json.dumps({k: fixed[k] for k in fixed if k not in ("epochs", "device")})
            ),
            "shape": self._model.shape,
            "objective": objective.details,
            "features": store._manifest.get("features"),
            "graph": fingerprint(store),
            "ids": fingerprint(store, "id_ends", "id_text"),
            "best_epoch": 0,
            "history": [],
            "store": store_path,
        }
        if any(
            other != self.details["settings"] for other in ranks.gather(self.details["settings"])
        ):
            raise CommandError("the ranks were started with different options")

    @property
    def split_sizes(self) -> list[int]:
        return [len(part) for part in self._objective.examples]

    def _new_model(self) -> Network:
        store, settings = self._placement.store, self._settings
        arrays, is_weighted = store._arrays, self._objective.links.weights is not None
        if is_weighted and settings.model in ("gin", "sage-ri"):
            raise CommandError(f"{store.path} has weights, which need --model sage, gcn or gat")
        features = arrays["features"].shape[1] if "features" in arrays else 0
        statistics = arrays.get("feature_statistics")
        torch.manual_seed(settings.seed)
        shape = Shape(
            model=settings.model,
            features=features,
            learned_rows=0 if features else store.num_nodes,
            hidden=settings.hidden,
            layers=settings.layers,
            outputs=self._objective.outputs,
            dropout=settings.dropout,
            is_weighted=is_weighted,
            is_standardised=statistics is not None,
        )
        model = Network(shape)
        if statistics is not None:
            model.statistics.copy_(torch.tensor(statistics))
        return accelerate(model.to(self._hardware.device))

    def resume(self, saved: Checkpoint, run: Path) -> None:
        if saved.details["graph"] != self.details["graph"]:
            raise CommandError(f"{run} was trained on another graph, so it cannot be resumed")
        before, now = ({"task": d["task"], **d["settings"]} for d in (saved.details, self.details))
        for name, value in before.items():
            if now[name] != value:
                flag = "--" + name.replace("_", "-")
                raise CommandError(f"{run} was trained with {flag} {value}, not {now[name]}")
        self._model.load_state_dict(as_tensors(saved.model))
        checkpoint.restore_optimizer(self._optimizer, self._model, saved.optimizer)
        self._best = saved.best
        self.details["history"] = saved.details["history"]
        self.details["best_epoch"] = saved.details["best_epoch"]

    def _replicate(self) -> torch.nn.Module:
        replica = self._ranks.replicate(self._model.eval(), self._hardware.device)
        if self._ranks.size > 1:
            # DDP regroups its gradients after one step, which changes how their sums round.
            for batch in self._batches.around([torch.tensor([0])], self._fanout, 0):
                replica(batch).sum().backward()
        return replica

    def _train(self, replica: torch.nn.Module, epoch: int) -> float:
        """Returns this rank's part of the mean loss."""
        settings, ranks, device = self._settings, self._ranks, self._hardware.device
        shared = torch.Generator().manual_seed(seed_for(settings.seed, epoch))
        examples = self._objective.for_epoch(shared)
        steps = in_equal_steps(self._placement.shares(examples[:, 0]), settings.batch_size)
        own = [examples[positions] for positions in steps[ranks.rank]]
        distinct, inverses = zip(*(part.unique(return_inverse=True) for part in own), strict=True)
        seed = seed_for(settings.seed, epoch, ranks.rank)
        torch.manual_seed(seed)
        batches = self._batches.around(list(map(or_any_node, distinct)), self._fanout, seed)
        replica.train()
        total = torch.zeros((), device=device)
        for step, batch in enumerate(batches):
            self._optimizer.zero_grad()
            places = inverses[step]
            outputs = replica(batch)
            picked = outputs.index_select(0, places.flatten().to(device)).unflatten(0, places.shape)
            loss = self._objective.loss(picked, own[step])
            total += loss.detach()
            # DDP averages over the ranks, whose batches may differ in size.
            weight = torch.tensor(ranks.size / sum(len(each[step]) for each in steps))
            self._hardware.train_step(loss * weight.to(device), self._optimizer)
        return total.item() / len(examples)

    def _infer(self, nodes: Tensor, condense: Callable[[Tensor], Tensor]) -> Tensor:
        return self._inference(lambda batch: condense(self._model(batch)), nodes)

    def _epoch(self, replica: torch.nn.Module, epoch: int) -> Epoch:
        features, start = self._batches.features, time.perf_counter()
        before = features.remote_bytes if features else 0
        own_loss = self._train(replica, epoch)
        fetched = features.remote_bytes - before if features else 0
        loss, remote_bytes = map(sum, zip(*self._ranks.gather((own_loss, fetched)), strict=True))
        seconds = time.perf_counter() - start
        require_finite(loss, epoch)
        for buffer in self._model.eval().encoder.buffers():
            self._ranks.copy_from_first(buffer)
        evaluation = self._objective.evaluate(self._infer)
        for metrics in (evaluation.get("validation", {}), evaluation.get("test", {})):
            for value in metrics.values():
                require_finite(value, epoch)
        return {
            "epoch": epoch,
            "loss": loss,
            **evaluation,
            "seconds": seconds,
            "remote_bytes": remote_bytes,
        }

    def _is_best(self, row: Epoch) -> bool:
        """Without a validation set, the latest is."""
        if "validation" not in row or self.details["best_epoch"] == 0:
            return True
        name = chief_metric(row["validation"])
        old, new = best_epoch(self.details)["validation"][name], row["validation"][name]
        return new < old if self._objective.is_lower_better else new > old

    def _save(self, run: Path) -> None:
        optimizer = checkpoint.optimizer_state(self._optimizer, self._model)
        Checkpoint(self.details, on_host(self._model.state_dict()), self._best, optimizer).save(run)
        history.write_metrics(run, self.details)

    def run(self, run: Path, report: Callable[[Epoch], None]) -> None:
        replica, rows, plotted = self._replicate(), self.details["history"], time.monotonic()
        for epoch in range(len(rows) + 1, self.epochs + 1):
            rows.append(self._epoch(replica, epoch))
            if self._is_best(rows[-1]):
                self.details["best_epoch"], self._best = epoch, on_host(self._model.state_dict())
            self._ranks.from_first(partial(self._save, run))
            report(rows[-1])
            if self._ranks.rank == 0 and time.monotonic() > plotted + _SECONDS_BETWEEN_PLOTS:
                history.draw_curves(run, self.details)
                plotted = time.monotonic()
        if self._ranks.rank == 0:
            history.write_metrics(run, self.details)
            history.draw_curves(run, self.details)
