"""The nodes whose row i comes from row i of their operands, as calls for the vocabulary."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from types import FunctionType
from typing import cast

import torch
from torch import Tensor, fx
from torch.fx.node import map_aggregate

from edgewise.dispatch.dtypes import accumulator_dtype
from edgewise.fusion.compiled.memory import aliased_by
from edgewise.fusion.compiled.nodes import op_name, tensor_of, value_of
from edgewise.fusion.compiled.sizes import are_equal, in_this_call
from edgewise.fusion.messages.columns import Shaped
from edgewise.fusion.messages.vocabulary import Result, translated
from edgewise.ops.messages.terms import Term

RESHAPES = ("view", "reshape", "flatten", "unflatten", "unsqueeze", "squeeze", "contiguous")
_SPLITS = ("chunk", "split", "unbind", "tensor_split")
_VIEWS = (
    *("getitem", "select", "narrow", "expand", "expand_as", "transpose", "permute", "movedim"),
    *("view_as", "reshape_as", "to", "float", "double", "type_as"),
)
_ELEMENTWISE = """
    add sub subtract rsub mul multiply div divide truediv true_divide pow maximum minimum max min
    neg abs square sqrt rsqrt reciprocal exp log sin cos clamp clip clamp_min clamp_max detach
    relu leaky_relu elu selu gelu silu mish softplus sigmoid log_sigmoid tanh
