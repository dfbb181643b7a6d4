"""The folders that the `ogb` package downloads."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from edgewise.ingest import files, limits
from edgewise.ingest.datasets.bundle import Bundle, split_of_parts
from edgewise.ingest.datasets.pickles import load_arrays
from edgewise.ingest.edges.batches import Batch, Edges, batches_of
from edgewise.ingest.files import InputError, Scratch
from edgewise.ingest.names import Ids, as_text
from edgewise.ingest.numpy_files import Archive
from edgewise.ingest.options import Options
from edgewise.store.folder import Array
from edgewise.store.splits import TRAIN

_PARTS = ("train", "valid", "test")
_UNDIRECTED = ("ogbn-products", "ogbl-ppa", "ogbl-collab", "ogbl-ddi", "ogbl-vessel")
_DIRECTED = ("ogbn-arxiv", "ogbn-papers100m", "ogbl-citation2", "ogbl-wikikg2", "ogbl-biokg")
_SPLITS = ("time", "sales_ranking", "throughput", "target", "spatial", "random")
_BEYOND_A_STORE = {
    "ogbn-proteins": "112 labels for each node, and features only for edges",
    "ogbn-mag": "four kinds of node, and features for only one",
    "ogbg": "graphs whose features are codes, many of them on the edges",
}
_END_KEYS = (("source_node", "target_node"), ("head", "tail"))


class _Links(NamedTuple):
    """One part of a split."""

    path: Path
    ends: list[Array]
    weights: Array | None = None
    years: Array | None = None


def _numbers(path: Path, dtype: type[np.int64 | np.float32], scratch: Scratch) -> Array:
    """A CSV file without a header, through the disk."""
    spool, width = scratch(path.name.partition(".")[0].replace("-", "_")), 0
    with files.reading(path), spool.open("wb") as file:
        with files.open_bytes(path) as text:
            names = [str(i) for i in range(text.readline().count(b",") + 1)]
        types = dict.fromkeys(names, pa.from_numpy_dtype(dtype))
        batches = pyarrow.csv.open_csv(
            str(path),
            read_options=pyarrow.csv.ReadOptions(column_names=names),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types),
        )
        for batch in batches:
            if dtype is np.int64 and any(column.null_count for column in batch.columns):
                raise InputError(f"{path} has an empty cell")
            columns = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
            file.write(np.stack(columns, 1).astype(dtype).data)
            width = len(columns)
    if width == 0:
        raise InputError(f"{path} has no rows")
    return np.memmap(spool, dtype, "r").reshape(-1, width)


class _Raw:
    """A set's arrays, which are in data.npz or in a CSV file each."""

    def __init__(self, folder: Path, scratch: Scratch) -> None:
        self.path, self._scratch = folder / "raw", scratch
        binary = self.path / "data.npz"
        self._archive = Archive(binary, scratch) if binary.is_file() else None

    def _file(self, name: str) -> Path:
        names = name, name.replace("_", "-"), name.replace("s_", "-").replace("_", "-")
        paths = [self.path / f"{each}.csv.gz" for each in names]
        return next(filter(Path.is_file, paths), paths[0])

    def has(self, name: str) -> bool:
        return self._file(name).is_file() if self._archive is None else self._archive.has(name)

    def find(self, name: str, dtype: type[np.int64 | np.float32] = np.int64) -> Array | None:
        if self._archive is not None:
            return self._archive.find(name)
        return _numbers(self._file(name), dtype, self._scratch) if self.has(name) else None

    def column(self, name: str, rows: int, dtype: type[np.int64 | np.float32]) -> Array | None:
        found = self.find(name, dtype)
        if found is not None and found.size != rows:
            raise InputError(f"{self.path}: {name} has {found.size:,} values, not {rows:,}")
        return None if found is None else found.reshape(-1).astype(dtype, copy=False)

    def count(self, what: str) -> int | None:
        found = self.column(f"num_{what}_list", 1, np.int64)
        return None if found is None else int(found[0])

    def ends(self) -> list[Array]:
        ends = self.find("edge" if self._archive is None else "edge_index")
        ends = ends if ends is None or self._archive is not None else ends.T
        if ends is None or ends.ndim != 2 or len(ends) != 2:
            raise InputError(f"{self.path} has no pairs in edge.csv.gz or data.npz")
        if (claimed := self.count("edges")) not in (None, ends.shape[1]):
            raise InputError(f"{self.path} claims {claimed:,} edges, but has {ends.shape[1]:,}")
        return list(ends)

    def labels(self) -> Array | None:
        binary = self.path / "node-label.npz"
        if binary.is_file():
            return Archive(binary, self._scratch).main("node_label")
        return self.find("node_label", np.float32)


