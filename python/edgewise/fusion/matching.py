"""Finding gather -> optional weighting -> scatter, along the first dimension."""

from typing import Literal, NamedTuple, TypeGuard

import torch
from torch import Tensor, fx
from torch.fx.node import Argument

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES
from edgewise.fusion.nodes import (
    are_equal,
    arguments,
    has_one_reader,
    have_one_shape,
    op_name,
    tensor_of,
)

_REDUCTIONS = {"sum": "sum", "mean": "mean", "amin": "min", "amax": "max"}
_RESHAPES = ("view", "reshape", "flatten", "unflatten", "unsqueeze", "squeeze", "contiguous")


class Gather(NamedTuple):
    node: fx.Node
    x: fx.Node
    sources: fx.Node
    wraps: bool  # whether a negative index counts from the end


class Step(NamedTuple):
    """A reshaping of each message, or a product with `factor`.

    All edges share a "number", or a factor for their "columns". Otherwise each edge has a weight
    for all or some of its "heads", or for each of its "elements".
    """

    node: fx.Node
    kind: Literal["reshape", "number", "columns", "heads", "elements"]
    factor: Argument = None

    @property
    def is_per_edge(self) -> bool:
        return self.kind in ("heads", "elements")


class Scatter(NamedTuple):
    node: fx.Node
    base: fx.Node
    targets: fx.Node
    messages: fx.Node
    reduce: str
    include_self: bool
    in_place: bool


class _Origin(NamedTuple):
    """How some messages came about."""

    gather: Gather
    steps: list[Step]

    def then(self, step: Step) -> "_Origin":
        return _Origin(self.gather, [*self.steps, step])


class Match(NamedTuple):
    gather: Gather
    steps: list[Step]
    scatter: Scatter


def _is_first_dim(dim: Argument, tensor: Tensor) -> bool:
    return type(dim) is int and dim in (0, -tensor.ndim)


def _is_row_index(node: fx.Node, rows: Tensor) -> bool:
    """Whether the index has one value for each whole row of `rows`."""
    index = tensor_of(node)
    if (
        index is None
        or index.dtype not in INDEX_DTYPES
        or not have_one_shape(index.shape, rows.shape)
    ):
        return False
    if op_name(node) == "repeat" and has_one_reader(node):
        index = tensor_of(node.args[0])
    return (
        index is not None
        and index.ndim == rows.ndim
        and all(
            are_equal(size, 1) or are_equal(stride, 0)
            for size, stride in zip(index.shape[1:], index.stride()[1:], strict=True)
        )
    )


def _is_vector_index(node: Argument) -> TypeGuard[fx.Node]:
    index = tensor_of(node)
    return index is not None and index.dtype in INDEX_DTYPES and index.ndim == 1


def _scatter_at(node: fx.Node) -> Scatter | None:
    name = op_name(node).removesuffix("_")
    messages_name = "source" if "index" in name else "src"
    names = "input", "dim", "index", messages_name
    if name in ("scatter_reduce", "index_reduce"):
        given = arguments(node, (*names, "reduce", "include_self"), include_self=True)
    else:
        given = arguments(node, names) if name in ("scatter_add", "index_add") else None
    if given is None:
        return None
    onto, index, scattered = given["input"], given["index"], given[messages_name]
    if not (
        isinstance(onto, fx.Node) and isinstance(index, fx.Node) and isinstance(scattered, fx.Node)
    ):
        return None
    base, messages = tensor_of(onto), tensor_of(scattered)
    reduce, include_self = given.get("reduce", "sum"), given.get("include_self", True)
    if (
        base is None
        or messages is None
        or base.dtype not in FLOAT_DTYPES
        or base.dtype != messages.dtype
        or any(are_equal(size, 0) for size in (*base.shape, *messages.shape))
        or not isinstance(reduce, str)
        or reduce not in _REDUCTIONS
        or type(include_self) is not bool
        or 0 in (base.ndim, messages.ndim)
        or not _is_first_dim(given["dim"], base)
        or not have_one_shape(base.shape[1:], messages.shape[1:])
        or not (_is_vector_index(index) if "index" in name else _is_row_index(index, messages))
    ):
        return None
    in_place = op_name(node).endswith("_")
    return Scatter(node, onto, index, scattered, _REDUCTIONS[reduce], include_self, in_place)


