"""A batch holds what the data holds when it is asked for, however that was written."""

import copy
import pickle
import threading
import weakref
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import (
    FOLLOWS,
    RATED,
    RATES,
    at_least_one,
    check_batch,
    contents,
    epoch,
    one_type,
    two_types,
)
from torch_geometric.data import Data
from torch_geometric.sampler import NegativeSampling

import edgewise as ew
from edgewise import _native
from edgewise.loader import buffers, watched


def by_torch(tensor, values):
    tensor.copy_(values)


def by_data(tensor, values):
    tensor.data.copy_(values)


def by_numpy(tensor, values):
    tensor.numpy()[...] = values.numpy()


def by_new_data(tensor, values):
    tensor.data = values.clone()


def by_set(tensor, values):
    tensor.set_(values.clone())


each_write = pytest.mark.parametrize("write", [by_torch, by_data, by_numpy, by_new_data, by_set])


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Large tensors are not compared whole for each batch."""
    if request.param == "large":
        monkeypatch.setattr(watched, "_FEW_VALUES", 0)


@each_write
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"device": "cpu"}], ids=str)
@pytest.mark.parametrize("inference", [False, True])
def test_features_and_labels(write, options, inference):
    with torch.inference_mode(inference):
        data = one_type()
        for batch in at_least_one(ew.NeighborLoader(data, [3], batch_size=12, **options)):
            check_batch(batch, data)
            for name in ("x", "y", "edge_attr"):
                write(data[name], data[name] + 1)


def test_arrays_and_attributes_that_come_and_go():
    data = one_type(rows=np.zeros((60, 2), "f"))
    for step, batch in enumerate(at_least_one(ew.NeighborLoader(data, [3], batch_size=12))):
        assert (batch.rows == step).all()
        assert ("extra" in batch) == (step % 2 == 1)
        data.rows += 1
        data.extra = None if step % 2 else torch.ones(60)


def test_types_that_come_and_go():
    data = two_types()
    batches = iter(ew.NeighborLoader(data, [2], "user", batch_size=8))
    data["tag"].x = torch.ones(3, 2)
    assert next(batches)["tag"].x.shape == (0, 2)
    del data["tag"]
    check_batch(next(batches), data)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("move", ["share", "resize"])
def test_no_thread_is_given_memory_that_can_move(monkeypatch, workers, move):
    given, columns = [], _native.Columns
    monkeypatch.setattr(_native, "Columns", lambda *a: given.extend(a[1]) or columns(*a))
    data = one_type(3000, 20_000)
    for batch in at_least_one(ew.NeighborLoader(data, [5, 5], batch_size=600, num_workers=workers)):
        check_batch(batch, data)
        data.x, before = data.x.clone(), data.x
        before.share_memory_() if move == "share" else before.resize_(10**5).fill_(-1)
    assert given == []


def test_another_thread_may_share_the_features_meanwhile():
    data = one_type(3000, 20_000)
    narrow, batches = data.x, iter(ew.NeighborLoader(data, [5, 5], batch_size=600))
    for _ in range(5):
        data.x = narrow.repeat(1, 100)
        sharing = threading.Thread(target=data.x.share_memory_)
        sharing.start()
        batch = next(batches)
        sharing.join()
        check_batch(batch, data)


@pytest.mark.parametrize(("workers", "is_ahead"), [(0, False), (2, True)])
def test_a_stores_features_are_sliced_ahead_only_if_asked(workers, is_ahead, monkeypatch):
    data = ew.Store(Path(__file__).parents[1] / "data" / "version-1" / "store").data()
    gathered, gather = [], _native.gather_columns

    def logged(columns, helpers):
        gathered.append(any(column is data.x for column, *_ in columns))
        gather(columns, helpers)

    monkeypatch.setattr(_native, "gather_columns", logged)
    loader = ew.NeighborLoader(data, [2], torch.arange(12) % 5, batch_size=2, num_workers=workers)
    for step, batch in enumerate(loader):
        assert torch.equal(batch.x, data.x[batch.n_id])
        if step == 1:
            data.x.share_memory_()
            data.x += 1
    assert gathered == [not is_ahead] * 2 + [True] * 4


def incoming(data, seed, allowed):
    return ((data.edge_index[1] == seed) & allowed).nonzero()[:, 0].tolist()


@each_write
@pytest.mark.parametrize("role", ["node time", "edge time", "weight"])
@pytest.mark.parametrize("asks", ["epoch", "call"])
def test_times_and_weights_that_pyg_reads_in_place(write, role, asks, size):
    data = one_type(200, 1500)
    data.edge_index = data.edge_index[:, data.edge_index[1].argsort()]
    data.amount = torch.randint(3, (200 if role == "node time" else 1500,))
    options = {"time_attr": "amount", "input_time": torch.ones(6)}
    options = {"weight_attr": "amount"} if role == "weight" else options
    loader = ew.NeighborLoader(data, [-1], range(6), is_sorted=role != "node time", **options)
    batches = loader if asks == "epoch" else (loader([seed]) for seed in range(6))
    for seed, batch in enumerate(at_least_one(batches)):
        values = data.amount[data.edge_index[0]] if role == "node time" else data.amount
        allowed = values > 0 if role == "weight" else values <= 1
        assert sorted(batch.e_id.tolist()) == incoming(data, seed, allowed)
        write(data.amount, torch.randint_like(data.amount, 3))


@each_write
@pytest.mark.parametrize("name", ["time_attr", "weight_attr"])
def test_times_and_weights_between_epochs(write, name, size):
    data = two_types()
    for key in (RATES, RATED, FOLLOWS):
        data[key].amount = torch.rand(300)
    options = {name: "amount", "input_time": torch.rand(40) if name == "time_attr" else None}
    loader = ew.NeighborLoader(data, [2, 2], "user", batch_size=20, **options)
    before = epoch(loader)
    write(data[RATED].amount, torch.rand(300) ** 4)
    expected = epoch(ew.NeighborLoader(data, [2, 2], "user", batch_size=20, **options))
    assert epoch(loader) == expected != before


def test_a_seeds_own_time_is_its_deadline(size):
    data = Data(edge_index=torch.tensor([[1], [0]]), time=torch.ones(50), num_nodes=50)
    batches = iter(ew.NeighborLoader(data, [1], [0, 0], time_attr="time"))
    assert next(batches).num_edges == 1
    data.time.numpy()[0] = 0
    assert next(batches).num_edges == 0


def test_sampling_stays_with_the_tensors_and_edges_that_it_was_given():
    data = one_type(time=torch.zeros(60))
    times, edges = data.time, data.edge_index.clone()
    loader = ew.NeighborLoader(data, [-1], None, torch.ones(60), time_attr="time", batch_size=60)
    data.time = torch.full((60,), 9.0)
    data.edge_index.fill_(0)
    times[:30] = 9
    for each in (loader, pickle.loads(pickle.dumps(loader))):
        (batch,) = each
        assert torch.equal(batch.n_id[batch.edge_index], edges[:, batch.e_id])
        assert sorted(batch.e_id.tolist()) == (edges[0] >= 30).nonzero()[:, 0].tolist()


def test_a_copy_follows_its_own_times():
    data = one_type(time=torch.zeros(60))
    loader = ew.NeighborLoader(data, [-1], None, torch.ones(60), time_attr="time", batch_size=60)
    twin = copy.deepcopy(loader)
    twin.data.time += 2
    assert [next(iter(each)).num_edges for each in (loader, twin)] == [500, 0]


@pytest.mark.parametrize("write", [by_torch, by_data, by_numpy])
@pytest.mark.parametrize("subgraph", ["directional", "bidirectional", "induced"])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("unread", [0, 50])
def test_sorted_edges_are_read_in_place(write, subgraph, dtype, unread):
    edges = torch.tensor([[3, 3, 3] + [0] * unread, [0, 1, 2] + [7] * unread], dtype=dtype)
    data = Data(edge_index=edges, num_nodes=8)
    loader = ew.NeighborLoader(data, [1], range(3), subgraph_type=subgraph, is_sorted=True)
    for seed, batch in enumerate(at_least_one(loader)):
        assert batch.n_id.tolist() == [seed, 3 + seed]
        write(data.edge_index[0], data.edge_index[0] + 1)


def test_a_sorted_edge_that_was_too_late_is_read_in_place():
    data = Data(edge_index=torch.tensor([[1], [0]]), time=torch.tensor([1, 2, 0]), num_nodes=3)
    loader = ew.NeighborLoader(data, [1], [0], time_attr="time", is_sorted=True)
    assert next(iter(loader)).n_id.tolist() == [0]
    data.edge_index.numpy()[0, 0] = 2
    assert next(iter(loader)).n_id.tolist() == [0, 2]


def test_values_that_have_become_unusable():
    data = one_type(edge_weight=torch.ones(500), time=torch.zeros(60))
    loader = ew.NeighborLoader(data, [-1], weight_attr="edge_weight", batch_size=60)
    data.edge_weight -= 2
    with pytest.warns(UserWarning, match="not negative.*earlier values"):
        (batch,) = loader
    assert batch.edge_weight.tolist() == [-1] * 500

    loader = ew.NeighborLoader(data, [-1], time_attr="time")
    data.time[3] = torch.nan
    for _ in range(2):
        with pytest.raises(ValueError, match="NaN at position 3"):
            list(loader)


@each_write
def test_seeds_and_their_times(write):
    seeds, times = torch.arange(8), torch.zeros(8)
    data = one_type(time=torch.arange(60.0))
    loader = ew.NeighborLoader(data, [-1], seeds, times, time_attr="time")
    for step, batch in enumerate(at_least_one(loader)):
        assert (batch.n_id[0], batch.seed_time[0]) == (seeds[step], times[step])
        allowed = data.edge_index[0] <= times[step]
        assert sorted(batch.e_id.tolist()) == incoming(data, seeds[step], allowed)
        write(*((seeds, seeds + 3) if step % 2 else (times, times + 9)))


@each_write
def test_labels_of_links_and_weights_of_negatives(write):
    labels, weights = torch.ones(6), torch.eye(60)[0].clone()
    negatives = NegativeSampling("binary", 3)
    negatives.dst_weight = weights
    data = one_type()
    loader = ew.LinkNeighborLoader(
        data, [1], data.edge_index[:, :6], labels, neg_sampling=negatives
    )
    for step, batch in enumerate(at_least_one(loader)):
        assert batch.edge_label.tolist() == [step + 1, 0, 0, 0]
        assert batch.n_id[batch.edge_label_index[1, 1:]].tolist() == [step] * 3
        write(labels, labels + 1)
        write(weights, weights.roll(1))


def test_negatives_respect_the_current_times(size):
    data = Data(edge_index=torch.zeros(2, 4).long(), time=torch.full((900,), 9), num_nodes=900)
    data.time[0] = 0
    options = {"time_attr": "time", "edge_label_time": torch.ones(4).long()}
    negatives = NegativeSampling("triplet", 200)
    for step, batch in enumerate(
        at_least_one(ew.LinkNeighborLoader(data, [1], neg_sampling=negatives, **options))
    ):
        assert batch.n_id[batch.dst_neg_index].unique().tolist() == list(range(step + 1))
        data.time.numpy()[step + 1] = 0


def test_a_sampler_of_indices_runs_only_when_a_batch_is_asked_for():
    wanted = [0]

    class Adaptive:
        def __iter__(self):
            while wanted[0] < 40:
                yield [wanted[0]]

    for batch in ew.NeighborLoader(one_type(), [2], batch_sampler=Adaptive()):
        assert batch.n_id[0] == wanted[0]
        wanted[0] += 7
    assert wanted == [42]

    lists, seen = [[0], [1], [2]], []
    for batch in ew.NeighborLoader(one_type(), [2], batch_sampler=lists):
        seen.append(batch.input_id.tolist())
        lists[1:] = [[-1, 5], [6], [7]]
    assert seen == [[0], [59, 5], [6], [7]]


def test_guessing_ahead_changes_no_draw():
    data, lists = one_type(), torch.randperm(60).view(6, 10).tolist()
    batches = [
        epoch(ew.NeighborLoader(data, [2, 2], batch_sampler=given))
        for given in (lists, iter(lists))
    ]
    assert batches[0] == batches[1]


def test_options_hold_from_the_next_batch():
    loader = ew.NeighborLoader(one_type(), [2], batch_size=10)
    batches = iter(loader)
    assert next(batches).num_edges > 0
    loader.node_sampler.num_neighbors = [0]
    assert next(batches).num_edges == 0
    loader.data = loader.data.clone().update({"y": torch.zeros(60)})
    assert not next(batches).y.any()
    loader.transform = contents
    assert isinstance(next(batches), dict)
    loader.node_sampler.sample_from_nodes = lambda inputs: 1 / 0
    with pytest.raises(ZeroDivisionError):
        next(batches)


HOLDERS = {
    "view": lambda x: x[5:],
    "numpy": lambda x: x.numpy(),
    "storage": lambda x: x.untyped_storage(),
    "capsule": lambda x: np.from_dlpack(x),
    "graph": lambda x: (x * torch.ones(1, requires_grad=True)).grad_fn,
}


@pytest.fixture
def loader(monkeypatch):
    """One whose tensors all count as large enough to be kept. Its last batch is a small one."""
    monkeypatch.setattr(buffers, "_LEAST_KEPT_BYTES", 64)
    return ew.NeighborLoader(one_type(3000, 30_000), [5, 5], range(2950), batch_size=490)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_memory_is_used_again_only_once_nothing_holds_it(hold, loader):
    x = next(iter(loader)).x
    address, held = x.data_ptr(), hold(x)
    del x
    ballast, addresses = [], []
    for batch in loader:
        addresses.append(batch.x.data_ptr())
        ballast.append(torch.empty_like(batch.x))  # It would take the place of any that was freed.
    assert address not in addresses
    assert len(set(addresses[:-1])) <= 3 or buffers._use_count is None
    del held


def test_memory_is_never_used_again_where_torch_cannot_count_its_holders(loader, monkeypatch):
    monkeypatch.setattr(buffers, "_use_count", None)
    held = [batch.x[1:] for batch in loader]
    assert len({x.data_ptr() for x in held}) == len(held)


def test_memory_that_was_shared_is_not_used_again(loader):
    x = next(iter(loader)).x.share_memory_()
    gone = weakref.ref(x.untyped_storage())
    del x
    assert not any(batch.x.is_shared() for batch in loader)
    assert gone() is None


def test_a_batchs_tensors_can_grow_and_hold_nothing_older(loader):
    for step, batch in enumerate(at_least_one(chain(loader, loader))):
        check_batch(batch, loader.data)
        for value in filter(torch.is_tensor, batch.to_dict().values()):
            whole = torch.empty(0, dtype=torch.uint8).set_(value.untyped_storage())
            assert not whole[value.nbytes :].any()
            if step % 3 == 2:
                before = value.flatten().clone()
                assert torch.equal(value.resize_(3 * len(before))[: len(before)], before)


@pytest.mark.parametrize("kind", ["directional", "induced", "bidirectional"])
def test_batches_do_not_depend_on_where_they_lie(kind, monkeypatch):
    loader = ew.LinkNeighborLoader(two_types(), [2, 2], RATES, subgraph_type=kind, batch_size=25)
    expected, twin = epoch(loader), copy.deepcopy(loader)
    monkeypatch.setattr(buffers, "_LEAST_KEPT_BYTES", 8)
    assert epoch(twin) == expected
    torch.manual_seed(0)
    kept = list(twin)
    assert [contents(batch) for batch in kept] == expected
