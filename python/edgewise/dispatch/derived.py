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
        parts = parts_of(output)
        return [parts[place] for place in self.backward.outputs_read]

    def _save(self, ctx: Any, tensors: Sequence[Tensor | None], output: object) -> None:
        backward = self.backward
        if backward.constant_outputs:
            ctx.mark_non_differentiable(
                *map(parts_of(output).__getitem__, backward.constant_outputs)
            )
        ctx.set_materialize_grads(backward.materializes)
        super()._save(ctx, tensors, output)

    def gradients(self, grad: object, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        backward, grads = self.backward, parts_of(grad)
        arguments: list[object] = [*kept]
        for place in backward.grads.values():
            if grads[place] is None and place in backward.zero_filled:
                arguments.append(torch.zeros_like(kept[backward.outputs_read.index(place)]))
            else:
                arguments.append(grads[place])
        for name in backward.flags:
            arguments.append(name in wanted)
        found = backward(self, *arguments).run()
        return {
            name: part
            for name, part in zip(self.learned, parts_of(found), strict=True)
            if name in wanted
        }


class Backward(Primitive[Tensor | tuple[Tensor, ...]]):
    """The gradient of each operand that a `Fused` op learns. A subclass gives `fill`.

    Its fields say what the kernel reads, in this order: `forward`, the call; any outputs; `grad`
    for the first output, or `grad_<output>`; and `for_<operand>`, if that gradient can be left
    out. Higher derivatives come from the portable form of the call.
    """

    # Outputs go by their places.
    outputs_read: ClassVar[list[int]]
    grads: ClassVar[dict[str, int]]
    flags: ClassVar[dict[str, str]]
    zero_filled: ClassVar[set[int]]
    materializes: ClassVar[bool]
    constant_outputs: ClassVar[list[int]]
    forward: Fused[Tensor | tuple[Tensor, ...]]

    def fill(self, gradients: Mapping[str, Tensor]) -> None:
        """Writes those that are asked for, by the names of their operands."""
        raise NotImplementedError

    def __init_subclass__(cls, name: str | None = None) -> None:
        hints = get_type_hints(cls)
        op = hints["forward"]
        op.backward = cls
        places = {output: place for place, output in enumerate(op.outputs)}
        grads = {"grad": 0} | {f"grad_{output}": place for output, place in places.items()}
        cls.outputs_read = [place for field, place in places.items() if field in hints]
        cls.grads = {field: place for field, place in grads.items() if field in hints}
        cls.flags = {each: f"for_{each}" for each in op.learned if f"for_{each}" in hints}
        cls.zero_filled = {place for field, place in cls.grads.items() if hints[field] is Tensor}
        cls.materializes = len(cls.zero_filled) == len(cls.grads)
        cls.constant_outputs = sorted(set(places.values()) - set(cls.grads.values()))
        super().__init_subclass__(name, op.owner)
        read = [op.outputs[place] for place in cls.outputs_read]
        order = ["forward", *read, *cls.grads, *cls.flags.values()]
        if [field.name for field in fields(cls)] != order:
            raise TypeError(f"{name}: its fields must be {', '.join(order)}")

    @classmethod
    def _result_schema(cls) -> str:
        count = len(get_type_hints(cls)["forward"].learned)
        return schema_type(Tensor if count == 1 else tuple[(Tensor,) * count])  # type: ignore[misc]

    def _new_gradients(self) -> dict[str, Tensor]:
        gradients = {}
        for name in self.forward.learned:
            operand = getattr(self.forward, name)
            if operand is not None and (name not in self.flags or getattr(self, self.flags[name])):
                gradients[name] = operand.new_empty(operand.shape)
        return gradients

    def _in_order(self, gradients: Mapping[str, Tensor]) -> Tensor | tuple[Tensor, ...]:
        first, *others = names = self.forward.learned
        if not others:
            return gradients[first]
        return tuple(
            [gradients[n] if n in gradients else gradients[first].new_empty(0) for n in names]
        )

    def allocate(self) -> Tensor | tuple[Tensor, ...]:
        return self._in_order(self._new_gradients())

    def native(self) -> Tensor | tuple[Tensor, ...]:
        gradients = self._new_gradients()
        self.fill(gradients)
        return self._in_order(gradients)

    def fill_on_cuda(self, gradients: Mapping[str, Tensor]) -> None:
        """Like `fill`, for a call that has a CUDA form."""
        raise NotImplementedError

    def fits_cuda(self) -> bool:
        return self.forward.fits_cuda()

    def cuda(self) -> Tensor | tuple[Tensor, ...]:
        gradients = self._new_gradients()
        self.fill_on_cuda(gradients)
        return self._in_order(gradients)

    def portable(self) -> Tensor | tuple[Tensor, ...]:
        learned = {name: getattr(self.forward, name) for name in self.forward.learned}

        def forward(*operands: Tensor | None) -> Tensor | tuple[Tensor, ...]:
            return replace(self.forward, **dict(zip(learned, operands, strict=True))).portable()

        by_place = {place: getattr(self, field) for field, place in self.grads.items()}
        grads = [by_place.get(place) for place in range(len(self.forward.outputs))]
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
