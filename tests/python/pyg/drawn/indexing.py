"""`tensor[index]`, `index_select` and embedding lookups, on drawn layouts, dtypes and indices."""

import random
from contextlib import nullcontext
from unittest import mock

import torch
from support.switching import outcomes_of, switched_on
from torch.nn import functional

from edgewise.pyg import records
from edgewise.pyg.everywhere import indexing

FLOATS = [torch.float32] * 4 + [torch.float64, torch.bfloat16, torch.float16]
OTHERS = [torch.int64, torch.int32, torch.uint8, torch.bool, torch.complex64]
FEATURES = [(), (1,), (2,), (5,), (17,), (33,), (2, 3), (1, 4), (3, 1), (0,), (6, 9)]
SELECTION_SHAPES = [(256,), (600,)] * 4 + [(2, 130), (3,)]
INDEX_SHAPES = [(256,), (600,), (2, 130), (1, 256), (256, 1), (4, 8, 9)] * 3 + [(3,), (0,)]


class Tagged(torch.Tensor):
    pass


def laid_out(rng, values):
    """The same shape, in drawn strides."""
    layout = rng.choice(["plain"] * 5 + ["gaps", "stepped", "reversed", "one_row", "one_column"])
    if layout == "gaps":
        return torch.cat([values, values], -1)[..., values.shape[-1] :]
    if layout == "stepped":
        return values.repeat_interleave(2, 0)[::2]
    if layout == "reversed":
        order = list(reversed(range(values.ndim)))
        return values.permute(order).contiguous().permute(order)
    if layout == "one_row":
        return values[:1].expand_as(values)
    return values[..., :1].expand_as(values) if layout == "one_column" else values


def small_integers(shape, dtype):
    """Their sums are exact in any order."""
    return torch.randint(-1, 2, shape).to(dtype)


def draw_index(rng, rows, shapes, least):
    index = torch.randint(least, rows, rng.choice(shapes))
    if index.numel() and rng.random() < 0.1:
        index.view(-1)[-1] = rng.choice([rows, -rows - 1, -1])
    return laid_out(
        rng, index.to(rng.choice([torch.int64] * 12 + [torch.int32] * 3 + [torch.float32]))
    )


def subscript(rng, source):
    rows = len(source)
    if rows > 256:
        mask = torch.rand(rows + (rng.random() < 0.1)) < rng.choice([0, 0.1, 0.6])
        index = laid_out(rng, mask)
    else:
        index = draw_index(rng, rows, INDEX_SHAPES, rng.choice([0, -rows]))
    return source[rng.choice([index] * 6 + [(index, slice(None))] * 3 + [(index, slice(1, None))])]


def selection(rng, source):
    dim = rng.choice([0, -source.ndim, max(source.ndim - 2, 0)] * 3 + [-1, 5])
    index = draw_index(rng, source.size(dim % source.ndim) or 1, SELECTION_SHAPES, 0)
    return rng.choice(
        [
            lambda: source.index_select(dim, index),
            lambda: source.index_select(dim, index=index),
            lambda: torch.index_select(source, dim, index),
            lambda: torch.index_select(index=index, dim=dim, input=source),
        ]
        * 4
        + [
            lambda: source.index_select(dim, index, dim=dim),
            lambda: source.index_select(index),
            lambda: torch.index_select(source, dim, index, out=source.new_empty(0)),
        ]
    )()


def lookup(rng, source):
    index = draw_index(rng, len(source), INDEX_SHAPES, 0)
    options = {
        "padding_idx": rng.choice([None, None, 0, -1, 3]),
        "scale_grad_by_freq": rng.random() < 0.1,
        "sparse": rng.random() < 0.1,
    }
    if rng.random() < 0.2:
        return torch.embedding(source, indices=index, padding_idx=rng.choice([-1, -2, 1, 999]))
    return functional.embedding(index, source, **options)


def described(tensor):
    if tensor.is_sparse:
        return {"indices": tensor._indices(), "values": tensor._values()}
    strides = [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    return {
        type(tensor).__name__: tensor.detach().clone(),
        "strides": strides if tensor.numel() else [],
        "learns": tensor.requires_grad,
    }


def observe(seed, read):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    rows = rng.choice([1, 9, 40, 300 if read is subscript else 200])
    features = rng.choice([(2,), (5,), (33,)] * 3 + FEATURES if read is lookup else FEATURES)
    dtype = rng.choice(FLOATS * (1 if read is subscript else 3) + OTHERS)
    leaf = laid_out(rng, small_integers((rows, *features), dtype))
    leaf.requires_grad_(dtype in FLOATS and rng.random() < 0.85)
    source = leaf.as_subclass(Tagged) if rng.random() < 0.05 else leaf
    with torch.autocast("cpu", enabled=rng.random() < 0.1):
        out = read(rng, source)
    found = {"out": described(out), "is_view": int(out._is_view()), "version": out._version}
    if out.requires_grad:
        out.neg_()
        grad = laid_out(rng, small_integers(out.shape, dtype)).requires_grad_(rng.random() < 0.3)
        (first,) = torch.autograd.grad(out, leaf, grad, create_graph=grad.requires_grad)
        # torch adds in the gradient's own precision, where counting may end at 256.
        is_rounded = dtype is torch.bfloat16 and not first.is_sparse
        found["first"] = described(
            first.detach().clamp(-200, 200) if is_rounded else first.detach()
        )
        if first.requires_grad and not first.is_sparse:
            found["second"] = torch.autograd.grad(first, grad, small_integers(leaf.shape, dtype))
    return found


def check(seed):
    read, key = [
        (subscript, "Tensor.__getitem__"),
        (selection, "torch.index_select"),
        (lookup, "torch.embedding"),
    ][seed % 3]
    results = []
    least = mock.patch.multiple(
        indexing, _LEAST_ELEMENTS=1, _LEAST_FOR_A_GRADIENT=1, _LEAST_MASK_ENTRIES=1
    )
    with outcomes_of(key) as outcomes, least:
        for context in (nullcontext, switched_on):
            with context():
                try:
                    results.append(observe(seed, read))
                except (AssertionError, IndexError, RuntimeError, TypeError) as error:
                    results.append({repr(error): 0})
    torch.testing.assert_close(*results, rtol=0, atol=0)
    return outcomes[records.FUSED] > 0
