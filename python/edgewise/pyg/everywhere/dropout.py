"""torch's dropout, on our kernel. `F.dropout` and `nn.Dropout` end in these two functions."""

from functools import lru_cache

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import FLOAT_DTYPES
from edgewise.dispatch.runtime import draw_seed
from edgewise.fusion.deferred import fusable
from edgewise.ops.combination.terms import Drops
from edgewise.ops.dropout.primitives import Dropout, DropoutInPlace
from edgewise.ops.dropout.switch import VARIABLE, keeps_torchs_draws
from edgewise.pyg import records, scope
from edgewise.pyg.everywhere.placing import Large, before_builtin

# torch draws for fewer in the time that our call takes.
_LEAST_ELEMENTS = 8192
_outcomes = records.of_function("torch.dropout")


@lru_cache(maxsize=64)
def _scale(chance: float, dtype: torch.dtype) -> float:
    """As torch computes it, in the tensor's dtype."""
    return torch.ones((), dtype=dtype).div_(1 - chance).item()


def _serves(x: object, chance: object, is_training: object) -> bool:
    return is_training is True and scope.is_plain_torch(x) and _draws_for(x, chance)


def _draws_for(x: Tensor, chance: object) -> bool:
    if not (
        type(chance) is float
        and 0 < chance < 1
        and x.numel() >= _LEAST_ELEMENTS
        and x.dtype in FLOAT_DTYPES
        and _scale(chance, x.dtype) < torch.inf
    ):
        return False
    is_ours = not keeps_torchs_draws()
    _outcomes[records.FUSED if is_ours else f"{VARIABLE} asks for torch's own dropout"] += 1
    return is_ours


def _dropout(
    input: Tensor | None = None, p: float = 0, train: bool = False, *more: object, **others: object
) -> Tensor | None:
    if more or others or input is None or not _serves(input, p, train):
        return None
    out = Dropout(input, draw_seed(), p, _scale(p, input.dtype)).run()
    # torch's result has the order of the input's strides.
    return out if input.is_contiguous() else torch.empty_like(input).copy_(out)


def _dropout_in_place(
    input: Tensor | None = None, p: float = 0, train: bool = False, *more: object, **others: object
) -> Tensor | None:
    if more or others or input is None or not _serves(input, p, train):
        return None
    draw = draw_seed(), p, _scale(p, input.dtype)
    # Whether a leaf, a view or an inference tensor may be written to is for `copy_` to say.
    is_guarded = input._is_view() or input.is_inference() or (input.is_leaf and input.requires_grad)
    if is_guarded or not input.is_contiguous():
        return input.copy_(Dropout(input, *draw).run())
    if input.requires_grad and torch.is_grad_enabled():
        return DropoutInPlace.apply(input, *draw)
    torch.autograd.graph.increment_version(input)
    return Dropout(input, *draw).written_to(input)


def _drops_of_deferred(x: Tensor, chance: float) -> Drops | None:
    is_ours = scope.is_everywhere and _draws_for(x, chance)
    return Drops(draw_seed(), chance, _scale(chance, x.dtype)) if is_ours else None


def hook() -> None:
    fusable.draw_drops = _drops_of_deferred
    before_builtin(torch._VF.dropout, _dropout, Large(0, _LEAST_ELEMENTS))
    before_builtin(torch._VF.dropout_, _dropout_in_place, Large(0, _LEAST_ELEMENTS))
