"""Running a program in two ways, and comparing all that it observed."""

import warnings
from contextlib import nullcontext
from typing import NamedTuple

import torch
from deferral import always_deferring

from edgewise.fusion.deferred import gathers
from edgewise.fusion.messages.account import Account
from edgewise.pyg import records
from generated import actions
from generated.state import Failure, Program

_OVERWRITTEN = ("modified by an inplace operation", "has been modified inplace")
_FREED = "backward through the graph a second time"
_BEYOND_STOCK = ("derivative for", "3rd+ order", "Creating a new Tensor subclass EdgeIndex")
_BACKWARD = (actions.backward, actions.differentiate)


class Run(NamedTuple):
    log: list
    has_deferred: bool
    has_skipped_rows: bool
    messages: Account


def _ledgers_of(p):
    return [records.rows_of(each) for layer in p.layers for each in layer.modules()]


def _skips_rows(p):
    return any(0 < ledger.computed < ledger.rows for ledger in _ledgers_of(p))


def _messages_of(p):
    total = Account()
    for each in (*gathers.accounts_of_lines.values(), *(one.messages for one in _ledgers_of(p))):
        total.absorb(each)
    return total


def run(seed, is_large, context, plan=actions.plan):
    with context, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        p, has_skipped_rows = Program(seed, is_large), False
        for action in plan(p):
            p.action = getattr(action, "func", action).__name__
            try:
                action(p)
            except Exception as error:
                p.note(Failure(type(error), str(error)))
                if action in _BACKWARD:  # It has left some gradients, and not others.
                    break
            p.note(hash(torch.get_rng_state().numpy().tobytes()))
            has_skipped_rows = has_skipped_rows or _skips_rows(p)
        return Run(p.log, p.has_deferred, has_skipped_rows, _messages_of(p))


def _assert_same(ours, expected, tolerance, is_gradient):
    if isinstance(expected, Failure):
        assert isinstance(ours, Failure), f"no error, in place of {expected}"
        assert ours.kind is expected.kind, f"{ours} in place of {expected}"
    elif isinstance(expected, list):
        assert isinstance(ours, list), f"{ours}"
        assert len(ours) == len(expected)
        for place, pair in enumerate(zip(ours, expected, strict=True)):
            try:
                _assert_same(*pair, tolerance, is_gradient)
            except AssertionError as error:
                raise AssertionError(f"item {place} of {len(ours)}: {error}") from None
    elif isinstance(expected, torch.Tensor):
        assert isinstance(ours, torch.Tensor), f"{ours} in place of a tensor"
        assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
        is_finite = expected.isfinite()
        if is_gradient:  # A row that nothing reads does not spoil ours.
            ours = torch.where(is_finite, ours, expected)
        scale = 1 + float(expected[is_finite].double().abs().max()) if is_finite.any() else 1
        bound = tolerance * scale if expected.is_floating_point() else 0
        if not torch.allclose(ours, expected, 0, bound, equal_nan=True):
            torch.testing.assert_close(ours, expected, rtol=0, atol=bound, equal_nan=True)
    else:
        assert type(ours) is type(expected), f"{ours} in place of {expected}"
        assert ours == expected, f"{ours} in place of {expected}"


def _fails_by(observation, *texts):
    return isinstance(observation.value, Failure) and any(
        t in observation.value.text for t in texts
    )


def _compare(ours, expected, rerun):
    for place, (found, wanted) in enumerate(zip(ours, expected, strict=False)):
        if _fails_by(wanted, _FREED, *_BEYOND_STOCK):
            return
        if _fails_by(wanted, *_OVERWRITTEN) and not isinstance(found.value, Failure):
            # Then ours must be the gradients of the values at the call.
            again = rerun(torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x))
            is_alike = len(again) > place and again[place].action == found.action
            if not is_alike or isinstance(again[place].value, Failure):
                return
            expected, wanted = None, again[place]
        try:
            _assert_same(found.value, *wanted[1:])
        except AssertionError as error:
            story = "\n".join(dict.fromkeys(each.action for each in ours[: place + 1]))
            raise AssertionError(f"{story}\n{error}") from None
        if expected is None:
            return
    assert len(ours) == len(expected)


def against_stock(seed, plan=actions.plan, deferring=always_deferring):
    def stock(context):
        return run(seed, False, context, plan).log

    ours = run(seed, False, deferring(EDGEWISE_DROPOUT="torch"), plan)
    _compare(ours.log, stock(nullcontext()), stock)
    return ours


def against_eager(seed, plan=actions.plan, deferring=always_deferring):
    """Under our own dropout, which needs larger tensors."""

    def eager(context):
        with always_deferring(EDGEWISE_DEFER="0"):
            return run(seed, True, context, plan).log

    ours = run(seed, True, deferring(), plan)
    _compare(ours.log, eager(nullcontext()), eager)
    return ours
