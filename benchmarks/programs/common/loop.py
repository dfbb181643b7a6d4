"""A program's command line, and the usual loops. The runner reads what is printed here."""

import argparse
import time
from functools import partial

import torch
import torch.nn.functional as F
from torch_geometric import seed_everything

from common.metrics import accuracy


def start(epochs):
    """Seeds every generator, and returns the number of epochs to train for, and the device."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--device", type=torch.device, default="cpu")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    seed_everything(options.seed)
    return options.epochs, options.device


def batches_for(model, loader):
    """The loader's batches, on the model's device."""
    device = next(model.parameters()).device
    if device.type == "cpu":  # Even a move that copies nothing takes time.
        return loader
    return (
        [part.to(device) for part in batch]
        if isinstance(batch, (list, tuple))
        else batch.to(device)
        for batch in loader
    )


def _wait_for_gpu():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _timed(step, epoch, work, quantity):
    _wait_for_gpu()
    wall, cpu = time.perf_counter(), time.process_time()
    value = float(work())
    _wait_for_gpu()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{step} {epoch}: {wall:.6f} s ({cpu:.6f} s of CPU), {quantity} {value:.4f}")


def fit(epochs, train, evaluate, metric, evaluate_every=1):
    """`train` returns an epoch's loss, and `evaluate` the metric on held-out data."""
    for epoch in range(1, epochs + 1):
        _timed("epoch", epoch, train, "loss")
        if epoch % evaluate_every == 0 or epoch == epochs:
            _timed("evaluation", epoch, evaluate, metric)


@torch.no_grad()
def accuracy_on_test_nodes(model, graph, edges):
    model.eval()
    scores = model(graph.x, edges)
    return accuracy(scores[graph.test_mask], graph.y[graph.test_mask])


def fit_whole_graph(epochs, model, optimizer, graph, edges, evaluate_every=1):
    """Classifies nodes with `model(graph.x, edges)`, in one step for each epoch."""

    def train():
        model.train()
        optimizer.zero_grad()
        scores = model(graph.x, edges)
        loss = F.cross_entropy(scores[graph.train_mask], graph.y[graph.train_mask])
        loss.backward()
        optimizer.step()
        return loss.item()

    evaluate = partial(accuracy_on_test_nodes, model, graph, edges)
    fit(epochs, train, evaluate, "accuracy", evaluate_every)


def train_on_batches(model, optimizer, loader, loss_of):
    """One epoch. Returns the mean of `loss_of(batch)`."""
    model.train()
    total = 0
    for batch in batches_for(model, loader):
        optimizer.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


def fit_graph_classifier(epochs, model, optimizer, train_loader, test_loader, evaluate_every=1):
    """Classifies the graphs of a batch with `model(batch)`."""

    def loss_of(batch):
        return F.cross_entropy(model(batch), batch.y)

    @torch.no_grad()
    def evaluate():
        model.eval()
        batches = batches_for(model, test_loader)
        correct = sum(int((model(batch).argmax(-1) == batch.y).sum()) for batch in batches)
        return correct / len(test_loader.dataset)

    train = partial(train_on_batches, model, optimizer, train_loader, loss_of)
    fit(epochs, train, evaluate, "accuracy", evaluate_every)
