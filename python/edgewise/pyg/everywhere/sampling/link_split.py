"""`RandomLinkSplit`, with negatives that cannot leak from one split into another.

The edges are shuffled as PyG shuffles them, so a seed gives the positives that it always gave.
"""

import copy
import math
import warnings
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import EdgeStorage
from torch_geometric.transforms import RandomLinkSplit

from edgewise.dispatch.checks import readable_range
from edgewise.ops.sorting.primitives import Coalesce
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.everywhere.sampling.arguments import natural, plain_edges
from edgewise.pyg.everywhere.sampling.negatives import draw_negatives
from edgewise.pyg.refusal import Unfused, require

Graph: TypeAlias = Data | HeteroData
EdgeType = tuple[str, ...] | str | None  # None for the edges of a `Data`


class _Sizes(NamedTuple):
    train: int
    val: int
    test: int


class _Relation(NamedTuple):
    """One type of edge, and all about its split that can be checked before any draw."""

    name: EdgeType
    reverse: EdgeType
    edges: Tensor
    size: tuple[int, int]
    pairs: str
    candidates: Tensor | None  # the edges to share out, if not all
    positives: _Sizes
    held_out: int  # training edges that are labels only
    negatives: _Sizes


def _store(graph: Graph, name: EdgeType) -> EdgeStorage:
    return graph._store if name is None else graph[name]


def _names(split: RandomLinkSplit, graph: Graph) -> list[tuple[EdgeType, EdgeType]]:
    if not isinstance(graph, HeteroData):
        require(isinstance(graph, Data), "it was not given a graph")
        return [(None, None)]
    names, reverses = split.edge_types, split.rev_edge_types
    if not isinstance(names, list):
        names, reverses = [names], [reverses]
    require(
        isinstance(reverses, list)
        and len(reverses) == len(names)
        and all(isinstance(name, (tuple, str)) for name in names)
        and all(name is None or isinstance(name, (tuple, str)) for name in reverses),
        "its edge types are not in pairs",
    )
    return list(zip(names, reverses, strict=True))


def _times(factor: object, count: int) -> int:
    if not isinstance(factor, float):
        return natural(factor) * count
    require(0 <= factor < math.inf, "a count is not a natural number")
    return int(factor * count)


def _share(given: object, total: int) -> int:
    return _times(given, total) if isinstance(given, float) else natural(given)


def _size_around(edges: Tensor, store: EdgeStorage) -> tuple[int, int]:
    sources, targets = map(natural, store.size())
    for ends, count in zip(edges, (sources, targets), strict=True):
        least, greatest = readable_range(ends) or (0, -1)
        require(least >= 0 and greatest < count, "an index is out of range")
    return sources, targets


def _relation(split: RandomLinkSplit, graph: Graph, name: EdgeType, reverse: EdgeType) -> _Relation:
    store = _store(graph, name)
    edges = plain_edges(getattr(store, "edge_index", None))
    if split.is_undirected not in (False, True):
        raise Unfused("`is_undirected` is not a bool")
    is_own_reverse = reverse is None or _store(graph, reverse)._key == store._key
    pairs, candidates = "bipartite" if store.is_bipartite() else "directed", None
    if split.is_undirected and is_own_reverse and pairs == "directed":
        pairs, candidates = "undirected", (edges[0] <= edges[1]).nonzero().view(-1)
    total = edges.shape[1] if candidates is None else candidates.shape[0]
    val, test = _share(split.num_val, total), _share(split.num_test, total)
    train = total - val - test
    held_out = _share(split.disjoint_train_ratio, train)
    require(train > max(held_out, 0), "no edges are left for training")
    labelled = (held_out or train) if split.add_negative_train_samples else 0
    negatives = _Sizes(*(_times(split.neg_sampling_ratio, n) for n in (labelled, val, test)))
    size, positives = _size_around(edges, store), _Sizes(train, val, test)
    return _Relation(name, reverse, edges, size, pairs, candidates, positives, held_out, negatives)


def _positives(relation: _Relation) -> Tensor:
    order = torch.randperm(sum(relation.positives), device=relation.edges.device)
    return order if relation.candidates is None else relation.candidates[order]


def _with_reverses_together(drawn: Tensor, nodes: int, counts: list[int]) -> list[Tensor]:
    """A symmetric decoder cannot tell (u, v) from (v, u), so the two go into one split.

    The last split takes what is left, which is one more if only such couples remain.
    """
    _, pair_of = Coalesce(drawn.sort(0).values, nodes, True).run()
    is_coupled = pair_of.bincount()[pair_of] == 2
    coupled, singles = is_coupled.nonzero().view(-1), (~is_coupled).nonzero().view(-1)
    couples = coupled[pair_of[coupled].argsort(stable=True)].view(-1, 2)
    couples = couples[couples[:, 0].argsort()]  # Or the first split would get the smallest ids.
    parts = []
    for count in counts:
        taken = min(len(couples), count // 2)
        parts.append(torch.cat([couples[:taken].flatten(), singles[: count - 2 * taken]]))
        couples, singles = couples[taken:], singles[count - 2 * taken :]
    return [drawn[:, part] for part in (*parts, torch.cat([couples.flatten(), singles]))]


def _negatives(relation: _Relation) -> list[Tensor]:
    """One draw serves all three splits, so that they share none."""
    (train, val, _), wanted = relation.negatives, sum(relation.negatives)
    drawn = draw_negatives(relation.edges, relation.size, relation.pairs, wanted)
    found = drawn.shape[1]
    if found < wanted:
        warnings.warn(
            f"RandomLinkSplit: not enough negative edges: {wanted} were asked for and {found} "
            f"exist, so each split gets {found / wanted:.2f} of its share",
            stacklevel=2,
        )
        train, val = (int(count / wanted * found) for count in (train, val))
    if relation.pairs == "directed":
        return _with_reverses_together(drawn, relation.size[0], [train, val])
    return [drawn[:, :train], drawn[:, train : train + val], drawn[:, train + val :]]


def _forward(split: RandomLinkSplit, /, data: Graph) -> tuple[Graph, ...]:
    relations = [_relation(split, data, *names) for names in _names(split, data)]
    graphs = tuple(copy.copy(data) for _ in _Sizes._fields)
    for relation in relations:
        order, (train, val, _) = _positives(relation), relation.positives
        whole, *parts = (_store(graph, relation.name) for graph in (data, *graphs))
        visible = order[relation.held_out : train], order[:train], order[: train + val]
        for part, edges in zip(parts, visible, strict=True):
            split._split(part, edges, relation.pairs == "undirected", relation.reverse)
        labelled = (
            order[: relation.held_out or train],
            order[train : train + val],
            order[train + val :],
        )
        for part, edges, negatives in zip(parts, labelled, _negatives(relation), strict=True):
            split._create_label(whole, edges, negatives, out=part)
    return graphs


def hook() -> None:
    before_method(RandomLinkSplit, "forward", _forward)
