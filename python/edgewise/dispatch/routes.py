"""Which form of an op runs on which device. The first that agrees with the CPU is kept."""

import os
import warnings
from functools import cache
from importlib.util import find_spec

import torch

from edgewise.compat import constant_when_compiled
from edgewise.dispatch import modes
from edgewise.dispatch.checking import Choice, choose, trial
from edgewise.dispatch.op import OPS, routed_ops

# "basic" is the portable form without scatter_reduce.
ROUTES = ("native", "portable", "basic", "host")
# ROCm's devices are called "cuda" too.
kinds_with_kernels = {"cuda"} if find_spec("edgewise._cuda") and not torch.version.hip else set()


choices: dict[tuple[str, str], Choice] = {}
_forced: dict[tuple[str | None, str | None], str] = {}
_without_scatter_reduce: set[str] = set()


def _checked_route(origin: str, route: str) -> str:
    if route not in ROUTES:
        raise ValueError(f"{origin} is {route!r}, but it must be one of {', '.join(ROUTES)}")
    return route


if os.environ.get("EDGEWISE_ROUTE"):
    _forced[None, None] = _checked_route("EDGEWISE_ROUTE", os.environ["EDGEWISE_ROUTE"])


def set_route(
    route: str | None, *, device: torch.device | str | None = None, op: str | None = None
) -> None:
    """Forces "native", "portable", "basic" or "host" without a check; None undoes that.

    By default it holds for every op, on every type of device but the CPU. `edgewise doctor` lists
    the ops.
    """
    if op is not None and op not in (names := routed_ops()):
        raise ValueError(f"set_route: op is {op!r}, but it must be one of {', '.join(names)}")
    key = None if device is None else torch.device(device).type, op
    if route is None:
        _forced.pop(key, None)
    else:
        _forced[key] = _checked_route("set_route: route", route)


def _forced_route(kind: str, op: str | None) -> str | None:
    keys = (kind, op), (None, op), (kind, None), (None, None)
    return trial.route or next((_forced[key] for key in keys if key in _forced), None)


def is_forced(kind: str) -> bool:
    """Whether a route has been forced for every op on this type of device."""
    return bool(_forced) and _forced_route(kind, None) is not None


def has_scatter_reduce(kind: str) -> bool:
    if trial.route is not None:
        return trial.route != "basic"
    forced = (route for (device, _), route in _forced.items() if device in (None, kind))
    return kind == "cpu" or (kind not in _without_scatter_reduce and "basic" not in forced)


def _candidates(op: str, kind: str) -> list[str]:
    return [route for route in OPS[op].routes if route != "native" or kind in kinds_with_kernels]


def choice_for(op: str, device: str) -> Choice:
    kind = device.partition(":")[0]
    if OPS[op].routes == ("host",):
        return Choice("host")
    if forced := _forced_route(kind, op):
        return Choice(forced if forced in _candidates(op, kind) else "portable")
    if (kind, op) not in choices:
        choice = choices[kind, op] = choose(op, torch.device(device), _candidates(op, kind))
        if choice.route == "basic":
            _without_scatter_reduce.add(kind)
        if choice.faults:
            warnings.warn(
                f"edgewise: on {kind}, {op} takes the {choice.route} route, because "
                f"{'; '.join(choice.faults)}. `edgewise doctor --device {kind}` checks the rest.",
                stacklevel=2,
            )
    return choices[kind, op]


def route_for(op: str, device: str) -> str:
    return choice_for(op, device).route


@cache
def _names_of(device: torch.device) -> tuple[str, str]:
    """Each takes torch a microsecond."""
    return device.type, str(device)


def is_native(op: str, device: torch.device) -> bool:
    """For eager code."""
    kind, name = _names_of(device)
    if kind not in kinds_with_kernels:
        return False
    is_free = not _forced and trial.route is None
    return ((is_free and choices.get((kind, op))) or choice_for(op, name)).route == "native"


def is_eager_on_kernels(op: str, tensor: torch.Tensor) -> bool:
    """Whether the CUDA kernels may read the tensor now, for this op."""
    return (
        not (torch.compiler.is_compiling() or modes.is_intercepted())
        and modes.has_device_memory(tensor)
        and is_native(op, tensor.device)
    )


constant_when_compiled(is_forced)
constant_when_compiled(has_scatter_reduce)
constant_when_compiled(route_for)
