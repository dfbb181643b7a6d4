"""An op's typed fields, as the flat list of arguments that torch's registered ops take."""

import types
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Annotated, NamedTuple, TypeVar

from torch import Tensor

Record = TypeVar("Record")

# A field's note is its entry in the schema, with {} for its name. An empty note leaves it out.
Count = Annotated[int, "SymInt {}"]

_SIMPLE_TYPES = {Tensor: "Tensor", int: "int", float: "float", bool: "bool", str: "str"}


def schema_type(hint: object) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is None:
        return _SIMPLE_TYPES[typing.cast(type, hint)]
    if origin is Annotated:
        return parts[1].partition(" ")[0]
    forms = {
        list: "{}[]",
        dict: "Dict({})",
        tuple: "({})",
        types.UnionType: "{}?",
        typing.Union: "{}?",
    }
    return forms[origin].format(", ".join(schema_type(p) for p in parts if p is not type(None)))


def _hints(kind: type) -> dict[str, object]:
    if is_dataclass(kind):
        return {field.name: field.type for field in fields(kind)}
    return typing.get_type_hints(kind, include_extras=True)


def _record_type(hint: object) -> type | None:
    kind = typing.get_origin(hint) or hint
    return (
        kind
        if isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields"))
        else None
    )


class _Bundle(NamedTuple):
    """A record that is built from a run of the arguments."""

    start: int
    stop: int
    kind: Callable[..., object]


def _getter(paths: Sequence[str]) -> Callable[[object], tuple[typing.Any, ...]]:
    if len(paths) > 1:
        return attrgetter(*paths)
    return lambda record: tuple(attrgetter(path)(record) for path in paths)


class Operands:
    """A field that is itself a record, such as `Edges`, gives its own fields in its place.

    Those of a second record of one kind get its name in front, as in `other_ptr`.
    """

    def __init__(self, kind: type) -> None:
        self.paths: list[str] = []  # such as "x" and "edges.reverse"
        self.schema: list[str] = []
        self._bundles: list[_Bundle] = []
        self._add_fields(kind, "", "")
        self._bundles.reverse()  # The last and innermost first, so that places stay valid.
        self.tensor_places = [
            (place, path)
            for place, (path, entry) in enumerate(zip(self.paths, self.schema, strict=True))
            if entry.startswith(("Tensor ", "Tensor? "))
        ]
        self.tensor_paths = [path for _, path in self.tensor_places]
        self.flat = _getter(self.paths)
        self.tensors: Callable[[object], tuple[Tensor | None, ...]] = _getter(self.tensor_paths)

    def _add_fields(self, kind: type, path: str, prefix: str) -> int:
        """Returns how many it has added."""
        count, kinds = 0, set()
        for name, hint in _hints(kind).items():
            if record := _record_type(hint):
                start, at = len(self.paths), len(self._bundles)
                size = self._add_fields(
                    record, f"{path}{name}.", f"{name}_" if hint in kinds else ""
                )
                self._bundles.insert(at, _Bundle(start, start + size, record))
                kinds.add(hint)
            else:
                is_noted = typing.get_origin(hint) is Annotated
                entry = typing.get_args(hint)[1] if is_noted else schema_type(hint) + " {}"
                if not entry:
                    continue
                self.paths.append(path + name)
                self.schema.append(entry.format(prefix + name))
            count += 1
        return count

    def restored(self, kind: type[Record], arguments: Iterable[object]) -> Record:
        values = list(arguments)
        for start, stop, bundle in self._bundles:
            values[start:stop] = (bundle(*values[start:stop]),)
        return kind(*values)


def traced_values(record: object, paths: tuple[tuple[str, ...], ...]) -> list[object]:
    """`Operands.flat` in Python that the compiler can trace."""
    values = []
    for path in paths:
        value = record
        for name in path:
            value = getattr(value, name)
        values.append(value)
    return values
