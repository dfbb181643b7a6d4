"""Which form of an op runs on which device. The first that agrees with the CPU is kept."""

import os
import threading
import warnings
from importlib.util import find_spec
from typing import NamedTuple

import torch

from edgewise.compat import constant_when_compiled

# "basic" is the portable form without scatter_reduce.
ROUTES = ("native", "portable", "basic", "host")
_NATIVE_OPS = ("reduce", "reduce_arg", "gather", "softmax", "spmm", "sddmm", "attention")
# ROCm's devices are called "cuda" too.
kinds_with_kernels = {"cuda"} if find_spec("edgewise._cuda") and not torch.version.hip else set()


class Choice(NamedTuple):
    route: str
    error: float = 0.0
    faults: tuple[str, ...] = ()


choices: dict[tuple[str, str], Choice] = {}
trial = threading.local()  # Its `route` holds while a check runs.
_forced: dict[tuple[str | None, str | None], str] = {}
_without_scatter_reduce: set[str] = set()
# Gradients go the way of their op.
_OWNERS = {
    "count_incoming": "spmm",
    "flatten_index": "reduce",
    "reduce_backward": "reduce",
    "softmax_backward": "softmax",
    "spmm_extreme_backward": "spmm",
}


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
    from edgewise.ops.cases import CASES

    if op is not None and op not in CASES:
        raise ValueError(f"set_route: op is {op!r}, but it must be one of {', '.join(CASES)}")
    key = None if device is None else torch.device(device).type, op
    if route is None:
        _forced.pop(key, None)
    else:
        _forced[key] = _checked_route("set_route: route", route)


def _forced_route(kind: str, op: str | None) -> str | None:
    keys = (kind, op), (None, op), (kind, None), (None, None)
    return getattr(trial, "route", None) or next(
        (_forced[key] for key in keys if key in _forced), None
    )


def has_scatter_reduce(kind: str) -> bool:
    if hasattr(trial, "route"):
        return trial.route != "basic"
    forced = (route for (device, _), route in _forced.items() if device in (None, kind))
    return kind == "cpu" or (kind not in _without_scatter_reduce and "basic" not in forced)


def candidates(op: str, kind: str) -> tuple[str, ...]:
    return ROUTES if op in _NATIVE_OPS and kind in kinds_with_kernels else ROUTES[1:]


def choice_for(op: str, device: str) -> Choice:
    kind, op = device.partition(":")[0], _OWNERS.get(op, op)
    if op == "coalesce":  # The size of its result depends on the data.
        return Choice("host")
    if forced := _forced_route(kind, op):
        return Choice(forced if forced in candidates(op, kind) else "portable")
    if (kind, op) not in choices:
        from edgewise.dispatch.checking import choose

        choice = choices[kind, op] = choose(op, torch.device(device))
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


def is_native(op: str, device: torch.device) -> bool:
    return device.type in kinds_with_kernels and route_for(op, str(device)) == "native"


constant_when_compiled(has_scatter_reduce)
constant_when_compiled(route_for)
