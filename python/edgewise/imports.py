"""Running code around a module's first import, whenever the program comes to it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:  # It is slow to import.
    from importlib.abc import Loader

Surrounding = Callable[[], AbstractContextManager[None]]

_surroundings: dict[str, list[Surrounding]] = {}  # innermost first
_being_found: set[str] = set()  # Finders run under the interpreter's import lock.


class _SurroundingLoader:
    def __init__(self, spec: ModuleSpec, stock: "Loader") -> None:
        self._spec, self._stock = spec, stock

    def __getattr__(self, name: str) -> object:
        return getattr(self._stock, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._stock
        with ExitStack() as stack:
            for surrounding in reversed(_surroundings.get(self._spec.name, [])):
                stack.enter_context(surrounding())
            self._stock.exec_module(module)
        _surroundings.pop(self._spec.name, None)


class Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _surroundings or name in _being_found:
            return None
        _being_found.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            _being_found.remove(name)
        if spec is not None and spec.loader is not None:
            spec.loader = cast("Loader", _SurroundingLoader(spec, spec.loader))
        return spec


def surround(name: str, surrounding: Surrounding) -> None:
    """Each attempt to import the module runs within `surrounding()`, until one succeeds."""
    _surroundings.setdefault(name, []).append(surrounding)
    if Finder not in sys.meta_path:
        sys.meta_path.insert(0, Finder)


def after_first(names: Sequence[str], action: Callable[[], None]) -> None:
    """Runs `action` when the first of these imports to begin has ended, or now if one has."""
    has_begun = False

    @contextmanager
    def followed_by_action() -> Iterator[None]:
        nonlocal has_begun
        if has_begun:
            yield
            return
        has_begun = True
        try:
            yield
            action()
        except BaseException:
            has_begun = False
            raise

    if any(sys.modules.get(name) for name in names):
        action()
    else:
        for name in names:
            surround(name, followed_by_action)
