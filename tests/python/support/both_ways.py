"""Drawing small inputs for PyG's utilities, and making one call with and without the hooks."""

import random
from contextlib import nullcontext
from unittest import mock

import torch
from switching import outcomes_of, switched_on
from torch.utils._pytree import tree_leaves
from torch_geometric import EdgeIndex

from edgewise.pyg import records


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        torch.manual_seed(seed)

    def chance(self, share):
        return self.random() < share

    def one_of(self, *choices):
        return self.choice(choices)

    def edges(self, sources, targets=None, *, odd=True):
        """With loops and repeats. `odd` ones may be strided, typed, or out of range."""
        count = self.one_of(0, 1, 7, 30, 30, 2500) if sources and targets != 0 else 0
        sizes = sources, sources if targets is None else targets
        edges = torch.stack([torch.randint(max(size, 1), (count,)) for size in sizes])
        edges = edges.int() if self.chance(0.2) else edges
        if odd and count and self.chance(0.06):
            edges[self.randrange(2), -1] = self.one_of(-1, max(sizes) + 2)
        elif odd and self.chance(0.06):
            return EdgeIndex(edges, sparse_size=sizes)
        return edges.repeat(1, 2)[:, :count] if odd and self.chance(0.1) else edges

    def rows(self, count):
        shape = count, *self.one_of((), (), (3,), (2, 2), (0,))
        dtype = self.one_of(torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.bool)
        values = torch.randint(-3, 4, shape).to(dtype)
        return values.requires_grad_(values.is_floating_point() and self.chance(0.7))

    def attributes(self, edges):
        return self.rows(edges.shape[1] + self.chance(0.04)) if self.chance(0.7) else None

    def patch(self, home, name, replacement):
        """Now and then, a user has replaced something that PyG's function calls."""
        return mock.patch.object(home, name, replacement) if self.chance(0.08) else nullcontext()


def _derivatives(outputs, learned):
    """The first and the second, of a loss whose terms are exact on small integers."""
    floats = [out for out in outputs if isinstance(out, torch.Tensor) and out.requires_grad]
    if not floats:
        return []
    factors = [(torch.arange(out.numel()) % 3).view(out.shape).to(out.dtype) for out in floats]
    loss = sum((out * out * factor).sum() for out, factor in zip(floats, factors, strict=True))
    first = torch.autograd.grad(loss, learned, retain_graph=True, materialize_grads=True)
    again = torch.autograd.grad(loss, learned, create_graph=True, materialize_grads=True)
    total = sum(grad.sum() for grad in again)
    if not total.requires_grad:
        return [*first, *map(torch.zeros_like, first)]
    return [*first, *torch.autograd.grad(total, learned, materialize_grads=True)]


def _outcome(call, learned):
    try:
        outputs = tree_leaves(call())
    except Exception as error:
        return type(error)
    return [*outputs, *map(torch.detach, _derivatives(outputs, learned))]


def agree(key, call, *inputs, pyg_may_fail=False, **tolerance):
    """Raises at a difference, and says whether the hook served. `inputs` may have gradients."""
    learned = [each for each in inputs if each is not None and each.requires_grad]
    expected = _outcome(call, learned)
    with switched_on(), outcomes_of(key) as outcomes:
        found = _outcome(call, learned)
    if isinstance(expected, type) or isinstance(found, type):
        is_excused = pyg_may_fail and not isinstance(found, type)
        assert is_excused or found == expected, f"{key}: {found}, but PyG has {expected}"
        return False
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs), f"{key}: {type(ours)}, but PyG has {type(theirs)}"
        if isinstance(theirs, torch.Tensor):
            assert ours.requires_grad == theirs.requires_grad, key
            torch.testing.assert_close(ours.data, theirs.data, equal_nan=True, **tolerance)
        else:
            assert ours == theirs, key
    return outcomes[records.FUSED] > 0
