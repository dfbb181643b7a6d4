"""Reading Dynamo's graph, in which one op has many spellings."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, statically_known_true
from torch.fx.node import Argument, Target

_OPERATORS: dict[Target, str] = {
    operator.getitem: "getitem",
    operator.mul: "mul",
    operator.imul: "mul_",
    getattr: "getattr",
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
    is_torch = node.target in (getattr(torch, name, None), getattr(Tensor, name, None))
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


def reshaped_in_place(graph: fx.Graph) -> set[int]:
    """The ids of the example values that show only their last shape, and not each reader's."""
    nodes = (node for node in graph.nodes if op_name(node) in _RESHAPES_IN_PLACE)
    changed = (node.all_input_nodes[0] for node in nodes)
    return {id(value) for value in map(tensor_of, changed) if value is not None}


def are_equal(first: int, second: int) -> bool:
    """Whether two sizes agree for every input that the compiled code accepts."""
    return statically_known_true(first == second)


def have_one_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    """Sizes that merely agree in this call become a condition of the compiled code."""
    try:
        return len(first) == len(second) and all(a == b for a, b in zip(first, second, strict=True))
    except GuardOnDataDependentSymNode:
        return False


def _reads_values(user: fx.Node, node: fx.Node) -> bool:
    name = op_name(user)
    if name == "getattr":
        _, attribute, *_ = user.args
        return attribute not in _SHAPE_ATTRIBUTES
    if name in _READS_SHAPE_OF_SECOND:
        return user.args[0] is node
    return name not in _READS_SHAPE_OF_FIRST


def has_one_reader(node: fx.Node) -> bool:
    readers = [user for user in node.users if _reads_values(user, node)]
    return len(readers) == 1 and sum(argument is node for argument in readers[0].args) <= 1
