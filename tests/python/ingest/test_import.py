"""`edgewise import`, against graphs worked out with dictionaries."""

import argparse
import gzip
import io
import json
import os
import pickle
import random
from collections import defaultdict
from pathlib import Path
from statistics import mean

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse

import edgewise as ew
from edgewise import _native
from edgewise.cli import importing as command
from edgewise.cli.main import main
from edgewise.ingest import files, matrix_market
from edgewise.ingest.edges import structure
from edgewise.ingest.files import InputError
from edgewise.ingest.names import Names, natural_order
from edgewise.ingest.tables import delimited, typed

PAIRS = [(0, 1), (2, 1), (3, 0), (3, 3), (1, 2)]
PAIRS_CSV = "source,target\n" + "".join(f"{a},{b}\n" for a, b in PAIRS)
LISTED = {(str(a), str(b)): None for a, b in PAIRS}
ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)


def saved(save, *arguments, **named):
    file = io.BytesIO()
    save(file, *arguments, **named)
    return file.getvalue()


def parquet(**columns):
    return saved(lambda file: pyarrow.parquet.write_table(pa.table(columns), file))


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Each keyword is an option, with its file's contents. The file has the option's name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)

    def run(flags="", **contents):
        for name, content in contents.items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        named = [f"--{name}={name}" for name in contents]
        command.run(parser.parse_args([*named, *flags.split(), "out"]))
        return ew.Store("out")

    return run


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "_LETTERS_PER_COLUMN", 100)
    monkeypatch.setattr(typed, "_CELLS_AT_ONCE", 50)
    monkeypatch.setattr(matrix_market, "_CHUNK_LETTERS", 9)
    monkeypatch.setattr(files, "_VALUES_AT_ONCE", 70)
    monkeypatch.setattr(structure, "_TARGETS_AT_ONCE", 30)
    monkeypatch.setattr(structure, "edges_per_window", lambda: 40)


def edges_of(store):
    data, ids = store.data(), store.ids.to_pylist()
    pairs = data.edge_index.T.tolist()
    assert [(b, a) for a, b in pairs] == sorted({(b, a) for a, b in pairs})
    weights = [None] * len(pairs) if data.edge_weight is None else data.edge_weight.tolist()
    return {(ids[a], ids[b]): weight for (a, b), weight in zip(pairs, weights, strict=True)}


def merged(rows, is_directed, merge):
    weights = defaultdict(list)
    for a, b, weight in rows:
        for pair in {(a, b)} if is_directed else {(a, b), (b, a)}:
            weights[pair].append(weight)
    return pytest.approx({pair: merge(each) for pair, each in weights.items()})


@pytest.mark.parametrize("is_directed", [False, True])
@pytest.mark.parametrize("merge", [mean, sum, min, max])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_chunks_and_windows_make_no_difference(load, small_chunks, is_directed, merge, form):
    draw = random.Random(0)
    ids = ["007", "7", "NA", "nan", "a, b", 'say "a"', "two\nlines", "a very long name", "Zoë"]
    ids += map(str, range(90, 110))
    rows = [(*draw.choices(ids, k=2), draw.randrange(-8, 80) / 4) for _ in range(400)]
    content = parquet(**dict(zip(["src", "dst", "w"], zip(*rows, strict=True), strict=True)))
    if form == "csv":
        lines = (",".join('"' + str(c).replace('"', '""') + '"' for c in row) for row in rows)
        content = "src,dst,w\n" + "".join(line + draw.choice(["\n", "\n,,\n"]) for line in lines)
    flags = f"--weight w --duplicates {merge.__name__}" + " --directed" * is_directed
    assert edges_of(load(flags, edges=content)) == merged(rows, is_directed, merge)


def test_thousands_of_nodes_with_gaps(load):
    draw = np.random.default_rng(0)
    pairs = draw.choice(draw.integers(10 ** draw.integers(3, 12, 5000)), (20_000, 2))
    store = load(edges="".join(f"{a} {b}\n" for a, b in pairs.tolist()))
    assert store.ids.to_pylist() == list(map(str, np.unique(pairs)))
    expected = {(str(a), str(b)) for a, b in [*pairs.tolist(), *pairs[:, ::-1].tolist()]}
    assert edges_of(store).keys() == expected


