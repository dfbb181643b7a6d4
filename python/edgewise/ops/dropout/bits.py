"""The core's random numbers, in plain torch ops on signed integers."""

import torch
from torch import Tensor

_RUN_BITS = 12
_RUN_ELEMENTS = 1 << _RUN_BITS
_LOW_HALF = (1 << 32) - 1


def _shifted(bits: Tensor, shift: int) -> Tensor:
    # The low bits go first, since XLA shifts by dividing, which rounds towards zero.
    return ((bits & -(1 << shift)) >> shift) & ((1 << 64 - shift) - 1)


def _random_bits(seed: Tensor, items: Tensor) -> Tensor:
    def mixed(bits: Tensor, shift: int, factor: int) -> Tensor:
        return (bits ^ _shifted(bits, shift)) * (factor - (1 << 64))

    bits = seed + (items + 1) * (0x9E3779B97F4A7C15 - (1 << 64))
    bits = mixed(mixed(bits, 30, 0xBF58476D1CE4E5B9), 27, 0x94D049BB133111EB)
    return bits ^ _shifted(bits, 31)


def edge_draws(seed: Tensor, items: Tensor) -> Tensor:
    """The 32-bit numbers of attention's kernels."""
    return _shifted(_random_bits(seed, items), 32)


def _hashed(keys: Tensor, places: Tensor) -> Tensor:
    bits = (places * 0x9E3779B9 + keys) & _LOW_HALF
    bits = ((bits ^ (bits >> 16)) * 0x7FEB352D) & _LOW_HALF ^ _shifted(keys, 32)
    return ((bits ^ (bits >> 15)) * 0x846CA68B) & _LOW_HALF


def element_draws(seed: Tensor, count: int) -> Tensor:
    """Those of the dropout kernel."""
    runs = torch.arange((count + _RUN_ELEMENTS - 1) // _RUN_ELEMENTS, device=seed.device)
    keys = _random_bits(seed, runs).unsqueeze(1)
    return _hashed(keys, torch.arange(_RUN_ELEMENTS, device=seed.device)).flatten()[:count]


def draws_at(seed: Tensor, elements: Tensor) -> Tensor:
    """The same, for the elements with these numbers."""
    keys = _random_bits(seed, _shifted(elements, _RUN_BITS))
    return _hashed(keys, elements & (_RUN_ELEMENTS - 1))
