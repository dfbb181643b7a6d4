"""What the drawn loaders cannot show: which way a batch was made, and workers."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
from support.batch_cases import OwnRules, Stored, described
from support.switching import outcomes_of, switched_on
from torch.utils.data import DataLoader as TorchLoader
from torch.utils.data import WeightedRandomSampler, random_split
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader

from edgewise.pyg import records


def graphs(kind=Data):
    return [
        kind(
            x=torch.full((n, 2), float(n)),
            edge_index=torch.arange(n).repeat(2, 1),
            y=torch.tensor([n]),
            name=str(n),
        )
        for n in range(1, 7)
    ]


def typed_graphs():
    return [
        HeteroData(
            {
                "a": {"x": each.x},
                "b": {"x": each.x[:1]},
                "a__to__b": {"edge_index": each.edge_index},
            }
        )
        for each in graphs()
    ]


def seen_both_ways(program, hook="DataLoader.fetch"):
    torch.manual_seed(0)
    theirs = described(program())
    torch.manual_seed(0)
    with switched_on(), outcomes_of(hook) as outcomes:
        assert described(program()) == theirs
    return outcomes


@pytest.mark.parametrize("make", [graphs, typed_graphs])
def test_no_graph_is_built_for_a_split_of_a_shuffled_data_set(make):
    dataset = Stored(make())
    with switched_on(), outcomes_of("DataLoader.fetch") as outcomes:
        dataset = dataset.shuffle()[1:]
        for part in random_split(dataset, [3, 2]):
            assert sum(len(batch) for batch in DataLoader(part, 2, shuffle=True)) == len(part)
    assert outcomes == {records.FUSED: 3}
    assert not {Data, HeteroData} & set(map(type, dataset._data_list))


@pytest.mark.parametrize("make", [graphs, typed_graphs])
@pytest.mark.parametrize(
    "touch", [copy.copy, copy.deepcopy, lambda graph: pickle.loads(pickle.dumps(graph)), repr]
)
def test_the_cache_holds_pygs_graphs_for_whoever_looks(make, touch):
    def program():
        dataset = Stored(make())
        list(DataLoader(dataset, 6))
        return [touch(graph) for graph in dataset._data_list], dataset._data_list

    assert seen_both_ways(program) == {records.FUSED: 1}


def test_graphs_that_were_read_follow_writes_but_not_replacements():
    def program():
        dataset = Stored(graphs())
        loader = DataLoader(dataset, 4)
        next(iter(loader))
        dataset._data.y.numpy()[:] += 10
        dataset._data.x = -dataset._data.x
        dataset.slices["y"][-2:] -= 1
        first = list(loader)
        assert [batch.x[0, 0] for batch in first] == [1, -5]
        assert first[0].y.tolist() == [11, 12, 13, 14]
        return first, list(DataLoader(dataset, 6))

    assert seen_both_ways(program) == {records.FUSED: 4}


def test_a_sampler_and_a_collate_function_of_the_programs_own_take_effect():
    def program():
        dataset, sampler = Stored(graphs()), WeightedRandomSampler([1, 0, 3, 0, 0, 9], 8)
        own = TorchLoader(dataset, 3, collate_fn=lambda each: Batch.from_data_list(each[::-1]))
        return list(DataLoader(dataset, 4, sampler=sampler)), list(own), torch.rand(1)

    assert seen_both_ways(program) == {records.FUSED: 2}


def test_a_class_with_its_own_rules_has_its_tensors_joined():
    outcomes = seen_both_ways(
        lambda: Batch.from_data_list(graphs(OwnRules)), "data.collate._collate"
    )
    assert outcomes == {records.FUSED: 3}


def test_the_storage_is_freed_with_its_data_set():
    dataset = Stored(graphs())
    storage = weakref.ref(dataset._data.x.untyped_storage())
    with switched_on():
        batch = next(iter(DataLoader(dataset, 6)))
    del dataset
    gc.collect()
    assert storage() is None
    assert batch.num_nodes == 21


@pytest.mark.lengthy
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("make", [graphs, typed_graphs])
def test_workers_send_the_same_batches(make):
    def program():
        options = {"num_workers": 1, "multiprocessing_context": "fork", "follow_batch": ["x"]}
        batches = list(DataLoader(Stored(make()), 4, shuffle=True, **options))
        return batches, [batch.to_data_list() for batch in batches]

    seen_both_ways(program)