@pytest.mark.parametrize("nodes", [1 << 22, (1 << 22) + 5000])
def test_rows_on_both_sides_of_the_packed_size(nodes):
    draw = np.random.default_rng(0)
    pool = np.concatenate([[0, nodes - 1], draw.integers(nodes, size=5)]).astype(np.int32)
    sources, targets = draw.choice(pool, (2, 3000))  # Each row's count passes a byte.
    edges = sources, targets, np.empty(0, np.float32), False
    offsets, sizes = np.empty(nodes + 1, np.int64), np.empty(nodes, np.int64)
    _native.count_rows(edges, offsets)
    np.testing.assert_equal(np.diff(offsets), np.bincount(targets))
    found = np.empty(3000, np.int32)
    kept = _native.collect_rows(edges, 0, offsets, sizes, "sum", found, edges[2])
    pairs = zip(np.arange(nodes).repeat(sizes), found[:kept], strict=True)
    assert list(pairs) == sorted(set(zip(targets, sources, strict=True)))


def test_names_are_numbered_as_they_come():
    names, numbers = Names(), {}
    odd = ["0", "00", "007", "7", "7:", "/7", "-7", "4500000", "99999999", "123456789", "é"]
    # By the second time, the table by value has grown to hold 4500000.
    for batch in odd, list(map(str, range(50_000))), odd:
        expected = [numbers.setdefault(name, len(numbers)) for name in batch]
        assert names.encode(pa.array(batch), True).tolist() == expected
    found = names.encode(pa.array(["", "50000", " 7\t", "4500000", "x"]), False)
    assert found.tolist() == [-1, -1, numbers["7"], numbers["4500000"], -1]
    assert names.text().to_pylist() == list(numbers)
    for ids in odd, [name for name in odd if name.isdecimal()]:
        order = natural_order(pa.array(ids, pa.large_string()))
        assert [ids[i] for i in order] == sorted(ids, key=lambda s: (len(s.encode()), s))


CLEAN = "source,target,weight\n007,NA,1.5\nZoë,Ann Lee,1234.5\nNA,Zoë,2\n7,007,-0.25\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines())
SAVED = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1234", "1.234"),
    "Excel's separator": "sep=;\n" + SEMICOLONS,
    "titles": "Friends,,\nExported today\n\n" + CLEAN,
    "comments": "# mine\n" + CLEAN.replace("NA,Z", '% 5" more\nNA,Z'),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "no header": CLEAN.partition("\n")[2].rstrip(),
    "other names": CLEAN.replace("source,target", "who,whom"),
    "capitals": CLEAN.replace("source,target", "SOURCE , Target"),
    "spaces before quotes": QUOTED,
    "joined": CLEAN + CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(load, form):
    expected = {("007", "NA"): 1.5, ("Zoë", "Ann Lee"): 1234.5, ("NA", "Zoë"): 2}
    found = edges_of(load("--directed --weight 3", edges=SAVED[form]))
    assert found == {**expected, ("7", "007"): -0.25}


