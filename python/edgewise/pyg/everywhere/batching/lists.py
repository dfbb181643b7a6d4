"""Batches of lists of graphs.

Where the graphs' class has methods of its own, PyG's `collate` runs and calls them. The hooks on
its parts then still do the copying.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch._C import _is_torch_function_mode_enabled
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.data import BaseData
from torch_geometric.data.storage import BaseStorage

from edgewise import _native
from edgewise.dispatch.modes import is_intercepted
from edgewise.pyg.everywhere.batching.joining import Joining, Ledger, pyg_collate
from edgewise.pyg.everywhere.batching.known import joining_guard
from edgewise.pyg.everywhere.batching.tables import joined, offsets_of, tables_of
from edgewise.pyg.everywhere.placing import before_function
from edgewise.pyg.refusal import require
from edgewise.pyg.scope import is_plain_torch


def is_unobserved() -> bool:
    """Whether torch's functions, called now, would simply run on the CPU."""
    return not (is_intercepted() or _is_torch_function_mode_enabled())


def _collate(
    cls: type,
    data_list: Sequence[BaseData],
    increment: bool = True,
    add_batch: bool = True,
    follow_batch: Iterable[str] | None = None,
    exclude_keys: Iterable[str] | None = None,
) -> tuple[BaseData, Ledger, Ledger] | None:
    if not (increment and type(data_list) in (list, tuple) and data_list and is_unobserved()):
        return None
    kind, *others = set(map(type, data_list))
    require(not others, "its graphs differ in class")
    require(issubclass(kind, (Data, HeteroData)), "its graphs are neither Data nor HeteroData")
    objection = joining_guard(kind).objection()
    require(not objection, objection)
    joining = Joining(kind, data_list, tables_of(kind, data_list))
    return joining.batch(cls, follow_batch, exclude_keys, add_batch)


def _collate_attribute(
    key: str,
    values: list[Tensor],
    data_list: list[BaseData],
    stores: list[BaseStorage],
    increment: bool,
) -> tuple[Tensor, Tensor, Tensor | None] | None:
    first = values[0]
    if not (type(first) is Tensor and is_plain_torch(first) and first.layout == torch.strided):
        return None
    require(not first.requires_grad, "an attribute needs a gradient")
    dim = data_list[0].__cat_dim__(str(key), first, stores[0])
    require(dim is None or type(dim) is int, "`__cat_dim__` gives no single dimension")
    increments = added = None
    if increment:
        is_stacked = dim is None or first.ndim == 0
        shown = [value.unsqueeze(0) for value in values] if is_stacked else values
        increments = pyg_collate.get_incs(str(key), shown, data_list, stores)
        require(increments.is_cpu and not increments.requires_grad, "`__inc__` gives no constant")
        added = increments if increments.ndim > 1 or int(increments[-1]) != 0 else None
    found = joined(values, dim, added)
    require(found is not None, "an attribute's tensors differ in shape or dtype, or from `__inc__`")
    return found and (*found, increments)


def _number_graphs(repeats: list[int], device: torch.device | None = None) -> Tensor | None:
    if device is not None or type(repeats) is not list or not (repeats and is_unobserved()):
        return None
    offsets = offsets_of(repeats)
    return None if offsets is None else _native.graph_numbers(offsets)


def hook() -> None:
    before_function(pyg_collate, "collate", _collate)
    before_function(pyg_collate, "_collate", _collate_attribute)
    before_function(pyg_collate, "repeat_interleave", _number_graphs)
