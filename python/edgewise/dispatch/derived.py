"""Two kinds of op whose derivatives of every order follow from one form."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, TypeVar, get_type_hints

import torch
from torch import Tensor

from edgewise.dispatch.composite import parts_of, pull_back
from edgewise.dispatch.operands import schema_type
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...], covariant=True)


class Fused(Primitive[Result]):
    """One kernel for what its portable form composes, and a `Backward` for the first derivative."""

    outputs: ClassVar[tuple[str, ...]] = ("out",)
    learned: ClassVar[tuple[str, ...]]  # the operands that have a gradient
    backward: ClassVar[type["Backward"]]

    def kept(self, output: Tensor | tuple[Tensor, ...]) -> Sequence[Tensor]:
        named = dict(zip(self.outputs, parts_of(output), strict=True))
        return [named[name] for name in self.backward.outputs_read]

    def _save(self, ctx: Any, output: object) -> None:
        parts = zip(parts_of(output), self.backward.grad_fields, strict=True)
        ctx.mark_non_differentiable(*(part for part, field in parts if field is None))
        ctx.set_materialize_grads(not self.backward.optional_grads)
        super()._save(ctx, output)

    def gradients(self, grad: object, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        backward = self.backward
        outputs = dict(zip(backward.outputs_read, kept, strict=True))
        given: dict[str, object] = {f"for_{name}": name in wanted for name in backward.on_request}
        for output, field, part in zip(
            self.outputs, backward.grad_fields, parts_of(grad), strict=True
        ):
            if field is not None:
                is_needed = part is None and field not in backward.optional_grads
                given[field] = torch.zeros_like(outputs[output]) if is_needed else part
        found = parts_of(backward(self, **outputs, **given).run())  # type: ignore[call-arg]
        return {
            name: part for name, part in zip(self.learned, found, strict=True) if name in wanted
        }


class Backward(Primitive[Tensor | tuple[Tensor, ...]]):
    """The gradient of each operand that a `Fused` op learns. A subclass gives only `fill`.

    Its fields say by their names what the kernel reads: `forward`, the call; any outputs; `grad`
    for the first output, or `grad_<output>`; and `for_<operand>`, if that gradient can be left
    out. Higher derivatives come from the portable form of the call.
    """

    outputs_read: ClassVar[list[str]]
    grad_fields: ClassVar[list[str | None]]  # for each output
    optional_grads: ClassVar[set[str]]
    on_request: ClassVar[list[str]]
    forward: Fused[Tensor | tuple[Tensor, ...]]

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        """Writes those that are asked for, by the names of their operands."""
        raise NotImplementedError

    def __init_subclass__(cls, name: str | None = None) -> None:
        hints = get_type_hints(cls)
        op = hints["forward"]
        op.backward = cls
        cls.outputs_read = [output for output in op.outputs if output in hints]
        cls.grad_fields = [
            f"grad_{each}" if f"grad_{each}" in hints else None for each in op.outputs
        ]
        cls.grad_fields[0] = cls.grad_fields[0] or "grad"
        cls.optional_grads = {
            each for each in cls.grad_fields if each and hints[each] is not Tensor
        }
        cls.on_request = [operand for operand in op.learned if f"for_{operand}" in hints]
        super().__init_subclass__(name, op.owner)

    @classmethod
    def _result_schema(cls) -> str:
        count = len(get_type_hints(cls)["forward"].learned)
        return schema_type(Tensor if count == 1 else tuple[(Tensor,) * count])  # type: ignore[misc]

    def _learned(self) -> dict[str, Tensor | None]:
        return {name: getattr(self.forward, name) for name in self.forward.learned}

    def _new_gradients(self) -> dict[str, Tensor]:
        return {
            name: operand.new_empty(operand.shape)
            for name, operand in self._learned().items()
            if operand is not None and getattr(self, f"for_{name}", True)
        }

    def _in_order(self, gradients: Mapping[str, Tensor]) -> Tensor | tuple[Tensor, ...]:
        like = next(iter(gradients.values()))
        parts = [
            gradients[n] if n in gradients else like.new_empty(0) for n in self.forward.learned
        ]
        return parts[0] if len(parts) == 1 else tuple(parts)

    def allocate(self) -> Tensor | tuple[Tensor, ...]:
        return self._in_order(self._new_gradients())

    def native(self) -> Tensor | tuple[Tensor, ...]:
        gradients = self._new_gradients()
        self.fill(gradients)
        return self._in_order(gradients)

    def portable(self) -> Tensor | tuple[Tensor, ...]:
        learned = self._learned()

        def forward(*operands: Tensor | None) -> Tensor | tuple[Tensor, ...]:
            return replace(self.forward, **dict(zip(learned, operands, strict=True))).portable()

        grads = [None if field is None else getattr(self, field) for field in self.grad_fields]
        found = pull_back(forward, list(learned.values()), grads)
        return self._in_order(dict(zip(learned, found, strict=True)))


def given(slot: Tensor | None) -> Tensor:
    """A slot of a `Multilinear` op, other than the one that the call fills in."""
    assert slot is not None
    return slot


class Multilinear(Primitive[Tensor]):
    """An op that is linear in each operand, and so contracts the same form as its gradients.

    The form has a slot for each operand and one for the result. A call fills in the one left None.
    """

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        (filled,) = (field.name for field in fields(self) if getattr(self, field.name) is None)
        return {name: replace(self, **{filled: grad, name: None}).run() for name in wanted}
