"""What the drawn steps do not reach: torch's machinery around a step, patches and bad state."""

import copy
from importlib import import_module
from unittest import mock

import pytest
import torch
from switching import outcomes_of, switched_on
from torch.optim import Adam, AdamW, SparseAdam

from edgewise.pyg import records
from edgewise.pyg.everywhere.optimizers import hooks, steps, trial
from edgewise.pyg.patching import stock_of

ADAM = import_module("torch.optim.adam")
each_kind = pytest.mark.parametrize("kind", [Adam, AdamW, SparseAdam])


def outcomes_of_step(kind):
    return outcomes_of("SparseAdam.step" if kind is SparseAdam else "Adam.step")


def loss_of(table):
    return table(torch.tensor([3, 0, 3])).sin().sum()


def with_gradient(kind, **options):
    torch.manual_seed(0)
    table = torch.nn.Embedding(5, 3, sparse=kind is SparseAdam, dtype=torch.float64)
    loss_of(table).backward()
    return table, kind(list(table.parameters()), **options)


@each_kind
def test_closures_hooks_schedulers_and_checkpoints(kind):
    def train():
        (table, optimizer), seen = with_gradient(kind, lr=0.1), []
        optimizer.register_step_post_hook(lambda *_: seen.append(table.weight.detach().clone()))
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

        def closure():
            optimizer.zero_grad()
            (loss := loss_of(table)).backward()
            return loss

        for _ in range(3):
            seen.append(optimizer.step(closure))
            scheduler.step()
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return seen, optimizer.state_dict()["state"], table.weight._version

    expected = train()
    with switched_on(), outcomes_of_step(kind) as outcomes:
        torch.testing.assert_close(train(), expected, rtol=1e-14, atol=1e-15)
    assert outcomes == {records.FUSED: 3}


@each_kind
def test_a_step_invalidates_what_autograd_saved(kind):
    table, optimizer = with_gradient(kind)
    stale = table.weight.square().sum()
    with switched_on():
        optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


@each_kind
@pytest.mark.parametrize("spoil", [lambda mean: mean.t().contiguous(), lambda mean: mean[:2]])
def test_torch_refuses_state_of_another_shape(kind, spoil):
    table, optimizer = with_gradient(kind)
    optimizer.step()
    state = optimizer.state[table.weight]
    state["exp_avg"] = spoil(state["exp_avg"])
    with switched_on(), pytest.raises(RuntimeError, match="size"):
        optimizer.step()


def test_torch_refuses_state_from_inference_mode():
    _, optimizer = with_gradient(Adam)
    with switched_on():
        with torch.inference_mode():
            optimizer.step()
        with pytest.raises(RuntimeError, match="inference"):
            optimizer.step()


@pytest.mark.parametrize("alias", [lambda weight: weight.data, torch._neg_view])
def test_a_gradient_that_is_no_array_of_its_own(alias):
    def train():
        table, optimizer = with_gradient(AdamW, lr=0.1)
        table.weight.grad = alias(table.weight.detach())
        optimizer.step()
        return table.weight

    expected = train()
    with switched_on(), outcomes_of_step(Adam) as outcomes:
        assert torch.equal(train(), expected)
    assert records.FUSED not in outcomes


def test_a_patched_method_of_tensors_takes_effect():
    table, optimizer = with_gradient(Adam)
    before = table.weight.detach().clone()
    with switched_on(), mock.patch.object(torch.Tensor, "addcdiv_"):
        optimizer.step()
    assert torch.equal(table.weight, before)


def test_a_function_that_was_patched_before_the_hooks_is_called():
    stock, calls = stock_of(ADAM._single_tensor_adam), []

    def counted(*lists, **options):
        calls.append(len(lists[0]))
        stock(*lists, **options)

    with switched_on(), mock.patch.object(ADAM, "_single_tensor_adam", counted):
        hooks._before("adam", "_single_tensor_adam", steps.adam, trial.dense_trial, "Adam.step")
        with_gradient(Adam)[1].step()
    assert calls == [1]


def test_the_trial_tells_other_arithmetic_and_draws_nothing():
    stock, state = stock_of(ADAM._single_tensor_adam), torch.get_rng_state()

    def without_peaks(*lists, **options):
        steps.adam(*lists, **options | {"amsgrad": False})

    assert trial.agrees(stock, steps.adam, trial.dense_trial)
    assert not trial.agrees(stock, without_peaks, trial.dense_trial)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.lengthy
def test_a_compiled_step_is_torchs():
    (expected, eager), (table, optimizer) = with_gradient(Adam), with_gradient(Adam)
    eager.step()
    with switched_on(), outcomes_of_step(Adam) as outcomes:
        torch.compile(lambda: optimizer.step(), backend="eager")()
    assert not outcomes
    torch.testing.assert_close(table.weight, expected.weight)
