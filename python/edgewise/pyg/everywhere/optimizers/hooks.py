"""Putting the steps before torch's functions, for as long as those are torch's own."""

from functools import cache, partial
from importlib import import_module
from inspect import signature
from types import CodeType, FunctionType

import torch
from torch import Tensor

from edgewise.pyg import records, scope
from edgewise.pyg.everywhere.optimizers import steps
from edgewise.pyg.everywhere.optimizers.trial import Trial, agrees, dense_trial, sparse_trial
from edgewise.pyg.guarding import Function
from edgewise.pyg.patching import preceded
from edgewise.pyg.refusal import Unfused, require

# Tensor and Parameter inherit these, unless the program has put its own there.
_METHODS = frozenset(
    {"add", "add_", "addcdiv_", "addcmul_", "div_", "lerp_", "mul_", "pow", "sqrt", "sqrt_"}
    | {"coalesce", "sparse_mask", "sub", "sub_"}
)
_NAMESPACES = vars(Tensor).keys(), vars(torch.nn.Parameter).keys()


def _before(module: str, name: str, step: Function, trial: Trial, key: str) -> None:
    home = import_module(f"torch.optim.{module}")
    stock = vars(home).get(name)
    if not isinstance(stock, FunctionType):
        return
    outcomes = records.of_function(key)

    @cache
    def is_known(code: CodeType) -> bool:
        is_torchs = stock.__globals__ is vars(home) and code.co_filename == home.__file__
        return is_torchs and agrees(stock, step, trial)

    @cache
    def fits(count: int, *names: str) -> bool:
        try:
            signature(stock).bind(*range(count), **dict.fromkeys(names))
            signature(step).bind(*range(count), **dict.fromkeys(names))
        except TypeError:
            return False
        return True

    def attempt(*lists: object, **options: object) -> bool | None:
        if not scope.is_active_everywhere() or torch.is_grad_enabled():
            return None
        params = lists[0] if lists else None
        if not (isinstance(params, list) and params and scope.is_plain_torch(params[0])):
            return None
        try:
            require(fits(len(lists), *options), "its arguments are not the usual ones")
            is_patched = not all(names.isdisjoint(_METHODS) for names in _NAMESPACES)
            require(not is_patched, "a method of `Tensor` has been replaced")
            require(is_known(stock.__code__), "Edgewise does not know this code of its step")
            step(*lists, **options)
        except Unfused as refusal:
            outcomes[refusal.args[0]] += 1
            return None
        outcomes[records.FUSED] += 1
        return True

    setattr(home, name, preceded(stock, attempt))


def hook() -> None:
    adamw = partial(steps.adam, decoupled_weight_decay=True)
    for form in ("_single_tensor", "_multi_tensor"):
        _before("adam", f"{form}_adam", steps.adam, dense_trial, "Adam.step")
        # In newer releases, AdamW calls Adam's functions.
        _before("adamw", f"{form}_adamw", adamw, dense_trial, "Adam.step")
    _before("_functional", "sparse_adam", steps.sparse_adam, sparse_trial, "SparseAdam.step")
