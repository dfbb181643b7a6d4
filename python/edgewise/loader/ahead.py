"""Slicing a store's arrays on the threads that sample."""

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.modes import version_of
from edgewise.loader.attributes import Attribute, as_column, attributes_of
from edgewise.loader.prepared import Prepared
from edgewise.loader.pyg_types import GraphData
from edgewise.loader.sampler import Sampler
from edgewise.store.mapping import is_any_store_open, read_only, stored_array_at

_Signature = tuple[int, str, int, torch.Size, torch.dtype, int | None]  # Only ever compared whole.


def _signature(attribute: Attribute, column: Tensor) -> _Signature:
    version = version_of(column) if isinstance(attribute.value, Tensor) else None
    return attribute.store, attribute.name, column.data_ptr(), column.shape, column.dtype, version


class Ahead:
    """The columns that threads slice before a batch is asked for.

    A tensor's memory can be freed under them, by `share_memory_` or `resize_`. So these are only
    a store's mapped arrays: those that cannot change, and the others if the user `is_willing`.
    """

    def __init__(
        self, data: GraphData, sampler: Sampler, planning: str | None, is_willing: bool
    ) -> None:
        self.sampler, topology = sampler.native, sampler.topology
        self._signatures: list[_Signature] = []
        columns = []
        is_of_use = planning is not None and not topology.is_hetero and is_any_store_open()
        for attribute in attributes_of(data, topology) if is_of_use else ():
            column = as_column(attribute)
            array = None if column is None else stored_array_at(column.data_ptr())
            if column is None or array is None or (array.flags.writeable and not is_willing):
                continue
            own = read_only(array)
            rows = topology.native.num_edges(0) if attribute.store else topology.counts[0]
            if (own.shape, own.dtype) == (column.shape, column.dtype) and len(own) >= rows:
                self._signatures.append(_signature(attribute, column))
                columns.append((attribute.store > 0, 0, own))
        self.columns = _native.Columns(self.sampler, columns, planning or "none")

    def __len__(self) -> int:
        return len(self._signatures)

    def rows_of(self, attribute: Attribute, column: Tensor, prepared: Prepared) -> Tensor | None:
        """None if it was not sliced ahead, or has been replaced or written since."""
        if (
            not self._signatures
            or (wanted := _signature(attribute, column)) not in self._signatures
        ):
            return None
        return prepared.column(self._signatures.index(wanted))
