"""Files of ids that ask about a store's nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from edgewise.ingest.edges.kinds import id_column_of
from edgewise.ingest.edges.reading import open_edge_table, read_edges
from edgewise.ingest.edges.structure import Lookup, encode_ends
from edgewise.ingest.files import InputError, Scratch, kind_of_all
from edgewise.ingest.names import Names
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Table, simplified
from edgewise.ingest.tables.opening import open_table
from edgewise.store.folder import Array
from edgewise.store.store import Store

_LIST_NAMES = ("id", "node", "nodeid", "user", "userid", "source")


def _lookup(ids: pa.LargeStringArray, place: str) -> Lookup:
    names = Names()
    names.encode_ids(ids, True)
    return Lookup(names, place)


def pairs_in(
    store: Store, paths: Sequence[Path], options: Options, scratch: Scratch
) -> Iterator[Array]:
    """Batches [2, n] of nodes' numbers. In a bipartite graph, row 0 is of the first kind."""
    kinds = store._manifest.get("kinds")
    if kinds is None:
        first, lookups = 0, [_lookup(store.ids, str(store.path))] * 2
    else:
        first = kinds["sources"]
        lookups = [
            _lookup(ids, f"{store.path} as a {name}")
            for ids, name in zip(
                (store.ids[:first], store.ids[first:]), kinds["names"], strict=True
            )
        ]
    options = replace(options, bipartite=kinds is not None, directed=True)
    ends = store._manifest.get("ends")
    if ends and not (options.source or options.target) and kind_of_all(paths) == "table":
        # The order of the columns may not be that of the ends.
        table = open_edge_table(paths, options, scratch, ends)
        if all(table.find(simplified(name) or "?") is not None for name in ends):
            options = replace(options, source=ends[0], target=ends[1])
    for batch in read_edges(paths, options, scratch, kinds["names"] if kinds else ()).batches:
        yield np.stack(encode_ends(batch, lookups)) + np.array([[0], [first]])


def _open_list(
    paths: Sequence[Path], options: Options, scratch: Scratch, name: str, names: Names
) -> Table:
    """Its first row is no header if that is a node's id."""

    def recognizes(cells: Sequence[str]) -> bool:
        return any(simplified(cell) in (simplified(name), *_LIST_NAMES) for cell in cells)

    # An id may have blanks, so the first line is taken whole.
    whole = replace(options, header="no", delimiter=options.delimiter or "\t")
    bare = open_table(paths, whole, scratch, recognizes, "--header")
    first = next(iter(bare.first_rows()), [""])
    is_id = names.encode(pa.array(first, pa.string()), False)[0] >= 0
    if bare.has_header or (len(first) == 1 and is_id and options.header != "yes"):
        return bare
    if len(first) == 1 and recognizes(first) and options.header != "no":
        options = replace(whole, header="yes")
    return open_table(paths, options, scratch, recognizes, "--header")


def nodes_in(store: Store, paths: Sequence[Path], options: Options, scratch: Scratch) -> Array:
    """The numbers of a list of ids, in its order. In a bipartite graph, of the first kind."""
    kinds = store._manifest.get("kinds")
    name, other = kinds["names"] if kinds else ("id", "")
    names, _ = _lookup(store.ids[: kinds["sources"]] if kinds else store.ids, "")
    table = _open_list(paths, options, scratch, name, names)
    column = table.column(options.source) if options.source else id_column_of(table, name)
    if column is None and (len(table.names) > 1 or id_column_of(table, other) is not None):
        raise InputError(
            f"{table.path} has no column {name}; pass --source, from {', '.join(table.names)}"
        )
    column, found = column or 0, [np.empty(0, np.int64)]
    for chunk in table.chunks([column]):
        found.append(names.encode(chunk.ids(column), False))
        cause = f"which is not in {store.path}" + f" as a {name}" * bool(kinds)
        chunk.refuse(found[-1] < 0, column, cause)
    return np.concatenate(found)
