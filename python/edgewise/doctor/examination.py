"""The checks of `edgewise doctor`. They run in a child process, which a device may crash."""

import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import ParamSpec, Protocol, TypedDict, TypeVar

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from edgewise import standins
from edgewise.compat import import_pyg
from edgewise.dispatch import routes
from edgewise.dispatch.checking import TOLERANCE, Choice, departure, errors_of
from edgewise.dispatch.devices import DeviceError, Hardware, set_up
from edgewise.dispatch.op import routed_ops
from edgewise.dispatch.samples import UTILITIES
from edgewise.ops.reduce.scatter import scatter
from edgewise.ops.sampling.walks import random_walk
from edgewise.pyg import accelerate

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

TRAININGS = ("GCN", "GAT", "max pooling", "Node2Vec")
CHECKS = [
    ("structure", "eager"),
    *(
        (name, mode)
        for mode in ("eager", "compiled")
        for name in (*sorted(routed_ops()), *TRAININGS)
    ),
]
_NODES, _STEPS, _POINTS = 24, 4, 120


class Answer(TypedDict, total=False):
    """One line of the child's output."""

    unavailable: str
    backend: str
    route: str
    error: float
    verdict: str
    detail: str


class Wrap(Protocol):
    def __call__(self, function: Callable[Arguments, Result], /) -> Callable[Arguments, Result]: ...


def _model_and_loss(
    name: str, edges: Tensor, x: Tensor
) -> tuple[torch.nn.Module, Callable[[], Tensor]]:
    import_pyg()
    from torch_geometric import nn

    if name == "Node2Vec":
        table, walks = torch.nn.Embedding(_NODES, 8), random_walk(edges, edges[0], 3, q=0.5)

        def skip_gram() -> Tensor:
            rows = table(walks)
            near, far = ((rows[:, :1] * other[:, 1:]).sum(2) for other in (rows, rows.flip(0)))
            return (functional.softplus(-near) + functional.softplus(far)).mean()

        return table, skip_gram
    layer = {
        "GCN": partial(nn.GCNConv, 8, 8),
        "GAT": partial(nn.GATConv, 8, 4, 2),
        "max pooling": partial(nn.SAGEConv, 8, 8, aggr="max"),
    }[name]
    layers = accelerate(torch.nn.ModuleList([layer(), layer()]))
    batch = (torch.arange(_NODES) // 6).to(x.device)

    def regress() -> Tensor:
        out = layers[1](layers[0](x, edges).tanh(), edges)
        pooled = scatter(out, batch, 0, 4, "max") if name == "max pooling" else out
        return (pooled - x[: pooled.shape[0]]).square().mean()

    return layers, regress


def _trained(name: str, hardware: Hardware, wrap: Wrap | None) -> Tensor:
    """How far a few steps move the parameters."""
    torch.manual_seed(0)
    edges, x = torch.randint(_NODES, (2, 100)), torch.randn(_NODES, 8)
    model, loss_of = _model_and_loss(name, edges.to(hardware.device), x.to(hardware.device))
    before = torch.cat([p.detach().flatten() for p in model.parameters()])
    optimizer = torch.optim.SGD(model.to(hardware.device).parameters(), 0.1)
    loss_of = loss_of if wrap is None else wrap(loss_of)
    for _ in range(_STEPS):
        optimizer.zero_grad()
        hardware.train_step(loss_of(), optimizer)
    return torch.cat([p.detach().cpu().flatten() for p in model.parameters()]) - before


def _structure(device: torch.device) -> list[Tensor]:
    torch.manual_seed(0)
    x, edges = torch.rand(_POINTS, 3).to(device), torch.randint(_POINTS, (2, 400)).to(device)
    return tree_leaves([utility.run(x, edges) for utility in UTILITIES.values()])


def _measure(name: str, mode: str, hardware: Hardware) -> Choice:
    device, cpu = hardware.device, set_up("cpu")
    wrap: Wrap | None = None
    if mode == "compiled":
        wrap = partial(torch.compile, backend=hardware.compile_backend)
        torch.compiler.reset()
    if name == "structure":
        found = _structure(device)
        if any(part.device.type != device.type for part in found):
            raise RuntimeError("a result did not return to the device")
        return Choice("host", max(map(departure, found, _structure(cpu.device))))
    if name in TRAININGS:
        return Choice("", departure(_trained(name, hardware, wrap), _trained(name, cpu, None)))
    choice = Choice("native") if device.type == "cpu" else routes.choice_for(name, str(device))
    if device.type == "cpu" and wrap is None:  # The kernels, against the portable form.
        wrap = _in_portable_form
    return choice._replace(error=max(errors_of(name, device, wrap)))


def _in_portable_form(run: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    def portable(*inputs: Arguments.args, **options: Arguments.kwargs) -> Result:
        with torch.autograd.forward_ad.dual_level():
            return run(*inputs, **options)

    return portable


def _row(name: str, mode: str, hardware: Hardware) -> Answer:
    try:
        route, error, faults = _measure(name, mode, hardware)
    except Exception as raised:
        text = str(raised).strip().partition("\n")[0][:200]
        return {"verdict": "raised", "detail": f"{type(raised).__name__}: {text}"}
    verdict = "wrong" if error > TOLERANCE else "rerouted" if faults and mode == "eager" else "ok"
    detail = "; ".join(faults) if verdict == "rerouted" else ""
    return {"route": route, "error": min(error, 1e300), "verdict": verdict, "detail": detail}


def main(device: str, first: str, last: str, *imports: str) -> None:
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a driver prints stays out of the answers.
    standins.switch_on(quietly=True)  # A broken package can keep PyG from importing.
    try:
        for module in imports:
            importlib.import_module(module)
        hardware = set_up(device)
    except (DeviceError, ImportError) as error:
        print(json.dumps({"unavailable": str(error)}), file=answers)
        return
    print(json.dumps({"backend": hardware.compile_backend}), file=answers)
    for name, mode in CHECKS[int(first) : int(last)]:
        print(json.dumps(_row(name, mode, hardware)), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
