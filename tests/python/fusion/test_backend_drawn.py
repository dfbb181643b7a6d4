"""Drawn gather, scale and scatter functions, rewritten by the backend, against eager code.

EDGEWISE_BACKEND_DRAWS sets how many are drawn.
"""

import os
import random
from math import inf, nan

import pytest
import torch

from edgewise.fusion.compiled.rewrite import fuse_message_passing

DRAWS, GROUPS = int(os.environ.get("EDGEWISE_BACKEND_DRAWS", "60")), 4
DTYPES = [torch.float32, torch.float32, torch.float64, torch.float16, torch.bfloat16]
GATHERS = [
    "x[s]",
    "x[s - len(x)]",
    "x[s.int(), ...]",
    "x.index_select(0, s)",
    "x.gather(0, s[:, None, None].expand(-1, *x.shape[1:]))",
]
PRODUCTS = ["m = m * {}", "m = {} * m", "m *= {}", "m = torch.mul(m, {})"]
# These are exact, too.
MAPS = ["m = m.abs()", "m = -m", "m.relu_()", "m = m.maximum(m)", "m = m.mT.contiguous().mT"]
# What may come between the last product and the scatter, and after the scatter.
MEANWHILE = ["x.mul_(2)", "s.zero_()", "m[:1] = 1", "extra = m.sum(0)", "x = x[:1]", "t.clamp_(1)"]
AFTERWARDS = ["out.mul_(2)", "out[0] = 0", "out = out.view(-1)", "base.zero_()", "x.zero_()"]


class Program:
    """Every value is a small integer times a power of two, so that the order of a sum is moot."""

    def __init__(self, seed):
        rng = self.random = random.Random(seed)
        self.seed = seed
        torch.manual_seed(seed)
        self.dtype, self.extreme = rng.choice(DTYPES), rng.random() < 0.6
        self.edges, self.features = rng.choice([0, 1, 5, 5, 9, 9, 9]), rng.choice([(2, 3), (1, 2)])
        # The last source and the last target have no edges.
        self.given = {"s": torch.randint(4, (self.edges,)), "t": torch.randint(4, (self.edges,))}
        self.exponent = self.draw_exponent(0)
        self.add("x", (5, *self.features), self.exponent)
        self.given["x"][4] = rng.choice([nan, inf, 1])
        self.lines = ["x, s, t, base = x.clone(), s.clone(), t.clone(), base.clone()", "extra = 0"]
        self.lines.append(f"m = {rng.choice(GATHERS)}")
        for i in range(rng.choice([0, 1, 1, 2, 2, 3])):
            self.multiply(f"f{i}")
            if rng.random() < 0.25:
                self.lines.append(rng.choice(MAPS))
        if rng.random() < 0.4:
            self.lines.append(rng.choice(MEANWHILE))
        self.scatter()

    @property
    def reach(self):
        return {torch.float16: 7, torch.float64: 900}.get(self.dtype, 100)

    def draw_exponent(self, current):
        """One that is in range itself, and keeps the messages in range."""
        choices = [step for step in (-self.reach, self.reach) if abs(current + step) <= self.reach]
        return self.random.choice(choices) if self.extreme else 0

    def add(self, name, shape, exponent, dtype=None):
        values = torch.tensor([-1, 0, 1, 1, 2], dtype=torch.float64)[torch.randint(5, shape)]
        self.given[name] = (values * 2.0**exponent).to(dtype or self.dtype)

    def multiply(self, name):
        rng, (heads, columns), edges = self.random, self.features, self.edges
        exponent = self.draw_exponent(self.exponent)
        self.exponent += exponent
        shapes = [(edges, 1, 1)] * 3 + [(edges, heads, 1), (edges, heads, columns)]
        shape = rng.choice([*shapes, (edges, 1, columns), (columns,), (heads, 1), (), (1,), None])
        if shape is not None:
            is_other = rng.random() < 0.2 and self.dtype != torch.float64
            self.add(name, shape, exponent, rng.choice(DTYPES[1:3]) if is_other else None)
        self.lines.append(rng.choice(PRODUCTS).format(2.0**exponent if shape is None else name))

    def scatter(self):
        rng = self.random
        self.add("base", (*self.features, 5), self.exponent)
        self.given["base"] = self.given["base"].movedim(-1, 0)
        self.lines.append("base = base.to(m.dtype)")
        if rng.random() < 0.2:
            self.lines.append("m, base = m.flatten(1), base.flatten(1)")
        how, include_self = rng.choice(["mean", "mean", "amax", "amin"]), rng.random() < 0.5
        if how != "mean" and not include_self:  # Torch loses gradient to a tie with the base.
            self.lines.append(f"base = base.detach() * 0 + {3 * 2.0**self.exponent}")
        spread = "t.view(-1, *[1] * (m.ndim - 1)).expand_as(m)"
        name, arguments = rng.choice(
            [
                ("index_add", "t, m"),
                ("index_add", rng.choice(["t.int(), m", "t, m, alpha=2"])),
                ("scatter_add", f"{spread}, m"),
                ("scatter_reduce", f"{spread}, m, 'sum', {include_self=}"),
                ("scatter_reduce", f"{spread}, m, {how!r}, {include_self=}"),
                ("index_reduce", f"t, m, {how!r}, {include_self=}"),
            ]
        )
        self.lines.append(f"out = base.{name}{rng.choice(['', '_'])}(0, {arguments})")
        if rng.random() < 0.4:
            self.lines.append(rng.choice(AFTERWARDS))

    def source(self):
        lines = [f"def function({', '.join(self.given)}):", *self.lines, "return out, base, extra"]
        return "\n    ".join(lines)

    def results(self, function):
        given = {
            name: value.clone().requires_grad_(value.is_floating_point())
            for name, value in self.given.items()
        }
        out, *others = function(**given)
        leaves = [value for value in given.values() if value.requires_grad]
        if not out.requires_grad:
            return [out, *others]
        grad = (torch.arange(out.numel()) % 3 - 1.0).to(out).view(out.shape)
        grad *= 2.0 ** (-self.exponent * (self.edges > 5))
        return [out, *others, *torch.autograd.grad(out, leaves, grad, materialize_grads=True)]


