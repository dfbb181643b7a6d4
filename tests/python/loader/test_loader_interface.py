"""What programs do with PyG's loaders and samplers works on ours."""

import copy
import inspect
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_geometric
from graphs import RATED, check_batch, contents, epoch, one_type, two_types
from torch_geometric.data import Data
from torch_geometric.loader import NodeLoader, PrefetchLoader, node_loader
from torch_geometric.sampler import (
    NegativeSampling,
    NeighborSampler,
    NodeSamplerInput,
)

import edgewise as ew
from edgewise.standins import samplers

LOADERS = [ew.NeighborLoader, ew.LinkNeighborLoader]


@pytest.fixture
def pygs_sampling(monkeypatch):
    """Lets PyG's own sampler run, on the stand-in for pyg_lib's operator."""
    for flag in ("PYG_LIB", "EDGE_TIME_NEIGHBOR_SAMPLE", "WEIGHTED_NEIGHBOR_SAMPLE"):
        monkeypatch.setattr(torch_geometric.typing, f"WITH_{flag}", True)
    for name in ("neighbor_sample", "hetero_neighbor_sample"):
        monkeypatch.setattr(torch.ops.pyg, name, getattr(samplers, name), raising=False)


def test_a_subclass_may_wrap_the_iterator_and_use_any_name():
    names = "_device", "_stats", "_padding", "_machinery", "_batches", "stats"

    class Own(ew.NeighborLoader):
        def __init__(self, **options):
            vars(self).update(dict.fromkeys(names, "own"))
            super().__init__(one_type(), [2], batch_size=25, **options)

        def _get_iterator(self):
            return (batch.batch_size for batch in super()._get_iterator())

    for loader in (Own(), Own(num_workers=1, persistent_workers=True)):
        assert list(loader) == list(loader) == [25, 25, 10]
        assert {getattr(loader, name) for name in names} == {"own"}


def test_a_subclass_may_skip_the_constructor():
    data = one_type()
    sampler = ew.NeighborLoader(data, [2]).node_sampler

    class Direct(ew.NeighborLoader):
        def __init__(self):
            NodeLoader.__init__(self, data, sampler, batch_size=30)

    class Skipping(ew.NeighborLoader):
        def __init__(self):
            super(ew.NeighborLoader, self).__init__(data, sampler, batch_size=30)

    assert (
        epoch(Direct()) == epoch(Skipping()) == epoch(ew.NeighborLoader(data, [2], batch_size=30))
    )


