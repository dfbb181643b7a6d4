"""Comparing a device's values and gradients with the CPU's."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf

import torch
from torch import Tensor

from edgewise.dispatch import routes
from edgewise.dispatch.routes import Choice
from edgewise.ops.cases import CASES, inputs_of

# Loose enough for devices that multiply matrices in bfloat16 or TF32.
TOLERANCE = 2e-2
_CHUNKED = ("spmm", "sddmm", "attention", "rectified_sum", "spline_weighting")


def departure(actual: Tensor, expected: Tensor) -> float:
    """The largest difference, as a share of the largest expected magnitude."""
    actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
    if actual.shape != expected.shape:
        return inf
    is_same = (actual == expected) | (actual.isnan() & expected.isnan())
    if is_same.all():
        return 0.0
    scale = expected.nan_to_num(0, 0, 0).abs().max().clamp(min=1e-6)
    return float(((actual - expected)[~is_same].abs().max() / scale).nan_to_num(inf, inf))


def pull_evenly(outputs: Sequence[Tensor]) -> Tensor:
    """A loss that weighs each element differently."""
    terms = [
        (out * torch.arange(out.numel()).sin().add(0.5).view(out.shape).to(out)).sum()
        for out in outputs
        if out.requires_grad
    ]
    return sum(terms[1:], terms[0]) if terms else torch.zeros(())


def _results(op: str, device: torch.device, run: Callable[..., list[Tensor]]) -> list[list[Tensor]]:
    inputs = [x.to(device) for x in inputs_of(CASES[op])]
    floats = [x.requires_grad_() for x in inputs[2:]]
    outputs = run(*inputs)
    return [outputs, list(torch.autograd.grad(pull_evenly(outputs), floats)) if floats else []]


def errors_of(
    op: str, device: torch.device, wrap: Callable[..., Callable[..., list[Tensor]]] | None = None
) -> list[float]:
    """Of the values, and of the gradients."""
    run = CASES[op].run
    expected = _results(op, torch.device("cpu"), run)
    actual = _results(op, device, run if wrap is None else wrap(run))
    return [max(map(departure, *pair), default=0.0) for pair in zip(actual, expected, strict=True)]


def _is_out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    is_named = "out of memory" in text or "resource_exhausted" in text
    return is_named or isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError))


def _try_route(op: str, device: torch.device, route: str) -> tuple[float, str | None]:
    routes.trial.route, errors = route, []
    try:
        for routes.trial.is_chunked in (False, True) if op in _CHUNKED else (False,):
            errors.append(errors_of(op, device))
    except Exception as error:
        if _is_out_of_memory(error):
            raise
        return inf, f"the {route} one raised {type(error).__name__}: {str(error).strip()[:200]}"
    values, gradients = map(max, zip(*errors, strict=True))
    for name, size in (("values", values), ("gradients", gradients)):
        if size > TOLERANCE:
            return size, f"the {route} one's {name} were off by {size:.0%}"
    return max(values, gradients), None


def _choose(op: str, device: torch.device) -> Choice:
    # An error that the caller's earlier work has left on the device is raised here, as theirs.
    (torch.ones(1, device="cpu").to(device) + 1).cpu()
    faults: list[str] = []
    with torch.autograd.set_multithreading_enabled(False):
        for route in routes.candidates(op, device.type):
            error, fault = _try_route(op, device, route)
            if fault is None:
                return Choice(route, error, tuple(faults))
            faults.append(fault)
    return Choice("host", error, tuple(faults))


def choose(op: str, device: torch.device) -> Choice:
    if op not in CASES:  # It serves only the host route.
        return Choice("host")
    # A new thread has none of the caller's modes, such as autocast or checkpointing.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_choose, op, device).result()
