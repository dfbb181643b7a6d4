"""What a folder's manifest holds. docs/store.md has the format."""

from typing import Any, Literal, TypedDict

Kind = Literal["number", "category", "array", "lists"]

KIND = "edgewise-store"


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


class _SetAside(TypedDict, total=False):
    """Rows of the arrays whose names begin with aside_."""

    numbers: dict[str, int]  # by name, for columns that were left out or that rounding may spoil
    words: int  # in aside_codes and aside_words
    missing: int


class Origin(_SetAside):
    """A column of a table, or a whole array or file of lists."""

    name: str
    kind: Kind
    features: int  # how many it gave, which follow those of the origin before
    end: int  # the kind of node
    prefix: str  # of its features' names


class Encoding(TypedDict):
    """How the columns of users' files became features."""

    origins: list[Origin]
    dtype: str  # to which the values were rounded
    sparse: bool
    # By a feature's place, where they are not 0:
    shifts: dict[str, float]  # what was taken from it before rounding
    fills: dict[str, float]  # what is stored for a missing value


class _Details(TypedDict, total=False):
    # A store's
    directed: bool
    features: list[str] | None
    encoding: Encoding
    kinds: Kinds
    ends: list[str]  # the names of their columns, if they are directed and of one kind
    label: str  # the name of its column
    classes: list[str] | None
    partition: Partition
    # A checkpoint's: JSON whose form only the trainer knows.
    run: Any


class Manifest(_Details):
    format: str
    version: int
    arrays: dict[str, ArrayEntry]
    crc32: int
