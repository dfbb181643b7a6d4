"""`torch.jit.trace` compares two runs, down to the line that calls each op.

An op on a deferred tensor that the traced code holds would be called from a line of ours.
"""

from collections.abc import Callable

import torch

from edgewise.fusion.deferred import cells


def _after_forcing(start: Callable[..., object]) -> Callable[..., object]:
    def traced(*args: object, **kwargs: object) -> object:
        cells.force_pending("torch.jit.trace")
        return start(*args, **kwargs)

    return traced


for _home, _kind in ((torch._C, "function"), (getattr(torch._C, "ScriptModule", None), "method")):
    for _name in (f"_create_{_kind}_from_trace", f"_create_{_kind}_from_trace_with_dict"):
        if hasattr(_home, _name):
            setattr(_home, _name, _after_forcing(getattr(_home, _name)))
