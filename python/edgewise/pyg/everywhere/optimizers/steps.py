"""Attempts with the arguments of torch's functional optimizers. Each takes a whole group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from edgewise import _native
from edgewise.pyg.refusal import Unfused, require

_TENSORS = frozenset((Tensor, torch.nn.Parameter))
_NUMBERS = (float, int, np.float64)
_DTYPES = (torch.float32, torch.float64)
# Below this no factor of a step overflows float32, at which torch would raise.
_GREATEST_OPTION = 1e15
_NOT_PLAIN = "its tensors are not plain, contiguous and separate, in float32 or float64"


def _require_numbers(*options: float) -> None:
    for option in options:
        require(
            type(option) in _NUMBERS and abs(option) < _GREATEST_OPTION,
            "an option is not a plain number of ordinary size",
        )


def _require_plain(written: list[Tensor], read: list[Tensor]) -> None:
    """What the core cannot see for itself. With many tiny tensors, Python loops would show."""
    tensors = written + read
    require(
        _TENSORS.issuperset(map(type, tensors))
        and written[0].dtype in _DTYPES
        and not any(map(Tensor.is_neg, tensors))
        and (torch.is_inference_mode_enabled() or not any(map(Tensor.is_inference, written))),
        _NOT_PLAIN,
    )


@contextmanager
def _declining_errors() -> Iterator[None]:
    """The core refuses a call before it writes anything, and so does DLPack."""
    try:
        yield
    except (BufferError, IndexError, RuntimeError, TypeError, ValueError):
        raise Unfused(_NOT_PLAIN) from None


def _counts_writes_in_lists() -> bool:
    try:
        increment_version([])
    except (RuntimeError, TypeError):  # torch 2.4 takes one tensor at a time.
        return False
    return True


_COUNTS_WRITES_IN_LISTS = _counts_writes_in_lists()


def _count_writes(tensors: Sequence[Tensor]) -> None:
    if _COUNTS_WRITES_IN_LISTS:
        increment_version(tensors)
        return
    for tensor in tensors:
        if not tensor.is_inference():
            increment_version(tensor)


def adam(
    params: list[Tensor],
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    max_exp_avg_sqs: list[Tensor],
    state_steps: list[Tensor],
    *,
    grad_scale: Tensor | None,
    found_inf: Tensor | None,
    amsgrad: bool,
    has_complex: bool,
    beta1: float,
    beta2: float,
    lr: float,
    weight_decay: float,
    eps: float,
    maximize: bool,
    capturable: bool,
    differentiable: bool,
    decoupled_weight_decay: bool = False,
) -> None:
    require(not (capturable or differentiable), "it is capturable or differentiable")
    require(grad_scale is None and found_inf is None, "its gradients are scaled")
    require(not has_complex, _NOT_PLAIN)
    _require_numbers(lr, beta1, beta2, eps, weight_decay)
    peaks, is_decoupled = max_exp_avg_sqs if amsgrad else None, bool(decoupled_weight_decay)
    written = [*params, *exp_avgs, *exp_avg_sqs, *state_steps, *(peaks or ())]
    _require_plain(written, [*grads])
    options = lr, beta1, beta2, eps, bool(maximize), weight_decay, is_decoupled
    with _declining_errors():
        _native.adam_step(params, grads, exp_avgs, exp_avg_sqs, peaks, state_steps, *options)
    # Shrinking the parameters is a write of its own to torch.
    _count_writes([*written, *params] if is_decoupled and weight_decay else written)


def sparse_adam(
    params: list[Tensor],
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    state_steps: list[int],
    *,
    eps: float,
    beta1: float,
    beta2: float,
    lr: float,
    maximize: bool,
) -> None:
    _require_numbers(lr, beta1, beta2, eps)
    require(all(type(step) is int for step in state_steps), "its count of steps is not an int")
    _require_plain([*params, *exp_avgs, *exp_avg_sqs], [*grads])
    for param, grad in zip(params, grads, strict=False):
        require(
            grad.is_sparse and grad.sparse_dim() == 1 and grad.shape == param.shape,
            "a gradient is not a list of rows",
        )
    rows, values = [grad._indices() for grad in grads], [grad._values() for grad in grads]
    options = lr, beta1, beta2, eps, bool(maximize)
    with _declining_errors():
        _native.sparse_adam_step(params, rows, values, exp_avgs, exp_avg_sqs, state_steps, *options)
    for given, *written in zip(values, params, exp_avgs, exp_avg_sqs, strict=False):
        if given.numel():
            _count_writes(written)
