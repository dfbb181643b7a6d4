"""The training loop."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.data import Batch
from tqdm import trange

from edgewise.pyg import accelerate
from edgewise.train.datasets import Task
from edgewise.train.models import Classifier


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


class Outcome(NamedTuple):
    """Accuracies are those of the epoch that did best on the validation set."""

    validation_accuracy: float
    test_accuracy: float
    best_epoch: int
    epoch_seconds: float  # the median, without evaluation


def _training_scores(
    model: Classifier, task: Task, batch_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    chosen = task.split.train
    if len(task.graphs) == 1:
        graph = task.graphs[0]
        yield model(graph.x, graph.edge_index)[chosen], graph.y[chosen]
        return
    for part in chosen[torch.randperm(len(chosen))].split(batch_size):
        batch = Batch.from_data_list([task.graphs[i] for i in part.tolist()])
        yield model(batch.x, batch.edge_index, batch.ptr), batch.y


def fit(task: Task, settings: Settings, *, fused: bool = True, label: str = "training") -> Outcome:
    """Without `fused`, the same model trains on stock PyG."""
    torch.manual_seed(settings.seed)
    pools = len(task.graphs) > 1
    whole = Batch.from_data_list(task.graphs) if pools else task.graphs[0]
    hidden = [settings.hidden] * (settings.layers if pools else settings.layers - 1)
    model = Classifier(
        settings.model, [whole.x.shape[1], *hidden, task.classes], settings.dropout, pools
    )
    if fused:
        accelerate(model)
    optimizer = torch.optim.Adam(
        model.parameters(), settings.lr, weight_decay=settings.weight_decay
    )

    best, seconds = (-1.0, 0.0, 0), []
    progress = trange(1, settings.epochs + 1, desc=label, unit="epoch")
    for epoch in progress:
        start = time.perf_counter()
        model.train()
        for scores, labels in _training_scores(model, task, settings.batch_size):
            optimizer.zero_grad()
            loss = cross_entropy(scores, labels)
            loss.backward()
            optimizer.step()
        seconds.append(time.perf_counter() - start)
        if not loss.isfinite():
            progress.close()
            raise FloatingPointError(
                f"the loss is {loss.item()} in epoch {epoch}; try a lower --lr"
            )

        model.eval()
        with torch.no_grad():
            is_right = model(whole.x, whole.edge_index, whole.get("ptr")).argmax(1) == whole.y
        validation, test = (is_right[part].float().mean().item() for part in task.split[1:])
        if validation > best[0]:
            best = validation, test, epoch
        progress.set_postfix(
            loss=f"{loss.item():.3f}", validation=f"{validation:.1%}", refresh=False
        )
    return Outcome(*best, median(seconds))
