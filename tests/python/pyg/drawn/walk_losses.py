"""The loss of Node2Vec or MetaPath2Vec on drawn walks, and its first two derivatives."""

import random
from contextlib import ExitStack, nullcontext
from unittest import mock

import torch
import torch.nn.functional as F
from switching import outcomes_of, switched_on
from torch_geometric.nn.models import metapath2vec
from walk_models import metapath2vec_of, node2vec_of

from edgewise.pyg import records


class Shifted(torch.nn.Embedding):
    def forward(self, index):
        return super().forward(index) + torch.arange(len(index))[:, None] / 100


def shifted_lookup(index, weight, *_):
    return weight[index] + torch.arange(len(index))[:, None] / 100


def shift(_, inputs, out):
    return out + torch.arange(len(out))[:, None] / 100


def set_epsilon(model, stack):
    model.EPS = 0.01
    stack.enter_context(mock.patch.object(metapath2vec, "EPS", 0.02))


def own_forward(model, _):
    model.embedding.forward = lambda index: shifted_lookup(index, model.embedding.weight)


def patched_class(_, stack):
    def forward(self, index):
        return shifted_lookup(index, self.weight)

    stack.enter_context(mock.patch.object(torch.nn.Embedding, "forward", forward))


MODEL_CHANGES = [
    set_epsilon,
    own_forward,
    patched_class,
    lambda model, _: model.embedding.register_forward_hook(shift),
    lambda model, _: setattr(model.embedding, "__class__", Shifted),
    lambda model, _: setattr(model.embedding, "padding_idx", 1),
    lambda model, _: setattr(model.embedding, "max_norm", 0.5),
    lambda model, _: setattr(model.embedding, "scale_grad_by_freq", True),
    lambda model, _: setattr(model, "embedding_dim", model.embedding_dim * 2),
    lambda model, _: model.requires_grad_(False),
    lambda model, _: model.embedding.weight.data[1].fill_(float("nan")),
    lambda model, _: model.to(torch.bfloat16),
    lambda _, stack: stack.enter_context(mock.patch.object(F, "embedding", shifted_lookup)),
]
WALK_CHANGES = [
    lambda walks: walks.int(),
    lambda walks: walks.t().contiguous().t(),
    lambda walks: walks[:0],
    lambda walks: walks[:, :1],
    lambda walks: walks.repeat(1, 2),
    lambda walks: walks - 1,
    lambda walks: walks + 1,
    lambda walks: walks.float(),
    lambda walks: walks[0],
]


def derivatives(loss, table, is_twice):
    if not loss.requires_grad:
        return {}
    (grad,) = torch.autograd.grad(loss * 3, table, create_graph=is_twice)
    found = {"grad": grad.detach().to_dense(), "is_sparse": grad.is_sparse}
    if grad.is_sparse:
        found["rows"] = grad.detach().coalesce().indices()
    if is_twice:
        (second,) = torch.autograd.grad(grad.to_dense().square().sum(), table)
        found["second"] = second.to_dense()
    return found


def outcome(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    build = metapath2vec_of if seed % 2 else node2vec_of
    model = build(rng.choice([2, 9, 400]), rng.choice([1, 5, 16, 37]), rng.random() < 0.5)
    table = model.to(rng.choice([torch.float32, torch.float64])).embedding.weight
    # Near saturation, the last bit of a score would decide the loss.
    table.data.mul_(table.shape[1] ** -0.5).clamp_(-1.5, 1.5)
    width, windows = rng.randint(2, 6), rng.randint(1, 3)
    model.walk_length = width + rng.choice([windows, windows, 0, 5]) - 2
    walks = [torch.randint(len(table), (windows * rng.randint(1, 5), width)) for _ in range(2)]
    if rng.random() < 0.25:
        which = rng.randrange(2)
        walks[which] = rng.choice(WALK_CHANGES)(walks[which])
    with ExitStack() as stack:
        if rng.random() < 0.35:
            rng.choice(MODEL_CHANGES)(model, stack)
        try:
            loss = model.loss(walks[0], neg_rw=walks[1])
            return {"loss": loss.detach(), **derivatives(loss, table, rng.random() < 0.4)}
        except (IndexError, RuntimeError) as error:
            return {f"{type(error).__name__}: {str(error)[:40]}": 0}


def check(seed):
    results = []
    with outcomes_of("MetaPath2Vec.loss" if seed % 2 else "Node2Vec.loss") as outcomes:
        for context in (nullcontext, switched_on):
            with context():
                results.append(outcome(seed))
    tolerance = 1e-10 if getattr(results[0].get("loss"), "dtype", None) == torch.float64 else 1e-4
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance, equal_nan=True)
    return outcomes[records.FUSED] > 0
