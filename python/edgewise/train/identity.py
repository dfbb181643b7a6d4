"""Whether a store is the one that a run was trained on, and if not, what differs."""

import zlib

import torch

from edgewise.distributed.placement import fingerprint
from edgewise.ingest.files import row_ranges
from edgewise.store.rows import dense, take
from edgewise.store.store import SPARSE_FEATURES, Store
from edgewise.train.details import Details

# For each aspect of a graph: its arrays, and its keys in the manifest.
_ASPECTS = {
    "edges": (("edge_index", "ptr", "graph_ptr"), ()),
    "direction": ((), ("directed",)),
    "weights": (("weights",), ()),
    "features": (("features", *SPARSE_FEATURES), ("features",)),
    "labels": (("labels", "values", "graph_labels"), ("classes",)),
    "split": (("split", "edge_split"), ()),
    "times": (("edge_times", "node_times"), ()),
}


def aspects_of(store: Store) -> dict[str, int]:
    """The parts of a partition agree, although each holds other features."""
    manifest: dict[str, object] = dict(store._manifest)
    checksums = {name: entry["crc32"] for name, entry in store._manifest["arrays"].items()}
    aspects = {"nodes": fingerprint(store, "id_ends", "id_text")}
    for aspect, (arrays, keys) in _ASPECTS.items():
        found = [*map(checksums.get, arrays), *map(manifest.get, keys)]
        aspects[aspect] = zlib.crc32(repr(found).encode())
    shifts = store._manifest["encoding"]["shifts"] if "encoding" in manifest else {}
    aspects["features"] = zlib.crc32(repr(shifts).encode(), aspects["features"])
    aspects["nodes"] += store._manifest["kinds"]["sources"] if "kinds" in manifest else 0
    is_timed = "edge_times" in checksums or "node_times" in checksums
    aspects["layout"] = ("kinds" in manifest) + 2 * is_timed + 4 * ("graph_ptr" in checksums)
    if "partition" in manifest:
        aspects["features"] = aspects["partition"] = fingerprint(store)
    return aspects


def differing(before: dict[str, int], now: dict[str, int]) -> list[str]:
    return [name for name, value in before.items() if now.get(name) != value]


def listing(changes: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(changes[:-1]), changes[-1]]))


def changes_since(details: Details, store: Store) -> list[str]:
    changes = differing(details["aspects"], aspects_of(store))
    return changes or ["contents"] * (fingerprint(store) != details["graph"])


def _have_equal_features(old: Store, new: Store) -> bool:
    """A column of a version 1 store may now be sparse, shifted, or encoded as other features."""
    one, other = old._features(), new._features()
    if one is None or other is None or old._manifest["version"] > 1:
        return False
    before, now = (
        {name: i for i, name in enumerate(s._manifest["features"] or ())} for s in (old, new)
    )
    if {name.partition("=")[0] for name in before} != {name.partition("=")[0] for name in now}:
        return False
    shared, shifts = before.keys() & now.keys(), new._manifest["encoding"]["shifts"]
    old_places, new_places = ([places[name] for name in shared] for places in (before, now))
    shift = torch.tensor([shifts.get(str(place), 0.0) for place in new_places], dtype=torch.float64)
    for part in row_ranges(*one.shape):
        was, found = (dense(take(x, torch.arange(part.start, part.stop))) for x in (one, other))
        unshifted, rounding = found[:, new_places] + shift, torch.finfo(was.dtype).eps
        if not unshifted.allclose(was[:, old_places].double(), rounding, 0):
            return False
    return True


def changes_between(first: Store, second: Store) -> list[str]:
    changes = differing(aspects_of(first), aspects_of(second))
    if changes == ["features"] and _have_equal_features(first, second):
        return []
    return changes
