"""Reading Dynamo's graph, in which one op has many spellings."""

import operator
from collections.abc import Iterator

import torch
from torch import Tensor, fx
from torch.fx.node import Argument, Target
from torch.nn import functional

_OPERATORS: dict[Target, str] = {
    **{
        getattr(operator, prefix + name): name + suffix
        for name in ("add", "sub", "mul", "truediv", "pow")
        for prefix, suffix in (("", ""), ("i", "_"))
    },
    **{getattr(operator, name): name for name in ("getitem", "neg", "abs", "matmul")},
    getattr: "getattr",
    # These go by other names than they are found under.
    functional.logsigmoid: "log_sigmoid",
    torch.linalg.norm: "linalg_norm",
    torch.linalg.vector_norm: "linalg_vector_norm",
}
_SHAPE_ATTRIBUTES = ("shape", "dtype", "device", "ndim")
_READS_SHAPE_OF_FIRST = (
    *("size", "dim", "numel", "new_zeros", "new_ones", "new_full", "new_empty"),
    *("zeros_like", "ones_like", "full_like", "empty_like"),
)
_READS_SHAPE_OF_SECOND = ("expand_as", "view_as", "reshape_as", "type_as")
_RESHAPES_IN_PLACE = (
    *("squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_"),
    *("as_strided_", "resize_", "resize_as_", "set_"),
)


def op_name(node: Argument) -> str:
    """The name of the torch function, method or operator that `node` calls, or else ""."""
    if not isinstance(node, fx.Node):
        return ""
    if node.op == "call_method":
        return str(node.target)
    if node.op != "call_function":
        return ""
    if node.target is torch.index_select:  # PyG replaces it with a function of another name.
        return "index_select"
    name = getattr(node.target, "__name__", "")
    is_torch = any(node.target is getattr(home, name, None) for home in (torch, Tensor, functional))
    return name if is_torch else _OPERATORS.get(node.target, "")


def arguments(
    node: fx.Node, names: tuple[str, ...], **defaults: Argument
) -> dict[str, Argument] | None:
    """The node's arguments by name, or None if they are not exactly these."""
    given = {**defaults, **dict(zip(names, node.args, strict=False)), **node.kwargs}
    return given if len(node.args) <= len(names) and set(given) == set(names) else None


def tensor_of(node: Argument) -> Tensor | None:
    """The node's example value, if it is a dense CPU tensor."""
    value = node.meta.get("example_value") if isinstance(node, fx.Node) else None
    is_dense = isinstance(value, Tensor) and value.is_cpu and value.layout == torch.strided
    return value if is_dense and isinstance(value, torch._subclasses.FakeTensor) else None


def value_of(node: fx.Node) -> Tensor:
    """The example value of a node that is known to be a tensor."""
    value: Tensor = node.meta["example_value"]
    return value


def misshapen(graph: fx.Graph) -> set[fx.Node]:
    """Those that make or read a tensor which is reshaped in place. It shows only its last shape."""
    nodes = (node for node in graph.nodes if op_name(node) in _RESHAPES_IN_PLACE)
    changed = {id(tensor_of(node.all_input_nodes[0])) for node in nodes} - {id(None)}
    return {
        node
        for node in (graph.nodes if changed else ())
        if any(id(tensor_of(each)) in changed for each in (node, *node.all_input_nodes))
    }


def _reads_values(user: fx.Node, node: fx.Node) -> bool:
    name = op_name(user)
    if name == "getattr":
        _, attribute, *_ = user.args
        return attribute not in _SHAPE_ATTRIBUTES
    if name == "getitem":  # Dynamo takes out every part of a split, used or not.
        return bool(user.users)
    if name in _READS_SHAPE_OF_SECOND:
        return user.args[0] is node
    return name not in _READS_SHAPE_OF_FIRST or user.all_input_nodes[1:].count(node) > 0


def readers_of(node: fx.Node) -> list[fx.Node]:
    return [user for user in node.users if _reads_values(user, node)]


def has_one_reader(node: fx.Node) -> bool:
    readers = readers_of(node)
    return len(readers) == 1 and sum(argument is node for argument in readers[0].args) <= 1


def between(first: fx.Node, last: fx.Node) -> Iterator[fx.Node]:
    """From `first` on, without `last`."""
    while first is not last:
        yield first
        first = first.next
