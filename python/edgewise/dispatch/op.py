"""The registry of ops. An op is a class, whose fields are its operands; an instance is one call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar, get_type_hints

import torch
from typing_extensions import dataclass_transform

from edgewise.dispatch.operands import Operands, schema_type

Result = TypeVar("Result", covariant=True)

OPS: dict[str, type["Op[object]"]] = {}


@dataclass_transform(eq_default=False)
class Op(Generic[Result]):
    """`class Spmm(Primitive[Tensor], name="spmm")` becomes `torch.ops.edgewise.spmm`.

    Its schema comes from its fields. Exported programs name that schema, so it must not change.
    """

    name: ClassVar[str]
    operands: ClassVar[Operands]
    # Two parts of `operands`, where the compiler of torch 2.4 can reach them.
    paths: ClassVar[tuple[tuple[str, ...], ...]]
    restored: ClassVar[Callable[..., Any]]
    # The routes that it can take off the CPU, best first.
    routes: ClassVar[tuple[str, ...]] = ("host",)
    # The op whose route it follows, such as the one that it is the gradient of.
    owner: ClassVar[str]
    is_chunked: ClassVar[bool] = False

    def __init_subclass__(cls, name: str | None = None, serves: str | None = None) -> None:
        super().__init_subclass__()
        dataclass(eq=False, repr=False, match_args=False)(cls)
        cls.operands = Operands(cls)
        cls.paths = tuple(tuple(path.split(".")) for path in cls.operands.paths)
        cls.restored = staticmethod(cls.operands.restored)
        if name is not None:
            cls.name, cls.owner = name, serves or name
            cls._register(f"({', '.join(cls.operands.schema)}) -> {cls._result_schema()}")
            OPS[name] = cls  # type: ignore[assignment]

    @classmethod
    def _result_schema(cls) -> str:
        return schema_type(get_type_hints(cls.native)["return"])

    @classmethod
    def _register(cls, schema: str) -> None:
        raise NotImplementedError

    def _call_registered(self, arguments: Sequence[object]) -> Result:
        return getattr(torch.ops.edgewise, self.name).default(*arguments)

    def native(self) -> Result:
        """The C++ kernel, on plain CPU tensors."""
        raise NotImplementedError

    def allocate(self) -> Result:
        """The outputs, not yet filled in. It is also the fake kernel, so it reads no values."""
        raise NotImplementedError


def routed_ops() -> list[str]:
    """Those for which a route is chosen on each device."""
    return [name for name, op in OPS.items() if op.owner == name and len(op.routes) > 1]
