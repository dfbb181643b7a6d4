"""Whether a graph has two kinds of node, and which of the files of nodes describe which kind."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from edgewise.ingest.edges import vocabulary
from edgewise.ingest.edges.batches import Edges
from edgewise.ingest.files import InputError, Scratch, kind_of_all
from edgewise.ingest.nodes.table import called, names_nodes
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Table, simplified
from edgewise.ingest.tables.opening import open_table

_ROLES = ("source", "target")


class _Placed(NamedTuple):
    """A file of nodes or of features."""

    path: Path
    flag: str  # that gives its kind
    kind: int | None
    table: Table | None


def _is_id_of(column: str, end: str) -> bool:
    if spaces := vocabulary.id_space_of(column):
        return spaces == vocabulary.id_space_of(end)
    meaning = vocabulary.meaning_of(column)
    is_id = bool(meaning) and vocabulary.words_of(column)[len(meaning) :] in ([], ["id"])
    return simplified(column) == simplified(end) or (
        is_id and " ".join(meaning) == vocabulary.kind_of_node(end).casefold()
    )


def id_column_of(table: Table, end: str) -> int | None:
    """The column that is called as this end is."""
    found = [i for i, name in enumerate(table.given_names) if name and _is_id_of(name, end)]
    exact = (i for i in found if simplified(table.names[i]) == simplified(end))
    return next(exact, found[0] if found else None)


def _asked_kind(word: str, flag: str, ends: Sequence[str]) -> int:
    for names in (ends, _ROLES, [vocabulary.kind_of_node(end) for end in ends]):
        found = [kind for kind, name in enumerate(names) if simplified(name) == simplified(word)]
        if len(found) == 1:
            return found[0]
    raise InputError(f"{flag} is {word!r}, but must be source or target")


def _place(
    path: Path,
    flag: str,
    asked: str | None,
    ends: Sequence[str],
    options: Options,
    scratch: Scratch,
) -> _Placed:
    def recognizes(cells: Sequence[str]) -> bool:
        return names_nodes(options, cells) or any(_is_id_of(c, e) for c in cells for e in ends)

    table = None
    if flag == "--node-kind" or kind_of_all([path]) == "table":
        table = open_table([path], options, scratch, recognizes, "--node-header")
    if asked is not None:
        return _Placed(path, flag, _asked_kind(asked, flag, ends), table)
    if table is None:
        return _Placed(path, flag, None, None)
    columns = [id_column_of(table, end) for end in ends]
    # With ids of its own, a table that names an end only refers to it.
    own = table.column(options.id) if options.id and _has(table, options.id) else table.find("id")
    if own is not None or None not in columns or vocabulary.names_an_id(table.given_names[0]):
        columns = [column if column == (own or 0) else None for column in columns]
    kinds = [kind for kind, column in enumerate(columns) if column is not None]
    return _Placed(path, flag, kinds[0] if len(kinds) == 1 else None, table)


def _has(table: Table | None, column: str | None) -> bool:
    if table is None or not column:
        return False
    return bool(called(table, column)) or column in map(str, range(1, len(table.names) + 1))


def _placed_files(options: Options, ends: Sequence[str], scratch: Scratch) -> list[_Placed]:
    if options.node_kind and len(options.node_kind) not in (1, len(options.nodes)):
        raise InputError("give --node-kind once, or once for each --nodes in the same order")
    asked: Sequence[str | None] = options.node_kind or [None]
    files = [
        _place(path, "--node-kind", asked[i % len(asked)], ends, options, scratch)
        for i, path in enumerate(options.nodes)
    ]
    described = {file.kind for file in files}
    for path in options.features:
        file = _place(path, "--feature-kind", options.feature_kind, ends, options, scratch)
        if file.kind is None and len(described) == 1 and (options.node_kind or not file.table):
            file = file._replace(kind=files[0].kind)
        files.append(file)
    return files


def _options_of_kind(options: Options, files: list[_Placed], end: str) -> Options:
    nodes, features = (
        tuple(file.path for file in files if file.flag == flag)
        for flag in ("--node-kind", "--feature-kind")
    )
    table = next((file.table for file in files if file.table), None)

    def own(column: str | None) -> str | None:
        return column if _has(table, column) else None

    column = None if table is None or own(options.id) else id_column_of(table, end)
    if table and not vocabulary.kind_of_node(end) and table.find("id") is not None:
        column = None  # Beside `id`, a column called `source` or `target` means something else.
    return replace(
        options,
        nodes=nodes,
        features=features,
        id=own(options.id) if table is None or column is None else table.names[column],
        label=own(options.label),
        split=own(options.split),
        columns=tuple(filter(own, options.columns)) if table and options.columns else None,
        categorical=tuple(c for c in options.categorical if any(_has(f.table, c) for f in files)),
    )


def _named(options: Options) -> list[str]:
    named = options.id, options.label, options.split, *(options.columns or ()), *options.categorical
    return [column for column in named if column]


def asks_for_kinds(options: Options) -> bool:
    return bool(options.bipartite or options.node_kind or options.feature_kind)


def options_by_kind(
    options: Options, edges: Edges, has_rows: bool, scratch: Scratch
) -> list[Options]:
    """One for each kind of node. `has_rows` if features or labels came in the edges' own file."""
    is_asked = asks_for_kinds(options)
    if is_asked and (options.bipartite is False or has_rows):
        cause = "its features or labels number all nodes as one" if has_rows else "--no-bipartite"
        raise InputError(f"the graph cannot have two kinds of node: {cause}")
    if not is_asked and not (options.bipartite is None and edges.suggests_kinds):
        return [options]
    files = _placed_files(options, edges.names, scratch)
    if unplaced := next((file for file in files if file.kind is None), None):
        if not is_asked and all(file.kind is None for file in files):
            return [options]  # It lists both kinds, and so numbers them.
        raise InputError(
            f"{unplaced.path} may describe {' or '.join(edges.names)}; "
            f"pass {unplaced.flag} source or {unplaced.flag} target"
        )
    kinds = [
        _options_of_kind(options, [file for file in files if file.kind == kind], end)
        for kind, end in enumerate(edges.names)
    ]
    for column in _named(options):
        if not any(column in _named(kind) for kind in kinds):
            raise InputError(f"no table in --nodes has a column {column!r}")
    if all(kind.label for kind in kinds):
        raise InputError(f"both kinds of node have a column {options.label!r}; rename one")
    return kinds
