"""What a folder's manifest holds. docs/files.md has the format."""

from typing import Any, TypedDict


class ArrayEntry(TypedDict):
    file: str
    dtype: str
    shape: list[int]
    crc32: int


class Partition(TypedDict):
    id: str  # All the parts share it.
    part: int
    parts: int
    caches_all: bool


class Kinds(TypedDict):
    """The two kinds of node in a bipartite graph, each with ids of its own."""

    sources: int  # how many; they are numbered first
    names: list[str]  # of the two ends' columns


class Encoding(TypedDict):
    """How the columns of users' files became features."""


class _Details(TypedDict, total=False):
    # A store's
    directed: bool
    features: list[str] | None
    encoding: Encoding
    kinds: Kinds
    classes: list[str] | None
    partition: Partition
    # A checkpoint's: JSON whose form only the trainer knows.
    run: Any


class Manifest(_Details):
    format: str
    version: int
    arrays: dict[str, ArrayEntry]
    crc32: int
