"""Finding where a model first departs from the CPU."""

import copy
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from edgewise.dispatch.checking import TOLERANCE, departure, pull_evenly
from edgewise.dispatch.devices import set_up


class Departure(NamedTuple):
    module: str  # as in `named_modules`; empty for the model itself
    kind: str
    what: str
    error: float

    def __str__(self) -> str:
        return f"{self.module or 'the model'} ({self.kind}): {self.what} is off by {self.error:.1%}"


class _Call(NamedTuple):
    name: str
    module: torch.nn.Module
    outputs: list[Tensor]
    input_gradients: dict[int, Tensor]


def _tensors(value: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _moved(value: object, device: torch.device) -> object:
    if not isinstance(value, Tensor):
        return copy.deepcopy(value).to(device) if hasattr(value, "to") else value
    return value.detach().to(device, copy=True)


def _trace(
    model: torch.nn.Module, inputs: tuple[object, ...], device: torch.device
) -> tuple[list[_Call], list[_Call]]:
    """The calls in the order in which their forward, and their backward, passes ended."""
    model, calls = copy.deepcopy(model).to(device).eval(), []
    open_calls: list[dict[int, Tensor]] = []

    def before(module: torch.nn.Module, given: tuple[object, ...]) -> tuple[object, ...]:
        gradients: dict[int, Tensor] = {}
        open_calls.append(gradients)
        # Views, whose gradients are this module's share alone.
        args = [x.view_as(x) if isinstance(x, Tensor) and x.requires_grad else x for x in given]
        for i, x in enumerate(args):
            if isinstance(x, Tensor) and x.requires_grad:
                x.register_hook(
                    lambda grad, i=i: (
                        None if grad is None else gradients.update({i: grad.detach().cpu()})
                    )
                )
        return tuple(args)

    def after(name: str, module: torch.nn.Module, args: object, output: object) -> None:
        outputs = [x.detach().to("cpu", copy=True) for x in _tensors(output)]
        calls.append(_Call(name, module, outputs, open_calls.pop()))
        starts[id(calls[-1])] = started.pop()

    started: list[int] = []
    starts: dict[int, int] = {}
    for name, module in model.named_modules():
        module.register_forward_pre_hook(lambda *_: started.append(len(calls)))
        module.register_forward_pre_hook(before)
        module.register_forward_hook(partial(after, name))
    model.zero_grad()
    with torch.enable_grad():
        loss = pull_evenly(_tensors(model(*tree_map(partial(_moved, device=device), inputs))))
        if loss.requires_grad:
            loss.backward()
    return calls, sorted(calls, key=lambda call: -starts[id(call)])


def _gradients(call: _Call) -> dict[str, Tensor | None]:
    own = {
        f"the gradient of {name}": p.grad for name, p in call.module.named_parameters(recurse=False)
    }
    return own | {f"the gradient of input {i}": grad for i, grad in call.input_gradients.items()}


def compare(
    model: torch.nn.Module,
    *inputs: object,
    device: torch.device | str,
    tolerance: float = TOLERANCE,
) -> Departure | None:
    """The first module whose output, or else whose gradient, departs from the CPU's, or None.

    It runs copies of the model, in evaluation mode. `tolerance` is a share of a tensor's largest
    magnitude.
    """
    tried = set_up(str(device)).device
    with torch.random.fork_rng([]):
        expected, actual = (_trace(model, inputs, where) for where in (torch.device("cpu"), tried))
    for ours, theirs in zip(actual[0], expected[0], strict=False):
        is_same_call = ours.name == theirs.name and len(ours.outputs) == len(theirs.outputs)
        error = (
            max(map(departure, ours.outputs, theirs.outputs), default=0)
            if is_same_call
            else torch.inf
        )
        if error > tolerance:
            return Departure(theirs.name, type(theirs.module).__name__, "the output", error)
    for ours, theirs in zip(actual[1], expected[1], strict=False):
        found = _gradients(ours)
        for what, grad in _gradients(theirs).items():
            other = found.get(what)
            error = 0 if grad is None else torch.inf if other is None else departure(other, grad)
            if error > tolerance:
                return Departure(theirs.name, type(theirs.module).__name__, what, error)
    return None
