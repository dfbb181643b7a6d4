"""What NeighborLoader's batches hold. The distributions are tested in C++."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric
from graphs import (
    FOLLOWS,
    RATED,
    RATES,
    at_least_one,
    check_batch,
    contents,
    edge_types,
    epoch,
    one_type,
    stores,
    two_types,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE, SAGEConv
from torch_geometric.sampler import BaseSampler, SamplerOutput

import edgewise as ew
from edgewise import _native


def only(data, *args, **options):
    (batch,) = ew.NeighborLoader(data, *args, batch_size=10**6, **options)
    return batch


def edges(*pairs, **attributes):
    edge_index = torch.tensor(pairs).t()
    return Data(edge_index=edge_index, num_nodes=int(edge_index.max()) + 1, **attributes)


@given(
    nodes=st.integers(1, 30),
    count=st.integers(0, 150),
    fanouts=st.lists(st.integers(-1, 4), max_size=3),
    options=st.fixed_dictionaries(dict.fromkeys(["replace", "disjoint", "labor"], st.booleans())),
)
def test_each_node_draws_its_fanout(nodes, count, fanouts, options):
    data = one_type(nodes, count + (count == nodes))
    degrees = torch.bincount(data.edge_index[1], minlength=nodes)
    seeds = torch.randint(nodes, (9,))
    for batch in at_least_one(ew.NeighborLoader(data, fanouts, seeds, batch_size=4, **options)):
        check_batch(batch, data)
        assert torch.equal(batch.n_id[: batch.batch_size], seeds[batch.input_id])
        drawn = torch.bincount(batch.edge_index[1], minlength=batch.num_nodes)
        layers = zip(batch.n_id.split(batch.num_sampled_nodes), [*fanouts, 0], strict=True)
        expected = [
            degrees[ids]
            if k < 0
            else k * (degrees[ids] > 0)
            if options["replace"]
            else degrees[ids].clamp(max=k)
            for ids, k in layers
        ]
        assert torch.equal(drawn, torch.cat(expected))
        assert batch.num_sampled_edges == [int(part.sum()) for part in expected[:-1]]
        if options["disjoint"]:
            assert torch.equal(*batch.batch[batch.edge_index])


def test_one_of_three_neighbours_is_a_third_each():
    batch = only(edges((1, 0), (2, 0), (3, 0)), [1], torch.zeros(6000, dtype=torch.long))
    assert chisquare(batch.e_id.bincount(minlength=3)).pvalue > 1e-3


def test_batches_and_epochs_draw_independently():
    loader = ew.NeighborLoader(edges((1, 0), (2, 0)), [1], [0, 0])
    pairs = Counter(tuple(batch.e_id.item() for batch in loader) for _ in range(300))
    assert len(pairs) == 4
    assert chisquare(list(pairs.values())).pvalue > 1e-3


def test_repeated_seeds_invent_no_edge():
    batch = only(edges((1, 0), (2, 1)), [-1], torch.tensor([0, 0, 1]))
    assert batch.n_id.tolist() == [0, 0, 1, 2]
    assert batch.edge_index.tolist() == [[2, 2, 3], [0, 1, 2]]


@pytest.mark.parametrize("fanout", [2, -1])
def test_an_edge_without_weight_is_never_drawn(fanout):
    data = edges((1, 0), (2, 0), (3, 0), edge_weight=torch.tensor([0, 1, 0]))
    assert only(data, [fanout], [0], weight_attr="edge_weight").e_id.tolist() == [1]


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float16, torch.float64])
def test_times_of_any_type(dtype):
    data = edges(
        (1, 0), (2, 0), (3, 0), (4, 1), (2, 1), edge_time=torch.tensor([3, 1, 7, 5, 2]).to(dtype)
    )
    options = {"time_attr": "edge_time", "input_time": torch.tensor([4.5, 7.0])}
    batch = only(data, [-1, -1], [0, 0], **options)
    assert batch.e_id.tolist() == [1, 0, 1, 0, 2, 4, 4, 3]
    assert batch.batch[batch.edge_index[1]].tolist() == [0, 0, 1, 1, 1, 0, 1, 1]
    assert batch.seed_time.tolist() == [4.5, 7.0]
    assert only(data, [1], [0, 0], temporal_strategy="last", **options).e_id.tolist() == [0, 2]

    data.time = torch.tensor([4, 4, 5, -1, 0]).to(dtype)
    del data.edge_time
    assert only(data, [-1, -1], [0], time_attr="time").n_id.tolist() == [0, 3, 1, 4]


def test_subgraph_types():
    data = one_type()
    induced = only(data, [2, 2], [3, 8], subgraph_type="induced")
    check_batch(induced, data)
    inside = torch.isin(data.edge_index, induced.n_id).all(0)
    assert sorted(induced.e_id.tolist()) == inside.nonzero()[:, 0].tolist()
    assert "num_sampled_edges" not in induced

    batches = []
    for kind in ("directional", "bidirectional"):
        torch.manual_seed(1)
        batches.append(only(data, [2, 2], [3, 8], subgraph_type=kind))
    expected = torch_geometric.utils.to_undirected(batches[0].edge_index).flip(0)
    assert torch.equal(batches[1].edge_index, expected)
    assert torch.equal(batches[1].edge_attr, data.edge_attr[batches[1].e_id])


@pytest.mark.parametrize("options", [{}, {"disjoint": True}, {"subgraph_type": "induced"}])
def test_heterogeneous(options):
    data = two_types()
    fanouts = {RATES: [2, 0], RATED: [3, 1], FOLLOWS: [0, 2]}
    mask = torch.arange(40) % 3 == 0
    for batch in at_least_one(
        ew.NeighborLoader(data, fanouts, ("user", mask), batch_size=5, **options)
    ):
        check_batch(batch, data)
        assert torch.equal(batch["user"].n_id[: batch["user"].batch_size], batch["user"].input_id)
        if "subgraph_type" not in options:
            assert batch[FOLLOWS].num_sampled_edges == batch[RATES].num_sampled_edges == [0, 0]
            assert 0 < batch[RATED].num_sampled_edges[0] <= 15


def test_heterogeneous_reverses_go_to_the_reverse_type():
    data = two_types()
    data["item", "like", "item"].edge_index = torch.tensor([[0], [1]])
    data["lone"].num_nodes = 1
    data["lone", "near", "user"].edge_index = torch.tensor([[0], [0]])
    with pytest.warns(UserWarning, match="near.*no reverse"):
        batch = only(data, [2, 2], ("user", [0, 1]), subgraph_type="bidirectional")
    pairs = {key: set(map(tuple, batch[key].edge_index.t().tolist())) for key in data.edge_types}
    for key, mirror in [(RATES, RATED), (FOLLOWS, FOLLOWS)]:
        assert pairs[key] == {pair[::-1] for pair in pairs[mirror]} != set()
        assert "edge_attr" not in batch[key]
    assert batch["near"].e_id.tolist() == [0]


@pytest.mark.parametrize("make", [one_type, two_types])
@pytest.mark.parametrize("options", [{}, {"disjoint": True}, {"subgraph_type": "bidirectional"}])
def test_batches_are_those_that_pyg_makes_of_the_same_sample(make, options):
    data = make()
    arguments = data, [3, 2], None if make is one_type else "user"
    ours = ew.NeighborLoader(*arguments, batch_size=16, shuffle=True, **options)
    pygs = ew.NeighborLoader(
        *arguments, batch_size=16, shuffle=True, transform_sampler_output=lambda out: out, **options
    )
    assert epoch(ours) == epoch(pygs)


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"shuffle": True, "drop_last": True}, {"sampler": [5, 5, 1]}]
)
def test_seeds_come_in_the_order_of_a_data_loader(options):
    loader = ew.NeighborLoader(one_type(), [1], batch_size=7, **options)
    plain = torch.utils.data.DataLoader(range(60), batch_size=7, **options)
    torch.manual_seed(3)
    expected = [index.tolist() for index in plain]
    torch.manual_seed(3)
    assert [batch.input_id.tolist() for batch in loader] == expected
    assert len(loader) == len(iter(loader)) == len(expected)


def test_any_attribute_is_sliced(tmp_path):
    data = one_type(note="kept", whole=torch.ones(3))
    np.save(tmp_path / "rows.npy", data.x.numpy())
    rows = {
        "half": data.x.half(),
        "brain": data.x.bfloat16(),
        "mask": data.y > 2,
        "deep": data.x[:, :, None].repeat(1, 1, 3),
        "none": data.x[:, :0],
        "strided": data.x[:, ::2],
        "complex": data.x.cfloat(),
        "learned": torch.nn.Parameter(data.x.clone()),
    }
    data.update(rows)
    data.mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    data.names, data.letters = [f"n{i}" for i in range(60)], np.array(list("abc" * 20))
    data.pair_index = torch.arange(120).view(2, 60)
    data.edge_index = data.edge_index.int()
    batch = only(data, [2], [4, 9])
    check_batch(batch, data)
    ids = batch.n_id
    for name, value in rows.items():
        torch.testing.assert_close(batch[name], value[ids], rtol=0, atol=0)
    assert torch.equal(batch.mapped, batch.x)
    assert torch.equal(batch.pair_index, data.pair_index[:, ids])
    assert batch.names == [f"n{i}" for i in ids]
    assert batch.letters.tolist() == ["abc"[i % 3] for i in ids]
    assert batch.note == "kept"
    assert batch.whole is data.whole
    batch.learned.sum().backward()
    assert data.learned.grad.sum() == batch.learned.numel()


def test_changes_to_the_data_reach_batches_that_were_prepared_ahead():
    data = one_type()
    loader = ew.NeighborLoader(data, [2], batch_size=5, num_workers=2)
    for step, batch in enumerate(at_least_one(loader)):
        check_batch(batch, data)
        if step % 3 == 0:
            data.x += 1
        elif step % 3 == 1:
            data.y = data.y + 1
        else:
            data.x.data = data.x * 2
    del loader.data.x
    loader.node_sampler.num_neighbors = [0]
    assert all("x" not in batch and batch.num_edges == 0 for batch in at_least_one(loader))


def test_the_kernels_find_a_batch_planned(monkeypatch):
    data, layer = one_type(3000, 30_000), SAGEConv(5, 4)
    batch = next(iter(ew.NeighborLoader(data, [5, 5], batch_size=500)))
    fused = ew.accelerate(copy.deepcopy(layer))
    with monkeypatch.context() as patch:
        patch.setattr(_native, "Plan", None)
        torch.testing.assert_close(
            fused(batch.x, batch.edge_index), layer(batch.x, batch.edge_index)
        )
    batch.edge_index.numpy()[0] = 0
    torch.testing.assert_close(fused(batch.x, batch.edge_index), layer(batch.x, batch.edge_index))


def test_pygs_models_take_the_loader():
    data, model = one_type(), GraphSAGE(5, 8, 2).eval()
    loader = ew.NeighborLoader(data, [-1], batch_size=16)
    torch.testing.assert_close(model.inference(loader), model(data.x, data.edge_index))
    check_batch(loader([3, 4]), data)


def test_copies_and_pickles_give_the_same_batches():
    loader = ew.NeighborLoader(two_types(), [2, 2], "item", batch_size=8, shuffle=True)
    expected = epoch(loader)
    assert epoch(copy.deepcopy(loader)) == expected
    assert epoch(pickle.loads(pickle.dumps(loader))) == expected
    batch = next(iter(loader))
    assert contents(pickle.loads(pickle.dumps(batch))) == contents(batch)


def test_what_a_subclass_or_a_custom_sampler_does_is_kept():
    class Filtering(ew.NeighborLoader):
        def filter_fn(self, out):
            return super().filter_fn(out).batch_size

    class Collating(ew.NeighborLoader):
        def collate_fn(self, index):
            return index

    class Lonely(BaseSampler):
        sample_from_edges = None

        def sample_from_nodes(self, inputs):
            none = inputs.node[:0]
            return SamplerOutput(inputs.node, none, none, none, metadata=(inputs.input_id, None))

    data = one_type()
    assert list(Filtering(data, [1], batch_size=50)) == [50, 10]
    assert list(Collating(data, [1], [4, 5], batch_size=50)) == [[0, 1]]
    assert only(data, [5], neighbor_sampler=Lonely()).num_edges == 0
    assert only(data, [5], transform=lambda batch: batch.batch_size) == 60


def test_graphs_without_edges_or_seeds():
    assert only(Data(num_nodes=3), [2]).n_id.tolist() == [0, 1, 2]
    assert list(ew.NeighborLoader(one_type(), [2], torch.zeros(60, dtype=torch.bool))) == []
    data = two_types()
    batch = only(data, [0], "item")
    assert batch["user"].x.shape == (0, 1)
    assert all(stores(batch, key)[1].edge_index.shape == (2, 0) for key in edge_types(data))


@pytest.mark.parametrize(
    ("error", "text", "attributes", "options"),
    [
        (IndexError, r"seeds\[0\] is 60", {}, {"input_nodes": [60]}),
        (IndexError, "is -1", {}, {"input_nodes": [-1]}),
        (TypeError, "input_nodes is torch.float32", {}, {"input_nodes": torch.ones(2)}),
        (ValueError, "input_nodes has 2 dim", {}, {"input_nodes": torch.ones(2, 2).long()}),
        (IndexError, r"edge_index\[0\]", {"edge_index": torch.tensor([[60], [0]])}, {}),
        (MemoryError, "cannot allocate", {"num_nodes": 10**12}, {}),
        (MemoryError, "cannot allocate", {}, {"num_neighbors": [10**15], "replace": True}),
        (ValueError, "fan-out is -2", {}, {"num_neighbors": [-2]}),
        (TypeError, "num_neighbors is 1.5", {}, {"num_neighbors": [1.5]}),
        (TypeError, "must be a list", {}, {"num_neighbors": 5}),
        (ValueError, "temporal_strategy", {}, {"temporal_strategy": "first"}),
        (ValueError, "neither", {}, {"time_attr": "missing"}),
        (ValueError, "no edges hold", {}, {"weight_attr": "missing"}),
        (ValueError, "NaN at position 0", {"t": torch.full((60,), torch.nan)}, {"time_attr": "t"}),
        (ValueError, "seeds need times", {"t": torch.ones(500)}, {"time_attr": "t"}),
        (
            ValueError,
            "input_time has 3",
            {"t": torch.ones(500)},
            {"time_attr": "t", "input_time": torch.ones(3)},
        ),
        (ValueError, "not negative", {"w": -torch.ones(500)}, {"weight_attr": "w"}),
        (ValueError, "there are 60 edge weights", {}, {"weight_attr": "y"}),
        (ValueError, "shape", {}, {"weight_attr": "edge_attr"}),
    ],
)
def test_bad_input(error, text, attributes, options):
    with pytest.raises(error, match=text):
        only(one_type().update(attributes), **{"num_neighbors": [2], **options})
