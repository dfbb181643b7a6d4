"""Random passes, and their comparison with the composed form."""

import random

import torch

from edgewise.graph.indices import Index
from edgewise.ops.combination.terms import Drops
from edgewise.ops.messages import terms
from edgewise.ops.messages.composed import composed
from edgewise.ops.messages.fused import fused
from edgewise.ops.messages.passes import Output, Pass, Targets

NUMBERS = {
    "plus": (0.5, 0),
    "times": (-2, 0),
    "over": (4, 0),
    "power": (2, 0),
    "clamp": (-1, 1),
    "leaky_relu": (0.25, 0),
    "elu": (0.7, 0),
    "softplus": (2, 3),
}
# Small integers stay exact under these, so they tie and meet kinks in both forms alike.
EXACT = "plus", "times", "over", "clamp", "leaky_relu", "relu", "abs", "detach"
NEED_POSITIVE = "log", "sqrt", "reciprocal"
WIDTHS = 1, 2, 3, 8, 16, 17, 47, 64


class Drawing:
    """`values` is "normal", "integers", or "flawed": integers with a few infinities and NaNs."""

    def __init__(self, seed, dtype=torch.float64, values="normal", num_edges=None):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype, self.values = dtype, values
        self.num_edges = num_edges or self.random.choice([1, 7, 50, 300, 1300])
        self.nodes = self.random.choice([1, 5, 40])
        self.indices = [self.index() for _ in range(3)]
        self.leaves, self.terms = [], []

    def index(self):
        # The first node is a hub, and the last have no edges.
        ids = (torch.rand(self.num_edges, generator=self.generator) ** 4 * self.nodes * 0.9).long()
        return Index(ids.sort()[0] if self.random.random() < 0.2 else ids)

    def floats(self, *shape):
        values = torch.randn(shape, generator=self.generator, dtype=self.dtype)
        return values if self.values == "normal" else values.round()

    def leaf(self, *shape, scale=1):
        layout = self.random.choice(["plain", "plain", "rows apart", "columns apart"])
        room = {"plain": 0, "rows apart": 3, "columns apart": shape[-1]}[layout]
        whole = self.floats(*shape[:-1], shape[-1] + room) * scale
        if self.values == "flawed" and self.random.random() < 0.3:
            flaw = self.random.choice([torch.inf, -torch.inf, torch.nan])
            whole.view(-1)[self.random.randrange(whole.numel())] = flaw
        part = whole[..., ::2] if layout == "columns apart" else whole[..., room:]
        if not self.leaves or self.random.random() < 0.8:
            self.leaves.append(part.requires_grad_())
        return part

    def read(self, width):
        index = self.random.choice([None, *self.indices])
        return terms.read(self.leaf(self.nodes if index else self.num_edges, width), index)

    def operand(self, width=None):
        fitting = [term for term in self.terms[-6:] if width in (None, term.width)]
        if fitting and self.random.random() < 0.8:
            return self.random.choice(fitting)
        return self.read(width or self.random.choice(WIDTHS))

    def positive(self, x):
        return terms.unary("plus", terms.unary("abs", x), 1)

    def unary(self, x):
        name = self.random.choice(list(terms.UNARY) if self.values == "normal" else EXACT)
        if name in ("exp", "power", "sin", "cos"):
            x = terms.unary("tanh", x)
        x = self.positive(x) if name in NEED_POSITIVE else x
        return terms.unary(name, x, *NUMBERS.get(name, ()))

    def binary(self, x):
        names = [name for name in terms.BINARY if name != "div" or self.values == "normal"]
        name = self.random.choice(names)
        is_constant = self.random.random() < 0.25
        other = terms.constant(self.leaf(x.width)) if is_constant else self.operand(x.width)
        if name == "div":
            return terms.binary(name, x, self.positive(other))
        return terms.binary(name, *self.random.sample([x, other], 2))

    def arranged(self, x):
        operands = (x, *(self.operand() for _ in range(self.random.randrange(3))))
        every = range(sum(term.width for term in operands))
        first, times = self.random.choice(every), self.random.choice([2, 8, 11])
        columns = self.random.choice(
            [
                every[:100],
                every[first : first + 20],
                [column for column in every[:8] for _ in range(times)],
                [*every[:9]] * times,
                self.random.choices(every, k=13),
            ]
        )
        return terms.Arranged(operands, len(columns), tuple(columns))

    def folded(self, x):
        width = self.random.choice([n for n in range(1, x.width + 1) if x.width % n == 0])
        inner = self.random.choice([n for n in range(1, width + 1) if width % n == 0])
        names = [name for name in terms.FOLDS if name != "norm" or self.values == "normal"]
        return terms.Folded((x,), width, self.random.choice(names), inner)

    def product(self, x):
        width = self.random.choice(WIDTHS)
        matrix = self.leaf(width, x.width, scale=x.width**-0.5 if self.values == "normal" else 1)
        return terms.product(x, matrix, self.leaf(width) if self.random.random() < 0.6 else None)

    def outer(self, x):
        other = self.operand(self.random.choice([1, 3, 8, 17] if x.width < 20 else [1, 2]))
        return terms.Outer(tuple(self.random.sample([x, other], 2)), x.width * other.width)

    def dropped(self, x):
        rows = self.random.choice([None, torch.arange(self.num_edges) * 3 + 1000])
        drops = Drops(torch.tensor(self.random.randrange(1 << 62)), 0.5, 2.0, rows)
        return terms.Dropped((x,), x.width, drops)

    def call(self, size=None):
        makers = [self.unary, self.binary] * 3 + [self.product] * 2
        makers += self.arranged, self.folded, self.outer, self.dropped
        for _ in range(size or self.random.randint(1, 8)):
            self.terms.append(self.random.choice(makers)(self.operand()))
        has_targets = self.random.random() < 0.75
        reductions = ["each", "sum", "sum", "squares"] + ["min", "max"] * has_targets
        roots = self.terms[-1], *self.random.choices(self.terms, k=self.random.randrange(3))
        outputs = tuple(Output(term, self.random.choice(reductions)) for term in roots)
        targets = Targets(self.indices[0], self.nodes + self.random.randrange(2))
        return Pass(self.num_edges, outputs, targets if has_targets else None)


