"""The subclass. An op that has no handler, or whose handler gives None, gets plain tensors."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from operator import getitem
from types import CellType, FrameType, FunctionType, GetSetDescriptorType
from typing import Any, TypeGuard, TypeVar

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import handle_torch_function

from edgewise import _native
from edgewise.fusion.deferred import cells, context
from edgewise.fusion.deferred.cells import Cell, cell_of
from edgewise.instructions import operation_at

Function = Callable[..., Any]
Arguments = tuple[object, ...]
Keywords = Mapping[str, object]
Handler = Callable[[Function, Arguments, Keywords], object]
Handling = TypeVar("Handling", bound=Handler)

_CPU = torch.device("cpu")
_TORCH = os.path.dirname(torch.__file__) + os.sep
# A deferred tensor answers these by itself, as its plain one would.
_FACTS = frozenset(
    {"shape", "ndim", "dtype", "device", "layout", "itemsize", "nbytes", "names"}
    | {"is_cpu", "is_cuda", "is_meta", "is_mps", "is_xla", "is_xpu"}
    | {"is_mkldnn", "is_nested", "is_quantized", "is_sparse", "is_sparse_csr"}
    | {"__len__", "dim", "ndimension", "nelement", "numel", "size"}
    | {"element_size", "get_device", "is_complex", "is_floating_point", "has_names"}
)
_OF_EVERY_OBJECT = frozenset(
    {"__class__", "__del__", "__getattribute__", "__hash__", "__init__", "__new__", "__weakref__"}
    | {"__delattr__", "__dict__", "__dir__", "__setattr__"}
)
_HANDLERS: dict[object, Handler] = {}


class _LikeTensor(type(Tensor)):  # type: ignore[misc]
    """So that `type(out) == Tensor`, and tables that go by type, hold."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is Tensor

    def __ne__(cls, other: object) -> bool:
        return not cls == other

    def __hash__(cls) -> int:
        return hash(Tensor)

    @property
    def __dlpack_c_exchange_api__(cls) -> object:
        raise AttributeError("its functions would read the tensor without asking")


def _attribute(name: str) -> property:
    def plain(self: Tensor) -> Tensor:
        cells.force(self, f"`{name}`")
        return self

    return property(
        lambda self: getattr(plain(self), name),
        lambda self, value: setattr(plain(self), name, value),
        lambda self: delattr(plain(self), name),
    )


