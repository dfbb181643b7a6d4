"""torch's row-wise ops as terms.

A translation takes the result, and then the op's arguments under torch's names. A tensor with a row
for each edge comes as `Shaped`; any other is shared by all the edges. The call is known to be
valid, so a translation only has to refuse, with None, the options that it does not know.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf, prod
from typing import NamedTuple, TypeGuard, TypeVar

import torch
from torch import Tensor

from edgewise.fusion.messages.columns import (
    Shape,
    Shaped,
    arranged,
    broadcast,
    joined_columns,
    side_by_side,
    strided_columns,
    tiled_columns,
)
from edgewise.fusion.messages.terms import detached
from edgewise.ops.messages.terms import Folded, Term, binary, constant, product, unary

Operand = Shaped | Tensor | float
Translation = TypeVar("Translation", bound=Callable[..., Term | None])

_MOST_MATRICES = 16  # of one message, that a linear map is applied to in turn
_MOST_PRODUCTS = 1 << 16  # in the product of two matrices of one edge
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_EXACT_SOFTPLUS = 40.0  # Beyond this, x itself is the result to the last place.


class Result(NamedTuple):
    shape: Shape  # of one edge's row
    dtype: torch.dtype


_TRANSLATIONS: dict[str, Callable[..., Term | None]] = {}


def translated(
    name: str, result: Result, args: Sequence[object], kwargs: Mapping[str, object]
) -> Term | None:
    """`name` is that of a function or a method, without the underscores of an operator's."""
    translate = _TRANSLATIONS.get(name)
    try:
        return None if translate is None else translate(result, *args, **kwargs)
    except TypeError:  # It is another of the op's signatures.
        return None


def _translates(names: str) -> Callable[[Translation], Translation]:
    def register(translate: Translation) -> Translation:
        _TRANSLATIONS.update(dict.fromkeys(names.split(), translate))
        return translate

    return register


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, (int, float))


def _filling(result: Result, value: Operand) -> Term:
    if isinstance(value, Shaped):
        return broadcast(value, result.shape)
    row = torch.as_tensor(value, dtype=result.dtype, device="cpu")
    return constant(row.expand(1, *result.shape).reshape(-1))


def _paired(name: str, result: Result, input: Operand, other: Operand) -> Term:
    return binary(name, _filling(result, input), _filling(result, other))


def _in_either_order(
    name: str, with_number: str, result: Result, input: Operand, other: Operand
) -> Term:
    if _is_number(input):
        input, other = other, input
    if _is_number(other):
        return unary(with_number, _filling(result, input), other)
    return _paired(name, result, input, other)


_translates("mul rmul multiply")(partial(_in_either_order, "mul", "times"))
_add = _translates("add radd")(partial(_in_either_order, "add", "plus"))


@_translates("sub subtract")
def _sub(result: Result, input: Operand, other: Operand) -> Term:
    return (
        _add(result, input, -other) if _is_number(other) else _paired("sub", result, input, other)
    )


@_translates("div truediv divide true_divide")
def _div(result: Result, input: Operand, other: Operand) -> Term:
    if _is_number(other):
        return unary("over", _filling(result, input), other)
    return _paired("div", result, input, other)


_translates("rsub")(lambda result, input, other: _sub(result, other, input))
_translates("rdiv rtruediv")(lambda result, input, other: _div(result, other, input))


def _extreme(name: str, result: Result, input: Operand, other: Operand) -> Term | None:
    """With a number, `max` and `min` reduce a dimension, and pass the gradient to one winner."""
    return None if _is_number(other) else _paired(name, result, input, other)


for _name in ("maximum", "minimum"):
    _translates(f"{_name} {_name[:3]}")(partial(_extreme, _name))


def _plain(name: str, number: float, _: Result, input: Shaped, inplace: bool = False) -> Term:
    return unary(name, input.term, number)


for _name in (
    "relu",
    "silu",
    "sigmoid",
    "tanh",
    "exp",
    "log",
    "sqrt",
    "reciprocal",
    "abs",
    "sin",
    "cos",
):
    _translates(_name)(partial(_plain, _name, 0))
_translates("neg")(partial(_plain, "times", -1))
_translates("square")(partial(_plain, "power", 2))
_translates("rsqrt")(partial(_plain, "power", -0.5))


def _with_numbers(name: str, x: Operand, *numbers: object) -> Term | None:
    given = [number for number in numbers if _is_number(number)]
    return (
        unary(name, x.term, *given)
        if isinstance(x, Shaped) and len(given) == len(numbers)
        else None
    )


