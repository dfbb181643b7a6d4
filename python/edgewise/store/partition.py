"""Splitting a store's features across machines. Each part is a store with the whole structure."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgewise import _native
from edgewise.ops.ordering.functions import partition
from edgewise.store.folder import Array, StoreError, Writer
from edgewise.store.manifest import KIND, Partition
from edgewise.store.mapping import read_only
from edgewise.store.ranking import inclusion_probability, most_likely
from edgewise.store.rows import Rows, SparseRows, runs_of_rows
from edgewise.store.splits import TRAIN
from edgewise.store.store import SPARSE_FEATURES, Store

# METIS takes some 100 bytes for each edge.
_MOST_EDGES_FOR_METIS = 50_000_000
_STREAMING_PASSES, _BALANCING_PASSES = 16, 8
_BYTES_AT_ONCE = 1 << 25


def assign(store: Store, is_training: Array, parts: int, method: str) -> Array:
    """Each node's part. Training nodes are shared out evenly, and so are the rest."""
    edges, ptr = store._arrays["edge_index"], store._arrays["ptr"]
    sources, _ = edges
    if method == "metis" or (method == "auto" and store.num_edges <= _MOST_EDGES_FOR_METIS):
        # METIS balances one weight, so the streaming passes then even out each kind of node.
        weight = 1 + torch.from_numpy(is_training) * (len(is_training) / max(1, is_training.sum()))
        found = partition(read_only(edges), parts, node_weight=weight, num_nodes=store.num_nodes)
        owners, passes = found.int().numpy(), _BALANCING_PASSES
    else:
        owners, passes = np.full(store.num_nodes, -1, np.int32), _STREAMING_PASSES
    _native.stream_parts(ptr, sources, is_training, parts, passes, owners)
    return owners


def chances_of(store: Store, seeds: Array, batch_size: int, fanout: Sequence[int]) -> Tensor:
    edges, ptr = (read_only(store._arrays[name]) for name in ("edge_index", "ptr"))
    return inclusion_probability(edges, ptr.diff(), torch.from_numpy(seeds), batch_size, fanout)


def _write_rows(writer: Writer, features: Rows, nodes: Array) -> None:
    if isinstance(features, Tensor):
        dense = features.numpy()
        step = 1 + _BYTES_AT_ONCE // max(1, dense[0].nbytes)
        parts = (dense[nodes[begin : begin + step]] for begin in range(0, len(nodes), step))
        writer.stream("features", dense.dtype, parts, (-1, dense.shape[1]))
        return
    ptr = np.concatenate([[0], features.sizes().numpy()[nodes].cumsum()])

    def runs() -> Iterator[SparseRows]:
        return (features.take(torch.from_numpy(nodes[rows])) for rows in runs_of_rows(ptr))

    writer.add("feature_ptr", ptr)
    writer.stream("feature_columns", np.int32, (r.pattern.columns.numpy() for r in runs()), (-1,))
    writer.stream("feature_values", np.float32, (r.values.numpy() for r in runs()), (-1,))


def write_parts(
    store: Store,
    out: Path,
    parts: int,
    *,
    method: str,
    cache: float,
    batch_size: int,
    fanout: Sequence[int],
    seed: int,
) -> list[str]:
    """Writes `out/part-0` and so on, and returns a line about each."""
    features = store._features()
    if "graph_ptr" in store._arrays:
        raise StoreError(f"{store.path} holds many small graphs, which cannot be partitioned")
    if features is None or "partition" in store._manifest:
        raise StoreError(f"{store.path} must be a whole store with features, to be partitioned")
    if parts > store.num_nodes:
        raise StoreError(f"{store.path} has {store.num_nodes} nodes, too few for {parts} parts")
    if any((out / f"part-{part}").resolve() == store.path.resolve() for part in range(parts)):
        raise StoreError(f"{store.path} would be replaced by one of its own parts")
    shared = {k: v for k, v in store._arrays.items() if k not in ("features", *SPARSE_FEATURES)}
    is_training = np.ones(store.num_nodes, bool)
    if store._has_labels():
        shared["split"] = store._split(seed)
        is_training = shared["split"] == TRAIN
    owners = shared["owners"] = assign(store, is_training, parts, method)
    token, lines = secrets.token_hex(8), []
    details = {k: v for k, v in store._manifest.items() if k not in ("arrays", "crc32", "version")}
    # Every part is on the disk before any takes effect.
    with ExitStack() as stack:
        for part in range(parts):
            writer = stack.enter_context(Writer(out / f"part-{part}", KIND))
            is_own = owners == part
            seeds = np.flatnonzero(is_own & is_training)
            remote = torch.from_numpy(np.flatnonzero(~is_own))
            cached = most_likely(chances_of(store, seeds, batch_size, fanout), remote, cache)
            held = np.concatenate([np.flatnonzero(is_own), cached.numpy()])
            rows = np.full(store.num_nodes, -1, np.int32)
            rows[held] = np.arange(len(held))
            for name, array in {**shared, "feature_rows": rows}.items():
                writer.add(name, array)
            _write_rows(writer, features, held)
            place = Partition(id=token, part=part, parts=parts, caches_all=cache == 1)
            writer.details = {**details, "partition": place}
            writer.seal()
            lines.append(
                f"part-{part}: {is_own.sum():,} nodes, {len(seeds):,} for training, "
                f"and {len(cached):,} cached"
            )
    return lines
