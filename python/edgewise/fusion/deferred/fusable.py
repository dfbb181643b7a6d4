"""The row-wise ops that a layer's kernel can take over, and the forms of all that work in place."""

from collections.abc import Callable
from functools import partial
from types import FunctionType

import torch
from torch import Tensor
from torch.nn import functional

from edgewise.dispatch.modes import learns
from edgewise.fusion.deferred.combined import Combined, Part
from edgewise.fusion.deferred.extents import DTYPES
from edgewise.fusion.deferred.functions import (
    Call,
    elementwise,
    extended,
    in_place,
    read_slices,
    row_wise,
    with_constants,
)
from edgewise.fusion.deferred.nodes import Form
from edgewise.fusion.deferred.operands import (
    account_of,
    constant_of,
    deferred,
    is_over_budget,
    may_hold,
    node_of,
    readable,
    whole_of,
)
from edgewise.fusion.deferred.tensor import Arguments, Function, Keywords, handles, named
from edgewise.ops.combination.terms import Activation, Drops

_STOCK = torch._C._VariableFunctions
_ALPHAS = {"leaky_relu": ("negative_slope", 0.01), "elu": ("alpha", 1.0)}


# The hook on torch's dropout sets this, so that a deferred tensor draws as a plain one would.
draw_drops: Callable[[Tensor, float], Drops | None] = lambda x, chance: None  # noqa: E731


def _is_matrix(x: object) -> bool:
    cell = whole_of(x)
    if cell is None:
        return False
    shape, dtype, _, axis, _ = cell.node.form
    return len(shape) == 2 and shape[1] > 0 and dtype in DTYPES and axis == 0


def _like(x: Tensor, step: Combined, *others: Tensor | None) -> Tensor:
    return deferred(
        Form(x.shape, x.dtype, learns(x, *others), account=account_of([x, *others])), step
    )


def _product(x: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor | None:
    """`matrix` is [outputs, inputs]."""
    if not (
        _is_matrix(x)
        and matrix.shape[1:] == x.shape[1:]
        and len(matrix) > 0
        and matrix.dtype == x.dtype
        and (bias is None or (bias.shape == matrix.shape[:1] and bias.dtype == x.dtype))
    ):
        return None
    biases = () if bias is None else (constant_of(bias),)
    step = Combined((Part(node_of(x), constant_of(matrix)),), biases)
    shape = torch.Size([len(x), len(matrix)])
    return deferred(Form(shape, x.dtype, learns(x, matrix, bias), account=account_of([x])), step)


@row_wise("linear")
def _linear(call: Call, tensors: list[Tensor]) -> object:
    x, weight, bias = (call.argument(*each) for each in enumerate(("input", "weight", "bias")))
    if len(call.args) + len(call.kwargs) > 3 or call.kwargs.keys() - {"input", "weight", "bias"}:
        return None
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor) and weight.ndim == 2):
        return None
    if not (bias is None or (isinstance(bias, Tensor) and bias.ndim == 1)):
        return None
    if whole_of(weight) or whole_of(bias):
        return None
    out = _product(x, weight, bias)
    return with_constants(call, tensors) if out is None else out


@row_wise("matmul __matmul__ bmm")
def _matmul(call: Call, tensors: list[Tensor]) -> object:
    if call.kwargs or len(call.args) != 2 or len(tensors) != 2:
        return None
    x, other = tensors
    if account_of(tensors) and x.ndim == other.ndim == 3:
        # A copy of a matrix for each edge would cost more than fusing saves.
        is_light = all(
            whole_of(each) or each.numel() <= min(x.numel(), other.numel()) for each in tensors
        )
        return extended(call, tensors) if is_light else None
    if whole_of(other) or call.function.__name__ == "bmm":
        return None
    if other.ndim != 2:
        return with_constants(call, tensors) if other.ndim == 1 else None
    out = _product(x, readable(other).t(), None)
    return with_constants(call, tensors) if out is None else out


@row_wise("add __add__ __radd__")
def _sum(call: Call, tensors: list[Tensor]) -> object:
    if not call.kwargs and len(call.args) == len(tensors) == 2:
        x, other = tensors if _is_matrix(tensors[0]) else tensors[::-1]
        is_alike = _is_matrix(x) and other.dtype == x.dtype
        if is_alike and not whole_of(other) and other.shape == x.shape[1:]:
            return _like(x, Combined((Part(node_of(x)),), (constant_of(other),)), other)
        fits = _is_matrix(other) or (not whole_of(other) and readable(other).is_contiguous())
        if is_alike and fits and other.shape == x.shape and may_hold(x, other):
            return _like(x, Combined(tuple(Part(node_of(each)) for each in tensors)), other)
    return elementwise(*call)


