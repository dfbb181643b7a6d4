"""An op's typed fields, as the flat list of arguments that torch's registered ops take."""

import types
import typing
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Annotated, Any

from torch import Tensor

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


def _getter(paths: Sequence[str]) -> Callable[[object], tuple[Any, ...]]:
    if len(paths) > 1:
        return attrgetter(*paths)
    return eval(f"lambda call: ({''.join(f'call.{path},' for path in paths)})")


class Operands:
    """A field that is itself a record, such as `Edges`, gives its own fields in its place.

    Those of a second record of one kind get its name in front, as in `other_ptr`.
    """

    def __init__(self, kind: type) -> None:
        self.paths: list[str] = []  # such as "x" and "edges.reverse"
        self.schema: list[str] = []
        self.tensor_places: dict[str, int] = {}
        self._kinds: dict[str, type] = {}
        # Like a dataclass's methods, these are compiled, since small calls would feel a loop.
        call = self._add_fields(kind, "", "")
        others = [path for path in self.paths if path not in self.tensor_places]
        self.flat, self.others = _getter(self.paths), _getter(others)
        self.tensors: Callable[[object], tuple[Tensor | None, ...]] = _getter([*self.tensor_places])
        names = [f"argument_{i}" for i in range(len(self.paths))]
        defaults = ["".join(entry.partition("=")[1:]) for entry in self.schema]
        self.restored: Callable[..., Any] = eval(
            f"lambda {', '.join(map(str.__add__, names, defaults))}: {call.format(*names)}",
            self._kinds.copy(),
        )
        places = {path: f"tensors[{i}]" for path, i in self.tensor_places.items()}
        places |= {path: f"others[{i}]" for i, path in enumerate(others)}
        joined = call.format(*map(places.get, self.paths))
        self.joined: Callable[[Sequence[Tensor], Sequence[object]], Any] = eval(
            f"lambda tensors, others: {joined}", self._kinds.copy()
        )

    def _add_fields(self, kind: type, path: str, prefix: str) -> str:
        """Returns the source that builds it, with {} for each argument."""
        parts, records = [], set()
        for name, hint in _hints(kind).items():
            if record := _record_type(hint):
                inner = f"{name}_" if record in records else ""
                parts.append(self._add_fields(record, f"{path}{name}.", inner))
                records.add(record)
                continue
            is_noted = typing.get_origin(hint) is Annotated
            entry = typing.get_args(hint)[1] if is_noted else schema_type(hint) + " {}"
            parts.append("{}")
            self.paths.append(path + name)
            self.schema.append(entry.format(prefix + name))
            if entry.startswith(("Tensor ", "Tensor? ")):
                self.tensor_places[path + name] = len(self.tensor_places)
        self._kinds[kind.__name__] = kind
        return f"{kind.__name__}({', '.join(parts)})"


def traced_values(record: object, paths: tuple[tuple[str, ...], ...]) -> list[object]:
    """`Operands.flat` in Python that the compiler can trace."""
    values = []
    for path in paths:
        value = record
        for name in path:
            value = getattr(value, name)
        values.append(value)
    return values
