"""A first layer's aggregate is kept while its features and graph stay the same, and no longer."""

import weakref

import pytest
import torch
from deferral import (
    NODES,
    Model,
    as_stock,
    environment,
    features,
    scattered_edges,
    without_collector,
)
from torch_geometric import nn

from edgewise.fusion.deferred import aggregates
from edgewise.graph import plans

pytestmark = pytest.mark.usefixtures("deferring")


class Training:
    def __init__(self, kind=nn.GraphConv):
        self.model, self.x, edges = Model(kind), features(), scattered_edges(NODES, NODES)
        weights = [] if kind is nn.SAGEConv else [torch.rand(edges.shape[1], dtype=torch.float64)]
        self.graph = [edges, *weights]

    def _outcome(self, rows):
        out = self.model(self.x, *self.graph)[rows]
        return out, self.model.gradients(out.square().sum())

    def step(self, rows=slice(None)):
        found = self._outcome(rows)
        with as_stock():
            torch.testing.assert_close(found, self._outcome(rows))


@pytest.fixture
def made(monkeypatch):
    """A weak reference to each aggregate that was computed to be kept."""
    found, compute = [], aggregates.aggregated

    def recording(*args):
        found.append(weakref.ref(out := compute(*args)))
        return out

    monkeypatch.setattr(aggregates, "aggregated", recording)
    return found


@pytest.mark.parametrize("kind", [nn.SAGEConv, nn.GCNConv, nn.GraphConv])
@pytest.mark.parametrize("rows", [slice(None), torch.arange(NODES) % 20 == 0])
def test_it_is_computed_once(kind, rows, made):
    training = Training(kind)
    for _ in range(3):
        training.step(rows)
    assert len(made) == 1


@pytest.mark.parametrize("kind", [nn.GCNConv, nn.GraphConv])
@pytest.mark.parametrize(
    "written", [lambda t: t.x[-1], lambda t: t.graph[0][0, 5:9], lambda t: t.graph[1][5:9]]
)
def test_it_is_confirmed_by_contents(kind, written, made):
    training = Training(kind)
    training.step()
    written(training).numpy()[...] = 3
    training.step()
    training.step()
    assert len(made) == 2


def test_other_rows_get_their_own(made):
    training = Training()
    for rows in (slice(10), slice(20, 30), slice(10), slice(20, 30)):
        training.step(rows)
    assert len(made) == 2


@pytest.mark.parametrize("learned", [lambda t: t.x, lambda t: t.graph[1]])
def test_none_is_kept_of_what_learns(learned, made):
    training = Training()
    learned(training).requires_grad_()
    training.step()
    assert not made


def test_the_switch_turns_it_off(made):
    with environment(EDGEWISE_KEEP_AGGREGATES="0"):
        Training().step()
    assert not made


def test_it_stays_within_the_caches_limit(made, monkeypatch):
    training = Training()
    with environment(EDGEWISE_CACHE_BYTES=str(training.x.nbytes)):
        monkeypatch.setattr(plans, "_cache_limit", plans._read_cache_limit())
    training.step()
    assert not made


@pytest.mark.parametrize("name", ["x", "graph"])
def test_it_is_freed_with_what_it_was_made_of(name, made):
    training = Training()
    with without_collector():
        training.step()
        assert made[0]() is not None
        delattr(training, name)
        assert made[0]() is None
