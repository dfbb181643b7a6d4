"""Brute force in float64, one group at a time, sharing no code with the package."""

import math
import subprocess
import sys
import textwrap

import torch

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
BASIC = ["sum", "mean", "min", "max", "mul"]
COMPOSED = ["std", "logsumexp"]
LINEAR_AND_EXTREME = ["sum", "mean", "min", "max"]


def reduce_rows(rows, reduce):
    if len(rows) == 0 or (reduce == "std" and len(rows) == 1):
        return rows.sum(0) * 0 + {"mul": 1, "logsumexp": -math.inf}.get(reduce, 0)
    name = {"min": "amin", "max": "amax", "mul": "prod"}.get(reduce, reduce)
    return getattr(rows, name)(0)


def scatter(src, index, size, reduce, dim=0):
    rows = src.double().movedim(dim, 0)
    groups = [reduce_rows(rows[index == group], reduce) for group in range(size)]
    return (torch.stack(groups) if groups else rows[:0]).movedim(0, dim)


def spmm(edge_index, x, weight, size, reduce):
    messages = x.double()[edge_index[0].long()]
    if weight is not None:
        messages = messages * weight.double().reshape(*weight.shape, *[1] * (x.ndim - weight.ndim))
    return scatter(messages, edge_index[1], size, reduce)


def random_edges(sources, targets, count):
    return torch.stack([torch.randint(sources, (count,)), torch.randint(targets, (count,))])


def hub_edges(sources, targets):
    """Short rows, rows of several blocks, and a hub at each end. The last nodes have none."""
    edges = random_edges(sources - 1, targets - 1, 6000)
    edges[1, :2500], edges[1, 2500:2800] = 3, 5
    edges[0, 2000:4200], edges[0, 4200:4500] = 1, 4
    return edges[:, torch.randperm(6000)]


def gradients(outputs, inputs):
    """The gradients of a fixed, uneven weighting of the outputs."""
    total = sum((out.double().flatten() * torch.arange(out.numel()).cos()).sum() for out in outputs)
    return torch.autograd.grad(total, inputs)


def ptr_of(sorted_index, size):
    return torch.searchsorted(sorted_index, torch.arange(size + 1))


def assert_matches(actual, expected, dtype=None):
    """Allows one rounding to `dtype`, beyond the error of summing in its accumulator."""
    dtype = dtype or actual.dtype
    assert actual.dtype == dtype
    noise = 1e-12 if dtype == torch.float64 else 2e-5
    finite = expected[expected.isfinite()].abs()
    scale = max(1.0, finite.max().item()) if finite.numel() else 1.0
    torch.testing.assert_close(
        actual.double(),
        expected.double(),
        rtol=torch.finfo(dtype).eps / 2 + noise,
        atol=noise * scale,
        equal_nan=True,
    )


def run_python(code, **options):
    """Runs `code` in a new interpreter, so that a hang or crash fails just one test."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, capture_output=True, text=True, timeout=180, **options)
