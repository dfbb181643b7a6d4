"""Comparing a device's values and gradients with the CPU's, on an op's sample."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from math import inf
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.op import OPS
from edgewise.dispatch.samples import KERNEL_SAMPLES, SAMPLES, Sample

Function = Callable[..., list[Tensor]]

# Loose enough for devices that multiply matrices in bfloat16 or TF32.
TOLERANCE = 2e-2
_KERNEL_TOLERANCE = 1e-3  # Their samples take no such product.


class Choice(NamedTuple):
    route: str
    error: float = 0.0
    faults: tuple[str, ...] = ()


class Errors(NamedTuple):
    values: float
    gradients: float


class _Trial(threading.local):
    """What holds in the thread of a check."""

    route: str | None = None
    is_chunked = False


trial = _Trial()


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


def _results(
    sample: Sample, device: torch.device, wrap: Callable[[Function], Function] | None = None
) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    generator = torch.Generator().manual_seed(0)
    # Quarters add up exactly, so there are ties, and the same ones on every device.
    drawn = (torch.randint(-4, 5, shape, generator=generator) / 4 for shape in sample.shapes)
    floats = [x.float().to(device).requires_grad_() for x in drawn]
    run = sample.on(device)
    outputs = (run if wrap is None else wrap(run))(*floats)
    return outputs, torch.autograd.grad(pull_evenly(outputs), floats) if floats else ()


def errors_of(
    op: str, device: torch.device, wrap: Callable[[Function], Function] | None = None
) -> Errors:
    sample = (KERNEL_SAMPLES if trial.route == "native" else SAMPLES)[op]
    expected, actual = _results(sample, torch.device("cpu")), _results(sample, device, wrap)
    pairs = zip(actual, expected, strict=True)
    return Errors(*(max(map(departure, *pair), default=0.0) for pair in pairs))


def _is_out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    is_named = "out of memory" in text or "resource_exhausted" in text
    return is_named or isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError))


def _try_route(op: str, device: torch.device, route: str) -> tuple[float, str | None]:
    trial.route, errors, is_native = route, [], route == "native"
    try:
        for trial.is_chunked in (False, True) if OPS[op].is_chunked and not is_native else (False,):
            errors.append(errors_of(op, device))
    except Exception as error:
        if _is_out_of_memory(error):
            raise
        return inf, f"the {route} one raised {type(error).__name__}: {str(error).strip()[:200]}"
    worst = Errors(*map(max, zip(*errors, strict=True)))
    for name, size in worst._asdict().items():
        if size > (_KERNEL_TOLERANCE if is_native else TOLERANCE):
            return size, f"the {route} one's {name} were off by {100 * size:.3g}%"
    return max(worst), None


def _choose(op: str, device: torch.device, candidates: Sequence[str]) -> Choice:
    # An error that the caller's earlier work has left on the device is raised here, as theirs.
    (torch.ones(1, device="cpu").to(device) + 1).cpu()
    faults: list[str] = []
    with torch.autograd.set_multithreading_enabled(False):
        for route in candidates:
            error, fault = _try_route(op, device, route)
            if fault is None:
                return Choice(route, error, tuple(faults))
            faults.append(fault)
    return Choice("host", error, tuple(faults))


@contextmanager
def _free_to_wait(device: torch.device) -> Iterator[None]:
    """A program may have asked torch to refuse every wait for CUDA."""
    mode = torch.cuda.get_sync_debug_mode() if device.type == "cuda" else 0
    if mode:
        torch.cuda.set_sync_debug_mode(0)
    try:
        yield
    finally:
        if mode:
            torch.cuda.set_sync_debug_mode(mode)


def choose(op: str, device: torch.device, candidates: Sequence[str]) -> Choice:
    """The first route that agrees with the CPU."""
    if op not in SAMPLES:
        raise NotImplementedError(f"{op} has no sample, so its route on {device} cannot be checked")
    # A new thread has none of the caller's modes, such as autocast or checkpointing.
    with _free_to_wait(device), ThreadPoolExecutor(1) as thread:
        return thread.submit(_choose, op, device, candidates).result()
