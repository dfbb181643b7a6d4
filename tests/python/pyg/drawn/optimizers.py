"""A few steps of Adam, AdamW or SparseAdam, on drawn parameters and options."""

import random
from contextlib import nullcontext

import torch
from switching import outcomes_of, switched_on

from edgewise.pyg import records

SHAPES = [(1,), (7,), (5, 3), (4, 33), (6, 2, 5), (0, 3), (3, 0)]
ODDITIES = ["half", "transposed", "shared", "tensor_lr", "other_dtype", "subclass", "no_grad"]
EXTREMES = [float("nan"), float("inf"), -float("inf"), 0.0, 1e-30, 1e30]


class Tagged(torch.nn.Parameter):
    pass


def draw_parameters(rng, oddity, is_sparse):
    dtype = torch.bfloat16 if oddity == "half" else rng.choice([torch.float32, torch.float64])
    shapes = rng.choices(SHAPES if is_sparse else [(), *SHAPES], k=rng.randint(1, 3))
    values = [torch.randn(shape, dtype=dtype) for shape in shapes]
    if oddity == "transposed":
        values.append(torch.randn(3, 4, dtype=dtype).t())
    if oddity == "shared":
        whole = torch.randn(8, 2, dtype=dtype)
        values += [whole[:5], whole[4:]]
    if oddity == "other_dtype":
        values += [torch.randn(3, dtype=each) for each in (torch.float32, torch.float64)]
    parameters = [torch.nn.Parameter(value) for value in values]
    return [*parameters, Tagged(torch.randn(4))] if oddity == "subclass" else parameters


def draw_options(rng, oddity, is_sparse):
    options = {
        "lr": torch.tensor(0.05) if oddity == "tensor_lr" else rng.choice([1e-3, 0.1, 1]),
        "betas": rng.choice([(0.9, 0.999), (0.3, 0.5), (0.0, 0.0), (0.5, 0.9)]),
        "eps": rng.choice([1e-8, 0.1]),
        "maximize": rng.random() < 0.3,
    }
    if not is_sparse:
        options["weight_decay"] = rng.choice([0, 5e-4, 0.3])
        options["amsgrad"] = rng.random() < 0.3
        options["foreach"] = oddity != "tensor_lr" and rng.choice([None, False, True])
    return options


def draw_gradient(rng, parameter, is_sparse):
    shape = list(parameter.shape)
    if is_sparse:
        shape[0] = rng.choice([0, 1, 9]) if shape[0] else 0
    grad = torch.randn(shape, dtype=parameter.dtype)
    if grad.numel() and rng.random() < 0.15:
        grad.view(-1)[rng.randrange(grad.numel())] = rng.choice(EXTREMES)
    if not is_sparse:
        return torch.empty_like(parameter).copy_(grad)
    rows = torch.randint(max(len(parameter), 1), (1, len(grad)))
    return torch.sparse_coo_tensor(rows, grad, parameter.shape, check_invariants=True)


def train(seed, kind):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    oddity = rng.choice(ODDITIES) if rng.random() < 0.35 else None
    is_sparse = kind is torch.optim.SparseAdam
    parameters = draw_parameters(rng, oddity, is_sparse)
    optimizer = kind(parameters, **draw_options(rng, oddity, is_sparse))
    for _ in range(3):
        for parameter in parameters:
            is_skipped = oddity == "no_grad" and rng.random() < 0.5
            parameter.grad = None if is_skipped else draw_gradient(rng, parameter, is_sparse)
        optimizer.step()
    return {
        "values": [parameter.detach() for parameter in parameters],
        "grads": [p.grad.to_dense() for p in parameters if p.grad is not None],
        "is_written": [parameter._version > 0 for parameter in parameters],
        "state": optimizer.state_dict()["state"],
        "next_random": torch.rand(()),
    }


def check(seed):
    kind = [torch.optim.Adam, torch.optim.AdamW, torch.optim.SparseAdam][seed % 3]
    results = []
    with outcomes_of("SparseAdam.step" if seed % 3 == 2 else "Adam.step") as outcomes:
        for context in (nullcontext, switched_on):
            with context():
                try:
                    results.append(train(seed, kind))
                except RuntimeError as error:
                    results.append({str(error): 0})
    torch.testing.assert_close(*results, rtol=2e-6, atol=1e-6, equal_nan=True)
    return outcomes[records.FUSED] > 0
