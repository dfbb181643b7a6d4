"""When an op may be put off, and the state of torch in which it then runs."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from edgewise.dispatch.modes import has_saving_hooks, is_intercepted

Result = TypeVar("Result")

# Held while any expression is read or changed.
lock = threading.RLock()
os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


class _Thread(threading.local):
    is_evaluating = False


thread = _Thread()


def lock_if_idle() -> bool:
    """For the collector's callbacks, which may interrupt the very thread that holds the lock."""
    return not lock._is_owned() and lock.acquire(blocking=False)  # type: ignore[attr-defined]


def is_switched_on(variable: str) -> bool:
    """Read at each call, so a script or a notebook may set it at any time."""
    choice = os.environ.get(variable) or "1"
    if choice not in ("0", "1"):
        raise ValueError(f"{variable} is {choice!r}, but it must be 0 or 1")
    return choice == "1"


def _is_undisturbed() -> bool:
    return not (
        is_intercepted()
        or torch._C._is_torch_function_mode_enabled()
        or torch.is_autocast_enabled("cpu")
        or has_saving_hooks()
    )


def is_ordinary() -> bool:
    """Whether nothing changes or watches the ops that are called now."""
    return (
        not torch.compiler.is_compiling() and _is_undisturbed() and not torch.is_anomaly_enabled()
    )


def as_at_the_call(is_inference: bool, work: Callable[[], Result]) -> Result:
    """An expression's leaves say what is recorded. `work` must not take the lock."""

    def run() -> Result:
        was_evaluating, thread.is_evaluating = thread.is_evaluating, True
        try:
            with torch.inference_mode(is_inference), torch.enable_grad():
                return work()
        finally:
            thread.is_evaluating = was_evaluating

    if _is_undisturbed():
        return run()
    # Modes, transforms, tracers, autocast and saving hooks all belong to one thread.
    with ThreadPoolExecutor(1) as fresh:
        return fresh.submit(run).result()
