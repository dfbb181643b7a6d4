"""Products with features that are mostly zero, and that are written to between calls."""

import random
from unittest import mock

import torch
from draws import Dice
from switching import outcomes_of, switched_on
from torch.nn import functional
from torch_geometric.nn import GCNConv, SAGEConv

from edgewise.pyg import records


def _through(kind):
    def call(x, weight, bias):
        layer = kind(weight.shape[1], weight.shape[0]).to(x.dtype)
        name = "lin.weight" if kind is GCNConv else "lin_r.weight"
        edge_index = torch.randint(x.shape[-2], (2, 50))
        return torch.func.functional_call(layer, {name: weight}, (x, edge_index))

    return call


CALLS = [
    functional.linear,
    lambda x, weight, bias: functional.linear(input=x, weight=weight, bias=bias),
    lambda x, weight, bias: x @ weight.t(),
    lambda x, weight, bias: torch.matmul(x, weight.t().contiguous()),
    lambda x, weight, bias: x.mm(weight.t()),
    lambda x, weight, bias: torch.mm(x, weight.t().contiguous()),
    lambda x, weight, bias: functional.linear(x, weight.repeat_interleave(2, 1)[:, ::2], bias),
    lambda x, weight, bias: functional.linear(x, weight[:, 1:]),
    _through(GCNConv),
    _through(SAGEConv),
]
WRITES = [
    lambda x: x.numpy().fill(1),
    lambda x: x.numpy()[..., 3].fill(-2),
    lambda x: x.data[..., -1].add_(1),
    lambda x: x.mul_(3),
    lambda x: x.zero_(),
]


def _results(call, operands, grad_scale, seed):
    torch.manual_seed(seed)
    try:
        out = call(*operands)
    except RuntimeError as error:
        return [torch.tensor(list(str(error).encode()))]
    found = [out.detach().clone(), torch.tensor([out.requires_grad, *out.stride()])]
    leaves = [each for each in operands[:2] if each.requires_grad]
    if leaves:
        leaves += [bias for bias in operands[2:] if bias is not None and bias.requires_grad]
        options = {"allow_unused": True, "materialize_grads": True}
        loss = (out.mul_(0.5).square() * grad_scale).sum()
        first = torch.autograd.grad(loss, leaves, create_graph=True, **options)
        found += [*first, *torch.autograd.grad(sum(map(torch.sum, first)), leaves, **options)]
    return found


def check(seed):
    dice = Dice(random.Random(seed))
    torch.manual_seed(seed)
    shape, outputs = dice.pick([(2001, 33), (130, 517), (2, 70, 500)]), dice.pick([1, 4, 7, 33])
    dtype = dice.pick([torch.float64] * 4 + [torch.float32] * 2 + [torch.bfloat16])
    x = (torch.randn(shape) * (torch.rand(shape) < dice.pick([0, 0.01, 0.03, 0.03, 0.5]))).to(dtype)
    weight, bias = torch.randn(outputs, shape[-1], dtype=dtype), torch.randn(outputs, dtype=dtype)
    call, grad_scale = dice.pick(CALLS), torch.ones(outputs, dtype=dtype)
    is_layer = call in CALLS[-2:]
    if is_layer and dtype == torch.bfloat16:  # A fused layer accumulates in float32.
        return False
    if not is_layer and dice.chance(0.3):
        dice.pick([x, weight, bias, grad_scale]).view(-1)[-1] = dice.pick([torch.inf, torch.nan])
    operands = [x, weight, bias if dice.chance() else None]
    for tensor, chance in zip([x, weight, bias], [0.1, 0.8, 0.8], strict=True):
        tensor.requires_grad_(dice.chance(chance))
    casts = not is_layer and dice.chance(0.1)
    tolerance = 1e-9 if dtype == torch.float64 else 1e-4
    small = mock.patch("edgewise.pyg.everywhere.products._LEAST_PRODUCTS", 1)
    with outcomes_of("mostly zero features") as outcomes, torch.autocast("cpu", enabled=casts):
        for write in (None, dice.pick(WRITES)):
            if write and dtype != torch.bfloat16 and not x.requires_grad:
                write(x)
            with switched_on(), small:
                ours = _results(call, operands, grad_scale, seed)
            for mine, stock in zip(ours, _results(call, operands, grad_scale, seed), strict=True):
                scale = max(1, float(stock.detach().double().nan_to_num(0, 0, 0).abs().max()))
                torch.testing.assert_close(
                    mine, stock, rtol=0, atol=tolerance * scale, equal_nan=True
                )
    return outcomes[records.FUSED] > 0
