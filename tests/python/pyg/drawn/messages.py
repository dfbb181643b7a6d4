"""Any layer that PyG ships, with no rule and its messages deferred, against stock PyG."""

import copy
import warnings
from contextlib import ExitStack
from functools import cache, partial
from unittest import mock

import torch
from deferral import as_stock, deferring_every_gather
from differential import true_extremes
from shipped_layers import CASES, Draw, shipped
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import edgewise as ew
from edgewise.pyg import hooks, records

_USES = [*["once", "twice", "some rows"] * 2, "in place", "no_grad", "inference", "checkpoint"]
_TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-3}


def _weights_for(x):
    return torch.linspace(-1, 9, x.numel(), dtype=x.dtype).cos().view(x.shape)


def _derivatives(outputs, leaves, is_twice):
    loss = sum((out.sin() * _weights_for(out)).sum() for out in outputs if out.requires_grad)
    if isinstance(loss, int):
        return {}
    first = torch.autograd.grad(loss, leaves, create_graph=is_twice, allow_unused=True)
    found = {f"gradient {place}": each for place, each in enumerate(first)}
    learned = [each for each in first if each is not None and each.requires_grad]
    if is_twice and learned:
        total = sum((each * _weights_for(each)).sum() for each in learned)
        second = torch.autograd.grad(total, leaves, materialize_grads=True)
        found |= {f"second derivative {place}": each for place, each in enumerate(second)}
    return found


def _observed(layer, args, kwargs, use):
    torch.manual_seed(0)
    mode = {"no_grad": torch.no_grad, "inference": torch.inference_mode}.get(use, torch.enable_grad)
    call = partial(checkpoint, layer, use_reentrant=False) if use == "checkpoint" else layer
    with mode():
        outputs = [each for each in tree_leaves(call(*args, **kwargs)) if torch.is_tensor(each)]
        if use == "some rows":
            outputs = [out[:3] if out.is_floating_point() else out for out in outputs]
        elif use == "in place":
            outputs[0].mul_(0.5)
    found = {f"output {place}": out for place, out in enumerate(outputs)}
    found["requires_grad"] = torch.tensor([out.requires_grad for out in outputs])
    given = (*tree_leaves(args), *layer.parameters())
    leaves = [each for each in given if torch.is_tensor(each) and each.requires_grad]
    # In single precision, rounding may put a value on the other side of a kink.
    if outputs[0].dtype == torch.float64:
        found |= _derivatives(outputs, leaves, use == "twice")
    return found | dict(layer.named_buffers()) | {"generator": torch.get_rng_state()}


def _assert_same(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        ours = found[name]
        assert (ours is None) == (wanted is None), f"{name}: only one is None"
        if wanted is not None:
            ours, wanted, is_finite = ours.detach(), wanted.detach(), wanted.isfinite()
            if not name.startswith("output"):  # A row that nothing reads does not spoil ours.
                ours = torch.where(is_finite, ours, wanted)
            largest = float(wanted.double().nan_to_num(0, 0, 0).abs().max()) if ours.numel() else 0
            bound = tolerance * (1 + largest) * wanted.is_floating_point()
            assert (ours.shape, ours.dtype) == (wanted.shape, wanted.dtype), name
            is_close = torch.allclose(ours, wanted, 0, bound, equal_nan=True)
            assert is_close, f"{name}: off by {(ours - wanted).abs().max()} of {largest}"


@torch.no_grad()
def _shaken(layer):
    for parameter in layer.parameters():
        noise = torch.randn_like(parameter)
        parameter.copy_(parameter.nan_to_num().clamp(-2, 2) + 0.1 * noise)  # Some start empty.
    return layer


def compared(case, seed):
    """It raises at a difference. It gives the layer's account, or None if PyG itself fails."""
    d = Draw(seed)
    call, *args = case(d)
    stock, kwargs = getattr(call, "func", call), getattr(call, "keywords", {})
    ours = copy.deepcopy(_shaken(stock).to(d.dtype).train(d.chance(0.75)))
    use = d.choice(_USES)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with mock.patch.object(torch.Tensor, "scatter_reduce_", true_extremes):
                expected = _observed(stock, args, kwargs, use)
        except (AssertionError, IndexError, RuntimeError, ValueError):
            return None
        with ExitStack() as stack:
            stack.enter_context(deferring_every_gather(EDGEWISE_DROPOUT="torch"))
            stack.enter_context(mock.patch.object(hooks, "objection_to_layer", return_value="no"))
            if d.chance(0.3):
                stack.enter_context(as_stock())
                ew.accelerate(ours)
            found = _observed(ours, args, kwargs, use)
            try:
                _assert_same(found, expected, _TOLERANCES[d.dtype])
            except AssertionError as error:
                raise AssertionError(f"{stock} with {stock.aggr}, {use}: {error}") from None
    return records.rows_of(ours).messages


@cache
def _names():
    return sorted(CASES.keys() & shipped())


def check(seed):
    account = compared(CASES[_names()[seed % len(_names())]], seed)
    return account is not None and bool(account.fused)
