"""The cache behind a bare edge_index."""

import gc

import pytest
import reference
import torch
from reference import assert_matches, random_edges

import edgewise as ew
from edgewise.graph import plans


def check(edge_index):
    x = torch.randn(6, 3)
    assert_matches(ew.spmm(edge_index, x), reference.spmm(edge_index, x, None, 6, "sum"))


@pytest.mark.parametrize("alias", [lambda t: t, lambda t: t.data, lambda t: t.numpy()])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_change_in_place_is_noticed(alias, mode):
    with mode():
        edge_index = random_edges(5, 5, 100_000)
        check(edge_index)
        alias(edge_index)[1, -1] = 5
        check(edge_index)
        alias(edge_index)[0, 7] = 6
        with pytest.raises(IndexError):
            ew.spmm(edge_index, torch.ones(6))


def test_another_view_of_the_same_memory_is_another_graph():
    edge_index = torch.tensor([[0, 1], [2, 3]])
    check(edge_index)
    check(edge_index.T)


def test_backward_uses_the_edges_of_the_forward_pass():
    edge_index, x = torch.tensor([[0, 0], [1, 2]]), torch.ones(3, requires_grad=True)
    out = ew.spmm(edge_index, x)
    edge_index.numpy()[0] = 1
    assert torch.autograd.grad(out.sum(), x)[0].tolist() == [2, 0, 0]


def test_a_plan_made_in_inference_mode_serves_training():
    edge_index, x = torch.tensor([[0, 1], [1, 1]]), torch.ones(2, requires_grad=True)
    with torch.inference_mode():
        ew.spmm(edge_index, x, reduce="mean")
    assert torch.autograd.grad(ew.spmm(edge_index, x, reduce="mean")[1], x)[0].tolist() == [
        0.5,
        0.5,
    ]


def test_a_plan_is_reused_and_dies_with_its_tensor():
    gc.collect()
    before = len(plans._plans)
    edge_index = random_edges(6, 6, 20)
    assert plans.cached_planned_edges(edge_index, 6, 6) is plans.cached_planned_edges(
        edge_index[:], 6, 6
    )
    assert len(plans._plans) == before + 1
    del edge_index
    assert len(plans._plans) == before


def test_the_cache_keeps_the_most_recent_plans_that_fit(monkeypatch):
    monkeypatch.setattr(plans, "_cache_limit", 300_000)
    monkeypatch.setattr(plans, "_cache", {})
    graphs = [random_edges(6, 6, 10_000) for _ in range(4)]
    for which in [0, 1, 2, 1, 3]:
        check(graphs[which])
    check(random_edges(6, 6, 50_000))
    assert [key[0] for key in plans._cache] == [graphs[1].data_ptr(), graphs[3].data_ptr()]