def _folder_of(name: str, root: Path) -> Path:
    """OGB keeps the capital of papers100M, and its older releases add `_pyg`."""
    found = {raw.parent.name.lower(): raw.parent for raw in root.glob("*/raw")}
    plain = name.replace("-", "_")
    folder = found.get(plain) or found.get(f"{plain}_pyg")
    if folder is None:
        raise InputError(f"{root} has no {plain}/raw; download {name} with the ogb package")
    return folder


def _split_folder(folder: Path) -> Path | None:
    """OGB's own, beside any that a user has added."""
    found = sorted(path for path in folder.glob("split/*") if path.is_dir())
    return next((path for path in found if path.name in _SPLITS), found[0] if found else None)


def _saved_part(folder: Path, part: str) -> tuple[Path, dict[str, Array]]:
    if not (path := folder / "split_dict.pt").is_file():
        return folder / f"{part}.pt", load_arrays(folder / f"{part}.pt")
    arrays = ((name.partition("/"), array) for name, array in load_arrays(path).items())
    return path, {key: array for (own, _, key), array in arrays if own == part}


def _node_split(folder: Path | None, nodes: int, scratch: Scratch) -> Array | None:
    if folder is None:
        return None
    if (folder / "split_dict.pt").is_file():
        parts = [_saved_part(folder, part)[1].get("") for part in _PARTS]
    else:
        parts = [_numbers(folder / f"{part}.csv.gz", np.int64, scratch)[:, 0] for part in _PARTS]
    return split_of_parts(folder, nodes, parts)


class _Kinds:
    """The kinds of node in a knowledge graph, numbered one after another."""

    def __init__(self, path: Path) -> None:
        with files.reading(path):
            table = pyarrow.csv.read_csv(path)
            self.counts = {name: int(table[name].to_numpy().sum()) for name in table.column_names}
        for count in (*self.counts.values(), sum(self.counts.values())):
            limits.check_nodes(path, count)

    def ids(self) -> pa.StringArray:
        """Such as drug:7."""
        return pa.concat_arrays(
            [
                pc.binary_join_element_wise(kind, as_text(np.arange(count)), ":")
                for kind, count in self.counts.items()
            ]
        )

    def numbers(self, path: Path, own: Array, kinds: Array) -> Array:
        sizes = np.array([*self.counts.values(), 0])
        places = pc.index_in(pa.array(kinds), pa.array(list(self.counts))).fill_null(-1).to_numpy()
        if own.shape != kinds.shape or ((own < 0) | (own >= sizes[places])).any():
            raise InputError(f"{path} has a node that num-node-dict.csv.gz does not count")
        return own + (sizes.cumsum() - sizes)[places]


def _links(path: Path, arrays: Mapping[str, Array], kinds: _Kinds | None) -> _Links:
    keys = next((pair for pair in _END_KEYS if set(pair) <= arrays.keys()), ())
    ends = [arrays[key] for key in keys] or list(np.atleast_2d(arrays.get("edge", [])).T)
    weights, years = (arrays[key].ravel() if key in arrays else None for key in ("weight", "year"))
    shapes = {array.shape for array in (*ends, weights, years) if array is not None}
    if len(ends) != 2 or len(shapes) > 1 or any(e.ndim != 1 or e.dtype.kind != "i" for e in ends):
        raise InputError(f"{path} holds no list of edges")
    if kinds is not None:
        with files.reading(path):
            ends = [kinds.numbers(path, arrays[key], arrays[f"{key}_type"]) for key in _END_KEYS[1]]
    return _Links(path, ends, weights, None if years is None else years.astype(np.int64))


