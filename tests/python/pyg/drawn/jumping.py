"""Jumping knowledge by an LSTM after deferred layers, with drawn changes to its modules."""

import copy
import random
from contextlib import nullcontext

import torch
from deferral import always_deferring
from switching import outcomes_of
from torch_geometric import nn
from trimming import sparse_graph

from edgewise.pyg import records

CHANGES = [
    lambda jk: jk.att.register_forward_hook(lambda _, __, out: 3 * out),
    lambda jk: setattr(jk.att, "bias", None),
    lambda jk: setattr(jk.att, "forward", lambda states: states[..., :1]),
    lambda jk: setattr(jk.lstm, "batch_first", False),
    lambda jk: setattr(jk, "mode", "max"),
    lambda jk: jk.lstm.weight_hh_l0_reverse.requires_grad_(False),
    lambda jk: jk.eval(),
]


def observe(seed, model, x, edges):
    rng, (conv, jk) = random.Random(seed), model
    if rng.random() < 0.4:
        rng.choice(CHANGES)(jk)
    with torch.set_grad_enabled(rng.random() < 0.8):
        hidden = conv(x, edges)
        out = jk(rng.choice([list, tuple])([rng.choice([x, hidden]), hidden.tanh()]))
    out = out[: rng.choice([3, None])]
    if out.requires_grad:
        out.sin().sum().backward()
    return out, out.requires_grad, [each.grad for each in model.parameters()]


def check(seed):
    torch.manual_seed(seed)
    width = 1 + seed % 3
    model = torch.nn.ModuleList([nn.SAGEConv(width, width), nn.JumpingKnowledge("lstm", width, 2)])
    graph, results = sparse_graph(20, width), []
    with outcomes_of("JumpingKnowledge.forward") as outcomes:
        for context in (nullcontext, always_deferring):
            with context():
                results.append(observe(seed, copy.deepcopy(model).double(), *graph))
    torch.testing.assert_close(*results)
    return outcomes[records.FUSED] > 0
