"""Whether a layer's call is deferred, and its graph and features in the form for that."""

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.nn import Module

from edgewise import _native
from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.dispatch.modes import is_eager_cpu, learns
from edgewise.fusion.deferred import aggregates, cells, context, gathers, layers, switches
from edgewise.fusion.deferred.combined import MESSAGE_COST
from edgewise.fusion.deferred.operands import whole_of
from edgewise.fusion.deferred.tensor import Arguments, Keywords, force_all, is_deferred
from edgewise.fusion.messages.account import Account
from edgewise.graph.edges import Edges
from edgewise.pyg import records, scope

# Below either, a layer takes about as long as the Python that defers it.
_LEAST_ROWS, _LEAST_PRODUCTS = 2048, 1 << 26
_WHOLE_GRAPH_FACTOR = 3  # Where most rows will be needed, less is saved.
# In multiply-adds of a dense product: copying one feature, and how much more a layer must cost.
_COPY_COST, _LEAST_COPIES = 30, 8


def is_pending(x: object) -> bool:
    return not is_compiling() and whole_of(x) is not None


def _lists_edges(value: object, count: int) -> bool:
    return type(value) is Tensor and value.dtype in INDEX_DTYPES and value.shape == (2, count)


def account_of_edges(count: int) -> Account | None:
    """If so many are those of the layer that is being called, or of a deferred message."""
    if not scope.is_active():
        return None
    if scope.thread.call is not None:
        layer, args, kwargs = scope.thread.call
        if any(_lists_edges(each, count) for each in (*args, *kwargs.values())):
            return records.ledger_of(layer).messages
    return gathers.pending_account(count)


def settle_if_watched(layer: Module, args: Arguments, kwargs: Keywords) -> None:
    """Checkpointing calls a layer again with plain tensors, and it must then take the same path."""
    if not is_compiling() and cells.pending and not context.is_ordinary():
        force_all((*args, *kwargs.values()), f"`{type(layer).__name__}`")


def _repays_copy(layer: Module, edges: Edges, x: Tensor, outputs: int, matrices: float) -> bool:
    (rows, inputs), passes = x.shape, 2 if torch.is_grad_enabled() else 1
    messages = MESSAGE_COST * edges.num_edges * min(inputs, outputs) * passes
    products = rows * inputs * outputs * matrices * (passes + learns(x))
    if messages + products < _LEAST_PRODUCTS:
        return False
    if not is_deferred(x) and not learns(x) and inputs > outputs and _native.looks_mostly_zero(x):
        return False
    if aggregates.looks_sampled(edges):
        return True
    if messages + products < _WHOLE_GRAPH_FACTOR * _LEAST_PRODUCTS:
        return False
    copying = _COPY_COST * rows * inputs
    if messages + products >= _LEAST_COPIES * copying:
        return True
    may_repeat = torch.is_grad_enabled() and not x.requires_grad and messages > copying
    is_expected = aggregates.expects_same_input(records.ledger_of(layer))
    return may_repeat and is_expected and aggregates.could_keep(x, edges)


def defers(
    layer: Module, edges: Edges, x: Tensor, root: Tensor | None, outputs: int, matrices: float
) -> bool:
    """`matrices` is how many products from x's width to `outputs` the layer takes."""
    if is_compiling() or not x.is_cpu:
        return False
    is_continued = is_pending(x) or is_pending(root)
    if not is_continued and max(edges.num_sources, edges.num_targets) < _LEAST_ROWS:
        return False
    return (
        switches.may_defer()
        and layers.are_features(x)
        and (root is None or root is x or (layers.are_features(root) and root.dtype == x.dtype))
        and is_eager_cpu(edges.edge_index)
        and (is_continued or _repays_copy(layer, edges, x, outputs, matrices))
    )


def entered(layer: Module, x: Tensor, root: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Both as deferred tensors. They stand for the program's own, so no hook may be given them."""
    sent = layers.entered(x, records.ledger_of(layer))
    return sent, sent if root is x else None if root is None else layers.entered(root)
