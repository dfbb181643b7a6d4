"""The registry's samples, as functions of floats for the tests."""

import torch

from edgewise.dispatch.op import OPS
from edgewise.dispatch.samples import SAMPLES

CPU = torch.device("cpu")
CASES = [name for name, sample in SAMPLES.items() if sample.shapes]
# An op's own sample is left out if the op only ever runs on the host.
CASES_FOR_DEVICES = [name for name in CASES if name not in OPS or OPS[name].routes != ("host",)]
CASES_SIZED_BY_SHAPES = [name for name in CASES_FOR_DEVICES if not SAMPLES[name].is_sized_by_data]


def function_of(name, device=CPU):
    """It joins the sample's outputs into one."""
    run = SAMPLES[name].on(torch.device(device))

    def joined(*floats):
        first, *others = run(*floats)
        return (
            torch.cat([x.flatten().to(first.dtype) for x in (first, *others)]) if others else first
        )

    return joined


def make(name, dtype=torch.float64):
    """The function, and inputs that are far from 0."""
    shapes = SAMPLES[name].shapes
    inputs = [(torch.rand(shape) + 0.5) * (torch.randint(2, shape) * 2 - 1) for shape in shapes]
    return function_of(name), tuple(x.to(dtype).requires_grad_() for x in inputs)


def value_and_gradients(function, inputs):
    out = function(*inputs)
    grad = torch.linspace(-1, 2, out.numel(), dtype=out.dtype).reshape(out.shape)
    return out, torch.autograd.grad(out, inputs, grad)
