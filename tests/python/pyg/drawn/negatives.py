"""Draws of the three kinds of negative sampling. PyG is the judge only where it is right."""

import random
from collections import Counter
from contextlib import ExitStack
from itertools import product
from unittest import mock

import numpy as np
import torch
from switching import outcomes_of, switched_on
from torch_geometric import EdgeIndex
from torch_geometric.utils import _negative_sampling as home

from edgewise.pyg.records import FUSED


def pairs_in(edges):
    return list(zip(*edges.tolist(), strict=True))


def as_given(draw, pairs, dtypes=(torch.int64, torch.int64, torch.int32)):
    edges = torch.tensor(pairs, dtype=draw.choice(dtypes)).view(-1, 2).t()
    return draw.choice([edges, edges.contiguous()])


def some_pairs(draw, sources, targets):
    every = list(product(sources, targets))
    share = draw.choice([0, 0.05, 0.2, 0.2, 0.6, 1])
    pairs = draw.sample(every, int(share * len(every)))
    return pairs + pairs[: draw.choice([0, 0, 3])]


def ending(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error


def both(name, *args, **kwargs):
    """PyG's result or error, ours, and whether the hook served. Each starts from one seed."""
    random.seed(0)
    theirs = ending(getattr(home, name), *args, **kwargs)
    random.seed(0)
    with switched_on(), outcomes_of(f"utils._negative_sampling.{name}") as outcomes:
        ours = ending(getattr(home, name), *args, **kwargs)
    if not outcomes[FUSED]:
        assert type(ours) is type(theirs), (ours, theirs)
    return theirs, ours, bool(outcomes[FUSED])


def draw_options(draw):
    return {
        "num_neg_samples": draw.choice([None, None, 0, 1, 5, np.int64(8), 999, 0.5, 2.0, -4]),
        "method": draw.choice(["sparse"] * 5 + ["dense"] * 4 + ["other"]),
        "force_undirected": draw.random() < 0.3,
    }


def assert_negatives(drawn, pairs, sources, targets, is_bipartite, options):
    count, is_mirrored = (
        options["num_neg_samples"],
        options["force_undirected"] and not is_bipartite,
    )
    count = len(pairs) if count is None else count
    count = int(count * len(pairs)) if isinstance(count, float) else count
    absent = {(i, j) for i, j in product(sources, targets) if is_bipartite or i != j} - set(pairs)
    if is_mirrored:
        absent, count = absent - {(j, i) for i, j in pairs}, count // 2 * 2
        half = drawn[: len(drawn) // 2]
        assert drawn == [(min(p), max(p)) for p in half] + [(max(p), min(p)) for p in half]
    assert len(drawn) == len(set(drawn)) == min(count, len(absent))
    assert set(drawn) <= absent


def check_plain(draw):
    is_bipartite, options = draw.random() < 0.3, draw_options(draw)
    sources = range(draw.randint(0, 14))
    targets = range(draw.randint(0, 14)) if is_bipartite else sources
    pairs = some_pairs(draw, sources, targets)
    edges, size = as_given(draw, pairs), len(sources)
    if is_bipartite:
        size = draw.choice([tuple, list, torch.Size])([len(sources), len(targets)])
    elif draw.random() < 0.3:
        size, sources = None, range(max(map(max, pairs), default=-1) + 1)
        targets = sources
    given = EdgeIndex(edges.contiguous()) if pairs and draw.random() < 0.1 else edges
    with ExitStack() as patches:
        if is_patched := draw.random() < 0.1:
            patches.enter_context(
                mock.patch.object(home, "sample", lambda n, *_, **__: torch.arange(n))
            )
        theirs, ours, served = both("negative_sampling", given, size, **options)
    assert pairs_in(edges) == pairs
    assert not (is_patched and served)
    if served:
        assert (type(ours), ours.dtype, ours.is_contiguous()) == (torch.Tensor, torch.int64, True)
        assert_negatives(pairs_in(ours), pairs, sources, targets, is_bipartite, options)
        if isinstance(theirs, torch.Tensor) and not options["force_undirected"]:
            assert ours.shape[1] >= theirs.shape[1]
    elif isinstance(theirs, torch.Tensor):
        assert ours.equal(theirs)
    return served


def check_batched(draw):
    is_bipartite, options, graphs = draw.random() < 0.3, draw_options(draw), draw.randint(1, 4)
    sides = [[g for g in range(graphs) for _ in range(draw.randint(1, 6))] for _ in range(2)]
    if is_shuffled := draw.random() < 0.3:
        sides = [draw.sample(side, len(side)) for side in sides]
    sides = sides if is_bipartite else [sides[0]] * 2
    nodes = [[[i for i, g in enumerate(s) if g == graph] for s in sides] for graph in range(graphs)]
    each = [some_pairs(draw, *own) for own in nodes]
    pairs = [pair for own in each for pair in own]
    edges = as_given(draw, draw.sample(pairs, len(pairs)) if is_shuffled else pairs)
    batch = tuple(map(torch.tensor, sides)) if is_bipartite else torch.tensor(sides[0])
    _, ours, served = both("batched_negative_sampling", edges, batch, **options)
    if served:
        assert ours.dtype == torch.int64
        drawn = pairs_in(ours)
        assert drawn == sorted(drawn, key=lambda pair: sides[0][pair[0]])
        for graph in range(graphs):
            own = [pair for pair in drawn if sides[0][pair[0]] == graph]
            assert_negatives(own, each[graph], *nodes[graph], is_bipartite, options)
    return served


def check_structured(draw):
    nodes, loops = range(draw.randint(1, 12)), draw.random() < 0.5
    pairs = some_pairs(draw, nodes, nodes)
    edges, size = as_given(draw, pairs), draw.choice([len(nodes), len(nodes), 500])
    taken = set(pairs) | {(i, i) for i, _ in pairs if not loops}
    is_feasible = size not in Counter(i for i, _ in taken).values()
    theirs, ours, _ = both("structured_negative_sampling_feasible", edges.long(), size, loops)
    assert ours is theirs
    assert ours is is_feasible or not pairs
    if not is_feasible:  # PyG would hang.
        with switched_on():
            assert type(ending(home.structured_negative_sampling, edges, size, loops)) is ValueError
        return True
    theirs, ours, served = both("structured_negative_sampling", edges, size, loops)
    assert [(t.dtype, t.shape) for t in ours] == [(t.dtype, t.shape) for t in theirs]
    assert [t.data_ptr() for t in ours[:2]] == [t.data_ptr() for t in theirs[:2]]
    drawn = pairs_in(torch.stack([ours[0], ours[2]]))
    assert all(0 <= pair[1] < size and pair not in taken for pair in drawn)
    return served


def check(seed):
    with switched_on():  # The hooks must be in place before anything is patched.
        draw = random.Random(seed)
    torch.default_generator.manual_seed(seed)
    return draw.choice([check_plain, check_plain, check_batched, check_structured])(draw)
