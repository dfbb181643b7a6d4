"""Dropout, against torch's own with our mask in place of its draws."""

import random

import torch
from draws import Dice
from switching import outcomes_of, switched_on
from torch.nn import functional

from edgewise.pyg import records

CALLS = [
    lambda x, p, on, in_place: functional.dropout(x, p, on, in_place),
    lambda x, p, on, in_place: torch.nn.Dropout(p, in_place).train(on)(x),
    lambda x, p, on, in_place: (torch.dropout_ if in_place else torch.dropout)(x, p, on),
    lambda x, p, on, in_place: (torch.dropout_ if in_place else torch.dropout)(x, p=p, train=on),
]
FORMS = [
    lambda leaf: leaf,
    lambda leaf: leaf.clone(),
    lambda leaf: leaf.clone(),
    lambda leaf: leaf.clone()[1:],
    lambda leaf: leaf.clone()[..., ::2],
    lambda leaf: leaf.transpose(0, -1).clone(),
    lambda leaf: leaf.clone().expand(2, *leaf.shape),
]


def _observed(function, leaf, form):
    x = form(leaf.detach().clone().requires_grad_(leaf.requires_grad))
    version = x._version
    try:
        out = function(x)
    except RuntimeError:
        return None
    return out.shape, out.stride(), out.dtype, out.requires_grad, out is x, x._version > version


def _derivatives(out, leaf):
    (first,) = torch.autograd.grad(out.square().sum(), leaf, create_graph=True)
    return first, *torch.autograd.grad(first.sum(), leaf)


def check(seed):
    dice = Dice(random.Random(seed))
    shape = dice.pick([(0, 3), (5, 7), (9001,), (130, 67), (3, 41, 70), (2, 8, 16, 33)])
    dtype = dice.pick([torch.float32] * 2 + [torch.float64, torch.float16, torch.bfloat16])
    torch.manual_seed(seed)
    leaf = (torch.randn(shape) * (torch.rand(shape) < dice.pick([1, 0.02]))).to(dtype)
    leaf.view(-1)[:8] = dice.pick([1, torch.inf, torch.nan])
    leaf.requires_grad_(dice.chance())
    call, form, in_place = dice.pick(CALLS), dice.pick(FORMS), dice.chance(0.4)
    chance, is_on = dice.pick([0, 1, 1.0, 0.1, 0.3, 0.5, 0.5, 0.6, 0.9]), dice.chance(0.9)

    def dropped(x):
        torch.manual_seed(seed)
        return call(x, chance, is_on, in_place)

    with torch.set_grad_enabled(dice.chance(0.8)):
        stock = _observed(dropped, leaf, form)
        with switched_on(), outcomes_of("torch.dropout") as outcomes:
            assert _observed(dropped, leaf, form) == stock
        if stock is None or not outcomes[records.FUSED]:
            return False
        twin = leaf.detach().clone().requires_grad_(leaf.requires_grad)
        with switched_on():
            ours, is_kept = dropped(form(leaf)), dropped(torch.ones(stock[0])) != 0
        scale = torch.dropout(torch.ones(500, dtype=dtype), chance, True).max()
        expected = form(twin) * (is_kept * scale)
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)
    if expected.requires_grad:
        found = _derivatives(ours, leaf), _derivatives(expected, twin)
        torch.testing.assert_close(*found, equal_nan=True)
    return True
