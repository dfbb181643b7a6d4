"""Sets of rows against Python's sets, and a graph's blocks against its list of edges."""

import random
from itertools import product

import pytest
import torch

from edgewise.graph import blocks, rows
from edgewise.graph.edges import planned_edges

TOTAL = 40


def marks_of(members, total=TOTAL):
    return torch.tensor([row in members for row in range(total)], dtype=torch.bool)


def members_of(given):
    listed = given.listed().tolist()
    assert listed == sorted({*listed}) == given.marks().nonzero().view(-1).tolist()
    assert (given.size, given.is_whole) == (len(listed), len(listed) == given.total)
    return {*listed}


def some_sets(total=TOTAL):
    draw = random.Random(total)
    drawn = [{*draw.sample(range(total), count)} for count in (1, 5, total // 2, total - 2)]
    return [set(), {0}, {*range(9)}, {*range(12)} - {4}, {*range(3, 9)}, {*range(total)}, *drawn]


@pytest.mark.parametrize("members", some_sets())
def test_a_set_from_marks(members):
    exact, rounded = rows.exactly(marks_of(members)), rows.at_least(marks_of(members))
    assert members_of(exact) == members
    assert (exact.ids is None) == (members == {*range(len(members))})
    assert members_of(rounded) >= members
    assert 1 <= rounded.size <= max(1, 1.4 * len(members))


def test_the_first_rows():
    assert [rows.first_rows(count, TOTAL).size for count in (0, 7, 39)] == [1, 7, TOTAL]
    assert rows.first_rows(0, 0).size == 0


def test_pairs_of_sets():
    for a, b in product(some_sets(), repeat=2):
        left, right = rows.exactly(marks_of(a)), rows.exactly(marks_of(b))
        assert left.equals(right) == (a == b)
        assert members_of(left.without(right)) == a - b
        both = members_of(rows.union([left, right]))
        assert both >= a | b
        assert len(both) <= max(1, 1.4 * len(a | b))
        if a <= b:
            places = left.places_in(right)
            found = right.listed()[slice(left.size) if places is None else places]
            assert found.tolist() == sorted(a)
            repeated = left.listed().flip(0).repeat(2)
            assert torch.equal(right.listed()[right.places_of(repeated)], repeated)


@pytest.mark.parametrize("size", [(TOTAL, TOTAL), (25, TOTAL), (TOTAL, 25)])
@pytest.mark.parametrize("count", [0, 60])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("replaces_loops", [False, True])
def test_blocks(size, count, reverse, replaces_loops):
    edge_index = torch.stack([torch.randint(nodes, (count,)) for nodes in size])
    edge_index[:, :6] = torch.tensor([0, 0, 3, 8, 8, 24])[:count]
    edges = planned_edges("test", edge_index, *size, reverse)
    listed = list(enumerate(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True)))
    assert blocks.count_receivers(edges) == len({target for _, (_, target) in listed})
    if replaces_loops:
        listed = [(i, (s, t)) for i, (s, t) in listed if s != t]
        listed += [(count + node, (node, node)) for node in range(min(size))]
    for members in some_sets(edges.num_targets) * 2:  # The second time, they have been kept.
        targets = rows.exactly(marks_of(members, edges.num_targets))
        expected = [(i, (s, t)) for i, (s, t) in listed if t in members]
        needed = {s for _, (s, _) in expected}
        least = blocks.sources_of(edges, targets, replaces_loops)
        assert members_of(least) >= needed
        assert targets.is_whole or least.size <= max(1, 1.4 * len(needed))
        for sources in (least, rows.all_rows(edges.num_sources)):
            block = blocks.block_of(edges, sources, targets, replaces_loops, True)
            part, ids = block.edges, block.of_edges(torch.arange(count + min(size)))
            assert (part.num_sources, part.num_targets) == (sources.size, targets.size)
            ends = sources.listed()[part.sources].tolist(), targets.listed()[part.targets].tolist()
            pairs = zip(*ends, strict=True)
            assert sorted(zip(ids[: part.num_edges].tolist(), pairs, strict=True)) == expected
