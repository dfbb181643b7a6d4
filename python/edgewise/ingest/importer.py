"""From files to a store."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest import features
from edgewise.ingest.datasets import Bundle, from_archive, from_dataset
from edgewise.ingest.edges import read_edges
from edgewise.ingest.files import InputError, Scratch, kind_of
from edgewise.ingest.names import Names, natural_order, refuse_two_spellings
from edgewise.ingest.nodes import MOST_CLASSES, Labels, NodeTable
from edgewise.ingest.options import Options
from edgewise.ingest.structure import Spool
from edgewise.store.folder import Writer
from edgewise.store.store import KIND

Report = list[tuple[str, str]]

# A column of whole numbers with more distinct values is taken for a quantity.
_MOST_NUMBERED_CLASSES = 200


def _bundle(options: Options, scratch: Scratch) -> Bundle:
    if options.edges is None:
        assert options.dataset is not None
        columns = options.source, options.target, options.weight, options.edge_split
        if options.nodes or options.features or any(columns):
            raise InputError("--dataset comes whole, so it takes no other files and no columns")
        return from_dataset(options.dataset, options.root, scratch)
    edges = read_edges(options.edges, options, scratch)
    if kind_of(options.edges) != "npz":
        return Bundle(options.edges, edges)
    if options.nodes or options.features:
        note = f"{edges.description}; not using any features or labels beside it"
        return Bundle(options.edges, edges._replace(description=note))
    return from_archive(options.edges, edges, scratch)


def _write_labels(writer: Writer, path: Path, found: Labels, most_classes: int) -> str:
    """Whole numbers may be classes or a quantity, so they are stored as both."""
    labels, classes = found
    if classes is None:
        given = ~np.isnan(labels)
        distinct, codes = np.unique(labels[given], return_inverse=True)
        if len(distinct) == 0 or abs(distinct).max() > np.finfo(np.float32).max:
            raise InputError(f"{path}: its labels are all missing, or one is not a finite float32")
        writer.add("values", labels.astype(np.float32))
        if len(distinct) > most_classes or (distinct != distinct.round()).any():
            span = f"{distinct[0]:g} to {distinct[-1]:g}"
            return f"numbers from {span}; {(~given).sum():,} nodes unlabelled"
        classes, labels = [str(int(value)) for value in distinct], np.full(len(labels), -1)
        labels[given] = codes
    writer.add("labels", labels.astype(np.int64))
    writer.details["classes"] = classes
    shown = ", ".join(classes[:8]) + ", …" * (len(classes) > 8)
    return f"{len(classes):,} classes ({shown}); {(labels < 0).sum():,} nodes unlabelled"


def _labels_of(bundle: Bundle, nodes: int) -> Labels:
    labels = np.asarray(bundle.labels)
    if labels.size != nodes or labels.dtype.kind not in "biufU":
        shape = f"{labels.dtype} {list(labels.shape)}"
        raise InputError(
            f"{bundle.path}: its labels are {shape}, not one for each of {nodes:,} nodes"
        )
    if labels.dtype.kind == "U":
        classes, codes = np.unique(labels.ravel(), return_inverse=True)
        return Labels(codes, classes.tolist())
    values = labels.ravel().astype(np.float64)
    if labels.dtype.kind == "i" and values.min() == -1 and (values == 0).any():  # PyG's "no label"
        values[values < 0] = np.nan
    return Labels(values, None)


def _check_ids(path: Path, ids: pa.LargeStringArray, names: Names) -> str:
    words = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
    refuse_two_spellings(path, words, names)
    if 0 < len(words) < len(ids) / 2:  # such as a last row of totals
        return f"; ids are numbers, except {len(words):,} such as {words[0].as_py()!r}"
    return ""


def _write_ids(writer: Writer, ids: pa.LargeStringArray) -> None:
    _, offsets, letters = ids.buffers()
    ends = np.frombuffer(offsets, np.int64, len(ids) + 1)
    writer.add("id_ends", ends)
    writer.add("id_text", np.frombuffer(letters, np.uint8, ends[-1]))


class _Nodes:
    """All that is known of the nodes before the edges are read."""

    def __init__(self, options: Options, bundle: Bundle, scratch: Scratch) -> None:
        self.names = Names()
        self.listed_in: Path | str | None = None
        self.tables: list[NodeTable] = []
        path, kind = options.features, options.features and kind_of(options.features)
        for table in filter(None, (options.nodes, path if kind in ("text", "parquet") else None)):
            self.tables.append(NodeTable(table, options, scratch, self.names, not self.tables))
            self.listed_in = self.listed_in or table
        for flag in ("id", "label", "split", "columns", "categorical"):
            if getattr(options, flag) and not self.tables:
                raise InputError(f"--{flag} names a column of --nodes, which is missing")
        self.blocks = [block for table in self.tables if (block := table.features())]
        rows = bundle.features
        if path and kind in ("npy", "npz", "matrix"):
            rows = features.load_rows(path, scratch)
        arrays = [array for array in (rows, bundle.labels) if array is not None]
        if any(array.ndim == 0 for array in arrays):
            raise InputError(f"{path or bundle.path} holds a single value, not a row for each node")
        if self.tables and (ids := bundle.edges.ids):
            # A table that counts from 0 beside a matrix that counts from 1 must not pass.
            found = self.names.encode_range(ids.start, len(ids), options.add_nodes)
            if found.min() < 0:
                raise InputError(
                    f"{bundle.path} has the nodes {ids.start} to {ids[-1]}, "
                    f"but {ids[found.argmin()]} is not in {self.listed_in}"
                )
        elif not self.tables and (arrays or bundle.edges.ids):
            ids = bundle.edges.ids or range(arrays[0].shape[0])
            self.names.encode_range(ids.start, len(ids), True)
            self.listed_in = (
                f"the {len(ids):,} rows of {path or bundle.path}, numbered from {ids.start}"
            )
        if rows is not None:
            origin = path or bundle.path
            nodes = features.nodes_of_rows(origin, rows.shape[0], self.names, options.feature_rows)
            self.blocks.append(features.from_array(origin, rows, nodes))
        if path and kind == "json":
            self.blocks.append(features.from_json(path, self.names, self.listed_in))


def import_graph(options: Options, out: Path) -> Report:
    """Returns what it understood, by topic."""
    with Writer(out, KIND) as writer:
        bundle = _bundle(options, writer.scratch)
        nodes = _Nodes(options, bundle, writer.scratch)
        names, known = nodes.names, len(nodes.names)
        is_closed = nodes.listed_in is not None and not options.add_nodes
        listed_in = f"{nodes.listed_in}; --add-nodes accepts it" if is_closed else None
        spool = Spool(writer, bundle.edges.batches, names, listed_in)
        if spool.count == 0:
            raise InputError(f"{bundle.path} has no edges")
        for node, where in filter(None, (table.totals for table in nodes.tables)):
            if not spool.has_end(node):
                raise InputError(f"{where}: it seems to be a row of totals; remove it")
        ids, numbers, count = names.text(), None, len(names)
        oddities = _check_ids(bundle.path, ids, names)
        with ThreadPoolExecutor(1) as thread:
            if nodes.listed_in is None:
                order, numbers = natural_order(ids), np.empty(count, np.int32)
                numbers[order] = np.arange(count)
                spool.renumber(numbers)
                sorted_ids = thread.submit(ids.take, order)
            about_edges = spool.write(count, options)
        ids = ids if numbers is None else sorted_ids.result()
        _write_ids(writer, ids)
        writer.details["directed"] = options.directed
        added = f", of which {count - known:,} are only in the edges" * (0 < known < count)
        report = [
            ("nodes", f"{count:,}{added}{oddities}"),
            *(("table", table.describe()) for table in nodes.tables),
            ("edges", about_edges),
            ("", bundle.edges.description),
        ]
        if nodes.blocks:
            found = features.write_features(writer, nodes.blocks, ids, numbers, options.float16)
            report.append(("features", found))
        table = nodes.tables[0] if nodes.tables else None
        if table and table.label:
            found = _write_labels(writer, table.path, table.labels(count), _MOST_NUMBERED_CLASSES)
            report.append(("labels", found))
        elif bundle.labels is not None:
            found = _write_labels(writer, bundle.path, _labels_of(bundle, count), MOST_CLASSES)
            report.append(("labels", found))
        split = table.split(count) if table else bundle.split
        if split is not None:
            writer.add("split", split)
            sizes = [f"{(split == part).sum():,}" for part in range(3)]
            report.append(
                ("split", "{} for training, {} for validation, {} for testing".format(*sizes))
            )
    return report