def _gather_at(node: fx.Node, rows: Tensor) -> Gather | None:
    name = op_name(node)
    if name == "getitem":
        x, key = node.args
        index, *rest = key if isinstance(key, tuple) and key else (key,)
        is_whole = all(part is Ellipsis or part == slice(None) for part in rest)
        if not (is_whole and _is_vector_index(index) and isinstance(x, fx.Node)):
            return None
        return None if tensor_of(x) is None else Gather(node, x, index, wraps=True)
    given = (
        arguments(node, ("input", "dim", "index")) if name in ("index_select", "gather") else None
    )
    if given is None:
        return None
    x, index = given["input"], given["index"]
    if not (isinstance(x, fx.Node) and isinstance(index, fx.Node)):
        return None
    features = tensor_of(x)
    if features is None or not _is_first_dim(given["dim"], features):
        return None
    if name == "gather":
        fits = _is_row_index(index, rows) and have_one_shape(features.shape[1:], rows.shape[1:])
    else:
        fits = _is_vector_index(index)
    return Gather(node, x, index, wraps=False) if fits else None


def _product_step(node: fx.Node, factor: Argument, rows: Tensor) -> Step | None:
    if type(factor) in (int, float):
        return Step(node, "number", factor)
    weight = tensor_of(factor)
    if weight is None or not weight.is_floating_point():
        return None
    if are_equal(weight.numel(), 1):
        return Step(node, "number", factor)
    if weight.ndim < rows.ndim or are_equal(weight.shape[0], 1):
        return Step(node, "columns", factor)
    # The kernel takes a weight for each edge, or each head: the first dimensions, and then ones.
    kept = max(i + 1 for i, size in enumerate(weight.shape) if not are_equal(size, 1))
    if not have_one_shape(weight.shape[:kept], rows.shape[:kept]):
        return None
    return Step(node, "elements" if 1 < kept == rows.ndim else "heads", factor)


def _trace_back(node: Argument, like: Tensor) -> _Origin | None:
    """How the messages at `node` came about, if nothing else reads them on the way."""
    rows = tensor_of(node)
    if (
        not isinstance(node, fx.Node)
        or rows is None
        or rows.dtype != like.dtype
        or rows.ndim == 0
        or not are_equal(rows.shape[0], like.shape[0])
        or not has_one_reader(node)
    ):
        return None
    if (gather := _gather_at(node, rows)) is not None:
        return _Origin(gather, [])
    name = op_name(node)
    # A view as a dtype, even the same one, stops the gradient.
    is_reshape = name in _RESHAPES and not any(
        isinstance(given, torch.dtype) for given in (*node.args, *node.kwargs.values())
    )
    if is_reshape and node.args and (found := _trace_back(node.args[0], like)):
        return found.then(Step(node, "reshape"))
    if name not in ("mul", "mul_", "multiply") or len(node.args) != 2 or node.kwargs:
        return None
    for side, factor in (node.args, node.args[::-1])[: 1 if name == "mul_" else 2]:
        before, found = tensor_of(side), _trace_back(side, like)
        if before is None or found is None or not have_one_shape(before.shape, rows.shape):
            continue
        step = _product_step(node, factor, rows)
        if step is not None and not _reshapes_weights(found.steps):
            return found.then(step)
    return None


def _reshapes_weights(steps: list[Step]) -> bool:
    """Whether a reshaping follows a weight. A later factor would not line up with its heads."""
    return any(
        step.kind == "reshape" and any(earlier.is_per_edge for earlier in steps[:i])
        for i, step in enumerate(steps)
    )


def _changes_grad_mode(first: fx.Node, last: fx.Node) -> bool:
    while first is not last:
        if "grad_enabled" in str(first.target) or "inference_mode" in str(first.target):
            return True
        first = first.next
    return False


def match_at(node: fx.Node, reshaped: set[int]) -> Match | None:
    """The pattern that ends in `node`, unless it reads a tensor whose id is in `reshaped`."""
    scatter = _scatter_at(node)
    messages = None if scatter is None else tensor_of(scatter.messages)
    if scatter is None or messages is None:
        return None
    found = _trace_back(scatter.messages, messages)
    if found is None or _changes_grad_mode(found.gather.node, node):
        return None
    parts = found.gather.node, *(step.node for step in found.steps), node
    read = {id(tensor_of(given)) for part in parts for given in part.all_input_nodes}
    return None if read & reshaped else Match(found.gather, found.steps, scatter)
