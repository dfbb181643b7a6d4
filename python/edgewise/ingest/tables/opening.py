"""Opening a table, whatever its format and however many its parts."""

from collections.abc import Callable, Sequence
from pathlib import Path

from edgewise.ingest.files import InputError, Scratch, kind_of
from edgewise.ingest.options import Options
from edgewise.ingest.tables import lines
from edgewise.ingest.tables.chunks import Table
from edgewise.ingest.tables.delimited import Delimited
from edgewise.ingest.tables.dialect import Header
from edgewise.ingest.tables.parts import Joined, find_parts
from edgewise.ingest.tables.records import EdgeList, GraphML, JsonLines
from edgewise.ingest.tables.typed import Feather, Parquet
from edgewise.ingest.tables.workbooks import Sheet

_NO_TABLES = {
    "json": "one value of JSON; save it as JSON Lines, with an object on each line",
    "matrix": "Matrix Market",
    "npy": "NumPy's .npy",
    "npz": "NumPy's .npz",
}


def _open_part(path: Path, options: Options, scratch: Scratch, header: Header) -> Table:
    kind, is_of_edges = kind_of(path), header.flag == "--header"
    if kind in _NO_TABLES:
        raise InputError(f"{path} is not a table, but {_NO_TABLES[kind]}")
    readers: dict[str, Callable[[], Table]] = {
        "text": lambda: Delimited(path, path, options, header),
        "parquet": lambda: Parquet(path, options, scratch),
        "feather": lambda: Feather(path, options, scratch, is_stream=False),
        "arrow stream": lambda: Feather(path, options, scratch, is_stream=True),
        "json lines": lambda: JsonLines(path, options),
        "networkx": lambda: EdgeList(path, options),
        "graphml": lambda: GraphML(path, options, is_of_edges),
        "excel": lambda: Sheet(path, options, scratch, header, is_of_edges),
    }
    return readers[kind]()


def _is_empty(path: Path, options: Options) -> bool:
    return kind_of(path) == "text" and not any(
        map(str.strip, lines.blocks(path, options.encoding, 4096))
    )


def _like(first: Table, header: Header) -> Header:
    """A later part has a header if the first has, unless it shows otherwise."""
    names = set(first.given_names)

    def recognizes(cells: Sequence[str]) -> bool:
        is_same = first.has_header and {cell.strip() for cell in cells} == names
        return is_same or header.recognizes(cells)

    return header._replace(recognizes=recognizes, if_unclear=first.has_header)


def open_table(
    paths: Sequence[Path],
    options: Options,
    scratch: Scratch,
    recognizes: Callable[[Sequence[str]], bool],
    flag: str,
) -> Table:
    """`recognizes` tells a header by its names. `flag` is --header for edges, or --node-header."""
    header = Header(flag, options.header if flag == "--header" else options.node_header, recognizes)
    if len(paths) == 1 and not paths[0].is_dir():
        return _open_part(paths[0], options, scratch, header)
    found = find_parts(paths)
    parts = [part for part in found if not _is_empty(part.path, options)] or found[:1]
    first = _open_part(parts[0].path, options, scratch, header)
    others = (_open_part(part.path, options, scratch, _like(first, header)) for part in parts[1:])
    return Joined(paths[0], [first, *others], parts, len(found) - len(parts))