def _activation(name: Activation, function: Function, args: Arguments, kwargs: Keywords) -> object:
    call = Call(function, args, kwargs)
    option, default = _ALPHAS.get(name, ("", 0.0))
    x, slope = call.argument(0, "input"), call.argument(1, option, default)
    # Nothing has checked a method's arguments yet, and only `functional` takes `inplace`.
    names = {option, "inplace"} if type(function) is FunctionType else {option}
    is_known = len(args) <= 1 + bool(option) and kwargs.keys() <= names - {""}
    if kwargs.get("inplace") is True and is_known:
        plain = {**kwargs, "inplace": False}
        return _written(x, slope, partial(_activation, name, function, args, plain))
    if not (is_known and kwargs.get("inplace", False) is False and _is_matrix(x)):
        return elementwise(function, args, kwargs)
    if not (isinstance(x, Tensor) and isinstance(slope, (int, float)) and 0 <= slope < 1e30):
        return elementwise(function, args, kwargs)
    return _like(x, Combined((Part(node_of(x)),), activation=name, slope=float(slope)))


def _written(x: object, slope: object, compute: partial[object]) -> object:
    """With a negative slope, torch's backward pass fails in place."""
    return in_place(x, compute) if isinstance(slope, (int, float)) and slope >= 0 else None


for _name in ("relu", "leaky_relu", "elu"):
    handles(*named(_name))(partial(_activation, _name))  # type: ignore[arg-type]


def _dropped(x: Tensor, chance: float) -> object:
    drops = draw_drops(x, chance) if _is_matrix(x) else None
    if drops is None:
        if is_over_budget():
            return None
        # torch's own numbers, which it can draw only for all the rows.
        mask = _STOCK.dropout(torch.ones(x.shape, dtype=x.dtype, device="cpu"), chance, True)
        return elementwise(_STOCK.mul, (x, mask), {})
    return _like(x, Combined((Part(node_of(x)),), drops=drops))


@handles(functional.dropout, _STOCK.dropout)
def _dropout(function: Function, args: Arguments, kwargs: Keywords) -> object:
    call, flag = Call(function, args, kwargs), "train" if function is _STOCK.dropout else "training"
    x, chance, is_training = (
        call.argument(0, "input"),
        call.argument(1, "p"),
        call.argument(2, flag),
    )
    is_in_place, cell = kwargs.get("inplace", False), whole_of(x)
    if cell is None:
        return read_slices(function, args, kwargs) if is_in_place is False else None
    if not (
        isinstance(x, Tensor)
        and cell.node.form.axis == 0
        and x.is_floating_point()
        and type(chance) in (int, float)
        and isinstance(chance, (int, float))
        and 0 <= chance < 1
        and type(is_training) is type(is_in_place) is bool
        and len(args) + len(kwargs) == (3 if function is _STOCK.dropout else 4)
    ):
        return None
    if not is_training or chance == 0 or x.numel() == 0:
        return x
    return in_place(x, partial(_dropped, x, chance)) if is_in_place else _dropped(x, chance)


def _handle_in_place(names: str, function: Function, handler: Function) -> None:
    def write(_: Function, args: Arguments, kwargs: Keywords) -> object:
        if not args or kwargs.keys() - {"other", "alpha", "rounding_mode"}:
            return None
        return in_place(args[0], lambda: handler(function, args, kwargs))

    handles(*named(names))(write)


_handle_in_place("relu_", _STOCK.relu, partial(_activation, "relu"))
_handle_in_place("add_ __iadd__", _STOCK.add, _sum)
_handle_in_place("sub_ __isub__", _STOCK.sub, elementwise)
_handle_in_place("mul_ __imul__", _STOCK.mul, elementwise)
_handle_in_place("div_ __itruediv__", _STOCK.div, elementwise)
for _name in ("sigmoid", "tanh"):
    _handle_in_place(f"{_name}_", getattr(_STOCK, _name), elementwise)


@handles(*named("leaky_relu_"))
def _leaky_relu_in_place(_: Function, args: Arguments, kwargs: Keywords) -> object:
    return _activation("leaky_relu", functional.leaky_relu, args, {**kwargs, "inplace": True})


@handles(*named("silu selu mish relu6 hardtanh hardswish hardsigmoid"))
def _with_option_in_place(function: Function, args: Arguments, kwargs: Keywords) -> object:
    if kwargs.get("inplace") is not True or not args:
        return elementwise(function, args, kwargs)
    return in_place(args[0], partial(elementwise, function, args, {**kwargs, "inplace": False}))