def assert_agrees(actual, expected, program):
    """Wherever eager code has neither overflowed nor underflowed."""
    source = f"seed {program.seed}, {program.dtype}\n{program.source()}"
    actual, expected = torch.as_tensor(actual), torch.as_tensor(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), source
    is_known = expected.isfinite()
    actual, expected = actual.double()[is_known], expected.double()[is_known]
    if expected.numel() and (expected.any() or not program.extreme):
        noise = 8 * max(torch.finfo(program.dtype).eps, 1e-7) * expected.abs().max().item()
        torch.testing.assert_close(
            actual, expected, rtol=0, atol=noise, msg=f"{{}}\n{source}".format
        )
    assert not actual.isnan().any(), source


def count_fused(seed):
    program, namespace, counts = Program(seed), {"torch": torch}, []
    exec(program.source(), namespace)
    try:
        expected = program.results(namespace["function"])
    except RuntimeError:  # It overwrites what torch's backward pass reads, for one.
        return 0

    def backend(module, _):
        counts.append(fuse_message_passing(module))
        return module

    torch.compiler.reset()
    compiled = torch.compile(namespace["function"], backend=backend, fullgraph=True)
    for pair in zip(program.results(compiled), expected, strict=True):
        assert_agrees(*pair, program)
    return sum(counts)


@pytest.mark.lengthy
@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("group", range(GROUPS))
def test_a_drawn_function_gives_what_eager_code_gives(group):
    counts = [count_fused(seed) for seed in range(group, DRAWS, GROUPS)]
    assert sum(counts) >= len(counts) / 5 > 0
