"""Deferral on graphs of any size, whatever the process has done before."""

import gc
import os
from contextlib import contextmanager
from unittest import mock

import torch
from switching import switched_on
from torch_geometric.nn import SAGEConv

from edgewise.fusion.deferred import gathers, regions, switches
from edgewise.fusion.messages.account import Account
from edgewise.pyg import deferring, scope
from edgewise.pyg.everywhere import indexing, products

NODES, WIDTH = 300, 8


@contextmanager
def environment(**variables):
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


@contextmanager
def always_deferring(**variables):
    with (
        switched_on(),
        environment(**variables),
        mock.patch.multiple(deferring, _LEAST_ROWS=0, _repays_copy=lambda *_: True),
        mock.patch.multiple(gathers, _LEAST_ELEMENTS=0, _LEAST_WIDTH=0),
        mock.patch.object(regions, "_LEAST_ELEMENTS_TO_PICK", 0),
        mock.patch.object(switches, "has_compiled", return_value=False),
    ):
        yield


def _linear_of_any_size(input, weight, bias=None):
    """The hook's own limit is fixed when it is placed."""
    out = products._linear(input, weight, bias) if type(input) is torch.Tensor else None
    return torch._C._nn.linear(input, weight, bias) if out is None else out


@contextmanager
def deferring_every_gather(**variables):
    """Outside layers an index still needs 256 entries. It gives the accounts of those lines."""
    with (
        always_deferring(**variables),
        mock.patch.multiple(gathers, _LEAST_SHARE=0, _LEAST_SHARE_IN_A_LAYER=0),
        mock.patch.dict(gathers.accounts_of_lines, clear=True),
        mock.patch.object(Account, "gains_nothing", False),
        mock.patch.multiple(indexing, _LEAST_ELEMENTS=0, _LEAST_FOR_A_GRADIENT=0),
        mock.patch.object(torch.nn.functional, "linear", _linear_of_any_size),
    ):
        yield gathers.accounts_of_lines


def sampled_edges(sources, targets):
    """Only the first third have edges, and the earliest read early nodes."""
    ends = torch.randint(max(targets // 3, 1), (targets * 2 // 3,))
    starts = (3 * ends + torch.randint(6, ends.shape)) % sources
    return torch.stack([starts, ends])


def scattered_edges(sources, targets):
    """Nearly every node has an edge, yet a few rows read few others."""
    ends = torch.cat([torch.randperm(targets)[2:], torch.randint(targets, (targets // 4,))])
    return torch.stack([torch.randint(sources, ends.shape), ends])


def features():
    return torch.randn(NODES, WIDTH, dtype=torch.float64)


@contextmanager
def as_stock():
    """Within `always_deferring`."""
    with mock.patch.object(scope, "is_everywhere", False):
        yield


@contextmanager
def without_collector():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Model(torch.nn.Module):
    def __init__(self, kind=SAGEConv):
        super().__init__()
        self.first, self.second = kind(WIDTH, WIDTH).double(), kind(WIDTH, WIDTH).double()

    def forward(self, x, *graph):
        return self.second(self.first(x, *graph).relu(), *graph)

    def gradients(self, loss):
        return torch.autograd.grad(loss, list(self.parameters()))