"""
_ALONG = "sum mean amax amin softmax log_softmax"
_NORMS = "norm linalg_norm linalg_vector_norm"
REDUCTIONS = ("sum", "mean", "amax", "amin", *_NORMS.split())


@dataclass(frozen=True)
class Rows:
    """An argument that has a row for each edge. Any other node is shared by all the edges."""

    node: fx.Node


@dataclass
class Step:
    name: str  # in the vocabulary; a split has none, since only its parts are tensors
    args: tuple[object, ...] = ()
    kwargs: dict[str, object] = field(default_factory=dict)
    assumed: Sequence[int] = ()  # the sizes whose values in this call are among the arguments

    def leaves(self) -> list[object]:
        found: list[object] = []
        self.mapped(found.append)
        return found

    def mapped(self, change: Callable[[object], object]) -> "Step":
        args, kwargs = map_aggregate((self.args, self.kwargs), change)  # type: ignore[arg-type,type-var]
        return Step(self.name, args, kwargs, self.assumed)

    def rows(self) -> list[fx.Node]:
        return [leaf.node for leaf in self.leaves() if isinstance(leaf, Rows)]

    def shared(self) -> list[fx.Node]:
        return [leaf for leaf in self.leaves() if isinstance(leaf, fx.Node)]

    def argument(self, place: int, name: str, default: object = None) -> object:
        return self.args[place] if place < len(self.args) else self.kwargs.get(name, default)

    def with_rows(self, nodes: Sequence[object]) -> "Step":
        return self.mapped(
            lambda leaf: Rows(leaf) if isinstance(leaf, fx.Node) and leaf in nodes else leaf
        )


def _as_written(node: fx.Node) -> Step:
    name = op_name(node).removesuffix("_")
    if isinstance(node.target, FunctionType):  # The vocabulary knows some options only by name.
        given = inspect.signature(node.target).bind_partial(*node.args, **node.kwargs)
        return Step(name, (), dict(given.arguments))
    return Step(name, node.args, dict(node.kwargs))


def _is_within_row(dim: object, ndim: int) -> bool:
    return type(dim) is int and dim % ndim != 0


def _with_rows_marked(call: Step, out: Tensor) -> Step | None:
    name, tensors = call.name, call.shared()
    if name in _ELEMENTWISE.split():
        full = [each for each in tensors if value_of(each).ndim == out.ndim]
        rows = [each for each in full if are_equal(value_of(each).shape[0], out.shape[0])]
        are_shared = all(are_equal(value_of(each).shape[0], 1) for each in full if each not in rows)
        return call.with_rows(rows) if are_shared else None
    if name in ("cat", "concat", "stack"):
        is_known = _is_within_row(call.argument(1, "dim"), out.ndim)
        return call.with_rows(tensors) if is_known else None
    x = call.argument(0, "input")
    if not isinstance(x, fx.Node) or (ndim := value_of(x).ndim) < 2:
        return None
    is_multiplied = name in ("linear", "matmul", "bmm")
    if is_multiplied and out.element_size() == 2:  # torch may have hardware for those.
        return None
    if name in ("matmul", "bmm") and [value_of(each).ndim for each in tensors] == [3, 3]:
        return call.with_rows(tensors)
    if name in _ALONG.split():
        is_known = _is_within_row(call.argument(1, "dim"), ndim)
    elif name in _NORMS.split():
        is_known = _is_within_row(call.kwargs.get("dim"), ndim)
    elif name == "normalize":
        is_known = _is_within_row(call.kwargs.get("dim", 1), ndim)
    elif name == "layer_norm":
        shape = call.argument(1, "normalized_shape")
        is_known = isinstance(shape, (tuple, list)) and len(shape) < ndim
    else:
        is_known = is_multiplied or name in ("prelu", "batch_norm")
    return call.with_rows([x]) if is_known and tensors.count(x) == 1 else None


def is_view(node: fx.Node) -> bool:
    # A view as a dtype, even the same one, stops the gradient.
    name = op_name(node)
    is_cast = name == "view" and any(
        isinstance(each, torch.dtype) for each in (*node.args, *node.kwargs.values())
    )
    return name in (*RESHAPES, *_SPLITS, *_VIEWS) and not is_cast and aliased_by(node) is not None


def _has_rows_in_order(x: Tensor | None, edges: int) -> bool:
    if x is None or x.ndim == 0 or not are_equal(x.shape[0], edges):
        return False
    shape, strides = in_this_call(x.shape), in_this_call(x.stride())
    return all(shape[i] == 1 or strides[i] == prod(shape[i + 1 :]) for i in range(x.ndim))


def _strided(node: fx.Node, out: Tensor) -> Step | None:
    """Dynamo has worked out where a view lies in the contiguous tensor that it goes back to."""
    whole = aliased_by(node)
    while whole is not None and not _has_rows_in_order(tensor_of(whole), out.shape[0]):
        whole = aliased_by(whole) if is_view(whole) else None
    if whole is None:
        return None
    x = value_of(whole)
    layout = [cast(int, out.storage_offset() - x.storage_offset()), *out.stride()]
    offset, step, *strides = in_this_call(layout)
    shape, width = in_this_call(out.shape[1:]), prod(in_this_call(x.shape[1:]))
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if step != width or offset < 0 or last >= width:
        return None
    return Step("strided", (Rows(whole), tuple(strides), offset), {}, [*layout, *x.stride()])


def _spelled(node: fx.Node, out: Tensor) -> Step | None:
    name, x = op_name(node), node.args[0] if node.args else None
    if name in (*RESHAPES, "clone", "repeat") and isinstance(x, fx.Node):
        is_known = is_view(node) or aliased_by(node) is None
        keeps_dims = name != "repeat" or value_of(x).ndim == out.ndim
        return Step(name, (Rows(x),)) if is_known and keeps_dims else None
    if is_view(node):
        return _strided(node, out)
    if not name or any(tensor_of(each) is None for each in node.all_input_nodes):
        return None
    return _with_rows_marked(_as_written(node), out)


def has_columns(x: Tensor) -> bool:
    return all(in_this_call(x.shape[1:]))


def _fits(node: fx.Node, dtype: torch.dtype) -> bool:
    """Whether eager code, too, computes with no more than `dtype` holds of this operand."""
    x = value_of(node)
    is_held = torch.promote_types(x.dtype, dtype) == dtype or (x.ndim == 0 and not x.is_complex())
    return is_held and has_columns(x)


def _stand_in(leaf: object) -> object:
    if isinstance(leaf, Rows):
        shape = in_this_call(value_of(leaf.node).shape[1:])
        return Shaped(Term((), prod(shape)), shape)
    if isinstance(leaf, fx.Node):
        return torch.ones((), device="cpu").expand(in_this_call(value_of(leaf).shape))
    return leaf


def step_at(node: fx.Node, out: Tensor) -> Step | None:
    """None unless the vocabulary has a term for it."""
    step, dtype = _spelled(node, out), accumulator_dtype(out.dtype)
    if step is None or not (rows := step.rows()):
        return None
    if not (
        all(
            value_of(each).ndim and are_equal(value_of(each).shape[0], out.shape[0])
            for each in rows
        )
        and all(_fits(each, dtype) for each in (*rows, *step.shared()))
        and all(all(in_this_call(value_of(each).shape)) for each in step.shared())
    ):
        return None
    tried, result = step.mapped(_stand_in), Result(in_this_call(out.shape[1:]), dtype)
    return None if translated(step.name, result, tried.args, tried.kwargs) is None else step


def is_split(node: fx.Node) -> bool:
    return op_name(node) in _SPLITS and is_view(node)
