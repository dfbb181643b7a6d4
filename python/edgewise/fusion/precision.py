"""Whether a match can be fused without overflowing or underflowing where eager code does not.

The kernel multiplies each message by one weight. Anything more reorders the products, forwards and
backwards, so it takes a dtype that holds every partial product.
"""

import torch

from edgewise.dispatch.dtypes import accumulator_dtype
from edgewise.fusion.matching import Match, Step
from edgewise.fusion.nodes import tensor_of

# float64 holds any product of six float32s: a feature, a gradient and this many factors.
_MOST_FACTORS = 4


def _dtype_of(step: Step, messages: torch.dtype) -> torch.dtype:
    """The dtype that eager code multiplies in."""
    factor = tensor_of(step.factor)
    if factor is None or factor.ndim == 0:
        return accumulator_dtype(messages)
    return torch.promote_types(messages, factor.dtype)


def weight_dtype(match: Match) -> torch.dtype | None:
    """The dtype to multiply the factors in, or None if there is no safe one."""
    dtype: torch.dtype = match.scatter.messages.meta["example_value"].dtype
    products = [step for step in match.steps if step.kind != "reshape"]
    if not products:
        return dtype
    kinds, dtypes = {step.kind for step in products}, {_dtype_of(step, dtype) for step in products}
    is_one_weight = len(products) == 1 and "columns" not in kinds and dtypes == {dtype}
    if match.scatter.reduce in ("min", "max"):
        # Which messages tie, and so share the gradient, depends on how each was rounded.
        return dtype if is_one_weight and dtype == accumulator_dtype(dtype) else None
    if is_one_weight:
        return dtype
    # A float64 weight for each element would cost more than the messages.
    is_refused = torch.float64 in dtypes or len(products) > _MOST_FACTORS or "elements" in kinds
    return None if is_refused else torch.float64
