"""Small calls of every op, which the tests, the check at first use and the doctor all run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from edgewise.dispatch.op import Op

Shape = tuple[int, ...]
Outputs = Tensor | Sequence[Tensor]
Run = TypeVar("Run", bound=Callable[..., Outputs])


class _Movable(Protocol):
    def to(self, device: torch.device, /) -> object: ...


Constant = Callable[[], _Movable]


def constant(*values: int | Sequence[int]) -> Callable[[], Tensor]:
    return partial(torch.tensor, values, device="cpu")


# Seven rows in four groups, one of them empty; and seven edges from five sources to four targets.
INDEX = constant(3, 0, 3, 1, 0, 3, 0)
PTR = constant(0, 3, 3, 4, 7)
EDGE_INDEX = constant([0, 1, 2, 4, 4, 2, 1], [3, 0, 3, 1, 0, 0, 3])
WITH_REPEATS = constant([0, 1, 2, 4, 4, 2, 1], [3, 0, 3, 1, 0, 2, 0])  # and a loop
ROWS, NODES, SOURCES, TARGETS = (7, 2), (5, 3), (5, 2, 3), (4, 2, 3)


class Sample(NamedTuple):
    """`run` takes the constants, and then floats of these shapes, which it is differentiable in."""

    run: Callable[..., Outputs]
    constants: list[Constant]
    shapes: list[Shape]
    is_sized_by_data: bool

    def on(self, device: torch.device) -> Callable[..., list[Tensor]]:
        """A function of the floats alone."""
        run, constants = self.run, [make().to(device) for make in self.constants]

        def outputs(*floats: Tensor) -> list[Tensor]:
            found = run(*constants, *floats)
            return [found] if isinstance(found, Tensor) else list(found)

        return outputs


class Utility(NamedTuple):
    """`run` takes points [n, 3] in the unit cube, at least 100, and random edges among them."""

    run: Callable[[Tensor, Tensor], object]
    compiles_whole: bool


# An op's own sample has its name. The names of those that call a public function have a slash.
SAMPLES: dict[str, Sample] = {}
KERNEL_SAMPLES: dict[str, Sample] = {}  # larger ones, for an op's route on the CUDA kernels
UTILITIES: dict[str, Utility] = {}


def _sample(
    run: Callable[..., Outputs], inputs: Sequence[Constant | Shape], is_sized_by_data: bool = False
) -> Sample:
    constants = [each for each in inputs if callable(each)]
    shapes = [each for each in inputs if not callable(each)]
    return Sample(run, constants, shapes, is_sized_by_data)


def add_sample(
    name: str,
    run: Callable[..., Outputs],
    *inputs: Constant | Shape,
    is_sized_by_data: bool = False,
) -> None:
    SAMPLES[name] = _sample(run, inputs, is_sized_by_data)


def sample_of(op: type[Op[object]], *inputs: Constant | Shape) -> Callable[[Run], Run]:
    """It decides the op's route on a device, so it calls that op alone, in each of its modes."""

    def register(run: Run) -> Run:
        add_sample(op.name, run, *inputs)
        return run

    return register


def kernel_sample_of(op: type[Op[object]], *inputs: Constant | Shape) -> Callable[[Run], Run]:
    def register(run: Run) -> Run:
        KERNEL_SAMPLES[op.name] = _sample(run, inputs)
        return run

    return register


def add_utility(
    name: str, run: Callable[[Tensor, Tensor], object], *, compiles_whole: bool = True
) -> None:
    UTILITIES[name] = Utility(run, compiles_whole)
