"""The nodes that tables and arrays list."""

from pathlib import Path

from edgewise.ingest import limits
from edgewise.ingest.datasets.bundle import Bundle
from edgewise.ingest.edges.structure import Lookup
from edgewise.ingest.features.arrays import as_rows, from_array, from_json, load_rows, nodes_of_rows
from edgewise.ingest.files import InputError, Scratch, kind_of_all
from edgewise.ingest.names import Names
from edgewise.ingest.nodes.table import NodeTable
from edgewise.ingest.options import Options


class KnownNodes:
    """All that is known of the nodes of one kind before the edges are read."""

    def __init__(
        self, options: Options, bundle: Bundle, kind_of_node: int, scratch: Scratch
    ) -> None:
        ids = bundle.edges.ids[kind_of_node] if bundle.edges.ids else None
        self.names = Names()
        self.listed_in: Path | str | None = None
        self.tables: list[NodeTable] = []
        path = next(iter(options.features), None)
        kind = path and kind_of_all(options.features)
        for table in filter(None, (options.nodes, options.features if kind == "table" else ())):
            first = next(iter(self.tables), None)
            self.tables.append(NodeTable(table, options, scratch, self.names, first))
            self.listed_in = self.listed_in or table[0]
        for flag in ("id", "label", "split", "columns", "categorical"):
            if getattr(options, flag) and not self.tables:
                raise InputError(f"--{flag} names a column of --nodes, which is missing")
        self.blocks = [block for table in self.tables if (block := table.features())]
        rows = bundle.features
        if path and kind in ("npy", "npz", "matrix"):
            rows = load_rows(path, scratch)
        labels = bundle.labels if bundle.graph_ptr is None else None
        arrays = [array for array in (rows, labels) if array is not None]
        if any(array.ndim == 0 for array in arrays):
            raise InputError(f"{path or bundle.path} holds a single value, not a row for each node")
        for array in arrays:
            limits.check_nodes(path or bundle.path, array.shape[0])
        rows = None if rows is None else as_rows(path or bundle.path, rows)
        if self.tables and ids is not None:
            # A table that counts from 0 beside a matrix that counts from 1 must not pass.
            found = self.names.encode_ids(ids, options.add_nodes)
            if len(ids) and found.min() < 0:
                raise InputError(
                    f"{bundle.path} has the nodes {ids[0]} to {ids[-1]}, "
                    f"but {ids[int(found.argmin())]} is not in {self.listed_in}"
                )
        elif not self.tables and (arrays or ids is not None):
            ids = range(arrays[0].shape[0]) if ids is None else ids
            self.names.encode_ids(ids, True)
            self.listed_in = f"the {len(ids):,} rows of {path or bundle.path}"
            self.listed_in += f", numbered from {ids.start}" if isinstance(ids, range) else ""
        if rows is not None:
            origin = path or bundle.path
            nodes = nodes_of_rows(origin, rows.shape[0], self.names, options.feature_rows)
            self.blocks.append(from_array(origin, rows, nodes))
        if path and kind == "json":
            self.blocks.append(from_json(path, self.names, self.listed_in))
        self.count = len(self.names)
        is_closed = self.listed_in is not None and not options.add_nodes
        remedy = f"{self.listed_in}; --add-nodes accepts it" if is_closed else None
        self.lookup = Lookup(self.names, remedy)