@_translates("pow")
def _pow(_: Result, input: Operand, exponent: Operand) -> Term | None:
    return _with_numbers("power", input, exponent)


@_translates("clamp clip clamp_min")
def _clamp(_: Result, input: Operand, min: object = None, max: object = None) -> Term | None:
    return _with_numbers("clamp", input, -inf if min is None else min, inf if max is None else max)


_translates("clamp_max")(lambda result, input, max: _clamp(result, input, None, max))


@_translates("leaky_relu")
def _leaky_relu(
    _: Result, input: Shaped, negative_slope: object = 0.01, inplace: bool = False
) -> Term | None:
    return _with_numbers("leaky_relu", input, negative_slope)


@_translates("elu")
def _elu(_: Result, input: Shaped, alpha: object = 1, *, inplace: bool = False) -> Term | None:
    return _with_numbers("elu", input, alpha)


@_translates("selu")
def _selu(_: Result, input: Shaped, inplace: bool = False) -> Term:
    return unary("times", unary("elu", input.term, _SELU_ALPHA), _SELU_SCALE)


@_translates("softplus")
def _softplus(_: Result, input: Shaped, beta: object = 1, threshold: object = 20) -> Term | None:
    return _with_numbers("softplus", input, beta, threshold)


@_translates("log_sigmoid logsigmoid")
def _log_sigmoid(_: Result, input: Shaped) -> Term:
    return unary("times", unary("softplus", unary("times", input.term, -1), 1, _EXACT_SOFTPLUS), -1)


@_translates("mish")
def _mish(_: Result, input: Shaped, inplace: bool = False) -> Term:
    return binary(
        "mul", input.term, unary("tanh", unary("softplus", input.term, 1, _EXACT_SOFTPLUS))
    )


@_translates("gelu")
def _gelu(_: Result, input: Shaped, approximate: str = "none") -> Term:
    return unary("gelu" if approximate == "none" else "gelu_tanh", input.term)


def _for_channels(result: Result, values: Tensor) -> Term:
    return _filling(result, values.reshape(-1, *[1] * (len(result.shape) - 1)))


@_translates("prelu")
def _prelu(result: Result, input: Shaped, weight: Tensor) -> Term:
    # At 0 the slope is the weight, and torch's versions differ on a clamp's slope at its bound.
    capped = unary("clamp", input.term, -inf, 1)
    below = binary("sub", capped, unary("relu", capped))
    negative = binary("mul", below, _for_channels(result, weight))
    return binary("add", unary("relu", input.term), negative)


@_translates("view reshape flatten unflatten squeeze unsqueeze clone contiguous to float double")
def _same(_: Result, input: Shaped, *shape: object, **options: object) -> Term:
    return input.term


_translates("detach")(lambda _, input: detached(input.term))


@_translates("strided")
def _strided(result: Result, input: Shaped, strides: Shape, offset: int, *shape: Shape) -> Term:
    """Any view that stays within each row, as it would lie in a contiguous one."""
    return arranged([input.term], strided_columns(result.shape, strides, offset))


