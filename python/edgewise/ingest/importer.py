"""From files to a store."""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from edgewise import _native
from edgewise.ingest.datasets.bundle import Bundle
from edgewise.ingest.datasets.reading import from_archive, from_dataset
from edgewise.ingest.edges.kinds import asks_for_kinds, options_by_kind
from edgewise.ingest.edges.reading import read_edges
from edgewise.ingest.edges.structure import Spool
from edgewise.ingest.features.blocks import Block
from edgewise.ingest.features.writing import write_features
from edgewise.ingest.files import InputError, Scratch, kind_of_all
from edgewise.ingest.nodes.known import KnownNodes
from edgewise.ingest.nodes.labels import labels_of_array, write_labels
from edgewise.ingest.nodes.numbering import (
    Numbered,
    refuse_off_by_one,
    refuse_overlap,
    refuse_totals,
    write_ids,
)
from edgewise.ingest.nodes.times import write_node_times
from edgewise.ingest.options import Options
from edgewise.store.folder import Writer
from edgewise.store.manifest import KIND, Kinds
from edgewise.store.splits import UNUSED

Report = list[tuple[str, str]]


def _bundle(options: Options, scratch: Scratch) -> Bundle:
    if not options.edges:
        return from_dataset(options, scratch)
    edges = read_edges(options.edges, options, scratch)
    path = options.edges[0]
    if kind_of_all(options.edges) != "npz":
        return Bundle(path, edges)
    if options.nodes or options.features:
        note = f"{edges.description}; not using any features or labels beside it"
        return Bundle(path, edges._replace(description=note))
    return from_archive(path, edges, scratch)


def _known_nodes(options: Options, bundle: Bundle, scratch: Scratch) -> list[KnownNodes]:
    """One for each kind of node."""
    has_rows = bundle.features is not None or bundle.labels is not None
    kinds = options_by_kind(options, bundle.edges, has_rows, scratch)
    return [KnownNodes(own, bundle, kind, scratch) for kind, own in enumerate(kinds)]


def _with_direction(options: Options, bundle: Bundle) -> Options:
    if options.directed and bundle.edges.is_directed is False:
        raise InputError(f"{bundle.path} says that it is undirected; drop --directed")
    return replace(options, directed=True) if bundle.edges.is_directed else options


def _add_lone_nodes(bundle: Bundle, kinds: Sequence[KnownNodes]) -> None:
    ids, listed_in = pa.array(bundle.edges.lone_ids, pa.string()), kinds[0].lookup.listed_in
    grows = len(kinds) == 1 and listed_in is None
    is_lost = np.all([known.names.encode(ids, grows) < 0 for known in kinds], axis=0)
    if is_lost.any():
        place = listed_in if len(kinds) == 1 else "any --nodes, which would say its kind"
        name = ids[int(is_lost.argmax())].as_py()
        raise InputError(f"{bundle.path}: the node {name!r} has no edge, and is not in {place}")


def _number(bundle: Bundle, kinds: Sequence[KnownNodes], spool: Spool) -> list[Numbered]:
    firsts = 0, len(kinds[0].names)
    numbered = [Numbered(bundle.path, known, firsts[kind]) for kind, known in enumerate(kinds)]
    spool.renumber([numbered[0].numbers, numbered[-1].numbers])
    return numbered


def _describe_nodes(kinds: Sequence[Numbered], names: Sequence[str]) -> Report:
    if len(kinds) == 1:
        return [("nodes", f"{kinds[0].count:,}{kinds[0].remarks}")]
    return [
        ("nodes", f"{kinds[-1].span.stop:,}, of two kinds, so the graph is bipartite"),
        *(("", f"{k.count:,} of {name}{k.remarks}") for k, name in zip(kinds, names, strict=True)),
    ]


def _blocks(kind: Numbered, end: int, prefix: str) -> Iterator[Block]:
    for block in kind.known.blocks:
        nodes = block.nodes if kind.numbers is None else kind.numbers[block.nodes]
        yield replace(block, nodes=nodes, end=end, prefix=prefix)


