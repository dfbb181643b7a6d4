"""The normalisers of a softmax over all items, estimated from pools of drawn ones."""

from typing import cast

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction, once_differentiable


class _Normalisers(torch.autograd.Function):
    """It finds the gradient while a block's scores are at hand, and keeps none of them."""

    @staticmethod
    def forward(ctx: BackwardCFunction, users: Tensor, counts: Tensor, pools: Tensor) -> Tensor:
        totals, of_users, of_pools = [], [], []
        share = -(-len(users) // len(pools))
        for number in range(len(pools)):  # Splitting a tensor would fail on the lazy device.
            block = slice(number * share, (number + 1) * share)
            rows, weights, pool = users[block], counts[block], pools[number]
            odds = (rows @ pool.T).exp_()
            sums = odds.sum(1)
            totals.append((sums.log() * weights).sum())
            factors = (weights / sums)[:, None]
            of_users.append((odds @ pool).mul_(factors))
            of_pools.append(odds.T @ (rows * factors))
        ctx.save_for_backward(torch.cat(of_users), torch.stack(of_pools))
        return torch.stack(totals).sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: BackwardCFunction, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        of_users, of_pools = cast("tuple[Tensor, Tensor]", ctx.saved_tensors)
        return of_users * grad, None, of_pools * grad


def summed_normalisers(users: Tensor, counts: Tensor, pools: Tensor) -> Tensor:
    """Each user's log-sum-exp over one of the pools [P, items, width], `counts` times over.

    Equal runs of users take the pools in order. No score may be near where exp overflows.
    """
    return _Normalisers.apply(users, counts, pools)
