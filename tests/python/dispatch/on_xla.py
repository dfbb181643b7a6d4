"""What only a real compiling device can show. `make test-xla` runs it."""

import os
import subprocess
import sys
from pathlib import Path

import op_cases
import pytest
import runs
import torch
from torch_xla.debug import metrics

from edgewise.dispatch.devices import set_up
from edgewise.train.encoders import new_encoder
from edgewise.train.views.sampled import LayerwiseLoader, blocks_of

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


def test_layers_take_a_sparse_tensor():
    program = Path(__file__).parents[1] / "standins" / "without_layouts.py"
    command = sys.executable, "-m", "edgewise", "run", program, "xla"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.stdout == "agreed\n", done.stderr


def test_gcn_reaches_its_cpu_accuracy(planetoid_root, tmp_path):
    options = "--dataset", "Cora", "--root", planetoid_root, "--model", "gcn"
    cpu, xla = (
        runs.trained(tmp_path / device, *options, "--device", device, epochs=100)["test"][
            "accuracy"
        ]
        for device in ("cpu", "xla")
    )
    print(f"Cora: {cpu:.1%} on the CPU, {xla:.1%} on XLA")
    assert xla > max(0.75, cpu - 0.02)


def test_sampled_graphsage_stops_compiling():
    graph = runs.communities(nodes=4000, edges=60_000, features=16, classes=4)
    model = new_encoder("sage", [16, 32, 4], 0.0)
    optimizer = torch.optim.Adam(model.to(HARDWARE.device).parameters(), 0.01)
    options = {"batch_size": 64, "shuffle": True, "device": HARDWARE.device, "pad": True}
    loader = LayerwiseLoader(graph, [5, 5], torch.arange(2400), **options)

    def scores_of(batch):
        return model(batch.x, blocks_of(batch))[: batch.batch_size]

    with torch.no_grad():  # The first use of an op compiles its check.
        scores_of(next(iter(loader)))
    HARDWARE.mark_step()
    metrics.clear_all()
    losses = []
    for batch in loader:
        optimizer.zero_grad()
        scores = scores_of(batch)
        losses.append(torch.nn.functional.cross_entropy(scores, batch.y[: batch.batch_size]))
        HARDWARE.train_step(losses[-1], optimizer)
    compilations = metrics.metric_data("CompileTime")[0]
    print(f"{compilations} compilations in {len(losses)} steps")
    assert compilations <= 5 < len(losses) / 3
    assert fallbacks() == []
    assert losses[-2].item() < losses[0].item() * 0.8
