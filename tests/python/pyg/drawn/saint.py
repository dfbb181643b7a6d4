"""Draws of GraphSAINT's loaders. PyG's own code is given the same nodes, and must then agree."""

import random
from contextlib import contextmanager
from unittest import mock

import torch
from packages import SparseTensor
from switching import outcomes_of, switched_on
from torch_geometric.data import Data
from torch_geometric.loader import graph_saint

from edgewise.pyg.records import FUSED

KINDS = [
    getattr(graph_saint, f"GraphSAINT{kind}Sampler") for kind in ("Node", "Edge", "RandomWalk")
]


@contextmanager
def with_sparse_tensor():
    """PyG looked for torch_sparse as it was imported."""
    with mock.patch.object(graph_saint, "SparseTensor", SparseTensor):
        yield


def draw_graph(draw):
    nodes = draw.choice([1, 7, 20, 70])
    edges = nodes + draw.choice([1, 5, 3 * nodes])
    data = Data(edge_index=torch.randint(nodes, (2, edges)), x=torch.rand(nodes, 2), name="drawn")
    data.weight, data.table = torch.rand(edges, dtype=torch.float64), torch.rand(999)
    return data


def subclass_of(kind, draw_nodes, has_own_items):
    class Own(kind):
        def _sample_nodes(self, batch_size):
            return draw_nodes(super()._sample_nodes, batch_size)

        if has_own_items:

            def __getitem__(self, idx):
                nodes = super().__getitem__(idx)[0][:3]
                return nodes, self.adj.saint_subgraph(nodes)[0]

    return Own


def epoch(kind, data, options):
    loader = kind(data, **options)
    norms = [getattr(loader, name, None) for name in ("node_norm", "edge_norm")]
    return norms, [batch.to_dict() for batch in loader]


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor):
        assert ours.dtype == theirs.dtype
        assert ours.equal(theirs), (ours, theirs)
    elif isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, (list, tuple)):
        for mine, stock in zip(ours, theirs, strict=True):
            assert_same(mine, stock)
    else:
        assert ours == theirs


def check(seed):
    draw = random.Random(seed)
    torch.default_generator.manual_seed(seed)
    kind, data, drawn = draw.choice(KINDS), draw_graph(draw), []
    options = {"batch_size": draw.choice([1, 3, 201]) + data.num_nodes // 2, "log": False}
    options |= {"num_steps": draw.randint(1, 2), "sample_coverage": draw.choice([0, 1])}
    options |= {"walk_length": draw.randint(0, 3)} if kind is KINDS[2] else {}
    has_own_items = data.num_nodes < 9 and draw.random() < 0.3

    def record(sample, batch_size):
        drawn.append(sample(batch_size))
        return drawn[-1]

    def replay(sample, batch_size):
        if len(drawn) == 1:
            assert drawn[0].shape == sample(batch_size).shape
        return drawn.pop(0)

    with with_sparse_tensor():
        with switched_on(), outcomes_of("GraphSAINTSampler._compute_norm") as outcomes:
            ours = epoch(subclass_of(kind, record, has_own_items), data, options)
        assert_same(ours, epoch(subclass_of(kind, replay, has_own_items), data, options))
    assert not drawn
    return bool(outcomes[FUSED])