class Deferred(Tensor, metaclass=_LikeTensor):
    __class__ = _attribute("__class__").getter(lambda _: Tensor)  # type: ignore[assignment]
    __dict__ = _attribute("__dict__")  # type: ignore[assignment]

    @classmethod
    def __torch_function__(
        cls, func: Function, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> object:
        return _dispatch(_as_called(func), args, kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, func: object, *_: object, **__: object) -> object:  # type: ignore[override]
        raise RuntimeError(
            f"{func} got a tensor whose rows Edgewise has not computed yet, by a way that it cannot"
            " follow. Set EDGEWISE_DEFER=0."
        )


def is_deferred(value: object) -> TypeGuard[Tensor]:
    return type(value) is Deferred


def new_handle(cell: Cell, shape: torch.Size, dtype: torch.dtype) -> Tensor:
    handle = Tensor._make_wrapper_subclass(Deferred, shape, dtype=dtype, device=_CPU)
    cell.attach(handle)
    return handle


def handles(*functions: object) -> Callable[[Handling], Handling]:
    def register(handler: Handling) -> Handling:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def named(names: str) -> list[object]:
    """Each as a function of torch's, and as a method, wherever it exists."""
    homes = torch._C._VariableFunctions, torch._C._nn, torch._C.TensorBase, Tensor
    found = (
        getattr(home, name, None)
        for name in names.split()
        for home in (*homes, torch.nn.functional)
    )
    return [function for function in found if function is not None and not _is_foreign(function)]


def force_all(values: Sequence[object], cause: str) -> None:
    for value in values:
        if type(value) is Deferred:
            cells.force(value, cause)
        elif isinstance(value, (list, tuple)):
            force_all(value, cause)


def _dispatch(function: Function, args: Arguments, kwargs: Keywords) -> object:
    handler = _HANDLERS.get(function)
    if handler is not None and context.is_ordinary():
        with context.lock:
            if (out := handler(function, args, kwargs)) is not None:
                return out
    force_all((*args, *kwargs.values()), f"`{getattr(function, '__name__', function)}`")
    if function is torch._C.TensorBase.__getitem__:  # Only the operator reaches our own indexing.
        return getitem(*args)  # type: ignore[call-overload]
    return function(*args, **kwargs)


def _is_foreign(function: object) -> bool:
    if type(function) is FunctionType:
        return not function.__code__.co_filename.startswith(_TORCH)
    return type(function).__module__.partition(".")[0] not in ("builtins", "torch")


def _function_running_in(frame: FrameType) -> Function:
    code = frame.f_code
    for known in _HANDLERS:
        if type(known) is FunctionType and known.__code__ is code and not code.co_freevars:
            return known
    # No name may lead to it any more. In this twin, what is left out is as in that call.
    given, count = frame.f_locals, code.co_argcount
    defaults = tuple(given[name] for name in code.co_varnames[:count])
    closure = tuple(CellType(given[name]) for name in code.co_freevars)
    twin = FunctionType(code, frame.f_globals, None, defaults, closure)
    twin.__kwdefaults__ = {
        name: given[name] for name in code.co_varnames[count : count + code.co_kwonlyargcount]
    }
    return twin


def _as_called(function: Function) -> Function:
    """torch reports a function by its name, which a program may have given to a wrapper of it."""
    if not _is_foreign(function):
        return function
    caller = sys._getframe(2)
    if caller.f_code is handle_torch_function.__code__ and caller.f_back is not None:
        is_torchs = caller.f_back.f_code.co_filename.startswith(_TORCH)
        return _function_running_in(caller.f_back) if is_torchs else function
    name = next((name for name, each in vars(Tensor).items() if each is function), "")
    return getattr(torch._C.TensorBase, name, function)


def _fact(read: Function) -> Function:
    def fact(self: Tensor, /, *args: object, **kwargs: object) -> object:
        with torch._C.DisableTorchFunction():
            return read(self, *args, **kwargs)

    return fact


def _requires_grad(self: Tensor) -> bool:
    with context.lock:
        cell = cell_of(self)
        return self.requires_grad if cell is None else cell.requires_grad


def _method(name: str) -> Function:
    def method(*args: object, **kwargs: object) -> object:
        return _dispatch(getattr(Tensor, name), args, kwargs)

    method.__name__ = name
    return method


def _take_over(name: str) -> None:
    """Many methods never ask for `__torch_function__`, and none does while that is disabled."""
    stock = next(vars(kind)[name] for kind in Tensor.__mro__ if name in vars(kind))
    if isinstance(stock, (property, GetSetDescriptorType)):
        ours = property(_fact(stock.__get__)) if name in _FACTS else _attribute(name)
        if name == "requires_grad":
            ours = ours.getter(_requires_grad)
        setattr(Deferred, name, ours)
    elif hasattr(stock, "__get__") and not isinstance(stock, (staticmethod, classmethod)):
        setattr(Deferred, name, _fact(stock) if name in _FACTS else _method(name))


def _watch_parameters() -> None:
    """From an instance of a subclass, torch would make a marked tensor, and no `Parameter`."""
    stock = Parameter.__new__

    @wraps(stock)
    def new(*args: Any, **kwargs: Any) -> Parameter:
        force_all((*args, *kwargs.values()), "`Parameter`")
        return stock(*args, **kwargs)

    Parameter.__new__ = staticmethod(new)  # type: ignore[method-assign, assignment]


def _on_instance_check(handle: Tensor) -> None:
    """See `bindings/deferral.cpp`. Any check but the program's own may precede a read."""
    caller = sys._getframe().f_back
    called = "" if caller is None else operation_at(caller.f_code, caller.f_lasti)
    if called != "isinstance":
        cells.force(handle, f"`{called.lstrip('.')}`" if called else "native code")


for _name in {*vars(Tensor), *vars(torch._C.TensorBase)} - _OF_EVERY_OBJECT - {*vars(Deferred)}:
    _take_over(_name)
Deferred.__name__, Deferred.__qualname__, Deferred.__module__ = "Tensor", "Tensor", "torch"
_watch_parameters()
_native.watch_instance_checks(Tensor, Deferred, _on_instance_check)
