"""What a batch holds. A transform may have made it into any structure."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from types import ModuleType
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map
from torch_geometric.data.data import BaseData

Batch = TypeVar("Batch")

_BY_ROWS = ("crow_indices", "col_indices", "values")
_BY_COLUMNS = ("ccol_indices", "row_indices", "values")
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: _BY_ROWS,
    torch.sparse_bsr: _BY_ROWS,
    torch.sparse_csc: _BY_COLUMNS,
    torch.sparse_bsc: _BY_COLUMNS,
}


def is_movable(value: object) -> bool:
    """Such as a tensor, a SparseTensor or a Graph."""
    return callable(getattr(type(value), "to", None))


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(type(value))


def map_movables(function: Callable[[object], object], batch: Batch) -> Batch:
    def mapped(leaf: object) -> object:
        if isinstance(leaf, BaseData):
            return leaf.apply(mapped)
        if is_movable(leaf):
            return function(leaf)
        if isinstance(leaf, MutableMapping):
            mapping = copy.copy(leaf)
            mapping.update({key: tree_map(mapped, item) for key, item in leaf.items()})
            return mapping
        if _is_record(leaf):
            record = copy.copy(leaf)
            for name, item in _attributes(leaf).items():
                object.__setattr__(record, name, tree_map(mapped, item))  # It may be frozen.
            return record
        return leaf

    return tree_map(mapped, batch)


def _attributes(value: object) -> dict[str, object]:
    slots = (getattr(kind, "__slots__", ()) for kind in type(value).__mro__)
    names = (name for each in slots for name in each if not name.startswith("__"))
    in_slots = {name: getattr(value, name) for name in names if hasattr(value, name)}
    return {**in_slots, **getattr(value, "__dict__", {})}


def _held_by(value: object, is_within_movable: bool) -> Iterable[object]:
    if isinstance(value, Tensor):
        parts = ("values",) if value.is_nested else _SPARSE_PARTS.get(value.layout, ())
        return [*(getattr(value.detach(), part)() for part in parts), *vars(value).values()]
    if isinstance(value, BaseData):
        return value.stores
    if isinstance(value, Mapping):
        return value.values()
    if isinstance(value, (list, tuple, set, deque)):
        return value
    # Any other object was not moved, and may lead to the whole program.
    was_moved = is_within_movable or is_movable(value) or _is_record(value)
    is_code = isinstance(value, (type, ModuleType))
    return _attributes(value).values() if was_moved and not is_code else ()


def _owns_memory(tensor: Tensor) -> bool:
    is_wrapper = hasattr(tensor, "__tensor_flatten__")
    return tensor.layout == torch.strided and not (tensor.is_nested or is_wrapper)


def dense_tensors_in(batch: object) -> Iterator[Tensor]:
    """All that hold its memory: the parts of sparse tensors, and caches, too."""
    pending: list[tuple[object, bool]] = [(batch, False)]
    seen: dict[int, object] = {}  # Held, since the id of a part that is let go may come again.
    while pending:
        value, is_within = pending.pop()
        if value is None or isinstance(value, (str, int, float)) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Tensor) and _owns_memory(value):
            yield value
        opens = is_movable(value) and not isinstance(value, (BaseData, Mapping))
        pending += ((each, is_within or opens) for each in _held_by(value, is_within))
