from collections import defaultdict
from fractions import Fraction

import pytest
import torch
from distributions import assert_drawn_from

import edgewise as ew


def both_ways(pairs):
    edges = torch.tensor(pairs).t()
    return torch.cat([edges, edges.flip(0)], 1)


def exact_walks(edges, weight, start, length, p, q):
    """The probability of each sequence of edges."""
    sources, targets = edges.tolist()
    pairs = set(zip(sources, targets, strict=True))
    walks = {(): Fraction(1)}
    for _ in range(length):
        longer = defaultdict(Fraction)
        for walk, chance in walks.items():
            node = targets[walk[-1]] if walk else start
            odds = {e: Fraction(weight[e]) for e in range(len(sources)) if sources[e] == node}
            for e in odds if walk else ():
                previous = sources[walk[-1]]
                is_near = (previous, targets[e]) in pairs
                odds[e] /= Fraction(p if targets[e] == previous else 1 if is_near else q)
            total = sum(odds.values())
            if total == 0 or walk[-1:] == (-1,):
                longer[(*walk, -1)] += chance
                continue
            for e, value in odds.items():
                longer[(*walk, e)] += chance * value / total
        walks = longer
    return {walk: max(float(chance), 1e-300) for walk, chance in walks.items() if chance}


EXTREMES = [1e-300, 1e-3, 1, 1e3, 1e300]


@pytest.mark.parametrize(
    ("p", "q"), [(0.5, 2), (4, 0.25), *((p, q) for p in EXTREMES for q in EXTREMES)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_walks_have_the_exact_distribution(p, q, weighted):
    """The graph is directed, with loops, repeats, a hub and a dead end."""
    hub = both_ways([(1, i) for i in range(9)])
    edges = torch.cat([torch.randint(7, (2, 16)), hub, torch.tensor([[0, 0, 2], [1, 2, 9]])], 1)
    weight = torch.randint(4, edges.shape[1:]).double() if weighted else None
    starts = torch.zeros(30_000, dtype=torch.int32)
    nodes, ids = ew.random_walk(edges, starts, 3, p=p, q=q, weight=weight, return_edge_ids=True)
    weights = weight.tolist() if weighted else [1] * edges.shape[1]
    assert_drawn_from(list(map(tuple, ids.tolist())), exact_walks(edges, weights, 0, 3, p, q))
    assert nodes[:, 0].eq(0).all()
    assert nodes[:, 1:].equal(torch.where(ids < 0, nodes[:, :-1], edges[1, ids]))


def test_a_triangle_with_a_leaf():
    edges = both_ways([(0, 1), (1, 2), (2, 0), (1, 3)])
    walks = ew.random_walk(edges, torch.zeros(20_000, dtype=torch.int64), 2, q=0.25)
    assert_drawn_from(walks[walks[:, 1] == 1, 2].tolist(), {0: 1, 2: 1, 3: 4})


@pytest.mark.parametrize(("p", "q"), [(1, 1), (1e12, 1e12), (1e-12, 1), (1, 1e12)])
def test_a_hub_is_uniform_and_stalls_nothing(p, q):
    edges = both_ways([(0, i) for i in range(1, 40_001)])
    walks = ew.random_walk(edges, torch.zeros(20_000, dtype=torch.int64), 21, p=p, q=q)
    assert_drawn_from(((walks[:, -1] - 1) // 4000).tolist(), dict.fromkeys(range(10), 1))


def test_changed_weights_are_noticed():
    graph, weight = ew.Graph(torch.tensor([[0, 0], [1, 2]])), torch.tensor([1.0, 0])
    for target in (1, 2):
        assert ew.random_walk(graph, torch.tensor([0]), 1, weight=weight).tolist() == [[0, target]]
        weight.numpy()[:] = [0, 1]


def test_metapaths():
    writes, cites = torch.tensor([[0, 0, 0, 1], [0, 1, 5, 1]]), torch.tensor([[0, 1, 1], [1, 0, 1]])
    starts, weights = torch.zeros(20_000, dtype=torch.int64), [torch.tensor([1.0, 2, 1, 1]), None]
    nodes, ids = ew.metapath_walk([writes, cites], starts, 3, weights=weights, return_edge_ids=True)
    expected = {(0, 0, 1, 1): 4, (0, 1, 1, 1): 4, (0, 5, -1, -1): 4}
    expected |= {(0, 1, 0, 0): 1, (0, 1, 0, 1): 2, (0, 1, 0, 5): 1}
    assert_drawn_from(list(map(tuple, nodes.tolist())), expected)
    assert nodes[:, 2].equal(torch.where(ids[:, 1] < 0, -1, cites[1, ids[:, 1]]))


RING, START = both_ways([(0, 1), (1, 2), (2, 0)]), torch.tensor([0])


def test_empty_walks():
    assert ew.random_walk(RING, START[:0], 5).shape == (0, 6)
    assert ew.random_walk(RING, START, 0, q=2).tolist() == [[0]]
    assert ew.random_walk(RING[:, :0], START, 2, p=2, num_nodes=1).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (IndexError, "random_walk: start.0. is 3", lambda: ew.random_walk(RING, START + 3, 1)),
        (IndexError, "start.0. is -1", lambda: ew.metapath_walk([RING], START - 1, 1)),
        (IndexError, "random_walk", lambda: ew.random_walk(RING, START, 1, num_nodes=2)),
        (ValueError, "p is 0", lambda: ew.random_walk(RING, START, 1, p=0)),
        (ValueError, "q is -1", lambda: ew.random_walk(RING, START, 1, q=-1)),
        (ValueError, "q is nan", lambda: ew.random_walk(RING, START, 1, q=torch.nan)),
        (ValueError, "length is -1", lambda: ew.random_walk(RING, START, -1)),
        (ValueError, "weight is -1", lambda: ew.random_walk(RING, START, 1, weight=-torch.ones(6))),
        (ValueError, "6 edges", lambda: ew.random_walk(RING, START, 1, weight=torch.ones(5))),
        (MemoryError, "random_walk", lambda: ew.random_walk(RING, START, 10**15)),
        (MemoryError, "random_walk", lambda: ew.random_walk(RING * 10**12, START, 1)),
        (ValueError, "square", lambda: ew.random_walk(ew.Graph(RING, (3, 4)), START, 1)),
        (ValueError, "lead to it", lambda: ew.metapath_walk([ew.Graph(RING, (3, 4))], START, 2)),
        (TypeError, "list", lambda: ew.metapath_walk([], START, 2)),
    ],
)
def test_bad_input(error, text, call):
    with pytest.raises(error, match=text):
        call()
