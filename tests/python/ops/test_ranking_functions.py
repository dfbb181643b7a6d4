import pytest
import torch

from edgewise.ops.ranking import functions
from edgewise.ops.ranking.functions import best_strangers, common_neighbours, draw_false_ends
from edgewise.ops.sparse.pattern import Pattern


@pytest.fixture(params=[torch.int32, torch.int64])
def graph(request):
    """Rows from empty to full, as a mask and as a pattern."""
    generator = torch.Generator().manual_seed(0)
    mask = torch.rand(150, 150, generator=generator) < torch.linspace(0, 1, 150)[:, None]
    ptr = torch.cat([torch.zeros(1, dtype=torch.int64), mask.sum(1).cumsum(0)])
    return mask, Pattern(ptr, mask.nonzero()[:, 1].to(request.param), 150)


def test_false_ends_are_all_the_strangers_and_no_others(graph):
    mask, known = graph
    ends = draw_false_ends(known, torch.arange(150), 2000, range(40, 90), seed=-3)
    for row, drawn in enumerate(ends):
        strangers = [node for node in range(40, 90) if node != row and not mask[row, node]]
        assert drawn.unique().tolist() == (strangers or [-1])


def test_common_neighbours_are_entries_of_the_product(graph):
    mask, known = graph
    sources, targets = torch.randint(150, (300,)), torch.randint(150, (7, 300)).T
    expected = (mask.long() @ mask.long().T)[sources[:, None], targets]
    assert torch.equal(common_neighbours(known, known, sources, targets), expected)


@pytest.mark.parametrize("count", [1, 5, 200])
def test_best_strangers_are_the_first_of_a_stable_sort(graph, count, monkeypatch):
    monkeypatch.setattr(functions, "_TILE_SCORES", 1000)
    monkeypatch.setattr(functions, "_TILE_COLUMNS", 50)
    mask, known = graph
    rows, vectors = torch.randperm(150), torch.randint(-2, 3, (150, 3)).float()
    barred = mask | torch.eye(150, dtype=torch.bool) | (torch.arange(150) < 10)
    scores = (vectors @ vectors.T).masked_fill(barred, -torch.inf)[rows]
    scores = torch.nn.functional.pad(scores, (0, 50), value=-torch.inf)
    scores, nodes = (part[:, :count] for part in scores.sort(descending=True, stable=True))
    best = best_strangers(known, rows, count, range(10, 150), vectors[rows], vectors[10:])
    assert torch.equal(best.scores, scores)
    assert torch.equal(best.nodes, nodes.masked_fill(scores.isinf(), -1))


def test_no_rows_and_no_candidates(graph):
    _, known = graph
    none, one = torch.arange(0), torch.arange(1)
    assert draw_false_ends(known, none, 3, range(150), 0).shape == (0, 3)
    assert common_neighbours(known, known, none, none.view(0, 2)).shape == (0, 2)
    best = best_strangers(known, one, 2, range(0), torch.ones(1, 3), torch.ones(0, 3))
    assert best.nodes.tolist() == [[-1, -1]]
