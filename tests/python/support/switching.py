"""Edgewise as `edgewise run` has it, for a while. Outside, the hooks pass every call on."""

from collections import Counter
from contextlib import contextmanager
from functools import cache
from unittest import mock

import torch

import edgewise as ew
from edgewise.pyg import records, scope


@cache
def _set_hooks():
    ew.accelerate(torch.nn.Identity())
    from edgewise.pyg import everywhere

    everywhere.set_hooks()


@contextmanager
def switched_on():
    _set_hooks()
    with mock.patch.object(scope, "is_everywhere", True):
        yield


@contextmanager
def outcomes_of(key):
    """Afterwards it holds what became of the hook's calls: `records.FUSED`, or a reason."""
    before, found = records.of_function(key).copy(), Counter()
    yield found
    found.update(records.of_function(key) - before)
