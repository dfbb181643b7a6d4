"""Ops that are linear in each operand, like their derivatives.

Such an op and all its gradients contract one form. It has a slot for each operand and one for the
result, and a call fills in whichever slot it is given as None.
"""

from typing import Any

from torch import Tensor

from edgewise.dispatch.primitive import Primitive


def multilinear(
    name: str, fixed: str, slots: tuple[str, ...], **forms: Any
) -> Primitive[..., Tensor]:
    """`fixed` is the schema of the arguments that come before the slots."""
    first_slot = fixed.count(",") + 1

    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.numbers = {
            i: arg for i, arg in enumerate(inputs[:first_slot]) if not isinstance(arg, Tensor)
        }
        ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in inputs))

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        args = [
            ctx.numbers.get(i, grad if arg is None else arg)
            for i, arg in enumerate(ctx.saved_tensors)
        ]
        return tuple(
            primitive(*args[:i], None, *args[i + 1 :]) if is_needed else None
            for i, is_needed in enumerate(ctx.needs_input_grad)
        )

    schema = f"({fixed}, {', '.join(f'Tensor? {slot}' for slot in slots)}) -> Tensor"
    primitive: Primitive[..., Tensor] = Primitive(
        name, schema, save=save, backward=backward, **forms
    )
    return primitive
