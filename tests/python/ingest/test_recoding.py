"""New nodes, imported on their own, get the rows that the run's store would have given them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from node_files import names_of, rows_of

import edgewise as ew
from edgewise.cli.main import main
from edgewise.ingest.features.recoding import Recoding
from edgewise.ingest.files import InputError
from edgewise.store.rows import SparseRows, dense, take

N = 300
VERSION_1 = Path(__file__).parents[1] / "data" / "version-1"


def recoding(run, batch, has_encoding=True):
    encoding = run._manifest.get("encoding") if has_encoding else None
    return Recoding(batch, names_of(run), encoding, run._arrays.get("feature_statistics"))


def recoded(run, batch, has_encoding=True):
    """In reverse and back, so that no row is that of the node with its number."""
    nodes, stored = torch.arange(batch.num_nodes).flip(0), batch._features()
    rows = recoding(run, batch, has_encoding)(
        stored if stored is None else take(stored, nodes), nodes
    )
    return dense(rows).float().numpy()[::-1]


def people(towns):
    random = np.random.default_rng(0)

    def drawn(*cells):
        return random.choice(np.array(cells, object), N)

    columns = {
        "id": range(N),
        "age": drawn(*range(20, 60), *[""] * 9, "NA"),
        "income": random.normal(5e4, 1e4, N),
        "seen": 1_700_000_000 + random.integers(10**5, size=N),
        "latitude": 48.85 + random.random(N) / 1000,
        "town": drawn(*(f"Straße {i}" for i in range(towns)), ""),
        "zip": drawn("01234", "1234", "20000", "30000", "NA"),
        "floor": drawn(1, 2, "2.5", 10**12, 10**12 + 1, ""),
        "share": drawn("7%", "50%", ""),
        "rate": drawn("5%", "10%"),
        "member": drawn("True", "False", ""),
        "rare": drawn(*[0] * 9, 4, ""),
        "seldom": drawn(*[""] * 30, 1.5, 2.5),
        "kind": drawn("a", "b"),
    }
    return pd.DataFrame(columns)


def batch_of(table, nodes):
    """The first is renamed 0, for the sake of the edge."""
    return table.iloc[nodes].assign(id=range(len(nodes)))


@pytest.mark.parametrize("towns", [3, 200])
@pytest.mark.parametrize("size", [1, 2, 9, N])
def test_any_rows_of_the_training_file(imported, towns, size):
    table, random = people(towns), np.random.default_rng(size)
    run = imported("--label kind --categorical floor,rate", nodes=table)
    assert isinstance(run._features(), SparseRows) == (towns == 200)
    for _ in range(2 if size < N else 1):
        nodes = random.permutation(N)[:size]
        rows = batch_of(table, nodes)[random.permutation(table.columns)]
        batch = imported(nodes=rows.to_csv(index=False).upper())
        np.testing.assert_equal(recoded(run, batch), rows_of(run)[nodes])
        assert all("NA" in note for note in recoding(run, batch).notes)


def test_the_same_encoding_costs_nothing(imported):
    run = imported(nodes=people(3))
    rows = run._features()
    assert recoding(run, run)(rows, torch.arange(N)) is rows


@pytest.mark.parametrize("has_encoding", [True, False])
def test_unseen_and_missing_values(imported, has_encoding):
    run = imported(nodes="id,age,a=b,city\n0,20,1,Nice\n1,40,5,x=y\n")
    nodes = "CITY,id,A=B,Age,more\nOslo,0,,70,1\nnice,1,,,2\nOSLO,2,,90,3\nX=Y,3,,90,3\n"
    batch = imported("--add-nodes", nodes=nodes, edges="source,target\n0,4\n")
    expected = [[70, 3, 0, 0], [30, 3, 1, 0], [90, 3, 0, 0], [90, 3, 0, 1], [30, 3, 0, 0]]
    assert recoded(run, batch, has_encoding).tolist() == expected
    note = "2 nodes have a city unseen in training, which is ignored: Oslo"
    assert recoding(run, batch, has_encoding).notes == [note]


def test_a_column_with_too_many_categories_or_like_the_label(imported):
    run = imported(nodes={"id": [0, 1], "town": ["t1", "t2"], "size": [4, 9]})
    nodes = {"id": range(N), "town": [f"t{i}" for i in range(N)], "y": [0, 1] * (N // 2)}
    batch = imported("--label y", nodes=nodes | {"size": [5, 6] * (N // 2)})
    assert batch._features() is None
    assert recoded(run, batch).tolist() == [[i == 1, i == 2, 5 + i % 2] for i in range(N)]
    assert recoding(run, batch).notes[0].startswith(f"{N - 2} nodes have a town unseen")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"nodes": "id,city\n0,Nice\n"}, "lacks the column age,"),
        ({"nodes": "id,age\n0,3\n"}, "lacks the column city,"),
        ({"nodes": "id,age,city\n0,old,Nice\n"}, "age has 'old', but .* numbers"),
        ({"features": [["w"]]}, "lacks the columns age, city"),
    ],
)
def test_what_a_batch_lacks_is_named(imported, files, cause):
    run = imported(nodes="id,age,city\n0,20,Nice\n1,40,Lyon\n")
    with pytest.raises(InputError, match=cause):
        recoding(run, imported(**files))


@pytest.mark.parametrize("has_encoding", [True, False])
@pytest.mark.parametrize("name", [int, "w{}".format])
def test_lists(imported, has_encoding, name):
    lists = [[name(i), name(i + 1)] for i in range(100)]
    run, batch = imported(features=lists), imported(features=[[*lists[7], name(500)], lists[2]])
    np.testing.assert_equal(recoded(run, batch, has_encoding), rows_of(run)[[7, 2]])
    found = recoding(run, batch, has_encoding)
    assert found.notes == [
        f"1 node has a feature unseen in training, which is ignored: {name(500)}"
    ]
    if has_encoding or name is int:
        assert isinstance(found(batch._features(), torch.arange(2)), SparseRows)


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_matrix])
def test_arrays_with_or_without_the_label(imported, form):
    random = np.random.default_rng(0)
    y = random.integers(3, size=N)
    x = np.column_stack([y, 1.7e9 + random.integers(99, size=N), random.normal(size=N)])
    run = imported("--label y", nodes={"id": range(N), "y": y}, features=x)
    expected = [*rows_of(run)[5:9], rows_of(run).mean(0)]
    for rows in x[5:9], x[5:9, 1:]:
        batch = imported("--add-nodes", features=form(rows), edges="source,target\n0,4\n")
        np.testing.assert_allclose(recoded(run, batch), expected, rtol=1e-4)
    with pytest.raises(InputError, match=r"array of 1 features, but .* one of 3"):
        recoding(run, imported(features=x[:, :1]))


def test_each_kind_of_node_has_its_own_columns(imported):
    edges, flags = "user,film\n0,0\n1,0\n", "--bipartite --node-kind user --feature-kind film"
    films = {"id": [0, 1], "age": [3, 5]}
    run = imported(flags, edges=edges, nodes={"id": [0, 1], "age": [20, 40]}, features=films)
    batch = imported(flags, edges=edges, nodes={"id": [0, 1], "AGE": [7, None]}, features=films)
    assert recoded(run, batch).tolist() == [[7, 4], [30, 4], [30, 3], [30, 5]]


def test_a_store_of_version_1(imported):
    old = ew.Store(VERSION_1 / "store")
    number, first, second = names_of(old)
    (column, one), (_, other) = first.split("="), second.split("=")
    run = imported(nodes={"id": range(3), column: [other, "~", one], number.upper(): range(3)})
    assert recoded(run, old).tolist() == [[a, b, 0, x] for x, a, b in rows_of(old).tolist()]


def test_a_checkpoint_of_version_1_predicts_for_new_nodes(imported, tmp_path):
    run, old = shutil.copytree(VERSION_1, tmp_path / "run"), ew.Store(VERSION_1 / "store")
    number, first, _ = names_of(old)
    column, word = first.upper().split("=")
    nodes = {"id": ["b", "c"], column: word, number: [4, 0]}
    batch = imported("--weight w", edges="source,target,w\nb,c,1\n", nodes=nodes)
    assert main(["predict", str(run), str(tmp_path / "new.csv"), "--store", str(batch.path)]) == 0
    found, before = (pd.read_csv(path) for path in (tmp_path / "new.csv", run / "predictions.csv"))
    scores = found.select_dtypes(float).columns
    np.testing.assert_allclose(found[scores], before[scores][3:], atol=1e-5)