@pytest.mark.parametrize("kind", LOADERS)
def test_the_signature_is_pygs_with_the_additions(kind):
    ours, pygs = (list(inspect.signature(each).parameters) for each in (kind, kind._stock))
    assert ours == [*pygs[:-1], "device", "labor", "pad", "kwargs"]


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (NodeLoader, "collate_fn"),
        (NodeLoader, "filter_fn"),
        (NodeLoader, "_get_iterator"),
        (node_loader, "filter_data"),
        (torch_geometric.loader.utils, "index_select"),
        (NeighborSampler, "__init__"),
        (NeighborSampler, "sample_from_nodes"),
        (NeighborSampler, "_sample"),
        (torch_geometric.sampler.neighbor_sampler, "node_sample"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_step_that_is_replaced_within_pyg_runs(owner, name, monkeypatch, pygs_sampling):
    calls, original = [], getattr(owner, name)

    def replacement(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, replacement)
    data = one_type()
    for batch in ew.NeighborLoader(data, [2, 2], batch_size=30):
        check_batch(batch, data)
    assert calls


@pytest.mark.parametrize(("make", "links"), [(one_type, None), (two_types, RATED)])
@pytest.mark.parametrize("disjoint", [False, True])
def test_own_negatives_are_drawn(make, links, disjoint):
    class Sevens(NegativeSampling):
        def sample(self, count, *_):
            return torch.full((count,), 7)

    data, options = make(), {"neg_sampling": Sevens("binary"), "disjoint": disjoint}
    batch = next(iter(ew.LinkNeighborLoader(data, [2], links, batch_size=5, **options)))
    check_batch(batch, data)
    targets, edges = (batch, batch) if links is None else (batch[links[2]], batch[links])
    assert targets.n_id[edges.edge_label_index[1, 5:]].tolist() == [7] * 5


def assert_alike(ours, pygs):
    if isinstance(pygs, dict):
        assert ours.keys() == pygs.keys()
        for key in pygs:
            assert_alike(ours[key], pygs[key])
    else:
        assert torch.equal(ours, pygs) if torch.is_tensor(pygs) else ours == pygs


@pytest.mark.parametrize("make", [one_type, two_types])
@pytest.mark.parametrize("options", [{}, {"weight_attr": "edge_weight"}, {"is_sorted": True}])
def test_the_sampler_has_pygs_attributes(make, options, pygs_sampling):
    data = make()
    for store in data.edge_stores:
        count = store.num_edges
        store.edge_time, store.edge_weight = torch.randperm(count), torch.randint(3, (count,))
        if "is_sorted" in options:
            store.edge_index = store.edge_index[:, store.edge_index[1].argsort()]
    options = {"time_attr": "edge_time", **options}
    ours = ew.NeighborLoader(data, [2], "user" if make is two_types else None, **options)
    pygs = NeighborSampler(data, [2], **options)
    assert isinstance(ours.node_sampler, NeighborSampler)
    public = [name for name in vars(pygs) if not name.startswith("_")]
    for name in [*public, "edge_permutation", "is_temporal", "disjoint", "num_neighbors"]:
        assert_alike(getattr(ours.node_sampler, name), getattr(pygs, name))
    assert ours.node_sampler.is_native(None)
    assert not hasattr(ours.node_sampler, "colptr" if make is two_types else "colptr_dict")


@pytest.mark.parametrize(
    "options",
    [{}, {"time_attr": "time"}, {"weight_attr": "weight"}, {"subgraph_type": "induced"}],
    ids=str,
)
def test_a_sample_names_edges_by_their_place_in_the_sampler(options):
    data = one_type(time=torch.rand(60), weight=torch.randint(3, (500,)))
    sampler = ew.NeighborLoader(data, [3, 3], **options).node_sampler
    for _ in range(2):
        out = sampler.sample_from_nodes(NodeSamplerInput(None, torch.arange(9)))
        ends = torch.stack([out.node[out.row], out.node[out.col]])
        assert torch.equal(data.edge_index[:, sampler.edge_permutation[out.edge]], ends)
        assert torch.equal(sampler.row[out.edge], ends[0])
        assert torch.equal(torch.searchsorted(sampler.colptr, out.edge, right=True) - 1, ends[1])
        data.time.uniform_()


@pytest.mark.parametrize("edit", ["assign", "torch", "numpy"])
def test_the_graph_can_be_edited_through_the_sampler(edit, pygs_sampling):
    data = one_type(edge_weight=torch.ones(500))
    loader = ew.NeighborLoader(data, [2], weight_attr="edge_weight", batch_size=20)
    batches, sampler = iter(loader), loader.node_sampler
    weights = (sampler.perm % 2).float()
    if edit == "assign":
        sampler.edge_weight = weights
    else:
        (sampler.edge_weight if edit == "torch" else sampler.edge_weight.numpy())[:] = weights
    for batch in [*batches, *loader]:
        check_batch(batch, data)
        assert set((batch.e_id % 2).tolist()) == {1}


@pytest.mark.skipif(
    "keep_orig_edges" not in inspect.getsource(NeighborSampler), reason="this PyG cannot"
)
def test_the_original_edges_can_be_kept():
    loader = ew.NeighborLoader(one_type(), [2], subgraph_type="bidirectional", batch_size=9)
    loader.node_sampler.keep_orig_edges = True
    batch = next(iter(loader))
    expected = torch_geometric.utils.to_undirected(batch._orig_edge_index).flip(0)
    assert torch.equal(batch.edge_index, expected)


@pytest.mark.parametrize(
    "seeds",
    [torch.tensor([[4], [9]]), torch.tensor([4, 9], dtype=torch.uint8), range(4, 10, 5)],
    ids=["column", "bytes", "range"],
)
def test_forms_of_seeds(seeds):
    (batch,) = ew.NeighborLoader(one_type(), [2], seeds, batch_size=2)
    assert (batch.n_id[:2].tolist(), batch.batch_size) == ([4, 9], 2)


def test_lengths_that_pyg_lets_pass_are_warned_of():
    data = one_type(time=torch.arange(60))
    with pytest.warns(UserWarning, match=r"mask of \[59\], but should be \[60\]"):
        assert len(ew.NeighborLoader(data, [2], torch.ones(59).bool())) == 59
    with pytest.warns(UserWarning, match="input_time has 60 rows, but there are 2"):
        loader = ew.NeighborLoader(data, [2], [0, 1], data.time, time_attr="time")
    assert [batch.seed_time.item() for batch in loader] == [0, 1]


@pytest.mark.parametrize("kind", LOADERS)
def test_the_tensors_of_a_batch_that_is_called_for_can_grow(kind):
    batch = kind(one_type(), [2], disjoint=True, is_sorted=True)([3, 4])
    for value in filter(torch.is_tensor, batch.to_dict().values()):
        assert len(value.resize_(5000)) == 5000


def test_reading_an_array_leaves_the_warning_filters_alone():
    data = one_type(rows=np.ones((60, 2)))
    data.rows.flags.writeable = False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for batch in ew.NeighborLoader(data, [2], batch_size=20):
            warnings.warn("once", stacklevel=1)
            assert batch.rows.all()
    assert [str(each.message) for each in caught] == ["once"]


def test_an_epoch_can_be_shut_down():
    batches = iter(ew.NeighborLoader(one_type(), [2], num_workers=1))
    batches._shutdown_workers()
    assert list(batches) == []


def mark_worker(number):
    os.environ["LOADER_MARK"] = f"worker {number}"


def marked(batch):
    return batch.update({"mark": os.environ["LOADER_MARK"]})


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_are_processes_if_they_are_to_be_set_up(persistent):
    data, options = one_type(), {"worker_init_fn": mark_worker, "persistent_workers": persistent}
    loader = ew.NeighborLoader(data, [2], batch_size=40, num_workers=1, transform=marked, **options)
    for _ in range(2):
        batches = list(loader)
        assert [batch.mark for batch in batches] == ["worker 0"] * 2
        check_batch(batches[1], data)


@pytest.mark.lengthy
def test_a_spawned_worker_agrees_with_its_parent_about_the_edges():
    data, options = one_type(time=torch.rand(60)), {"num_workers": 1, "worker_init_fn": abs}
    options |= {"multiprocessing_context": "spawn", "filter_per_worker": False}
    (batch,) = ew.NeighborLoader(data, [2], time_attr="time", batch_size=60, **options)
    check_batch(batch, data)


def test_wrappers_and_persistent_workers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # Finding out takes seconds.
    data = one_type()
    loader = ew.NeighborLoader(data, [2], batch_size=20, num_workers=1, persistent_workers=True)
    expected = epoch(loader)
    assert epoch(PrefetchLoader(loader, "cpu")) == epoch(copy.deepcopy(loader)) == expected


def test_a_loader_pickled_by_the_first_release_opens():
    loader = pickle.loads(
        (Path(__file__).parents[1] / "data" / "version-1" / "loader.pkl").read_bytes()
    )
    (batch,) = loader
    assert batch.e_id[batch.pad_edge_mask].tolist() == [0, 3]
    assert loader.stats().batches == 1


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("options", [{}, {"pad": True}, {"transform_sampler_output": copy.copy}])
@pytest.mark.parametrize("order", [{"shuffle": True}, {"sampler": [3, 1, 2]}], ids=str)
def test_a_default_device_does_not_matter(kind, options, order):
    data = one_type(edge_weight=torch.ones(500))
    options = {"batch_size": 200, "weight_attr": "edge_weight", **options, **order}
    if kind is ew.LinkNeighborLoader:
        options["neg_sampling"] = NegativeSampling("binary")
    expected, called = epoch(kind(data, [2], **options)), contents(kind(data, [2], **options)([1]))
    with torch.device("meta"):
        assert epoch(kind(data, [2], **options)) == expected
        assert contents(kind(data, [2], **options)([1])) == called


def ring(**attributes):
    ids = torch.arange(5)
    return Data(x=ids * 10, edge_index=torch.stack([ids, (ids + 1) % 5]), **attributes)


@pytest.mark.parametrize("options", [{}, {"pad": True}, {"transform_sampler_output": copy.copy}])
def test_weights_and_ids_are_the_edges_where_the_nodes_are_as_many(options):
    data = ring(strength=torch.arange(5) + 0.5, e_id=torch.arange(5) + 100)
    (batch,) = ew.NeighborLoader(data, [1, 1], [0], weight_attr="strength", **options)
    size = batch.edge_index.shape[1]
    assert batch.strength.tolist() == [4.5, 3.5] + [0] * (size - 2)
    assert batch.e_id.tolist() == [104, 103] + [0] * (size - 2)
    assert batch.x[:3].tolist() == [0, 40, 30]
    assert data.is_node_attr("strength")  # The user's data is left as it was.


def test_what_is_given_for_each_link_is_the_edges():
    data = ring(t=torch.arange(5), y=torch.arange(5) + 20)
    options = {"edge_label": data.y, "edge_label_time": data.t, "time_attr": "t"}
    batch = ew.LinkNeighborLoader(data, [1], **options)([2])
    assert batch.e_id.tolist() == batch.t.tolist() == [1, 2]
    assert batch.y.tolist() == [21, 22]


def test_a_batch_with_as_many_nodes_as_edges_knows_its_attributes():
    edge_index = torch.tensor([[0, 1, 2], [1, 0, 2]])
    data = Data(edge_index=edge_index, cost=torch.ones(3), hedge=torch.ones(4), num_nodes=4)
    (batch,) = ew.NeighborLoader(data, [1, 1], [0])
    assert batch.num_nodes == batch.num_edges == 2
    assert batch.is_edge_attr("cost")
    assert batch.is_node_attr("hedge")
