"""A small program on edges, run as stock and with its gathers deferred."""

from typing import NamedTuple

import torch
from deferral import deferring_every_gather
from torch_geometric import utils

from edgewise.fusion.messages.account import Account


class Graph:
    """Its last node has no edges."""

    def __init__(self, nodes=40, degree=20):
        self.nodes, self.count = nodes, nodes * degree
        self.j, self.i = torch.randint(nodes - 1, (2, self.count))

    def scatter(self, messages, reduce="sum"):
        return utils.scatter(messages, self.i, 0, self.nodes, reduce)

    def softmax(self, scores):
        return utils.softmax(scores, self.i, None, self.nodes)


class Outcome(NamedTuple):
    out: torch.Tensor
    grads: tuple
    account: Account


def floats(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype) / shape[-1] ** 0.5


def _trained(program, tensors):
    leaves = [each.detach().requires_grad_() for each in tensors]
    out = program(*leaves)
    grad = torch.linspace(-1, 9, out.numel(), dtype=torch.float64).cos().view(out.shape)
    return out, torch.autograd.grad(out, leaves, grad.to(out.dtype), allow_unused=True)


def as_written(program, *tensors):
    return Outcome(*_trained(program, tensors), Account())


def deferred(program, *tensors):
    with deferring_every_gather() as accounts:
        found = Outcome(*_trained(program, tensors), Account())
        assert accounts, "nothing was deferred"
        for each in accounts.values():
            found.account.absorb(each)
    return found


def agreeing(program, *tensors):
    """The account, once values and gradients have proved to be stock's."""
    found = deferred(program, *tensors)
    torch.testing.assert_close(found[:2], as_written(program, *tensors)[:2])
    return found.account
