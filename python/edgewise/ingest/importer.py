"""From files to a store."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from edgewise.ingest import features
from edgewise.ingest.datasets import Bundle, from_archive, from_dataset
from edgewise.ingest.edges import read_edges
from edgewise.ingest.files import InputError, Scratch, kind_of_all
from edgewise.ingest.known_nodes import KnownNodes
from edgewise.ingest.labels import MOST_NUMBERED_CLASSES, labels_of, write_labels
from edgewise.ingest.names import Names, natural_order, refuse_two_spellings
from edgewise.ingest.nodes import MOST_CLASSES
from edgewise.ingest.options import Options
from edgewise.ingest.structure import Spool
from edgewise.store.folder import Writer
from edgewise.store.store import KIND

Report = list[tuple[str, str]]


def _bundle(options: Options, scratch: Scratch) -> Bundle:
    if not options.edges:
        assert options.dataset is not None
        columns = options.source, options.target, options.weight, options.edge_split
        if options.nodes or options.features or any(columns):
            raise InputError("--dataset comes whole, so it takes no other files and no columns")
        return from_dataset(options.dataset, options.root, scratch)
    edges = read_edges(options.edges, options, scratch)
    path = options.edges[0]
    if kind_of_all(options.edges) != "npz":
        return Bundle(path, edges)
    if options.nodes or options.features:
        note = f"{edges.description}; not using any features or labels beside it"
        return Bundle(path, edges._replace(description=note))
    return from_archive(path, edges, scratch)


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


def import_graph(options: Options, out: Path) -> Report:
    """Returns what it understood, by topic."""
    with Writer(out, KIND) as writer:
        bundle = _bundle(options, writer.scratch)
        nodes = KnownNodes(options, bundle, writer.scratch)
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
            found = write_labels(writer, table.path, table.labels(count), MOST_NUMBERED_CLASSES)
            report.append(("labels", found))
        elif bundle.labels is not None:
            found = write_labels(writer, bundle.path, labels_of(bundle, count), MOST_CLASSES)
            report.append(("labels", found))
        split = table.split(count) if table else bundle.split
        if split is not None:
            writer.add("split", split)
            sizes = [f"{(split == part).sum():,}" for part in range(3)]
            report.append(
                ("split", "{} for training, {} for validation, {} for testing".format(*sizes))
            )
    return report
