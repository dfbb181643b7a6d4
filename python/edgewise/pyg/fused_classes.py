"""For each stock layer, a subclass whose `forward` tries the layer's rule first.

A layer is accelerated by changing its class. A method bound on the instance would keep pointing at
the original after a shallow copy, and a patch on PyG's class would reach every other model.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import Tensor

from edgewise.pyg import new_fused_layer
from edgewise.pyg.rules import RULES


def _fused_class(stock: Any, rule: Callable[..., Tensor | None]) -> type:
    @functools.wraps(stock.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        out = rule(self, *args, **kwargs)
        return stock.forward(self, *args, **kwargs) if out is None else out

    def reduce_ex(self: Any, protocol: int) -> tuple[Any, ...]:
        return new_fused_layer, (stock,), object.__reduce_ex__(self, max(protocol, 2))[2]

    def as_stock(self: Any) -> Any:
        twin: Any = object.__new__(stock)
        twin.__setstate__(dict(vars(self)))
        return twin

    members = {
        "forward": forward,
        "__reduce_ex__": reduce_ex,
        "__prepare_scriptable__": as_stock,
        # PyG recognises its generated `propagate` by the class's module and name. Under others it
        # would generate one again, and take the first, which ignores edge masks, for the original.
        "__module__": stock.__module__,
        "__doc__": stock.__doc__,
    }
    return type(stock.__name__, (stock,), members)


FUSED_CLASSES = {stock: _fused_class(stock, rule) for stock, rule in RULES.items()}
