"""Compares large tensors of two processes, through a few numbers from each."""

import math

import numpy as np

_BUCKETS = 509
# Rounding can put an input on the other side of a ReLU, which only a gradient shows.
_TOLERANCES = {"outputs": 1e-3, "gradients": 1e-2}


def sketch(tensors):
    """Random sums, whose distance from another's estimates that between the tensors."""
    total, random = np.zeros(_BUCKETS), np.random.default_rng(0)
    for tensor in tensors:
        rows = tensor.new_zeros(-(-tensor.numel() // _BUCKETS), _BUCKETS)
        rows.view(-1)[: tensor.numel()] = tensor.detach().flatten()
        signs = rows.new_tensor(random.choice((-1, 1), (len(rows), 1)), device="cpu")
        total += (rows * signs.to(rows.device)).sum(0).cpu().numpy()
    return total.tolist()


def check(stock, ours):
    """Each is a list of steps, and a step has a sketch of its outputs and one of its gradients."""
    for expected_parts, found_parts in zip(stock, ours, strict=True):
        for part, expected, found in zip(_TOLERANCES, expected_parts, found_parts, strict=True):
            error = math.dist(found, expected) / math.hypot(*expected)
            if not error <= _TOLERANCES[part]:
                raise ValueError(f"the {part} are off by {error:.2g}")
