"""Products of torch's sparse matrices, by PyG's `spmm` and by torch's own functions."""

import random
import warnings
from contextlib import nullcontext
from operator import matmul
from unittest import mock

import torch
from draws import TORCH_MATRICES, Dice, as_matrix, sorted_for
from switching import outcomes_of, switched_on
from torch_geometric import utils

from edgewise.pyg import records

PRODUCTS = {
    "utils.spmm": lambda matrix, x, reduce: utils.spmm(matrix, x, reduce),
    "sparse.mm, reducing": lambda matrix, x, reduce: torch.sparse.mm(matrix, x, reduce=reduce),
    "sparse.mm": lambda matrix, x, _: torch.sparse.mm(matrix, x),
    "spmm": lambda matrix, x, _: torch.spmm(matrix, x),
    "mm": lambda matrix, x, _: matrix.mm(x),
    "@": lambda matrix, x, _: matmul(matrix, x),
}


def _results(multiply, form, edges, counts, values, x, learner):
    values, x = values.clone().requires_grad_(learner == "values"), x.clone().requires_grad_(True)
    matrix = as_matrix(form, edges, counts, values)
    leaves = {"values": [values], "matrix": [matrix], None: []}[learner]
    if learner == "matrix":
        matrix.requires_grad_()
    out = multiply(matrix, x)
    grad = torch.linspace(-1, 2, out.numel()).view(out.shape).to(out.dtype)
    grads = torch.autograd.grad(out, [x, *leaves], grad)
    return out, [grad.coalesce() if grad.is_sparse else grad for grad in grads]


def check(seed):
    dice = Dice(random.Random(seed))
    torch.manual_seed(seed)
    form, name = dice.pick(TORCH_MATRICES), dice.pick([*PRODUCTS, "utils.spmm", "utils.spmm"])
    form = dice.pick(["csr", "csr", "csr of int32", form]) if "reducing" in name else form
    reduce, dtype = dice.pick(["sum", "mean", "min", "max"]), dice.pick([torch.float, torch.double])
    counts, learner = (256, dice.pick([256, 260])), dice.pick([None, "values", "matrix"])
    edges = sorted_for(form, torch.randint(dice.pick([4, 30]), (2, dice.pick([0, 3, 60]))))
    # Small integers, so that there are ties.
    values = torch.randint(-2, 3, edges.shape[1:]).to(dtype)
    x = torch.randint(-2, 3, (counts[0], dice.pick([1, 5, 33]))).to(dtype)
    x = x.T.contiguous().T if dice.chance(0.2) else x
    x = dice.pick([x[1:], x.half()]) if dice.chance(0.05) else x

    def outcome(context):
        with context, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            multiply = lambda matrix, x: PRODUCTS[name](matrix, x, reduce)  # noqa: E731
            try:
                return _results(multiply, form, edges, counts, values, x, learner)
            except RuntimeError:
                return None

    with switched_on():
        from edgewise.pyg.everywhere import sparse_products
    stock = outcome(nullcontext())
    key = name if name == "utils.spmm" else "sparse products"
    with outcomes_of(key) as outcomes, mock.patch.object(sparse_products, "_LEAST_WORK", 0):
        ours = outcome(switched_on())
    if stock is None:  # torch has no gradient for CSC, where we have one.
        assert ours is None or (form == "csc" and learner), (form, name, reduce, learner)
        return False
    torch.testing.assert_close(
        ours, stock, msg=lambda text: f"{form, name, reduce, learner} {text}"
    )
    return outcomes[records.FUSED] > 0
