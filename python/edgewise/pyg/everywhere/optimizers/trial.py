"""Whether a function of torch's computes what our step does, by a trial on a few numbers.

A table of fingerprints would need an entry for each release of torch, which changes these
functions often, and their arithmetic hardly ever.
"""

from collections.abc import Callable
from inspect import Parameter, signature

import torch
from torch import Tensor

from edgewise.pyg.guarding import Function

# Large, so that a term in another place would show.
_NUMBERS = {"lr": 0.3, "beta1": 0.8, "beta2": 0.6, "eps": 0.1, "weight_decay": 0.2}
_SWITCHES = ("amsgrad", "maximize", "decoupled_weight_decay")
_UNUSED = ("grad_scale", "found_inf", "has_complex", "capturable", "differentiable")


def _table(*values: float) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, device="cpu").view(-1, 1)


def _values_and_means() -> tuple[Tensor, Tensor, Tensor]:
    return _table(1.5, -0.7, 0.2), _table(0.4, 0.1, -0.9), _table(0.3, 2.0, 0.05)


def dense_trial(step: Function, options: dict[str, object]) -> list[Tensor]:
    values, mean, square = _values_and_means()
    grad, peak, steps = _table(-0.6, 0.25, 1.1), _table(0.1, 3.0, 0.2), _table(2).view(())
    step([values], [grad], [mean], [square], [peak], [steps], **options)
    return [values, grad, mean, square, peak, steps]


def sparse_trial(step: Function, options: dict[str, object]) -> list[Tensor]:
    values, mean, square = _values_and_means()
    rows = torch.tensor([[2, 0, 2]], device="cpu")
    grad = torch.sparse_coo_tensor(rows, _table(-0.6, 0.25, 1.1), (3, 1), check_invariants=False)
    step([values], [grad], [mean], [square], [3], **options)
    return [values, mean, square]


Trial = Callable[[Function, dict[str, object]], list[Tensor]]


def agrees(stock: Function, ours: Function, trial: Trial) -> bool:
    """With no switch on, and with all. An option that is new to us fails the trial."""
    parameters = signature(stock).parameters.values()
    names = [p.name for p in parameters if p.kind is Parameter.KEYWORD_ONLY or p.name in _UNUSED]
    try:
        for is_on in (False, True):
            known = _NUMBERS | dict.fromkeys(_UNUSED) | dict.fromkeys(_SWITCHES, is_on)
            options: dict[str, object] = {name: known[name] for name in names}
            for expected, found in zip(trial(stock, options), trial(ours, options), strict=True):
                if not torch.allclose(found, expected, rtol=1e-12, atol=0):
                    return False
    except Exception:  # Whatever it is, the program's own call may not meet it.
        return False
    return True
