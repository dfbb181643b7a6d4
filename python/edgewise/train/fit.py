"""The training loop."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch, Data
from tqdm import trange

from edgewise.dispatch.devices import Hardware, set_up
from edgewise.pyg import accelerate
from edgewise.train import sampled
from edgewise.train.datasets import Task
from edgewise.train.models import Classifier, new_classifier

Steps = Callable[[Classifier], Iterator[tuple[Tensor, Tensor]]]


@dataclass(frozen=True)
class Settings:
    model: str
    epochs: int
    layers: int
    hidden: int
    dropout: float
    lr: float
    weight_decay: float
    batch_size: int
    seed: int
    fanout: tuple[int, ...] | None = None  # By default, each step takes whole graphs.
    inference_fanout: tuple[int, ...] | None = None  # By default, inference is exact.
    device: str = "cpu"


class Outcome(NamedTuple):
    """Accuracies are those of the epoch that did best on the validation set."""

    validation_accuracy: float
    test_accuracy: float
    best_epoch: int
    epoch_seconds: float  # the median, without evaluation


def require_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss is {loss} in epoch {epoch}; try a lower --lr")


def _training_steps(task: Task, settings: Settings, hardware: Hardware) -> Steps:
    """What gives the scores and the labels of each step of an epoch."""
    graph, chosen, size = task.graphs[0], task.split.train, settings.batch_size
    if settings.fanout is not None:
        placement = hardware.loader_options(settings.model)
        loader = sampled.new_loader(graph, chosen, settings.fanout, size, shuffle=True, **placement)
        return lambda model: ((sampled.scores_of(model, b), b.y[: b.batch_size]) for b in loader)

    if len(task.graphs) == 1:
        parts = graph.x, graph.edge_index, chosen, graph.y[chosen]
        x, edges, rows, labels = (part.to(hardware.device) for part in parts)
        return lambda model: iter([(model(x, model.whole(edges))[rows], labels)])

    def steps(model: Classifier) -> Iterator[tuple[Tensor, Tensor]]:
        for part in chosen[torch.randperm(len(chosen))].split(size):
            batch = Batch.from_data_list([task.graphs[i] for i in part.tolist()]).to(
                hardware.device
            )
            yield model(batch.x, model.whole(batch.edge_index), batch.ptr), batch.y

    return steps


def _inference(
    whole: Data, judged: Tensor, settings: Settings, hardware: Hardware
) -> Callable[[Classifier], Tensor]:
    if settings.fanout is None:
        moved = copy.copy(whole).to(hardware.device)
        return lambda model: model(moved.x, model.whole(moved.edge_index), moved.get("ptr")).cpu()[
            judged
        ]
    if settings.inference_fanout is None:
        return sampled.ExactInference(whole, judged, hardware.device)
    return sampled.SampledInference(
        whole, judged, settings.inference_fanout, settings.batch_size, **hardware.loader_options()
    )


def fit(task: Task, settings: Settings, *, label: str = "training") -> Outcome:
    hardware = set_up(settings.device)
    torch.manual_seed(settings.seed)
    pools = len(task.graphs) > 1
    whole = Batch.from_data_list(task.graphs) if pools else task.graphs[0]
    sizes = whole.x.shape[1], settings.hidden, task.classes, settings.layers
    model = new_classifier(settings.model, *sizes, settings.dropout, pools).to(hardware.device)
    judged = torch.cat([task.split.validation, task.split.test])
    steps, infer = (
        _training_steps(task, settings, hardware),
        _inference(whole, judged, settings, hardware),
    )
    accelerate(model)
    optimizer = torch.optim.Adam(
        model.parameters(), settings.lr, weight_decay=settings.weight_decay
    )

    best, seconds = Outcome(-1.0, 0.0, best_epoch=0, epoch_seconds=0.0), []
    progress = trange(1, settings.epochs + 1, desc=label, unit="epoch")
    for epoch in progress:
        start = time.perf_counter()
        model.train()
        for scores, labels in steps(model):
            optimizer.zero_grad()
            loss = cross_entropy(scores, labels)
            hardware.train_step(loss, optimizer)
        last_loss = loss.item()  # It waits for the device.
        seconds.append(time.perf_counter() - start)
        if not math.isfinite(last_loss):
            progress.close()
        require_finite(last_loss, epoch)

        model.eval()
        with torch.no_grad():
            is_right = (infer(model).argmax(1) == whole.y[judged]).float()
        parts = is_right.tensor_split([len(task.split.validation)])
        validation, test = (part.mean().item() for part in parts)
        if validation > best.validation_accuracy:
            best = best._replace(
                validation_accuracy=validation, test_accuracy=test, best_epoch=epoch
            )
        progress.set_postfix(loss=f"{last_loss:.3f}", validation=f"{validation:.1%}", refresh=False)
    return best._replace(epoch_seconds=median(seconds))
