"""What a program may do next. Each action takes the program."""

import copy
import io
import pickle
import re
from functools import cache, partial

import numpy as np
import torch
from deferral import sampled_edges
from torch.utils import dlpack
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import SAGEConv

from generated import calls
from generated.convolving import WIDTH, convolve, convolve_types, features


def _has_rows(x):
    return (
        x.is_floating_point()
        and x.ndim > 0
        and len(x) > 0
        and 0 < x.numel() < 40 * max(len(x), 200)
    )


def _is_tall(x):
    return _has_rows(x) and len(x) >= 30


def _learns(x):
    return x.requires_grad and x.numel() > 0


def operand(p, name, x):
    rows, floats = len(x), partial(p.floats, dtype=x.dtype)
    few = p.random.randint(2, max(rows // 12, 2))
    if name == "y":
        y = p.tensor(lambda y: y is not x and y.shape == x.shape and y.dtype == x.dtype)
        return floats(*x.shape) * 1 if y is None or p.chance(0.2) else y
    return {
        "x": lambda: x,
        "v": lambda: floats(x.shape[-1]),
        "c": lambda: floats(rows, *[1] * (x.ndim - 1)),
        "s": floats,
        "w": lambda: floats(p.pick([8, 8, 3]), x.shape[-1]) - 1,
        "n": lambda: rows,
        "k": lambda: few,
        "ids": lambda: p.given(torch.randint(p.pick([rows, few]), (few,))),
        "mask": lambda: p.given(torch.rand(rows) < 0.06),
    }[name]()


def call(p, sources, suits=_has_rows, drops=0.0, unusual=0.1, on=lambda x: x):
    place = p.place(_is_tall if suits is _has_rows and p.chance(0.8) else suits)
    if place is None:
        return
    source, x = p.pick(sources), on(p.pool[place])
    p.action += f" `{source}`"
    function, names = calls.compiled(source)
    operands = [operand(p, name, x) for name in names]
    if p.chance(drops):
        p.action += " dropped"
        del p.pool[place]
    if source == "x.data":
        p.has_unseen_write = True
    p.keep(p.in_some_mode(lambda: function(*operands), unusual))


def fuse(p):
    call(p, calls.FUSABLE, drops=0.7)


def map_rows(p):
    call(p, calls.ROW_WISE, drops=0.5)


def write_in_place(p):
    call(p, calls.IN_PLACE)


def select(p):
    call(p, calls.SELECTIONS, _is_tall, drops=0.15, unusual=0.25)


def view(p):
    call(p, calls.VIEWS, drops=0.3)


def read_slice(p):
    call(p, calls.OF_SLICES, _is_tall, on=lambda x: x[:5])


def call_wrongly(p):
    call(p, calls.WRONG, unusual=0)


def drop(p):
    if (place := p.place()) is not None:
        del p.pool[p.pick([place, 0])]


def peek(p):
    """Through a copy, which leaves a slice and its base as they are."""
    if (x := p.tensor(lambda x: x.ndim > 0)) is not None:
        p.note(p.in_some_mode(lambda: x[torch.arange(min(len(x), 4))], 0.3))


def glance(p):
    """At the latest result, in the mode that made it."""
    for x in [x for x in p.pool if _is_tall(x)][-1:]:
        p.note(p.in_some_mode(partial(x.index_select, 0, torch.tensor([2, 0, 7])), 0))


def describe(x):
    strides = [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]
    flags = x.is_leaf, x.grad_fn is None, x.is_inference(), x.retains_grad, x.requires_grad
    return x, strides if x.numel() else None, flags, vars(x).copy(), type(x)


class _Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


class _Marked(torch.Tensor):
    pass


def _reloaded(x):
    torch.save({"x": x}, file := io.BytesIO())
    file.seek(0)
    return torch.load(file, weights_only=True)["x"]


def _assigned(x, name):
    holder = torch.zeros(x.shape, dtype=x.dtype)
    setattr(holder, name, x)
    return getattr(holder, name)


def _as_parameter(x):
    module = torch.nn.Module()
    module.weight = torch.nn.Parameter(x)
    return [*module.parameters(), type(module.weight), module.weight.is_leaf]


def _tagged(x):
    x.tag = 3
    return x.tag


EXPORTS = {
    "describe": describe,
    "print": lambda x: re.sub(r"grad_fn=<.*>|[-+\d.e\s]", "", repr(x)),
    "format": lambda x: f"{x}"[:6] if x.ndim else "",
    "pickle": lambda x: pickle.loads(pickle.dumps(x)),
    "save": _reloaded,
    "copy": copy.copy,
    "deepcopy": lambda x: copy.deepcopy([x]),
    "numpy": lambda x: torch.from_numpy(x.numpy()),
    "detached numpy": lambda x: torch.from_numpy(x.detach().numpy()),
    "asarray": lambda x: torch.tensor(np.asarray(x)),
    "dlpack": lambda x: torch.from_dlpack(x.detach()),
    "capsule": lambda x: dlpack.from_dlpack(dlpack.to_dlpack(x)),
    "tensor": torch.tensor,
    "as_tensor": lambda x: torch.as_tensor(x) is x,
    "iterate": lambda x: next(iter(x), None),
    "data": partial(_assigned, name="data"),
    "grad": partial(_assigned, name="grad"),
    "parameter": _as_parameter,
    "attribute": _tagged,
    "vmap": torch.func.vmap(torch.sin),
    "func.grad": lambda x: torch.func.grad(lambda s: (x * s).sum())(torch.ones((), dtype=x.dtype)),
    "jvp": lambda x: torch.func.jvp(torch.sin, (x,), (torch.ones(x.shape, dtype=x.dtype),)),
    "subclass": lambda x: [type(x.as_subclass(_Marked)), x.as_subclass(_Marked)],
    "with subclass": lambda x: [type(y := x + torch.ones(()).as_subclass(_Marked)), y],
    "subclass with": lambda x: [type(y := torch.ones(()).as_subclass(_Marked) * x), y],
    "foreach": lambda x: torch._foreach_add([x], 1),
    "aten": lambda x: torch.ops.aten.add(x, 1),
    "unbound": lambda x: torch.Tensor.sin(x),
    "facts": lambda x: [
        torch.numel(x),
        torch.is_floating_point(input=x),
        torch.is_complex(x),
        len(x),
    ],
    "like": lambda x: [torch.zeros_like(x), x.new_ones(2), isinstance(x, torch.Tensor)],
}


def export(p, exports=EXPORTS):
    if (x := p.tensor(lambda x: x.is_floating_point())) is not None:
        p.note(p.in_some_mode(partial(p.named(exports), x), 0.25, without=["saving hooks"]))


def _block(x, w):
    return (x * w).tanh()


WRAPPERS = {
    "function": lambda x, w: _Doubling.apply(x),
    "checkpoint": lambda x, w: checkpoint(_block, x, w, use_reentrant=False),
    "closure": lambda x, w: checkpoint(lambda w: _block(x[:4], w), w, use_reentrant=False),
    "reentrant": lambda x, w: checkpoint(_block, x, w, use_reentrant=True),
}


def wrap(p):
    if (x := p.tensor(_has_rows)) is not None:
        p.keep(p.named(WRAPPERS)(x, p.floats(dtype=x.dtype, learns=1)))


CHECKPOINTS = {
    "reentrant": partial(checkpoint, use_reentrant=True),
    "checkpoint": partial(checkpoint, use_reentrant=False),
    "closure": lambda layer, x: checkpoint(lambda: layer(x), use_reentrant=False),
}


def checkpoint_layer(p):
    p.has_checkpointed = True
    convolve(p, p.named(CHECKPOINTS), unusual=0)


def write_input(p):
    x = p.pick([*p.inputs, *(each for layer in p.layers for each in layer.parameters())])
    how = p.named({name: name for name in ("no_grad", "data", "numpy")})
    new = x.detach() * 0.5 + 0.25 if x.is_floating_point() else x.roll(1, -1)
    if x.ndim == 2 and not x.is_floating_point():
        new[1] = x[1]  # Or the edges would only change their order.
    p.has_unseen_write |= how != "no_grad"
    if how == "numpy":
        x.detach().numpy()[...] = new.numpy()
    else:
        with torch.no_grad():
            (x.data if how == "data" else x).copy_(new)


def step(p):
    if leaves := p.leaves():
        for leaf in leaves:
            leaf.grad = torch.full_like(leaf, -0.1)
        optimizer = torch.optim.SGD(leaves, 0.1)
        optimizer.step()
        optimizer.zero_grad()


def change_state(p):
    torch.manual_seed(p.random.getrandbits(30))
    for layer in p.layers:
        layer.train(not layer.training)
    if p.chance(0.2):
        p.pick(p.layers).requires_grad_(False)


def hook(p):
    if (x := p.tensor(_learns)) is None:
        return
    if p.chance(0.4):
        p.action += " retain_grad"
        x.retain_grad()
        p.retained.append(x)
        return
    seen, number, factor = p.hook_calls, len(p.log), p.pick([None, 2])

    def on_gradient(grad):
        seen.append((number, None if grad is None else grad.detach().clone()))
        return None if factor is None or grad is None else grad * factor

    x.register_hook(on_gradient)


def hook_that_reads(p):
    """A tensor may be needed in full only in the middle of a backward pass."""
    if p.losses and (x := p.tensor()) is not None:
        seen, number = p.hook_calls, len(p.log)
        hooked = p.pick([p.losses[-1], *p.leaves()[-1:]])
        hooked.register_hook(lambda _: seen.append((number, x.detach().flip(0))))


def add_loss(p):
    if (x := p.tensor(_learns)) is not None:
        rows = x if not _is_tall(x) or p.chance(0.1) else x[p.pick([slice(6), slice(9, 12)])]
        p.losses.append((rows * torch.randn(rows.shape, dtype=rows.dtype)).sin().sum())


def _loss(p):
    if not p.losses or p.chance():
        add_loss(p)
    return (
        sum(each for each in p.losses if each is p.losses[-1] or p.chance()) if p.losses else None
    )


def _note_hooks(p):
    seen = sorted(p.hook_calls, key=lambda call: call[0])
    p.hook_calls.clear()
    p.note([number for number, _ in seen])
    p.note_gradients([grad for _, grad in seen])


def backward(p):
    if (loss := _loss(p)) is None:
        return
    retains = p.chance(0.8)
    p.action += f" retain_graph={retains}"
    # Under a dispatch mode, a layer that is called again takes another path than it did.
    without = ["autocast", "inference", *["dispatch mode"] * p.has_checkpointed]
    p.in_some_mode(partial(loss.backward, retain_graph=retains), without=without)
    grads = [each.grad for each in (*p.leaves(), *p.retained)]
    p.note_gradients(grads)
    memory = [each.data_ptr() for each in grads if each is not None and each.numel()]
    p.note(len(memory) - len(set(memory)))
    _note_hooks(p)


def differentiate(p):
    """With respect to intermediates too, and perhaps twice."""
    if (loss := _loss(p)) is None:
        return
    inputs = [x for x in p.pool if x.requires_grad and p.chance(0.4)] + p.leaves()[
        : p.pick([0, 99])
    ]
    is_twice, retains = p.chance(0.4), p.chance(0.85)
    p.action += f" twice={is_twice} retain_graph={retains}"
    if not inputs:
        return
    if p.chance(0.1) and not is_twice:
        p.action += " inputs"
        loss.backward(retain_graph=True, inputs=inputs)
        p.note_gradients([each.grad for each in inputs])
        return
    grads = torch.autograd.grad(
        loss, inputs, None, retains or is_twice, is_twice, allow_unused=True
    )
    p.note_gradients(grads)
    _note_hooks(p)
    if is_twice:
        p.losses.append(loss + sum(each.sin().sum() for each in grads if each is not None))
        backward(p)


def finish(p):
    """Each tensor in full, and which of them share memory."""
    for x in p.pool[:: p.pick([1, -1])]:
        p.note(describe(x))
    memory = [x.untyped_storage().data_ptr() if x.numel() else None for x in p.pool]
    p.note([memory.index(each) for each in memory])


BUILDING = [convolve] * 5 + [fuse] * 5 + [map_rows] * 3 + [write_in_place, view]
USING = [
    *[select] * 7,
    *[add_loss, backward, differentiate, hook, map_rows, write_in_place] * 3,
    *[peek, view, export, write_input, fuse, convolve, call_wrongly] * 2,
    *[read_slice, drop, wrap, checkpoint_layer, step, change_state],
]


# Gradients of tensors that are read in part, and exposed later, take the most intricate paths.
LEARNING = [
    *[add_loss, hook, differentiate] * 4,
    *[select, view, fuse, convolve, write_in_place, backward] * 2,
    *[drop, peek, read_slice, map_rows, export, checkpoint_layer, hook_that_reads],
]


def plan(p):
    yield convolve_types if p.chance(0.08) else convolve
    yield from [glance] * p.chance(0.35)
    yield from (p.pick(BUILDING) for _ in range(p.random.randint(0, 4)))
    yield from [p.pick([write_input, step, change_state])] * p.chance(0.3)
    yield p.pick([select, peek, glance, glance, glance])
    later = p.pick([USING, LEARNING])
    yield from (p.pick(later) for _ in range(p.random.randint(1, 9)))
    yield from (backward, finish) if p.chance(0.8) else (finish, backward)


@cache
def _first_layer(dtype):
    with torch.random.fork_rng([]):
        return SAGEConv(WIDTH, WIDTH).to(dtype)


def _start(p):
    p.usual_mode, layer = None, _first_layer(p.dtype)
    layer.zero_grad()
    p.layers.append(layer)
    p.keep(layer(features(p, p.nodes), sampled_edges(p.nodes, p.nodes)))


def _cut(p):
    p.keep(p.pool[0][:40])


def plan_around(action, is_on_slice):
    """The shortest program that tries one action."""
    steps = [_start, _cut, add_loss] if is_on_slice else [_start]

    def on_the_last(p):
        before, p.pool = p.pool[:-1], p.pool[-1:]
        try:
            action(p)
        finally:
            p.pool[:0] = before

    return lambda _: [*steps, on_the_last, peek, backward, finish]


def plan_of_layers(p):
    yield convolve_types if p.chance(0.03) else convolve
    yield from [fuse, convolve] * p.chance(0.3)
    yield from (p.pick([select, peek, write_input]), p.pick(USING), backward)
