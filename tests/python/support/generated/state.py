"""A running program: its live tensors, and all that it has observed.

Its choices depend only on the seed, and on shapes and dtypes. So two runs make the same calls.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from edgewise.fusion.deferred.tensor import is_deferred

TOLERANCES = {torch.float64: 1e-8, torch.float32: 2e-3}


class Observation(NamedTuple):
    action: str
    value: object
    tolerance: float
    is_gradient: bool


class Failure(NamedTuple):
    kind: type
    text: str


class _Functions(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


class _Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **(kwargs or {}))


@contextmanager
def _doubles_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


MODES = {
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "function mode": _Functions,
    "dispatch mode": _Kernels,
    "default device": lambda: torch.device("cpu"),
    "default dtype": _doubles_by_default,
    "saving hooks": lambda: torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda x: x),
    "thread": nullcontext,
}


def facts_of(x):
    return tuple(x.shape), x.dtype, x.requires_grad, x.ndim, x.numel(), x.device, x.layout


class Program:
    def __init__(self, seed, is_large):
        self.random = random.Random(seed)
        torch.default_generator.manual_seed(seed)
        self.is_large = is_large
        self.nodes = self.random.randint(*(1100, 1300) if is_large else (90, 200))
        self.dtype = torch.float32 if self.chance(0.12) else torch.float64
        self.tolerance = TOLERANCES[self.dtype]
        self.usual_mode = self.pick([None] * 10 + ["no_grad", "inference"])
        self.pool, self.losses, self.retained = [], [], []
        self.inputs, self.layers, self.graphs = [], [], {}
        self.log, self.hook_calls, self.action = [], [], ""
        # torch does not notice such a write, so its gradients mix old and new values.
        self.has_unseen_write = False
        self.has_deferred = self.has_checkpointed = False

    def pick(self, choices):
        return self.random.choice(list(choices))

    def chance(self, share=0.5):
        return self.random.random() < share

    def named(self, table):
        name = self.pick(table)
        self.action += f" {name}"
        return table[name]

    def place(self, suits=lambda x: True):
        """In the pool, and mostly a late one."""
        places = [place for place, x in enumerate(self.pool) if suits(x)]
        if not places:
            return None
        place = places[-1] if self.chance(0.55) else self.pick(places)
        self.action += f" #{place}"
        return place

    def tensor(self, suits=lambda x: True):
        place = self.place(suits)
        return None if place is None else self.pool[place]

    def given(self, tensor):
        """The program may write to it later."""
        self.inputs.append(tensor)
        return tensor

    def floats(self, *shape, dtype=None, learns=0.5):
        values = torch.rand(shape, dtype=dtype or self.dtype) + 0.5
        return self.given(values.requires_grad_(self.chance(learns)))

    def leaves(self):
        parameters = [each for layer in self.layers for each in layer.parameters()]
        return [each for each in (*self.inputs, *parameters) if each.requires_grad]

    def in_some_mode(self, work, unusual=0.12, without=()):
        mode = self.pick(MODES) if self.chance(unusual) else self.usual_mode
        if mode is None or mode in without:
            return work()
        self.action += f" [{mode}]"
        if mode == "thread":
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(work).result()
        with MODES[mode]():
            return work()

    def keep(self, result):
        for x in result if isinstance(result, (tuple, list)) else [result]:
            self.has_deferred |= is_deferred(x)
            self.note((facts_of(x), [x is each for each in self.pool]))
            if x.dtype == torch.float32:
                self.tolerance = TOLERANCES[x.dtype]
            if x.dtype != torch.bfloat16 and not any(x is each for each in self.pool):
                self.pool.append(x)

    def note(self, value, is_gradient=False):
        entry = Observation(self.action, _snapshot(value), self.tolerance, is_gradient)
        self.log.append(entry)

    def note_gradients(self, gradients):
        if self.has_unseen_write:
            gradients = [None if each is None else each.shape for each in gradients]
        self.note(list(gradients), is_gradient=True)


def _snapshot(value):
    if isinstance(value, torch.Tensor):
        return value.detach().as_subclass(torch.Tensor).clone()
    return [_snapshot(each) for each in value] if type(value) in (list, tuple) else value
