"""Which rank holds which features, and works on which nodes."""

import zlib
from pathlib import Path

import torch
from torch import Tensor

from edgewise.distributed.ranks import Ranks
from edgewise.store.folder import MANIFEST, StoreError
from edgewise.store.mapping import read_only
from edgewise.store.store import Store


def fingerprint(store: Store, *names: str) -> int:
    """Of these arrays' contents. By default, of the whole graph, whichever part this is."""
    manifest = store._manifest
    if not names and "partition" in manifest:
        return zlib.crc32(manifest["partition"]["id"].encode())
    arrays = manifest["arrays"]
    return zlib.crc32(repr([arrays[name]["crc32"] for name in names or sorted(arrays)]).encode())


def _own_folder(path: Path, ranks: Ranks) -> Path:
    """`path` is a store, a part, or the folder of the parts; a machine may have only its own."""
    parts = sorted(path.glob("part-*"), key=lambda part: (len(part.name), part.name))
    if (path / MANIFEST).exists() or not parts:
        return path
    # An earlier partition into more parts may have left some behind.
    parts = parts[: Store(parts[0], verify=False)._manifest.get("partition", {}).get("parts")]
    return parts[ranks.rank * len(parts) // ranks.size]


class Placement:
    def __init__(self, path: Path, ranks: Ranks, verify: bool) -> None:
        def open_own() -> tuple[int, int]:
            self.store = Store(_own_folder(path, ranks), verify=verify)
            return fingerprint(self.store), self.store._manifest.get("partition", {}).get("part", 0)

        self.ranks, opened = ranks, ranks.together(open_own)
        if len({graph for graph, _ in opened}) > 1:
            raise StoreError(f"the ranks have different graphs at {path}, or different partitions")
        partition = self.store._manifest.get("partition")
        parts = range(partition["parts"] if partition else 1)
        self.holders = [[r for r, (_, own) in enumerate(opened) if own == part] for part in parts]
        if missing := [part for part in parts if not self.holders[part]]:
            raise StoreError(
                f"{path} has {len(parts)} parts, and no rank has part-{missing[0]}; "
                "start at least one for each part, with torchrun"
            )
        self.owners = read_only(self.store._arrays["owners"]) if partition else None
        self.has_all_features = not partition or partition["caches_all"]

    def shares(self, nodes: Tensor) -> list[Tensor]:
        """For each rank, its positions among `nodes`, in order. Each goes to one rank."""
        positions = torch.arange(len(nodes), device=nodes.device)
        shares: dict[int, Tensor] = {}
        owners = None if self.owners is None else self.owners[nodes]
        for part, holders in enumerate(self.holders):
            own = positions if owners is None else positions[owners == part]
            shares |= {rank: own[i :: len(holders)] for i, rank in enumerate(holders)}
        return [shares[rank] for rank in range(self.ranks.size)]