def _write_features(
    writer: Writer, kinds: Sequence[Numbered], ids: pa.LargeStringArray, float16: bool
) -> Report:
    """Where both kinds have a feature of one name, all names begin with their end."""
    own = [{name for block in kind.known.blocks for name in block.names} for kind in kinds]
    do_clash = len(kinds) == 2 and not own[0].isdisjoint(own[1])
    prefixes = ("source:", "target:") if do_clash else ("", "")
    blocks = [block for i, kind in enumerate(kinds) for block in _blocks(kind, i, prefixes[i])]
    lines = write_features(writer, blocks, ids, float16) if blocks else []
    return [("" if i else "features", line) for i, line in enumerate(lines)]


def _write_labels(writer: Writer, kinds: Sequence[Numbered], bundle: Bundle) -> Report:
    nodes = kinds[-1].span.stop
    if bundle.graph_ptr is not None:
        classes, codes = np.unique(np.asarray(bundle.labels), return_inverse=True)
        writer.add("graph_ptr", bundle.graph_ptr.astype(np.int64))
        writer.add("graph_labels", codes.astype(np.int64))
        writer.details["classes"] = list(map(str, classes))
        return [("graphs", f"{len(codes):,}, in {len(classes):,} classes")]
    for kind in kinds:
        for table in (table for table in kind.known.tables if table.label):
            own = table.labels(kind.count)
            if own.codes is not None:
                own = own._replace(codes=kind.among_all(own.codes, nodes, -1))
            if own.values is not None:
                own = own._replace(values=kind.among_all(own.values, nodes, np.nan))
            return [("labels", write_labels(writer, table.path, own))]
    if bundle.labels is None:
        return []
    labels = labels_of_array(bundle.path, np.asarray(bundle.labels), nodes)
    return [("labels", write_labels(writer, bundle.path, labels))]


def _write_split(writer: Writer, kinds: Sequence[Numbered], bundle: Bundle) -> Report:
    split = bundle.split
    for kind in kinds:
        if kind.known.tables and (own := kind.known.tables[0].split(kind.count)) is not None:
            own = kind.among_all(own, kinds[-1].span.stop, UNUSED)
            split = own if split is None else np.maximum(split, own)
    if split is None:
        return []
    writer.add("split", split)
    sizes = [f"{(split == part).sum():,}" for part in range(3)]
    return [("split", "{} for training, {} for validation, {} for testing".format(*sizes))]


def import_graph(options: Options, out: Path) -> Report:
    """Returns what it understood, by topic."""
    if "edgewise.dispatch.runtime" not in sys.modules:  # which lends the kernels torch's threads
        _native.borrow_torch_threads("", pa.cpu_count, "own")
    with Writer(out, KIND) as writer:
        bundle = _bundle(options, writer.scratch)
        options = _with_direction(options, bundle)
        edges, known = bundle.edges, _known_nodes(options, bundle, writer.scratch)
        if edges.has_times and options.duplicates:
            raise InputError("a repeated edge with times keeps its earliest; drop --duplicates")
        spool = Spool(writer, edges.batches, [known[0].lookup, known[-1].lookup])
        if spool.count == 0:
            raise InputError(f"{bundle.path} has no edges")
        if edges.lone_ids:
            _add_lone_nodes(bundle, known)
        refuse_totals(known, spool)
        refuse_off_by_one(bundle.path, known, spool)
        is_guess = (
            edges.suggests_kinds and options.bipartite is None and not asks_for_kinds(options)
        )
        if is_guess or (len(known) == 2 and edges.is_directed is not None):
            refuse_overlap(bundle.path, edges, known, spool)
        kinds = _number(bundle, known, spool)
        if options.time:
            write_node_times(writer, options.time, kinds, bundle.node_times, spool.first_times)
        with ThreadPoolExecutor(1) as thread:
            own_ids = thread.map(Numbered.ids, kinds)
            about_edges = spool.write(kinds[-1].span.stop, options)
        ids = pa.concat_arrays(list(own_ids)) if len(kinds) > 1 else next(own_ids)
        write_ids(writer, ids)
        writer.details["directed"] = options.directed
        if len(kinds) == 2:
            writer.details["kinds"] = Kinds(sources=kinds[0].count, names=list(edges.names))
        elif options.directed:
            writer.details["ends"] = list(edges.names)
        about_labels = [*_write_labels(writer, kinds, bundle), *_write_split(writer, kinds, bundle)]
        return [
            *_describe_nodes(kinds, edges.names),
            *(("table", table.describe()) for each in known for table in each.tables),
            ("edges", about_edges),
            ("", "; ".join([edges.description, *edges.notes()])),
            *_write_features(writer, kinds, ids, options.float16),
            *about_labels,
        ]
