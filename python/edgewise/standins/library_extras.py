"""The rest of pyg_lib: typed sampling by edge type, the hash map, its home, its test helpers."""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from edgewise.ops.sorting.functions import index_sort
from edgewise.standins import samplers
from edgewise.standins.common import devices_to_test
from edgewise.standins.samplers import EdgeType
from edgewise.standins.sparse.indices import ptr2ind

_home: list[str] = []


def set_home_dir(path: str) -> None:
    _home[:] = [path]


def get_home_dir() -> str:
    path = _home[0] if _home else os.getenv("PYG_LIB_HOME", "~/.cache/pyg_lib")
    path = os.path.expanduser(path)
    os.makedirs(path, exist_ok=True)
    return path


def remap_keys(mapping: Mapping[EdgeType, Any] | None) -> Any:
    return None if mapping is None else {"__".join(key): value for key, value in mapping.items()}


def hetero_neighbor_sample(
    rowptr_dict: dict[EdgeType, Tensor],
    col_dict: dict[EdgeType, Tensor],
    seed_dict: dict[str, Tensor],
    num_neighbors_dict: dict[EdgeType, list[int]],
    node_time_dict: dict[str, Tensor] | None = None,
    edge_time_dict: dict[EdgeType, Tensor] | None = None,
    seed_time_dict: dict[str, Tensor] | None = None,
    edge_weight_dict: dict[EdgeType, Tensor] | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
    return_edge_id: bool = True,
) -> tuple[Any, ...]:
    """`neighbor_sample` on a graph with types; its arguments and results are dictionaries."""
    edge_types = list(rowptr_dict)
    node_types = list(
        dict.fromkeys([*(key[end] for key in edge_types for end in (0, 2)), *seed_dict])
    )
    rows, columns, nodes, ids, nodes_per_hop, edges_per_hop = samplers.hetero_neighbor_sample(
        node_types,
        edge_types,
        remap_keys(rowptr_dict),
        remap_keys(col_dict),
        seed_dict,
        remap_keys(num_neighbors_dict),
        node_time_dict,
        remap_keys(edge_time_dict),
        seed_time_dict,
        remap_keys(edge_weight_dict),
        csc,
        replace,
        directed,
        disjoint,
        temporal_strategy,
        return_edge_id,
    )

    def by_type(values: Any) -> Any:
        return values and dict(zip(edge_types, values.values(), strict=True))

    return (
        by_type(rows),
        by_type(columns),
        nodes,
        by_type(ids),
        nodes_per_hop,
        by_type(edges_per_hop),
    )


class CPUHashMap:
    """Each key's position, or -1. It searches the sorted keys."""

    def __init__(self, key: Tensor, num_submaps: int = 0) -> None:
        self._keys = key.clone()
        self._sorted, self._order = index_sort(key.int() if key.dtype == torch.int16 else key)
        if (self._sorted[1:] == self._sorted[:-1]).any():
            raise RuntimeError("CPUHashMap: a key is repeated")

    def get(self, query: Tensor) -> Tensor:
        if self.size() == 0:
            return torch.full_like(query, -1, dtype=torch.int64)
        places = torch.searchsorted(self._sorted, query.contiguous()).clamp_(max=self.size() - 1)
        return torch.where(self._sorted[places] == query, self._order[places], -1)

    def keys(self) -> Tensor:
        return self._keys.clone()

    def size(self) -> int:
        return self._keys.shape[0]

    def dtype(self) -> int:
        """TorchScript's number for it."""
        return {torch.int16: 2, torch.int32: 3, torch.int64: 4}[self._keys.dtype]

    def device(self) -> torch.device:
        return self._keys.device


def _with_seed(test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    def seeded(*args: Any, **kwargs: Any) -> Any:
        torch.manual_seed(12345)
        return test(*args, **kwargs)

    return seeded


def _only_cuda(test: Callable[..., Any]) -> Any:
    import pytest

    return pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA")(test)


def _with_cuda(test: Callable[..., Any]) -> Any:
    import pytest

    return pytest.mark.parametrize("device", devices_to_test(), ids=str)(test)


TESTING = {
    "withSeed": _with_seed,
    "onlyCUDA": _only_cuda,
    "withCUDA": _with_cuda,
    "remap_keys": remap_keys,
    "to_edge_index": lambda rowptr, col: torch.stack([ptr2ind(rowptr, len(col)), col]),
}
