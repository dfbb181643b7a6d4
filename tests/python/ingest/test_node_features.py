"""How features are stored and scaled, whatever file they came from."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from node_files import CONTAINERS, contained, names_of, rows_of

import edgewise as ew
from edgewise.cli.main import main
from edgewise.ingest import files
from edgewise.ingest.features import blocks
from edgewise.ingest.files import InputError
from edgewise.store import rows
from edgewise.store.folder import Writer
from edgewise.store.manifest import KIND
from edgewise.store.rows import SparseRows

N = 60


def mixed(rare_columns):
    random = np.random.default_rng(0)
    rare = random.integers(1, 9, (N, rare_columns)) * (random.random((N, rare_columns)) < 0.04)
    usual = [
        random.normal(5e4, 1e4, N),
        random.random(N) < 0.8,
        1.7e9 + random.permutation(N),
        np.full(N, 0.1),
    ]
    return np.column_stack([*usual, rare])


def statistics_of(store):
    return store._arrays["feature_statistics"]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("rare_columns", [3, 100])
def test_the_same_numbers_give_the_same_store(imported, monkeypatch, container, rare_columns):
    monkeypatch.setattr(files, "_VALUES_AT_ONCE", 2000)
    x = mixed(rare_columns)
    store = imported(features=contained(x, container), edges=f"source,target\n0,{N - 1}\n")
    x[:, 2] -= 1.7e9
    assert isinstance(store._features(), SparseRows) == (rare_columns == 100)
    np.testing.assert_equal(store.data().x.numpy(), x.astype(np.float32))
    sizes = [np.sqrt(np.mean(c[c != 0] ** 2)) if c.any() else 1 for c in x.T[4:]]
    expected = [
        [x[:, 0].mean(), 0, x[:, 2].mean(), 0.1, *[0] * rare_columns],
        [x[:, 0].std(), 1, x[:, 2].std(), 1, *sizes],
    ]
    np.testing.assert_allclose(statistics_of(store), expected, rtol=1e-6)


def test_a_million_columns_stay_sparse(imported):
    x = scipy.sparse.coo_matrix(([1.0, 2, 3], ([0, 0, 19_999], [7, 7, 999_999])), (20_000, 10**6))
    found = imported(features=x).data(sparse=True).x
    assert (found.layout, found.shape) == (torch.sparse_csr, x.shape)
    assert (found.col_indices().tolist(), found.values().tolist()) == ([7, 999_999], [3, 3])


def test_too_many_features_are_refused(imported):
    with pytest.raises(InputError, match=f"the limit is {blocks.MOST_FEATURES:,}"):
        imported(features=scipy.sparse.csr_matrix((2, 10**12)))


def test_lists_beside_a_table_and_an_added_node(imported, monkeypatch):
    monkeypatch.setattr(rows, "_ENTRIES_AT_ONCE", 2)
    nodes, lists = {"id": [0, 1], "age": [20, 40], "pet": ["cat", "dog"]}, [[99, 3, 3], []]
    edges = "source,target\n0,2\n"
    store = imported("--columns age,pet --add-nodes", nodes=nodes, features=lists, edges=edges)
    expected = np.zeros((3, 103), np.float32)
    expected[:, :3], expected[0, [6, 102]] = [[20, 1, 0], [40, 0, 1], [30, 0, 0]], 1
    assert len(store._features().values) == np.count_nonzero(expected)
    changed = store.data().x
    np.testing.assert_equal(changed.numpy(), expected)
    changed += 1
    np.testing.assert_equal(store.data().x.numpy(), expected)
    np.testing.assert_equal(store.data(sparse=True).x.to_dense().numpy(), expected)
    assert imported(features=lists).data().x.dtype == torch.float16


def test_many_categories_are_sparse(imported):
    store = imported(nodes={"id": range(200), "town": [f"t{i % 100:02}" for i in range(200)]})
    assert store._features().pattern.columns.tolist() == [i % 100 for i in range(200)]


@pytest.mark.parametrize("container", ["csv", "npy", "scipy"])
def test_later_nodes_change_no_earlier_row_and_no_statistic(imported, container):
    random, x = np.random.default_rng(1), mixed(100)
    times = random.permutation(N)
    nodes = {"id": range(N), "t": times, "y": random.choice(["a", "b"], N)}
    if container == "csv":
        x[times.argmin(), 0] = np.nan
    other, is_late = x.copy(), times >= 0.6 * N
    other[is_late] = random.normal(size=(is_late.sum(), x.shape[1]))
    one, two = (
        imported("--label y --time t", nodes=nodes, features=contained(each, container))
        for each in (x, other)
    )
    np.testing.assert_equal(statistics_of(one), statistics_of(two))
    np.testing.assert_equal(rows_of(one)[~is_late], rows_of(two)[~is_late])
    np.testing.assert_allclose(statistics_of(one)[0, 0], np.nanmean(x[~is_late, 0]), rtol=1e-6)
    assert one.data().time.tolist() == times.tolist()
    assert one.data().train_mask.tolist() == (~is_late).tolist()


def test_columns_are_read_for_what_they_are(imported):
    nodes = (
        "id,share,price,day,zip,member\n"
        '0,7%,"$1,100.50",1970-01-03,01234,TRUE\n1,14%,$2.00,1970-01-05,20000,false\n2,,,,NA,\n'
    )
    store = imported(nodes=nodes)
    assert names_of(store) == ["share", "price", "day", "zip=01234", "zip=20000", "member"]
    expected = [[0.07, 1100.5, 2, 1, 0, 1], [0.14, 2, 4, 0, 1, 0], [0.105, 551.25, 3, 0, 0, 0.5]]
    np.testing.assert_allclose(rows_of(store), expected, rtol=1e-6)


def test_parquet_s_own_types(imported):
    coded = pa.array([3, 5]).dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string()))
    store = imported(
        nodes=pa.table({"id": [0, 1], "c": coded, "s": ["1", "2"], "b": [True, False]})
    )
    assert names_of(store) == ["c=3", "c=5", "s=1", "s=2", "b"]
    assert rows_of(store).tolist() == [[1, 0, 1, 0, 1], [0, 1, 0, 1, 0]]


@pytest.mark.parametrize("option", ["nodes", "features"])
def test_splits_and_row_numbers_are_no_features(imported, option):
    table = pd.DataFrame({"Unnamed: 0": range(4), "id": range(4), "index": [9, 2, 5, 7]})
    table = table.assign(Split="train", set=["train", "test"] * 2, val_mask=[0, 1] * 2)
    files = {"nodes": {"id": range(4)}, option: table.assign(row=[1, 1, 2, 2], a=[1, 2, 3, 4])}
    assert names_of(imported(**files)) == ["row", "a"]


DAMAGE = {
    "feature_ptr": [[1, 2, 3], [0, 2, 4], [0, 4, 3], [0, 3]],
    "feature_columns": [[3, 100, 5], [-1, 3, 5], [99, 3, 5], [3, 3, 5]],
    "feature_values": [[1, 1]],
}


@pytest.mark.parametrize(("name", "values"), [(k, v) for k, each in DAMAGE.items() for v in each])
def test_damaged_sparse_arrays_are_an_error(imported, tmp_path, name, values):
    store = imported(features=[[3, 99], [5]])
    with Writer(tmp_path / "other", KIND) as writer:
        writer.details["features"] = names_of(store)
        for each, array in store._arrays.items():
            writer.add(each, np.array(values, array.dtype) if each == name else array)
    with pytest.raises(ew.StoreError, match=name):
        ew.Store(tmp_path / "other")


def test_parts_hold_their_sparse_rows(imported, tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "_ENTRIES_AT_ONCE", 50)
    store = imported(features=mixed(100))
    assert main(["partition", str(store.path), str(tmp_path / "parts"), "--parts", "2"]) == 0
    for part in map(ew.Store, (tmp_path / "parts").iterdir()):
        places = part._arrays["feature_rows"]
        assert isinstance(part._features(), SparseRows)
        np.testing.assert_equal(rows_of(part)[places[places >= 0]], rows_of(store)[places >= 0])


def test_many_graphs(imported, tmp_path, capsys):
    store = imported(features=np.eye(3))
    with Writer(tmp_path / "graphs", KIND) as writer:
        arrays = {"graph_ptr": np.array([0, 2, 3]), "graph_labels": np.array([1, 0])}
        for name, array in (store._arrays | arrays).items():
            writer.add(name, array)
    data = ew.Store(tmp_path / "graphs").data()
    assert (data.batch.tolist(), data.ptr.tolist(), data.y.tolist()) == (
        [0, 0, 1],
        [0, 2, 3],
        [1, 0],
    )
    assert (
        main(["partition", str(tmp_path / "graphs"), str(tmp_path / "parts"), "--parts", "2"]) == 1
    )
    assert "many small graphs" in capsys.readouterr().err


def test_the_kinds_of_a_bipartite_store(imported):
    store = imported("--bipartite --time t", edges="user,film,t\n1,1,5\n2,1,7\n")
    assert store.kinds == [("user", range(2)), ("film", range(2, 3))]
    assert store.data().edge_time.tolist() == [5, 7, 5, 7]
    assert imported().kinds is None