def outcomes(form, call, leaves, order=1):
    """The outputs, and the gradients up to that order."""
    generator = torch.Generator().manual_seed(0)
    found = last = form(call)
    for remaining in reversed(range(order)):
        last = [each for each in last if each is not None and each.requires_grad]
        if not last:
            break
        grads = [torch.randint(-2, 3, each.shape, generator=generator).to(each) for each in last]
        last = torch.autograd.grad(
            last, leaves, grads, create_graph=remaining > 0, allow_unused=True
        )
        found = [*found, *last]
    return found


def assert_close(ours, theirs, tolerance, least_scale=1):
    """Relative to each tensor's largest finite element."""
    for got, wanted in zip(ours, theirs, strict=True):
        assert (got is None) == (wanted is None)
        if wanted is not None:
            assert got.requires_grad == wanted.requires_grad
            scale = least_scale + float(wanted.detach().nan_to_num(0, 0, 0).abs().max())
            torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance * scale, equal_nan=True)


def assert_agrees(call, leaves, order=1):
    tolerance = 1e-10 if leaves[0].dtype == torch.float64 else 2e-4
    ours, theirs = (outcomes(form, call, leaves, order) for form in (fused, composed))
    count = len(call.outputs)
    assert_close(ours[:count], theirs[:count], tolerance)
    # Whether a gradient is infinite or NaN depends on the order in which its parts are added.
    ours, theirs = (
        [x if x is None else x + x * 0 for x in each[count:]] for each in (ours, theirs)
    )
    assert_close(ours, theirs, tolerance, 1 + call.num_edges / 20)
