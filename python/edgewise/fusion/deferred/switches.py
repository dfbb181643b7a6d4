"""Whether anything may be deferred now."""

import sys
from functools import cache

import torch

from edgewise.fusion.deferred import cells, context
from edgewise.fusion.deferred.operands import node_of, standing_for
from edgewise.fusion.deferred.tensor import is_deferred

VARIABLE = "EDGEWISE_DEFER"


def _before_compiling(*_: object) -> None:
    cells.force_pending("torch.compile")


def has_compiled() -> bool:
    """Compiled code goes by its inputs' types, so each deferred one would compile it anew."""
    compiler = sys.modules.get("torch._dynamo")
    if compiler is None:
        return False
    if _before_compiling not in compiler.callback_handler.start_callbacks:
        compiler.callback_handler.register_start_callback(_before_compiling)
    return compiler.convert_frame.FRAME_COUNTER > 0


@cache
def _native_code_gets_values() -> bool:
    """Whether this version of torch asks, as `bindings/deferral.cpp` relies on."""
    x = standing_for(node_of(torch.ones(1, 1, device="cpu")))
    torch._C._has_storage(x)
    return not is_deferred(x)


def may_defer() -> bool:
    return (
        context.is_ordinary()
        and context.is_switched_on(VARIABLE)
        and not has_compiled()
        and _native_code_gets_values()
    )
