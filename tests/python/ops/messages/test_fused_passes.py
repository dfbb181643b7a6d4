import gc
import weakref
from functools import partial

import pytest
import torch
from passes import NUMBERS, Drawing, assert_agrees, assert_close, outcomes

from edgewise import _native
from edgewise.graph.indices import Index
from edgewise.ops.messages import terms
from edgewise.ops.messages.composed import composed
from edgewise.ops.messages.fused import fused
from edgewise.ops.messages.passes import Output, Pass, Targets
from edgewise.ops.messages.terms import binary, constant, product, read, unary

DTYPES = torch.float32, torch.float64


def call_of(drawing, term, *reductions, has_targets=True):
    targets = Targets(drawing.indices[0], drawing.nodes) if has_targets else None
    return Pass(drawing.num_edges, tuple(Output(term, each) for each in reductions), targets)


def each(term, num_edges):
    return Pass(num_edges, (Output(term, "each"),))


@pytest.mark.parametrize("values", ["normal", "integers", "flawed"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_random_passes(isa, dtype, values):
    for seed in range(25):
        drawing = Drawing(seed + 100 * len(isa), dtype, values)
        assert_agrees(drawing.call(), drawing.leaves)


def test_second_derivatives():
    for seed in range(30):
        drawing = Drawing(seed, num_edges=30)
        assert_agrees(drawing.call(), drawing.leaves, order=2)


def test_hundreds_of_terms():
    drawing = Drawing(0, num_edges=40)
    call = drawing.call(300)
    outputs = tuple(Output(unary("tanh", term), "sum") for term in drawing.terms[::7])
    assert_agrees(call._replace(outputs=outputs), drawing.leaves)


def test_results_do_not_depend_on_the_threads():
    before = torch.get_num_threads()
    try:
        for seed in range(6):
            drawing = Drawing(seed, torch.float32, num_edges=12_000)
            call, found = drawing.call(), []
            for threads in 1, 3:
                torch.set_num_threads(threads)
                found.append(outcomes(fused, call, drawing.leaves))
            assert_close(*found, tolerance=0)
    finally:
        torch.set_num_threads(before)


CASES = [(name, *NUMBERS.get(name, ())) for name in terms.UNARY]
CASES += [("power", exponent) for exponent in (0, 1, 3, 0.5, -0.5, -1, -2, 1.75)]
CASES += [("softplus", 1, 20), ("clamp", 0, torch.inf), ("clamp", 1, -1)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_are_accurate(isa, dtype):
    sizes = torch.logspace(-12, 1.9, 400, dtype=dtype)
    x = torch.cat([sizes, -sizes, torch.linspace(-8, 8, 321, dtype=dtype)]).view(-1, 19)
    wide = x.double().requires_grad_()
    step = 5e-7 if dtype == torch.float32 else 3e-15
    for name, *numbers in CASES:
        found = []
        for form, table in (fused, x.clone().requires_grad_()), (composed, wide):
            found.append(outcomes(form, each(unary(name, read(table), *numbers), len(x)), [table]))
        if name == "elu":  # Older releases of torch subtract 1 from the exponential.
            found[1] = [torch.where(wide > 0, wide, numbers[0] * wide.expm1()), *found[1][1:]]
        for order, (got, wanted) in enumerate(zip(*found, strict=True)):
            # Torch's own forms of these subtract from 1.
            cancels = order == 1 or name.startswith("gelu")
            close = partial(torch.testing.assert_close, equal_nan=True, msg=f"{name} {order}")
            close(got, wanted.to(dtype), rtol=step, atol=8 * step if cancels else 1e-37)


@pytest.mark.parametrize("dtype", DTYPES)
def test_functions_of_unusual_numbers(isa, dtype):
    unusual = [0.0, -0.0, 1, -1, 1e-41, -95, 200, -200, 1e9, torch.inf, -torch.inf, torch.nan]
    x = torch.tensor(unusual, dtype=dtype).repeat(16, 1).requires_grad_()
    for name, *numbers in CASES:
        # Torch's kernels disagree among themselves on these at an infinity or a NaN.
        table = x[:, :-3] if name in ("gelu", "gelu_tanh", "elu") else x
        # This has the gradient of torch's `rsqrt`, which differs at -0 and -inf.
        table = x.abs() if numbers == [-0.5] else table
        call = each(unary(name, read(table), *numbers), len(x))
        found = [outcomes(form, call, [table]) for form in (fused, composed)]
        for got, wanted in zip(*found, strict=True):
            torch.testing.assert_close(got, wanted, equal_nan=True, msg=f"{name} {numbers}")


def test_a_product_is_rounded_before_it_is_added():
    x, y = (read(torch.rand(5, 16)) for _ in range(2))
    cancelled = binary("add", binary("mul", x, y), binary("mul", unary("times", x, -1), y))
    assert not fused(each(cancelled, 5))[0].any()


@pytest.mark.parametrize("has_targets", [False, True])
def test_squares_are_centred(has_targets):
    edges = 1_000_000
    x = torch.randn(edges, 2, generator=torch.Generator().manual_seed(0)) + 1000
    term, targets = read(x), Targets(Index(torch.zeros(edges, dtype=torch.int64)), 1)
    outputs = Output(term, "sum"), Output(term, "squares")
    sums, squares = fused(Pass(edges, outputs, targets if has_targets else None))
    x = x.double()
    torch.testing.assert_close(sums[0], x.sum(0).float(), rtol=2e-7, atol=0)
    torch.testing.assert_close(squares[0], (x.var(0) * (edges - 1)).float(), rtol=2e-6, atol=0)


@pytest.mark.parametrize("values", ["normal", "integers", "flawed"])
@pytest.mark.parametrize("reduction", ["min", "max"])
def test_an_extreme_of_a_product(isa, reduction, values):
    for seed in range(6):
        drawing = Drawing(seed, values=values, num_edges=2500 if seed % 3 == 0 else 200)
        hidden = unary(
            "relu", binary("add", drawing.read(17), read(drawing.leaf(drawing.num_edges, 17)))
        )
        last = product(hidden, drawing.leaf(47, 17), drawing.leaf(47) if seed % 2 else None)
        assert_agrees(call_of(drawing, last, reduction), drawing.leaves)


@pytest.mark.parametrize("has_targets", [False, True])
@pytest.mark.parametrize(("height", "width"), [(129, 64), (17, 47), (33, 1), (1, 3)])
def test_sums_of_outer_products(isa, height, width, has_targets):
    drawing = Drawing(5, torch.float32, num_edges=90)
    outer = terms.Outer((drawing.read(height), drawing.read(width)), height * width)
    assert_agrees(call_of(drawing, outer, "sum", has_targets=has_targets), drawing.leaves)


@pytest.mark.parametrize("reductions", [("sum", "squares"), ("squares",), ("max", "each")])
def test_known_values_give_the_same_gradients(reductions):
    drawing = Drawing(3, num_edges=100)
    call = call_of(drawing, drawing.product(drawing.read(8)), *reductions)
    with torch.no_grad():
        known = fused(call)
    again = outcomes(partial(fused, known=known), call, drawing.leaves)
    assert_close(again, outcomes(composed, call, drawing.leaves), 1e-12)
    assert again[0].data_ptr() != known[0].data_ptr()


def test_one_table_in_several_roles_and_unused_outputs():
    z, other = (torch.randn(9, 4, dtype=torch.float64, requires_grad=True) for _ in range(2))
    a, b = (Index(torch.randint(7, (30,))) for _ in range(2))
    pair = binary("mul", binary("add", read(z, a), read(z, a)), read(z, b))
    call = Pass(30, (Output(pair, "sum"), Output(read(other, b), "max")), Targets(a, 7))
    # The gradient of a sum is expanded from one number.
    found = [
        torch.autograd.grad(form(call)[0].sum(), [z, other], allow_unused=True)
        for form in (fused, composed)
    ]
    assert_close(*found, 1e-12)


def test_the_backward_pass_frees_the_tables():
    x = torch.randn(6, 3, requires_grad=True) * 2
    watcher = weakref.ref(x.untyped_storage())
    (out,) = fused(each(unary("exp", read(x)), 6))
    del x
    out.sum().backward()
    gc.collect(0)
    assert watcher() is None


def test_terms_with_no_columns():
    empty = product(read(torch.ones(3, 0)), torch.ones(2, 0), torch.ones(2))
    assert torch.equal(fused(each(empty, 3))[0], torch.ones(3, 2))


X = read(torch.ones(3, 4))
BAD = [
    (binary("add", X, read(torch.ones(3, 5))), ValueError, r"\(add\) has 4 columns, but an op"),
    (binary("add", X, constant(torch.ones(4).double())), TypeError, "a table is float64"),
    (read(torch.ones(3, 4).half()), TypeError, "must be float32 or float64"),
    (read(torch.ones(2, 4)), ValueError, "a table is 1 x 2 x 4, but it must be 1 x 3 x 4"),
    (read(X.table, Index(torch.tensor([0, 3, 1]))), IndexError, "names a row that"),
    (read(X.table, Index(torch.tensor([0, 1]))), ValueError, "an index has 2 entries"),
    (product(X, torch.ones(2, 5)), ValueError, "a matrix is 1 x 2 x 5"),
    (product(X, torch.ones(2, 4), torch.ones(3)), ValueError, "a bias is 1 x 1 x 3"),
    (terms.Arranged((X,), 2, (0, 4)), ValueError, "a column outside"),
    (terms.Folded((X,), 3, "sum"), ValueError, "cannot fold 4 columns into 3"),
    (terms.Outer((X, X), 15), ValueError, "as wide as its operands multiplied"),
    (unary("erf", X), ValueError, "no op named 'erf'"),
]


@pytest.mark.parametrize(("term", "error", "text"), BAD)
def test_bad_terms(term, error, text):
    with pytest.raises(error, match=text):
        fused(each(term, 3))


@pytest.mark.parametrize(
    ("code", "results", "text"),
    [
        ([0, 4, 0, 0], [0, 0], "ends within a term"),
        ([0, 4, 0, 1, -1], [0, 0], "the table 1, which does not exist"),
        ([0, 4, 0, 0, -2], [0, 0], "needs a graph"),
        ([9, 4, 2, 0, 0], [0, 0], "not an earlier term"),
        ([0, 4, 0, 0, -1], [1, 0], "a result names a term"),
        ([0, 4, 0, 0, -1], [0, 3], "min and max need targets"),
    ],
)
def test_bad_programs(code, results, text):
    with pytest.raises(ValueError, match=text):
        _native.evaluate_pass(
            (code, [], results, 3), [X.table], [], [], None, [torch.ones(3, 4)], [None]
        )
