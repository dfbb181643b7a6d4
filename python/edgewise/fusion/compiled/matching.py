"""The spellings of a gather and of a scatter, along the first dimension."""

from typing import NamedTuple, TypeGuard

from torch import Tensor, fx
from torch.fx.node import Argument

from edgewise.dispatch.dtypes import FLOAT_DTYPES, INDEX_DTYPES
from edgewise.fusion.compiled.nodes import arguments, has_one_reader, op_name, tensor_of
from edgewise.fusion.compiled.sizes import are_equal, have_one_shape

_REDUCTIONS = {"sum": "sum", "mean": "mean", "amin": "min", "amax": "max"}


class Gather(NamedTuple):
    x: fx.Node
    sources: fx.Node
    wraps: bool  # whether a negative index counts from the end


class Scatter(NamedTuple):
    base: fx.Node
    targets: fx.Node
    messages: fx.Node
    reduce: str
    include_self: bool
    in_place: bool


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


def scatter_at(node: fx.Node) -> Scatter | None:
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
    return Scatter(onto, index, scattered, _REDUCTIONS[reduce], include_self, in_place)


def gather_at(node: fx.Node, rows: Tensor) -> Gather | None:
    name = op_name(node)
    if name == "getitem":
        x, key = node.args
        index, *rest = key if isinstance(key, tuple) and key else (key,)
        is_whole = all(part is Ellipsis or part == slice(None) for part in rest)
        if not (is_whole and _is_vector_index(index) and isinstance(x, fx.Node)):
            return None
        return None if tensor_of(x) is None else Gather(x, index, wraps=True)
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
    return Gather(x, index, wraps=False) if fits else None
