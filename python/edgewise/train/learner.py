"""The one training loop: a model, its epochs, and the best of them."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor, nn

from edgewise.errors import CommandError
from edgewise.store.splits import VALIDATION
from edgewise.train.adam import Adam
from edgewise.train.checkpoint import as_tensors, on_host
from edgewise.train.details import Epoch, Evaluation
from edgewise.train.inference import Inference, in_equal_steps
from edgewise.train.metrics import LOWER_IS_BETTER
from edgewise.train.network import Network
from edgewise.train.objectives.base import Objective, Phase
from edgewise.train.settings import Duration, Settings, seed_for
from edgewise.train.views.base import Site
from edgewise.train.views.choosing import Views


def require_finite(value: float, epoch: int) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(f"the loss is {value} in epoch {epoch}; try a lower --lr")


class Learner:
    def __init__(
        self, model: Network, site: Site, views: Views, objective: Objective, settings: Settings
    ) -> None:
        self._site, self._view, self._objective = site, views.training, objective
        self._settings, self._ranks, device = settings, site.placement.ranks, site.hardware.device
        self.best = on_host(model.state_dict())
        self.model = model.to(device)
        self.optimizer = Adam(self.model, settings.lr, settings.weight_decay)
        self._inference = Inference(site.placement, views.inference, objective.links, settings)
        self.history: list[Epoch] = []
        self.best_epoch = 0

    def _replicate(self) -> nn.Module:
        replica = self._ranks.replicate(self.model.eval(), self._site.hardware.device)
        if self._ranks.size > 1:
            # DDP regroups its gradients after one step, which changes how their sums round.
            for inputs, _ in self._view.steps(self._objective.links, [torch.tensor([0])], 0):
                replica(inputs).sum().backward()
        return replica

    def _train(self, replica: nn.Module, phase: Phase, generator: torch.Generator) -> Tensor:
        """Returns this rank's part of the summed loss."""
        objective, ranks, hardware = self._objective, self._ranks, self._site.hardware
        shares = self._site.placement.shares(phase.examples[:, 0])
        positions = in_equal_steps(shares, self._settings.batch_size)
        own = [phase.examples[each] for each in positions[ranks.rank]]
        seeds = [objective.seeds_of(examples, generator) for examples in own]
        seed = int(torch.randint(1 << 62, (), generator=generator))
        total = torch.zeros((), device=hardware.device)
        for step, (inputs, places) in enumerate(self._view.steps(phase.links, seeds, seed)):
            self.optimizer.zero_grad()
            loss = objective.loss(replica(inputs), places, own[step])
            total += loss.detach()
            # DDP averages over the ranks, whose batches may differ in size.
            weight = torch.tensor(ranks.size / sum(len(each[step]) for each in positions))
            hardware.train_step(loss * weight.to(hardware.device), self.optimizer)
        return total

    def _infer(self, epoch: int, nodes: Tensor, condense: Callable[[Tensor], Tensor]) -> Tensor:
        rows = self._inference(lambda inputs: condense(self.model(inputs)), nodes)
        require_finite(rows.sum().item(), epoch)
        return rows

    def _epoch(self, replica: nn.Module, epoch: int) -> Epoch:
        ranks, seed, site = self._ranks, self._settings.seed, self._site
        start, before = time.perf_counter(), site.remote_bytes
        shared = torch.Generator().manual_seed(seed_for(seed, epoch))
        own = torch.Generator().manual_seed(seed_for(seed, epoch, ranks.rank))
        torch.manual_seed(seed_for(seed, epoch, ranks.rank, "dropout"))
        replica.train()
        total, count = 0.0, 0
        for links, examples in self._objective.for_epoch(shared):
            if self._settings.batch_size:
                examples = examples[torch.randperm(len(examples), generator=shared)]
            total += self._train(replica, Phase(links, examples), own).item()
            count += len(examples)
        if count == 0 and epoch == 1:
            raise CommandError("every possible link is in training, so none is false to learn from")
        mine = total / max(1, count), site.remote_bytes - before
        loss, remote_bytes = map(sum, zip(*ranks.gather(mine), strict=True))
        seconds = time.perf_counter() - start
        require_finite(loss, epoch)
        for buffer in self.model.eval().encoder.buffers():
            ranks.copy_from_first(buffer)
        return {
            "epoch": epoch,
            "loss": loss,
            **self._objective.evaluate(partial(self._infer, epoch), False),
            "seconds": seconds,
            "remote_bytes": remote_bytes,
        }

    def _is_best(self, row: Epoch) -> bool:
        """Without a validation set, the latest is."""
        name = self._settings.metric
        if "validation" not in row:
            return True
        if name not in row["validation"]:
            count = len(self._objective.examples[VALIDATION])
            raise CommandError(
                f"--metric {name} needs labels that differ, but the {count} to validate are alike"
            )
        if self.best_epoch == 0:
            return True
        old, new = self.history[self.best_epoch - 1]["validation"][name], row["validation"][name]
        return new < old if name in LOWER_IS_BETTER else new > old

    def epochs(self, duration: Duration) -> Iterator[Epoch]:
        replica, history = self._replicate(), self.history
        while len(history) < min(duration.epochs, self.best_epoch + duration.patience):
            history.append(row := self._epoch(replica, len(history) + 1))
            if self._is_best(row):
                self.best_epoch, self.best = row["epoch"], on_host(self.model.state_dict())
            yield row

    def best_scores(self) -> Evaluation:
        """As that epoch measured them."""
        row, scores = self.history[self.best_epoch - 1], Evaluation()
        if "validation" in row:
            scores["validation"] = row["validation"]
        if "test" in row:
            scores["test"] = row["test"]
        return scores

    def final_scores(self) -> Evaluation:
        if not self._objective.is_estimated:
            return self.best_scores()
        latest = on_host(self.model.state_dict())
        self.model.eval().load_state_dict(as_tensors(self.best))
        scores = self._objective.evaluate(partial(self._infer, self.best_epoch), True)
        self.model.load_state_dict(as_tensors(latest))
        return scores
