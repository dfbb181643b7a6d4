"""Whether the code that a hook stands in for is code that we know.

`known_code.json` lists each name that such code looks up, with the fingerprints that the name has
in the releases of PyG that we have tested; `tools/know_pyg.py` adds a release. A guard follows
those names from where a call starts. On later calls it only sees that none has been bound anew.
"""

import dis
import json
import sys
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import torch_geometric
from torch.nn import functional

from edgewise import _native
from edgewise.pyg.fingerprints import fingerprint, has_pygs_source, is_generated, module_of
from edgewise.pyg.patching import stock_of

KNOWN_CODE = Path(__file__).with_name("known_code.json")
_KNOWN: dict[str, list[str]] = json.loads(KNOWN_CODE.read_text("utf-8"))["fingerprints"]


class Binding(NamedTuple):
    key: str  # in the table of known code
    owner: object
    name: str
    is_method: bool = False

    def value(self) -> object:
        return stock_of(getattr(self.owner, self.name, None))


def _with_decorated(value: object) -> Iterator[FunctionType]:
    """A function of PyG's, and any that it decorates."""
    while isinstance(value, FunctionType) and has_pygs_source(value):
        yield value
        value = vars(value).get("__wrapped__")


@cache
def _lookups_in(code: CodeType) -> list[tuple[str | None, str]]:
    """Each global as (None, name), and each attribute as (the global it is taken from, name)."""
    found: list[tuple[str | None, str]] = []
    for before, step in pairwise(dis.get_instructions(code)):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            found.append((before.argval if before.opname == "LOAD_GLOBAL" else "", step.argval))
        if before.opname == "LOAD_GLOBAL":
            found.append((None, before.argval))
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return found + [lookup for each in inner for lookup in _lookups_in(each)]


def _watched_for(binding: Binding) -> Iterator[tuple[object, str]]:
    """The attributes, as (owner, name), that could change what the binding runs."""
    yield binding.owner, binding.name
    value = binding.value()
    if isinstance(value, FunctionType):
        for function in dict.fromkeys([value, *_with_decorated(value)]):
            yield function, "__code__"
            if function.__defaults__:
                yield function, "__defaults__"


class _Verdict(NamedTuple):
    watch: _native.Watch
    objection: str


class Guard:
    """Watches what `roots` call. Methods are looked up on `kind`, and must be as on `stock`."""

    def __init__(self, *roots: Binding, kind: type = object, stock: type = object) -> None:
        self._roots, self._kind, self._stock = roots, kind, stock
        self._verdict: _Verdict | None = None

    def _looked_up_by(self, function: FunctionType, is_method: bool) -> Iterator[Binding]:
        home = function.__globals__["__name__"].removeprefix("torch_geometric.")
        for base, name in _lookups_in(function.__code__):
            if base is None and not is_generated(function):
                yield Binding(f"{home}.{name}", module_of(function), name)
            elif base == "F":
                yield Binding(f"F.{name}", functional, name)
            elif base == "" and is_method:
                yield Binding(f"{self._stock.__name__}.{name}", self._kind, name, is_method=True)

    def bindings(self, follows: Callable[[Binding], bool]) -> Iterator[Binding]:
        pending, seen = list(self._roots), {root.key for root in self._roots}
        for binding in pending:
            yield binding
            for function in _with_decorated(binding.value()):
                for found in self._looked_up_by(function, binding.is_method):
                    if found.key not in seen and follows(found):
                        seen.add(found.key)
                        pending.append(found)

    def _examine(self) -> _Verdict:
        watched: list[tuple[object, str]] = []
        objection = ""
        for binding in self.bindings(lambda found: found.key in _KNOWN):
            watched += _watched_for(binding)
            if fingerprint(binding.value()) not in _KNOWN.get(binding.key, ()):
                objection = _objection_to(binding)
                break
        distinct = {(id(owner), name): (owner, name) for owner, name in watched}
        return _Verdict(_native.Watch(distinct.values()), objection)

    def objection(self) -> str:
        """Why the code is not known, or else ""."""
        verdict = self._verdict
        if verdict is None or not verdict.watch.is_unchanged():
            verdict = self._verdict = self._examine()
        return verdict.objection


def _objection_to(binding: Binding) -> str:
    _, _, name = binding.key.rpartition(".")
    if has_pygs_source(binding.value()):
        return f"Edgewise does not know this `{name}` of PyG {torch_geometric.__version__}"
    return f"{'its ' if binding.is_method else ''}`{name}` has been replaced"


@cache
def methods_of(stock: type) -> tuple[str, ...]:
    """The known methods of a class of PyG's, any of which an instance could shadow."""
    prefix = f"{stock.__name__}."
    return tuple(key.removeprefix(prefix) for key in _KNOWN if key.startswith(prefix))


def _helpers() -> tuple[tuple[object, str], ...]:
    """The functions that a layer may call. Compiled code reaches no other hook."""
    prefixes = ("F.", "nn.aggr.", "nn.conv.", "nn.dense.", "utils.")
    places = (key.rpartition(".") for key in _KNOWN if key.startswith(prefixes))
    homes = (
        (functional if home == "F" else sys.modules.get(f"torch_geometric.{home}"), name)
        for home, _, name in places
    )
    return tuple((home, name) for home, name in homes if home and hasattr(home, name))


_HELPERS = _helpers()


def recompile_if_replaced(module: object, methods: tuple[str, ...]) -> None:
    """A guard's verdict is a constant to torch.compile, which watches only what it sees read."""
    for name in methods:
        callable(getattr(module, name, None))


def recompile_if_a_helper_is_replaced() -> None:
    for home, name in _HELPERS:
        callable(getattr(home, name))