def _split_edges(
    folder: Path | None, train: _Links | None, ids: Ids, kinds: _Kinds | None, notes: list[str]
) -> Edges:
    """The edges for validation and testing are only in the split's files."""
    unused: Counter[str] = Counter()
    listed: dict[str, int] = {}

    def batches() -> Iterator[Batch]:
        for number, part in enumerate(_PARTS if folder else _PARTS[:1]):
            links = train
            if folder and (number != TRAIN or train is None):
                path, arrays = _saved_part(folder, part)
                links = _links(path, arrays, kinds)
                for key in (key for key in arrays if key.endswith("_neg")):
                    unused["{:,} false links"] += arrays[key].size // (
                        2 if key == "edge_neg" else 1
                    )
                if "relation" in arrays:  # Then every part has them.
                    unused["the relations of {:,} edges"] = sum(listed.values()) + len(
                        links.ends[0]
                    )
            assert links is not None
            weights = links.weights if train and train.weights is not None else None
            years = links.years if has_years else None
            if train and (
                (weights is None) != (train.weights is None) or (years is None) == has_years
            ):
                raise InputError(f"{links.path} lacks the weights or years that the others have")
            listed[part] = len(links.ends[0])
            for batch in batches_of(links.path, links.ends, weights, (ids, ids), years):
                yield batch._replace(split=np.full(len(batch.sources), number) if folder else None)

    def final_notes() -> list[str]:
        left = [f"not using {what.format(count)}" for what, count in unused.items() if count]
        parts = "it lists " + ", ".join(f"{count:,} as {part}" for part, count in listed.items())
        return [parts] * bool(folder) + notes + left

    has_years = train is not None and train.years is not None
    return Edges(batches(), "from OGB", (ids, ids), has_times=has_years, notes=final_notes)


def from_ogb(options: Options, scratch: Scratch) -> Bundle:
    name = str(options.dataset).lower().replace("_", "-")
    if cause := _BEYOND_A_STORE.get(name) or _BEYOND_A_STORE.get(name[:4]):
        raise InputError(f"a store cannot hold {name}, which has {cause}")
    if options.directed and name in _UNDIRECTED:
        raise InputError(f"{name} is undirected, and lists each edge one way; drop --directed")
    notes = ["--directed would keep the edges' direction"] * (
        name in _DIRECTED and not options.directed
    )
    folder = _folder_of(name, Path(options.root))
    raw, split = _Raw(folder, scratch), _split_folder(folder)
    if name.startswith("ogbl") and split is None:
        raise InputError(f"{folder} has no split, and so only its edges for training")
    if (counts := raw.path / "num-node-dict.csv.gz").is_file() and name.startswith("ogbl"):
        kinds = _Kinds(counts)
        return Bundle(raw.path, _split_edges(split, None, kinds.ids(), kinds, notes))
    claimed = raw.count("nodes")
    limits.check_nodes(raw.path, claimed or 0)
    ends, features, labels = raw.ends(), raw.find("node_feat", np.float32), raw.labels()
    rows = (len(array) for array in (features, labels) if array is not None and array.ndim)
    if (nodes := claimed or next(rows, None)) is None:
        raise InputError(f"{raw.path} does not say how many nodes it has")
    count = len(ends[0])
    limits.check_nodes(raw.path, nodes, count)
    weights = raw.column("edge_weight", count, np.float32)
    train = _Links(raw.path, ends, weights, raw.column("edge_year", count, np.int64))
    wants_years = (options.time or "").lower() in ("year", "node_year")
    years = raw.column("node_year", nodes, np.int64) if wants_years else None
    if options.time and not wants_years:
        raise InputError(f"{name} has no column {options.time!r}; OGB's times are called year")
    unused = {
        "edge_feat": f"the features of {count:,} edges",
        "node_year": "" if wants_years else "the nodes' years, without --time year",
    }
    notes += [f"not using {what}" for key, what in unused.items() if what and raw.has(key)]
    is_of_links = name.startswith("ogbl")
    return Bundle(
        raw.path,
        _split_edges(split if is_of_links else None, train, range(nodes), None, notes),
        features,
        labels,
        None if labels is None else _node_split(split, nodes, scratch),
        node_times=years,
    )