ADJACENCY = scipy.sparse.csr_matrix((np.ones(5), np.transpose(PAIRS)))
FORMATS = {
    "SNAP": "# Nodes: 4\n# FromNodeId\tToNodeId\n" + "".join(f"{a}\t{b}\n" for a, b in PAIRS),
    "aligned": "".join(f"{a:4}{b:4} \n" for a, b in PAIRS),
    "reversed": "to,from\n" + "".join(f"{b},{a}\n" for a, b in PAIRS),
    "with times": "a,b,start_time,end_time\n" + "".join(f"{a},{b},5,9\n" for a, b in PAIRS),
    "Parquet": parquet(a=np.array(PAIRS)[:, 0], b=np.array(PAIRS, float)[:, 1]),
    "rows": saved(np.save, np.array(PAIRS, ">i2")),
    "columns": gzip.compress(saved(np.save, np.array(PAIRS, float).T)),
    "text array": saved(np.save, np.array(PAIRS, str)),
    "dense": saved(np.save, ADJACENCY.toarray().astype(np.float16)),
    "sparse": saved(scipy.sparse.save_npz, ADJACENCY),
    "archive": saved(np.savez_compressed, edge_index=np.transpose(PAIRS), other=ROWS),
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_of_edges(load, form):
    assert edges_of(load("--directed", edges=FORMATS[form])) == LISTED


@pytest.mark.parametrize("first", ["PAR1", "PAR10", "PK", "PKD1"])
def test_an_id_like_a_binary_format_s_signature(load, first):
    found = load("--directed --header no", edges=f"{first}\tF2\n")
    assert edges_of(found) == {(first, "F2"): None}


def test_what_options_settle(load):
    assert edges_of(load("--directed --header yes", edges="0,1\n0,1\n")) == {("0", "1"): None}
    found = load("--directed --header no --encoding cp1252", edges="é,b\n".encode("cp1252"))
    assert edges_of(found) == {("é", "b"): None}
    for mark, weight in (",", 1.125), (".", 1125):
        found = load(f"--weight 3 --decimal {mark}", edges="1;1;1,125\n")
        assert edges_of(found) == {("1", "1"): weight}
    found = load("--directed --source 3 --target 1 --delimiter :", edges="1:likes:2\n")
    assert edges_of(found) == {("2", "1"): None}
    assert ("unknown", "2") in edges_of(load(edges=PAIRS_CSV + "unknown,2\n"))


@pytest.mark.parametrize("line_end", ["\n", "\r", "\r\n\r\n"])
def test_matrix_market(load, small_chunks, line_end):
    text = "%%MatrixMarket Matrix Coordinate Real Symmetric\n% c\n4 4 2\n2 1 .5\n% c\n3 3 -2e1"
    store = load("--directed", edges=text.replace("\n", line_end), features=saved(np.save, ROWS))
    assert edges_of(store) == {("2", "1"): 0.5, ("1", "2"): 0.5, ("3", "3"): -20}
    assert store.ids.to_pylist() == ["1", "2", "3", "4"]
    assert store.data().x.tolist() == ROWS.tolist()


def test_an_edge_listed_for_testing_is_not_trained_on(load):
    store = load("--edge-split part", edges="u,v,part\n0,1,Train\n1,0,test\n1,2,val\n2,2,train\n")
    found = dict(zip(edges_of(store), store._arrays["edge_split"].tolist(), strict=True))
    assert found == {("0", "1"): 2, ("1", "0"): 2, ("1", "2"): 1, ("2", "1"): 1, ("2", "2"): 0}


def test_a_table_of_nodes(load, small_chunks, capsys):
    draw = random.Random(1)
    ages = [draw.choice([None, *range(20, 30)]) for _ in range(200)]
    cities, pets = draw.choices(["Rome", "Oslo", "ROME", ""], k=200), draw.choices("ab ", k=200)
    zips, parts = draw.choices([10, 20], k=200), draw.choices(["train", "Valid", "test"], k=200)
    rows = enumerate(zip(ages, cities, zips, pets, parts, strict=True))
    nodes = "age,ID,city,zip,pet,split\n" + "".join(
        f"{age or 'NA'},{i:03},{','.join(map(str, rest))}\n" for i, (age, *rest) in rows
    )
    store = load("--label pet --categorical zip", edges="007 100\n100 007\n", nodes=nodes)
    data, known = store.data(), [age for age in ages if age]
    assert store.ids.to_pylist() == [f"{i:03}" for i in range(200)]
    expected = [
        [age or mean(known), city == "Oslo", city.lower() == "rome", code == 10, code == 20]
        for age, city, code in zip(ages, cities, zips, strict=True)
    ]
    np.testing.assert_allclose(data.x, expected, rtol=1e-6)
    statistics = store._arrays["feature_statistics"][:, :2]
    np.testing.assert_allclose(statistics, [[mean(known), 0], [np.std(known), 1]], rtol=1e-6)
    assert (store.classes, data.y.tolist()) == (["a", "b"], ["ab".find(pet) for pet in pets])
    assert data.val_mask.tolist() == [
        part == "Valid" and pet != " " for part, pet in zip(parts, pets, strict=True)
    ]
    printed = capsys.readouterr().out
    for finding in "1 duplicates", f"{pets.count(' ')} nodes unlabelled", "city (2 categories)":
        assert finding in printed


FEATURES = {
    "npy": saved(np.save, np.asfortranarray(ROWS, ">f8")),
    "npz": saved(np.savez, x=ROWS, y=ROWS[0]),
    "sparse": saved(scipy.sparse.save_npz, scipy.sparse.csc_matrix(ROWS)),
    "Matrix Market": saved(scipy.io.mmwrite, ROWS),
    "table": "id,a,b,c\n3,9,10,11\n0,0,1,2\n2,6,7,8\n1,3,4,5\n",
    "Parquet": parquet(a=ROWS[:, 0], b=ROWS[:, 1], c=ROWS[:, 2], node=range(4)),
}


@pytest.mark.parametrize("form", FEATURES)
@pytest.mark.parametrize("nodes", [{}, {"nodes": "id,y\n2,0\n0,1\n1,1\n3,0\n"}])
def test_every_format_of_features(load, form, nodes):
    store = load("--feature-rows id --float16", edges=PAIRS_CSV, features=FEATURES[form], **nodes)
    assert store.data().x.numpy().dtype == np.float16
    assert store.data().x.tolist() == ROWS[list(map(int, store.ids.to_pylist()))].tolist()
    assert edges_of(store).keys() >= LISTED.keys()


def test_lists_of_active_features(load):
    store = load(edges=PAIRS_CSV, features=json.dumps({"9": [0], "3": [2, 0], "0": []}))
    assert store.ids.to_pylist() == ["0", "1", "2", "3", "9"]
    assert store.data().x.tolist() == [[0, 0, 0]] * 3 + [[1, 0, 1], [1, 0, 0]]
    store = load(edges=PAIRS_CSV, features='[["b"], ["a", "b"], [], []]'.encode("utf-16"))
    assert store.data().x.tolist() == [[0, 1], [1, 1], [0, 0], [0, 0]]


def test_added_nodes_have_the_mean_and_no_label(load):
    nodes = "id,a,b,y\n1,2,7,0.5\n0,4,7,-3\n"
    data = load("--add-nodes --label y --columns a", edges=PAIRS_CSV, nodes=nodes).data()
    assert data.x.tolist() == [[2], [4], [3], [3]]
    np.testing.assert_equal(data.y.numpy(), [0.5, -3, np.nan, np.nan])


def test_a_very_wide_table(load):
    names = ",".join(f"{'long' * 100}{i}" for i in range(400))
    features = f"id,{names}\n" + "".join(f"{i}{f',{i}' * 400}\n" for i in range(4))
    found = load(edges=PAIRS_CSV, features=features).data().x
    assert found.tolist() == [[i] * 400 for i in range(4)]


def assert_is_the_whole_graph(store):
    data = store.data()
    assert edges_of(store).keys() == LISTED.keys()
    assert (data.x.tolist(), data.y.tolist()) == (ROWS.tolist(), [1, 0, 0, 1])
    assert (data.train_mask + 2 * data.val_mask + 3 * data.test_mask).tolist() == [2, 3, 1, 1]


def test_an_archive_of_a_whole_graph(load):
    masks = np.array([[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0]], np.uint8)
    arrays = dict(zip(["train_mask", "val_mask", "test_mask"], masks, strict=True))
    content = saved(np.savez, edges=PAIRS, weights=range(5), x=ROWS, y=[1, 0, 0, 1], **arrays)
    store = load("--directed", edges=content)
    assert_is_the_whole_graph(store)
    assert edges_of(store) == dict(zip(LISTED, range(5), strict=True))


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_folder_of_ogb(load, is_binary):
    texts = {"split/time/train": [2, 3], "split/time/valid": [0], "split/time/test": [1]}
    for folder in "raw", "split/time":
        Path("data/ogbn_tiny", folder).mkdir(parents=True)
    if is_binary:
        np.savez("data/ogbn_tiny/raw/data.npz", edge_index=np.transpose(PAIRS), node_feat=ROWS)
        np.savez("data/ogbn_tiny/raw/node-label.npz", node_label=[[1.0], [0], [0], [1]])
    else:
        texts |= {"raw/edge": PAIRS, "raw/node-feat": ROWS, "raw/node-label": [1, 0, 0, 1]}
        texts["raw/num-node-list"] = [4]
    for name, values in texts.items():
        np.savetxt(f"data/ogbn_tiny/{name}.csv.gz", values, "%d", ",")
    assert_is_the_whole_graph(load("--dataset ogbn-tiny --directed"))


def test_a_data_set_of_pyg(load, node_root):
    store = load(f"--dataset Tolokers --root {node_root}")
    raw, data = np.load(node_root / "tolokers/raw/tolokers.npz"), store.data()
    pairs = raw["edges"].astype(str).tolist()
    assert edges_of(store).keys() == {pair for a, b in pairs for pair in [(a, b), (b, a)]}
    np.testing.assert_equal(data.x.numpy(), raw["node_features"])
    np.testing.assert_equal(data.y.numpy(), raw["node_labels"])
    np.testing.assert_equal(data.val_mask.numpy(), raw["val_masks"][0])


MANY = "# c\nu,v\n" + "1,2\n\n" * 200
MATRIX = "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1\n"
TRIPLES = "".join(f"{i * 7} {i % 2} {i * 3}\n" for i in range(40))
BAD_EDGES = [
    (MANY + "3\n", "", "line 403: it has 1 columns, not 2"),
    (MANY + "3,\n", "", "line 403: an end is empty"),
    (MANY + '3,"4\n5,6\n', "", "line 403: a quote is left open"),
    ('u,v\n1,2\n1,2\n"a,b\nc,d\n"e,f\n', "", "line 4: a quote is left open"),
    (MANY.encode() + b"\xe9,1\n", "", "line 403: it is not utf-8"),
    ("u,v\n".encode("utf-16-le"), "", "line 1: it is not utf-8 text"),
    ("a,b\nc,d\n", "", "line 1: 'a,b' may be a header or data"),
    ("a\nb,c\nc,a\n", "", "line 1: it has 1 columns"),
    ("a,b,oops\nb,c,1\nc,a,2\n", "--weight 3", "line 1: column 3 is 'oops', which is no weight"),
    ("u;v;w\n1;2;1.500\n", "--weight w", "line 2: w is '1.500', which may have decimals"),
    (PAIRS_CSV, "--weight w", "no column 'w', only source, target"),
    ("1 likes 2\n1 likes 3\n", "", "ends is unclear"),
    (TRIPLES, "", "ends is unclear"),
    ("0,5,6\n1,7,8\n", "", "ends is unclear"),
    (parquet(c=[0, 1], a=[5, 6], b=[7, 8]), "", "ends is unclear"),
    (parquet(a=[1, 2], b=[1, np.nan]), "", "row 2: an end is empty"),
    (parquet(a=[1, 2], b=[1, 2])[:-9], "", "cannot be read"),
    ("u,v\n1,2.0\n2,3.0\n", "", "'2.0' and '2' seem to be one"),
    ("u,v\n\xe9,e\u0301\n", "", "seem to be one"),
    ("", "", "has no rows"),
    ("u,v\n", "", "has no edges"),
    (gzip.compress(MANY.encode())[:-9], "", "cannot be read"),
    (MATRIX + "2 3 1,5\n", "", "line 4: '2 3 1,5' does not fit"),
    (MATRIX + "2 4 1\n", "", "Line 4"),
    (MATRIX, "", "cannot be read"),
    (pickle.dumps(PAIRS), "", "is a pickle"),
    (saved(np.save, np.array(PAIRS, object)), "", "pickles"),
    (saved(np.savez, edges=np.array(PAIRS, object)), "", "pickles"),
    (saved(np.save, np.eye(2)), "", "rows or columns"),
    (saved(np.save, np.zeros((2, 0))), "", "has no edges"),
    (saved(np.save, [[0, 1, 2], [1, 2.5, 0]]), "", "edge 2: 2.5 is not an exact id"),
    (saved(np.save, PAIRS)[:-1], "", "cannot be read"),
    (saved(np.savez, edges=PAIRS, y=[0, 1, 0, np.inf]), "", "not a finite"),
    (saved(np.savez, edges=PAIRS, y=[0, 1, 0, 1], train_mask=[1]), "", "does not fit"),
]


@pytest.mark.parametrize(("content", "flags", "cause"), BAD_EDGES, ids=range(len(BAD_EDGES)))
def test_bad_edges(load, small_chunks, content, flags, cause):
    with pytest.raises(InputError, match=f"^edges.*{cause}"):
        load(flags, edges=content)


NODES = "id,a\n1,5\n0,6\n2,7\n3,8\n"
BAD_NODES = [
    ({"nodes": NODES[:-4]}, "edges, line 4: the node '3' is not in nodes"),
    ({"nodes": NODES + "1,9\n"}, "nodes, line 6: id is '1', which an earlier row has too"),
    ({"nodes": NODES + "4,ca. 9\n"}, "nodes, line 6: a is 'ca. 9', among numbers"),
    ({"nodes": NODES + "Total,26\n"}, "nodes, line 6: it seems to be a row of totals"),
    ({"nodes": "id,split\n0,train\n1,tset\n2,\n3,\n"}, "nodes, line 3: split is 'tset'"),
    ({"nodes": NODES, "edges": MATRIX.replace("3 3 2", "4 4 1")}, "but 4 is not in nodes"),
    ({"nodes": NODES, "features": FEATURES["npy"]}, "features: .* pass --feature-rows"),
    ({"nodes": NODES, "features": saved(np.save, ROWS[:3])}, "features has 3 rows"),
    ({"features": saved(np.save, np.where(ROWS == 4, np.nan, ROWS))}, "1 of node 1 is nan"),
    ({"features": '{"0": [1], "0": [2, 3]}'}, "features: the node '0' is there twice"),
    ({"features": '{"0": [0.5]}'}, "features: node '0' must have a list"),
    ({"features": '{"0": [1],\n"1": [2}'}, "features cannot be read: .*line 2"),
]


@pytest.mark.parametrize(("contents", "cause"), BAD_NODES, ids=range(len(BAD_NODES)))
def test_bad_nodes(load, contents, cause):
    with pytest.raises(InputError, match=cause):
        load(**{"edges": PAIRS_CSV, **contents})


def test_a_failed_import_leaves_the_old_store(load, capsys):
    load("--directed", edges=PAIRS_CSV)
    before = sorted(os.listdir("out"))
    Path("edges").write_text(MANY + "3,\n")
    assert main(["import", "--edges", "edges", "out"]) == 1
    assert capsys.readouterr().err == "edgewise import: edges, line 403: an end is empty\n"
    assert (sorted(os.listdir("out")), edges_of(ew.Store("out"))) == (before, LISTED)


@pytest.mark.parametrize(
    ("name", "flags", "nodes", "edges"),
    [
        ("SNAP/wiki-vote/raw/Wiki-Vote.txt", "--directed", 7_115, 103_689),
        ("SuiteSparse/bcsstk13.mtx", "", 2_003, 83_883),
        ("GitHub/git_edges.csv", "", 37_700, 578_006),
    ],
)
def test_published_counts(load, name, flags, nodes, edges):
    path = Path(os.environ.get("EDGEWISE_DATA", ""), name)
    if not path.is_file():
        pytest.skip(f"EDGEWISE_DATA does not hold {name}")
    store = load(flags, edges=path.read_bytes())
    assert (store.num_nodes, store.num_edges) == (nodes, edges)
