"""Batches cut straight from the storage of an `InMemoryDataset`.

The hook is on the step of torch's loader that turns a batch's indices into the batch, in the
program or in a worker. Samplers, and so the order and the random draws, are untouched.
"""

from collections.abc import Sequence
from copy import copy
from types import FunctionType

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Subset
from torch.utils.data._utils.fetch import _MapDatasetFetcher
from torch_geometric.data import Batch, InMemoryDataset
from torch_geometric.data.data import BaseData
from torch_geometric.loader.dataloader import Collater

from edgewise.pyg import records, scope
from edgewise.pyg.everywhere.batching.joining import Joining
from edgewise.pyg.everywhere.batching.known import (
    DATASET_METHODS,
    MAKING_GUARDS,
    dataset_guard,
    joining_guard,
)
from edgewise.pyg.everywhere.batching.lists import is_unobserved
from edgewise.pyg.everywhere.batching.snapshots import UNCUT_KINDS, places_of, snapshot_of
from edgewise.pyg.everywhere.batching.tables import stored_tables_of, tables_of
from edgewise.pyg.patching import preceded
from edgewise.pyg.refusal import Unfused, require

_OUTCOMES = records.of_function("DataLoader.fetch")
_BAD_INDICES = "its indices are not those of single graphs"


def _is_torchs(kind: type, name: str) -> bool:
    method = getattr(kind, name, None)
    home = method.__globals__.get("__name__") if isinstance(method, FunctionType) else None
    return home == kind.__module__


def _chosen(among: object, indices: Sequence[object]) -> list[int]:
    """`[among[index] for index in indices]`, where both are whole numbers."""
    kinds = set(map(type, indices))
    require(all(kind is int or issubclass(kind, np.integer) for kind in kinds), _BAD_INDICES)
    try:
        if type(among) in (list, tuple, range):
            return [among[index] for index in indices]  # type: ignore[index]
        if isinstance(among, (Tensor, np.ndarray)) and type(among) in (Tensor, np.ndarray):
            require(among.ndim == 1 and among.dtype in (torch.int64, np.int64), _BAD_INDICES)
            return among[np.array(indices, dtype=np.int64)].tolist()
    except IndexError:
        pass
    raise Unfused(_BAD_INDICES)


def _is_plain_subset(dataset: object) -> bool:
    return (
        type(dataset) is Subset
        and _is_torchs(Subset, "__getitems__")
        and "__getitems__" not in vars(dataset)
    )


def _require_known(dataset: InMemoryDataset) -> None:
    kind: type = type(dataset._data)
    dataset_kind: type = type(dataset)
    require(kind in MAKING_GUARDS, "its graphs are of a class of their own")
    objection = (
        dataset_guard(dataset_kind).objection()
        or joining_guard(kind).objection()
        or MAKING_GUARDS[kind].objection()
    )
    require(not objection, objection)
    require(
        vars(dataset).keys().isdisjoint((*DATASET_METHODS, "__getitems__"))
        and not hasattr(dataset_kind, "__getitems__"),
        "its data set has methods of its own",
    )


def _cached_graphs(dataset: InMemoryDataset, indices: Sequence[object]) -> list[BaseData]:
    """The entries of PyG's cache, where any that were missing are now uncut graphs."""
    count, among = dataset.len(), dataset._indices
    require(count > 1, "its data set has a single graph")
    positions = _chosen(range(count) if among is None else among, indices)
    is_whole = set(map(type, positions)) == {int}
    require(is_whole and min(positions) >= 0 and max(positions) < count, _BAD_INDICES)
    cache = getattr(dataset, "_data_list", None)
    cache = [None] * count if cache is None else cache
    require(type(cache) is list and len(cache) == count, "its cache is not PyG's")
    if fresh := [at for at in positions if cache[at] is None]:
        snapshot = snapshot_of(dataset._data, dataset.slices, count, fresh)
        for at in fresh:
            cache[at] = snapshot.uncut(at)
        dataset._data_list = cache
    return [cache[at] for at in positions]


def _batch_of(graphs: list[BaseData], kind: type, collater: Collater) -> Batch:
    kinds = {UNCUT_KINDS.get(each, each) for each in set(map(type, graphs))}
    require(kinds == {kind}, "its cache is not PyG's")
    places = places_of(graphs)
    if first := next(filter(None, places), None):
        snapshot = first[0]
        given = [
            place[1] if place is not None and place[0] is snapshot else graph
            for place, graph in zip(places, graphs, strict=True)
        ]
        tables = stored_tables_of(kind, given, snapshot.columns)
    else:
        tables = tables_of(kind, graphs)
    joining = Joining(kind, graphs, tables)
    batch, bounds, increments = joining.batch(Batch, collater.follow_batch, collater.exclude_keys)
    batch._num_graphs, batch._slice_dict, batch._inc_dict = len(graphs), bounds, increments
    return batch


def _fetch(fetcher: _MapDatasetFetcher, possibly_batched_index: Sequence[object]) -> Batch | None:
    dataset, collater, indices = fetcher.dataset, fetcher.collate_fn, possibly_batched_index
    is_pygs = type(collater) is Collater and fetcher.auto_collation
    if not (is_pygs and scope.is_active_everywhere() and is_unobserved()):
        return None
    subsets = []
    while _is_plain_subset(dataset):
        subsets.append(dataset.indices)
        dataset = dataset.dataset
    if not isinstance(dataset, InMemoryDataset) or getattr(dataset, "slices", None) is None:
        return None
    try:
        _require_known(dataset)
        require(type(indices) in (list, tuple, range), _BAD_INDICES)
        for among in subsets:
            indices = _chosen(among, indices)
        graphs = _cached_graphs(dataset, indices)
        if (transform := dataset.transform) is None:
            batch = _batch_of(graphs, type(dataset._data), collater)
    except Unfused as refusal:
        _OUTCOMES[refusal.args[0]] += 1
        return None
    _OUTCOMES[records.FUSED] += 1
    return batch if transform is None else collater([transform(copy(each)) for each in graphs])


def hook() -> None:
    if _is_torchs(_MapDatasetFetcher, "fetch"):
        _MapDatasetFetcher.fetch = preceded(_MapDatasetFetcher.fetch, _fetch)  # type: ignore[method-assign]
