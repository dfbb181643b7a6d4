"""Which column of a new store is which of a run's."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from edgewise.ingest.nodes.columns import folded
from edgewise.ingest.tables.chunks import simplified
from edgewise.store.manifest import Kind, Origin


class Field(NamedTuple):
    """A column of a table or an array, or one of the features that lists name."""

    name: str
    origin: Origin
    place: int | None  # of its first feature; None if it has none
    categories: Sequence[str] = ()  # that are features

    @property
    def is_listed(self) -> bool:
        return self.origin["kind"] == "lists"

    @property
    def aside(self) -> int | None:
        return self.origin.get("numbers", {}).get(self.name)


def fields_of(names: Sequence[str], origins: Sequence[Origin]) -> Iterator[Field]:
    """With those that were left out."""
    place = 0
    for origin in origins:
        own = [name[len(origin["prefix"]) :] for name in names[place : place + origin["features"]]]
        if origin["kind"] in ("array", "lists"):
            yield from (Field(name, origin, i) for i, name in enumerate(own, place))
            left = origin.get("numbers", {}).keys() - own
            yield from (Field(name, origin, None) for name in sorted(left))
        else:
            words = [
                name[len(origin["name"]) + 1 :] for name in own if origin["kind"] == "category"
            ]
            yield Field(origin["name"], origin, place if own else None, words)
        place += len(own)


def origins_by_names(
    names: Sequence[str], others: Sequence[Origin], are_lists: bool
) -> list[Origin]:
    """For version 1, which has only names such as age, city=Nice, and 0, 1, 2 for an array.

    A name may hold = for another reason, which `others` show if they are the other side's.
    """
    columns = {simplified(other["name"]) for other in others if other["name"]}

    def column_of(name: str) -> str | None:
        heads = [name[:i] for i, letter in enumerate(name) if letter == "="]
        if not heads or simplified(name) in columns:
            return None
        known = (head for head in reversed(heads) if simplified(head) in columns)
        return next(known, None if are_lists else heads[0])

    def origin(name: str, kind: Kind, features: int) -> Origin:
        return Origin(name=name, kind=kind, features=features, end=0, prefix="")

    width = int(names[-1]) + 1 if names and names[-1].isdecimal() and len(names[-1]) < 9 else 0
    if width > len(names) or list(names[len(names) - width :]) != list(map(str, range(width))):
        width = 0
    found = []
    for column, own in groupby(names[: len(names) - width], column_of):
        if column is not None:
            found.append(origin(column, "category", len(list(own))))
            continue
        for name in own:
            is_listed = are_lists and simplified(name) not in columns
            found.append(origin(name, "lists" if is_listed else "number", 1))
    return found + [origin("", "lists" if are_lists else "array", width)] * (width > 0)


def _simplest(fields: list[Field]) -> list[str]:
    """Punctuation counts in a list's words, such as c and c++."""
    return [f.name if f.is_listed else simplified(f.name) or f.name for f in fields]


def partners(wanted: Sequence[Field], offered: Sequence[Field]) -> list[Field | None]:
    """By their names as written, then in any letter case, then with any punctuation."""
    keys: list[Callable[[list[Field]], list[str]]] = [
        lambda fields: [field.name for field in fields],
        lambda fields: folded([field.name for field in fields]),
        _simplest,
    ]
    found: list[Field | None] = [None] * len(wanted)
    free = list(offered)
    for key in keys:
        by_key: dict[tuple[int, str], list[Field]] = defaultdict(list)
        for field, name in zip(free, key(free), strict=True):
            by_key[field.origin["end"], name].append(field)
        open_ = [i for i, partner in enumerate(found) if partner is None]
        for i, name in zip(open_, key([wanted[i] for i in open_]), strict=True):
            fields = by_key.get((wanted[i].origin["end"], name))
            # Columns that differ only in what this key ignores cannot be told apart by it.
            if fields and all(field.name == fields[0].name for field in fields):
                found[i] = fields.pop(0)
        free = [field for fields in by_key.values() for field in fields]
    return found
