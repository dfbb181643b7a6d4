"""Which of a layer's own modules a rule may compute by itself, instead of calling them."""

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as every_module
from torch_geometric.nn import Linear, aggr
from torch_geometric.nn.aggr.fused import FusedAggregation

from edgewise.compat import constant_when_compiled
from edgewise.dispatch.modes import is_eager_cpu
from edgewise.fusion.deferred.tensor import is_deferred
from edgewise.ops.zeros.linear import linear_sum, skips_in_backward
from edgewise.pyg.guards import Binding, Guard, methods_of, recompile_if_replaced

_REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MinAggregation: "min",
    aggr.MaxAggregation: "max",
}
_SUMMARIES = {**_REDUCTIONS, aggr.VarAggregation: "var", aggr.StdAggregation: "std"}


def _method(kind: type, name: str) -> Binding:
    return Binding(f"{kind.__name__}.{name}", kind, name, is_method=True)


GUARDS = {Linear: Guard(_method(Linear, "forward"), kind=Linear, stock=Linear)}
for _kind in (*_SUMMARIES, aggr.MultiAggregation, FusedAggregation):
    # Our hook on a pool's own `__call__` would hide a later change to the one it inherits.
    _calls = _method(_kind, "__call__"), _method(aggr.Aggregation, "__call__")
    GUARDS[_kind] = Guard(*_calls, _method(_kind, "forward"), kind=_kind, stock=_kind)
_METHODS = {kind: methods_of(kind) for kind in GUARDS}


@constant_when_compiled
def _objection_to_class(kind: type) -> str:
    return GUARDS[kind].objection()


def has_hooks(module: Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    )


def _objection_to_skipping(module: Module) -> str:
    if has_hooks(module):  # A lazy Linear has one until its first call.
        return "it has hooks"
    for name in _METHODS[type(module)]:
        if name in module.__dict__:
            return f"its `{name}` has been replaced"
    if torch.compiler.is_compiling():
        recompile_if_replaced(module, _METHODS[type(module)])
    return _objection_to_class(type(module))


@constant_when_compiled
def _has_own_call() -> bool:
    return Linear.__call__ is not Module.__call__


def is_plain(linear: Linear) -> bool:
    """Whether calling the module does nothing but apply a matrix and a bias for each column."""
    if type(linear) is not Linear or _objection_to_skipping(linear) or _has_own_call():
        return False
    weight, bias = linear.weight, linear.bias
    return weight.ndim == 2 and (bias is None or bias.shape == weight.shape[:1])


def mapped(linear: Linear, x: Tensor) -> Tensor:
    """`linear(x)`. In a plain one's backward pass, rows without a gradient need no product."""
    if type(linear) is Linear and not is_deferred(x) and is_eager_cpu(x) and is_plain(linear):
        weight, bias = linear.weight, linear.bias
        if skips_in_backward(x, weight, bias):
            return linear_sum(x, weight, bias)
    return linear(x)


def applied(linear: Module, x: Tensor) -> Tensor:
    """`linear(x)`, for a kernel to keep until the backward pass, so no one else may hold it."""
    out = mapped(linear, x)
    is_private = type(linear) is Linear and out is not x and not has_hooks(linear)
    return out if is_private or not torch.is_grad_enabled() else out.clone()


def reduction_of(aggregation: Module) -> str | None:
    return _REDUCTIONS.get(type(aggregation))


def summaries_of(multi: aggr.MultiAggregation) -> list[str]:
    return [_SUMMARIES[type(part)] for part in multi.aggrs]


def _is_known_summary(part: aggr.Aggregation) -> bool:
    if type(part) not in _SUMMARIES or _objection_to_skipping(part):
        return False
    if type(part) is aggr.StdAggregation:
        return type(part.var_aggr) is aggr.VarAggregation and _is_known_summary(part.var_aggr)
    return type(part) is not aggr.VarAggregation or not part.semi_grad


def takes_one_pass(multi: aggr.MultiAggregation) -> bool:
    """Whether one pass gives all the parts of a MultiAggregation."""
    if type(multi) is not aggr.MultiAggregation or len(multi.aggrs) < 2:
        return False
    # PyG runs this in place of the parts, as they were when it was built.
    together = multi.fused_aggr
    return (
        type(together) is FusedAggregation
        and not (together.semi_grad or _objection_to_skipping(together))
        and together.aggr_names == [type(part).__name__ for part in multi.aggrs]
        and all(_is_known_summary(part) for part in multi.aggrs)
    )


def objection_to_aggregation(aggregation: Module) -> str:
    """Why a fused kernel cannot stand in for this module, or else ""."""
    if type(aggregation) not in _REDUCTIONS and not takes_one_pass(aggregation):
        return f"{type(aggregation).__name__} has no fused form"
    objection = _objection_to_skipping(aggregation)
    return f"in its aggregation, {objection}" if objection else ""
