"""What only a real compiling device can show. `make test-xla` runs it."""

import op_cases
import pytest
import torch
from torch_xla.debug import metrics

import edgewise as ew
from edgewise.dispatch.devices import set_up
from edgewise.train import datasets, sampled
from edgewise.train.fit import Settings, fit
from edgewise.train.models import new_classifier

HARDWARE = set_up("xla")


def fallbacks():
    return [name for name in metrics.counter_names() if name.startswith("aten::")]


@pytest.mark.parametrize("name", op_cases.CASES_SIZED_BY_SHAPES)
def test_no_op_falls_back_to_the_cpu(name):
    _, inputs = op_cases.make(name, torch.float32)
    function = op_cases.function_of(name, HARDWARE.device)
    moved = [x.detach().to(HARDWARE.device).requires_grad_() for x in inputs]
    metrics.clear_all()
    function(*moved).sum().backward()
    assert fallbacks() == []


def test_gcn_reaches_its_cpu_accuracy(planetoid_root):
    task = datasets.load("Cora", planetoid_root, 0)
    cpu, xla = (
        fit(task, Settings("gcn", 200, 2, 16, 0.5, 0.01, 5e-4, 32, 0, device=device)).test_accuracy
        for device in ("cpu", "xla")
    )
    print(f"Cora: {cpu:.1%} on the CPU, {xla:.1%} on XLA")
    assert xla > max(0.79, cpu - 0.02)


def test_sampled_graphsage_stops_compiling():
    task = datasets.generate(nodes=4000, edges=60_000, features=16, classes=4, seed=0)
    graph = task.graphs[0]
    model = new_classifier("sage", graph.x.shape[1], 32, task.classes, 2, 0.0, False)
    optimizer = torch.optim.Adam(ew.accelerate(model.to(HARDWARE.device)).parameters(), 0.01)
    options = {"batch_size": 64, "shuffle": True, **HARDWARE.loader_options()}
    loader = sampled.new_loader(graph, task.split.train, (5, 5), **options)
    with torch.no_grad():  # The first use of an op compiles its check.
        sampled.scores_of(model, next(iter(loader)))
    HARDWARE.mark_step()
    metrics.clear_all()
    losses = []
    for batch in loader:
        optimizer.zero_grad()
        scores = sampled.scores_of(model, batch)
        losses.append(torch.nn.functional.cross_entropy(scores, batch.y[: batch.batch_size]))
        HARDWARE.train_step(losses[-1], optimizer)
    compilations = metrics.metric_data("CompileTime")[0]
    print(f"{compilations} compilations in {len(losses)} steps")
    assert compilations <= 5 < len(losses) / 3
    assert fallbacks() == []
    assert losses[-2].item() < losses[0].item() * 0.8
