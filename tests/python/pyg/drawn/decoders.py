"""InnerProductDecoder and LightGCN's ranking, on drawn embeddings, pairs and changes."""

import random
from contextlib import nullcontext

import torch
from support.switching import outcomes_of, switched_on
from torch_geometric import EdgeIndex
from torch_geometric.nn.models import InnerProductDecoder, LightGCN

from edgewise.pyg import records


class Squashed(LightGCN):
    def get_embedding(self, *graph):
        return super().get_embedding(*graph).tanh()


def draw_pairs(rng, nodes):
    count = rng.choice([0, 1, 4, 11, 70])
    pairs = torch.randint(rng.choice([0, 0, 0, -nodes]), nodes, (2, count))
    oddity = rng.choice([None] * 8 + ["int32", "strided", "EdgeIndex", "tuple", "three", "beyond"])
    if oddity == "beyond" and count:
        pairs[1, -1] = nodes
    return {
        "int32": pairs.int,
        "strided": lambda: pairs.t().contiguous().t(),
        "EdgeIndex": lambda: EdgeIndex(pairs.abs()),
        "tuple": pairs.unbind,
        "three": lambda: pairs[[0, 1, 0]],
    }.get(oddity, pairs.clone)()


def decoded(rng):
    nodes, features = rng.choice([1, 6, 30]), rng.choice([(1,), (3,), (33,)] * 3 + [(0,), (2, 3)])
    leaf = torch.randn(nodes, *features, dtype=rng.choice([torch.float32, torch.float64]))
    z = leaf.requires_grad_(rng.random() < 0.8).clone()
    if rng.random() < 0.2:
        z = z.transpose(0, 1).contiguous().transpose(0, 1)
    with torch.autocast("cpu", enabled=rng.random() < 0.1):
        out = InnerProductDecoder()(z, draw_pairs(rng, nodes), sigmoid=rng.random() < 0.5)
    z.detach().zero_()
    return out, [leaf]


def ranked(rng):
    nodes, layers = rng.choice([5, 30]), rng.randint(0, 3)
    change = rng.choice([None] * 6 + ["override", "instance", "hook", "alpha", "weights"])
    kind = Squashed if change == "override" else LightGCN
    model = kind(nodes, rng.choice([1, 4, 17]), layers, alpha=torch.rand(layers + 1))
    model.to(rng.choice([torch.float32, torch.float64]))
    edges, weight = torch.randint(nodes, (2, 40)), None
    leaves = [model.embedding.weight]
    if change == "instance":
        model.get_embedding = lambda *_: model.embedding.weight.exp()
    if change == "hook" and layers:
        model.convs[-1].register_forward_hook(lambda _, __, out: out[:1])
    if change == "alpha":
        leaves.append(model.alpha.requires_grad_())
    if change == "weights" and layers:
        weight = (torch.rand(40, dtype=torch.float64) + 0.5).requires_grad_()
        leaves.append(weight)
    pairs = None if rng.random() < 0.15 else draw_pairs(rng, nodes)
    return model(edges, pairs, edge_weight=weight), leaves


def observe(seed, score):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    out, leaves = score(rng)
    found = {type(out).__name__: out, "learns": out.requires_grad}
    if out.requires_grad:
        is_twice = rng.random() < 0.3
        grads = torch.autograd.grad(out, leaves, torch.randn_like(out), create_graph=is_twice)
        found["first"] = grads
        if is_twice:
            found["second"] = torch.autograd.grad(grads[0].sin().sum(), leaves)
    return found


def check(seed):
    score, kind = [(decoded, InnerProductDecoder), (ranked, LightGCN)][seed % 2]
    results = []
    with outcomes_of(f"{kind.__name__}.forward") as outcomes:
        for context in (nullcontext, switched_on):
            with context():
                try:
                    results.append(observe(seed, score))
                except IndexError as error:
                    results.append({repr(error): 0})
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
    return outcomes[records.FUSED] > 0
