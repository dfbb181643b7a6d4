"""Which nodes share memory, and which may write to it."""

from torch import Tensor, fx
from torch._C import _has_storage
from torch.fx.node import Argument

from edgewise.fusion.compiled.nodes import between, op_name, tensor_of
from edgewise.fusion.compiled.sizes import are_equal

# These write to an argument without saying so in their names.
_WRITE_UNSEEN = ("", "batch_norm", "instance_norm", "embedding", "embedding_bag", "backward")


def _storages_of(node: Argument) -> set[int]:
    value = node.meta.get("example_value") if isinstance(node, fx.Node) else None
    parts = value if isinstance(value, (tuple, list)) else (value,)
    return {
        part.untyped_storage()._cdata
        for part in parts
        if isinstance(part, Tensor) and _has_storage(part)
    }


def aliased_by(node: fx.Node) -> fx.Node | None:
    """The input that this op is a view of, or writes to."""
    storages = _storages_of(node)
    return next((each for each in node.all_input_nodes if storages & _storages_of(each)), None)


def _may_write(node: fx.Node, tensor: fx.Node) -> bool:
    if node.op == "call_module":  # to its own parameters, among others
        return True
    name, storages = op_name(node), _storages_of(tensor)
    if not any(storages & _storages_of(each) for each in node.all_input_nodes):
        return False
    if name in _WRITE_UNSEEN or name.startswith("_") or "out" in node.kwargs:
        return True
    is_flagged = any(each is True for each in (*node.args, *node.kwargs.values()))  # `inplace`
    return (name.endswith("_") or is_flagged) and bool(storages & _storages_of(node))


def is_unchanged(tensor: fx.Node, first: fx.Node, last: fx.Node) -> bool:
    """Whether these two nodes surely find the same values there."""
    return not any(_may_write(node, tensor) for node in between(first, last))


def _origin(node: fx.Node) -> fx.Node:
    while op_name(node) and (aliased := aliased_by(node)) is not None:
        node = aliased
    return node


def have_one_first_column(first: fx.Node, second: fx.Node) -> bool:
    """Like `edge_index[0]` taken twice. Two inputs may overlap in this call only."""
    a, b = tensor_of(first), tensor_of(second)
    return (
        a is not None
        and b is not None
        and _origin(first) is _origin(second)
        and a.dtype == b.dtype
        and are_equal(a.stride(0), b.stride(0))
        and are_equal(a.storage_offset(), b.storage_offset())  # type: ignore[arg-type]
    )
