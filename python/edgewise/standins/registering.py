"""Making typed Python functions into torch operators."""

import functools
import inspect
import linecache
import typing
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

from edgewise.dispatch.operands import schema_type
from edgewise.standins.gpu import names

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_libraries: dict[str, torch.library.Library] = {}
# The real packages raise RuntimeError for any bad input, and programs catch that.
_REFUSALS = {
    kind: type(
        kind.__name__,
        (kind, RuntimeError),
        {"__reduce__": lambda error: (error.__class__.__bases__[0], error.args)},
    )
    for kind in (IndexError, TypeError, ValueError)
}


def _schema(function: Callable[..., object]) -> str:
    signature = inspect.signature(function)
    arguments = [
        f"{schema_type(p.annotation)} {p.name}{'' if p.default is p.empty else f'={p.default!r}'}"
        for p in signature.parameters.values()
    ]
    return f"({', '.join(arguments)}) -> {schema_type(signature.return_annotation)}"


def _forwarder(function: Callable[..., object], namespace: str, name: str) -> object:
    """A function with source that TorchScript can compile: it only calls the operator."""
    signature = inspect.signature(function)
    source = (
        f"def {function.__name__}{signature}:\n"
        f"    return torch.ops.{namespace}.{name}({', '.join(signature.parameters)})\n"
    )
    file = f"<{namespace}::{name}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    scope = {"__name__": namespace, "torch": torch, "Optional": typing.Optional}
    exec(compile(source, file, "exec"), scope)
    return scope[function.__name__]


def _define(namespace: str, name: str, function: Callable[..., object]) -> None:
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "FRAGMENT")
    # Conservative, or else TorchScript would drop a call that only writes to `out`.
    _libraries[namespace].define(name + _schema(function), "CONSERVATIVE")
    _libraries[namespace].impl(name, function, "CompositeImplicitAutograd")


def operator(
    own: str, *others: str
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Registers a function as each of these `namespace::name`s.

    Eager calls of the function skip the dispatcher, and TorchScript calls `own` instead.
    Saved programs hold that name and its schema, so neither may change when a function moves.
    """

    def register(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                return function(*args, **kwargs)
            except (IndexError, TypeError, ValueError) as error:
                if type(error) not in _REFUSALS:
                    raise
                raise _REFUSALS[type(error)](*error.args).with_traceback(
                    error.__traceback__
                ) from None

        for qualified in (own, *others):
            namespace, name = qualified.split("::")
            define = functools.partial(_define, namespace, name, checked)
            if names.stays_free(namespace):
                names.lend_name(namespace, name, own.partition("::")[2], define)
            elif not hasattr(getattr(torch.ops, namespace), name):  # A real package may be first.
                define()
        forwarder = functools.cache(lambda: _forwarder(function, *own.split("::")))
        vars(checked)["__prepare_scriptable__"] = forwarder
        return checked

    return register