@_translates("repeat")
def _repeat(result: Result, input: Shaped, *times: object) -> Term:
    counts = tuple([size // own for size, own in zip(result.shape, input.shape, strict=True)])
    return arranged([input.term], tiled_columns(input.shape, counts))


def _within_row(dim: int, shape: Shape) -> int:
    return dim % (len(shape) + 1) - 1


@_translates("cat concat")
def _cat(result: Result, tensors: Sequence[Shaped], dim: int) -> Term:
    parts = [each for each in tensors if each.term.width]
    columns = joined_columns(tuple([each.shape for each in parts]), _within_row(dim, result.shape))
    return arranged([each.term for each in parts], columns)


@_translates("stack")
def _stack(result: Result, tensors: Sequence[Shaped], dim: int) -> Term:
    place = _within_row(dim, result.shape)
    shape = (*result.shape[:place], 1, *result.shape[place + 1 :])
    return _cat(result, [Shaped(each.term, shape) for each in tensors], dim)


def _folded(name: str, x: Shaped, dim: int) -> Shaped:
    """The dimension is kept."""
    place = _within_row(dim, x.shape)
    shape = (*x.shape[:place], 1, *x.shape[place + 1 :])
    return Shaped(Folded((x.term,), prod(shape), name, prod(shape[place:])), shape)


def _reduction(name: str, _: Result, input: Shaped, dim: int, keepdim: bool = False) -> Term:
    return _folded(name, input, dim).term


for _name in ("sum", "amax", "amin"):
    _translates(_name)(partial(_reduction, _name))


def _averaged(x: Shaped, dim: int) -> Shaped:
    total = _folded("sum", x, dim)
    return Shaped(unary("over", total.term, x.term.width // total.term.width), total.shape)


@_translates("mean")
def _mean(_: Result, input: Shaped, dim: int, keepdim: bool = False) -> Term:
    return _averaged(input, dim).term


@_translates("norm linalg_norm linalg_vector_norm")
def _norm(
    _: Result, input: Shaped, p: object = 2, *, dim: int, ord: object = 2, **options: object
) -> Term | None:
    is_euclidean = all(isinstance(each, (int, float, str, type(None))) for each in (p, ord)) and {
        p,
        ord,
    } <= {2, "fro", None}
    return _folded("norm", input, dim).term if is_euclidean else None


def _against(name: str, x: Shaped, folded: Shaped) -> Shaped:
    return Shaped(binary(name, x.term, broadcast(folded, x.shape)), x.shape)


def _mapped(name: str, x: Shaped, *numbers: float) -> Shaped:
    return Shaped(unary(name, x.term, *numbers), x.shape)


@_translates("normalize")
def _normalize(
    _: Result, input: Shaped, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None
) -> Term | None:
    length = _mapped("clamp", _folded("norm", input, dim), eps, inf)
    return _against("div", input, length).term if p == 2 else None


def _below_largest(x: Shaped, dim: int) -> Shaped:
    return _against("sub", x, _mapped("detach", _folded("amax", x, dim)))


@_translates("softmax")
def _softmax(_: Result, input: Shaped, dim: int, *more: object, **options: object) -> Term:
    powers = _mapped("exp", _below_largest(input, dim))
    return _against("div", powers, _folded("sum", powers, dim)).term


@_translates("log_softmax")
def _log_softmax(_: Result, input: Shaped, dim: int, *more: object, **options: object) -> Term:
    shifted = _below_largest(input, dim)
    return _against(
        "sub", shifted, _mapped("log", _folded("sum", _mapped("exp", shifted), dim))
    ).term


def _scaled(x: Term, weight: Term | None, bias: Term | None) -> Term:
    x = x if weight is None else binary("mul", x, weight)
    return x if bias is None else binary("add", x, bias)


@_translates("layer_norm")
def _layer_norm(
    result: Result,
    input: Shaped,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Term:
    length = prod(normalized_shape)
    x = Shaped(input.term, (input.term.width // length, length))
    centred = _against("sub", x, _averaged(x, -1))
    variance = _averaged(_mapped("power", centred, 2), -1)
    standard = _against("mul", centred, _mapped("power", _mapped("plus", variance, eps), -0.5))
    scale, shift = (None if each is None else _filling(result, each) for each in (weight, bias))
    return _scaled(standard.term, scale, shift)


def standardized(
    x: Term, mean: Tensor, variance: Tensor, eps: float, weight: Tensor | None, bias: Tensor | None
) -> Term:
    scale = (variance + eps).rsqrt()
    scale = scale if weight is None else scale * weight
    shift = None if bias is None else constant(bias)
    return _scaled(binary("sub", x, constant(mean)), constant(scale), shift)


@_translates("batch_norm")
def _batch_norm(
    _: Result,
    input: Shaped,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Term | None:
    if training or len(input.shape) != 1:
        return None
    return standardized(input.term, running_mean, running_var, eps, weight, bias)


@_translates("linear")
def _linear(_: Result, input: Shaped, weight: Tensor, bias: Tensor | None = None) -> Term | None:
    length = input.shape[-1]
    count = input.term.width // length
    if (
        count > _MOST_MATRICES
        or weight.ndim != 2
        or (bias is not None and bias.shape != weight.shape[:1])
    ):
        return None
    parts = (
        arranged([input.term], strided_columns((length,), (1,), i * length)) for i in range(count)
    )
    return side_by_side([product(part, weight, bias) for part in parts])


@_translates("matmul bmm")
def _matmul(result: Result, input: Operand, other: Operand) -> Term | None:
    if isinstance(input, Shaped) and isinstance(other, Tensor) and other.ndim <= 2:
        return _linear(result, input, other.reshape(other.shape[0], -1).t())
    if not (isinstance(input, Shaped) and isinstance(other, Shaped)):
        return None
    if not len(input.shape) == len(other.shape) == 2:
        return None
    shape = (*input.shape, other.shape[1])
    if prod(shape) > _MOST_PRODUCTS:
        return None
    left, right = Shaped(input.term, (*input.shape, 1)), Shaped(other.term, (1, *other.shape))
    products = binary("mul", broadcast(left, shape), broadcast(right, shape))
    return _folded("sum", Shaped(products, shape), 2).term
