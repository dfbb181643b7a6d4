"""What the user says about their files. The names are those of the command's options."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    edges: tuple[Path, ...] = ()  # Several files are one table.
    nodes: tuple[Path, ...] = ()
    features: tuple[Path, ...] = ()
    dataset: str | None = None
    root: str = "data"
    label: str | None = None
    split: str | None = None
    id: str | None = None
    columns: tuple[str, ...] | None = None
    categorical: tuple[str, ...] = ()
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    edge_split: str | None = None
    time: str | None = None
    bipartite: bool | None = None
    node_kind: tuple[str, ...] = ()
    feature_kind: str | None = None
    adjacency: bool = False
    directed: bool = False
    duplicates: str | None = None
    add_nodes: bool = False
    feature_rows: str | None = None
    float16: bool = False
    header: str = "auto"
    node_header: str = "auto"
    delimiter: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] | None = None
    dates: str | None = None
    comments: str | None = None
    quotes: str | None = None
    sheet: str | None = None
    node_sheet: str | None = None
    encoding: str | None = None
