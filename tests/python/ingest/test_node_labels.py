"""Labels come out as they were written, and never become features."""

import numpy as np
import pyarrow as pa
import pytest
from node_files import CONTAINERS, contained, names_of, rows_of

from edgewise.ingest.files import InputError

N = 90
RANDOM = np.random.default_rng(0)
CODES, NOISE, PRICES = RANDOM.integers(3, size=N), RANDOM.normal(size=N), RANDOM.uniform(5, 900, N)
KINDS = np.array(["ant", "bee", "cat"])[CODES]
IS_KNOWN = np.arange(N) % 9 > 0
ALMOST = np.where(np.arange(N) == 1, (CODES + 1) % 3, CODES)


def labelled(*cells):
    return "id,y\n" + "".join(f"{i},{cell}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("nodes", "flags", "classes", "y"),
    [
        (labelled("007", 7, "NA", 12), "", ["007", "12", "7"], [0, 2, -1, 1]),
        (labelled(2**60 + 1, 2**60, 5), "", ["5", str(2**60), str(2**60 + 1)], [2, 1, 0]),
        (labelled("1.0", "", 10, 1), "", ["1", "10"], [0, -1, 1, 0]),
        (pa.table({"id": range(3), "y": [1.0, None, 1e10]}), "", ["1", "10000000000"], [0, -1, 1]),
        (pa.table({"id": range(2), "y": [True, False]}), "", ["false", "true"], [1, 0]),
        ('"id","y"\n0,"a"\n1,NA\n2,"NA"\n', "", ["a", "NA"], [0, -1, 1]),
        (labelled("TRUE", "NA", "FALSE"), "", ["FALSE", "TRUE"], [1, -1, 0]),
        (labelled(-1, "+1"), "", ["-1", "+1"], [0, 1]),
        (labelled(-2, -1, 0), "", ["-2", "-1", "0"], [0, 1, 2]),
        (labelled(-1, 0, 1), "--missing -1", ["0", "1"], [-1, 0, 1]),
        (labelled(-1, 0, "NA", 1), "--categorical y", ["-1", "0", "1"], [0, 1, -1, 2]),
        (labelled("aa", "AA", "Aa"), "--categorical y", ["AA", "Aa", "aa"], [2, 0, 1]),
    ],
)
def test_labels_as_written(imported, nodes, flags, classes, y):
    store = imported(f"--label y {flags}", nodes=nodes)
    assert (store.classes, store.data().y.tolist()) == (classes, y)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ((0, -1, 1), "--missing -1 if it does, or --categorical y"),
        ((2, -1, 1), "--missing -1"),
        (("Fraud", "ok", "fraud"), "both 'Fraud' and 'fraud'.*--categorical y"),
    ],
)
def test_ambiguous_labels_are_refused(imported, cells, cause):
    with pytest.raises(InputError, match=cause):
        imported("--label y", nodes=labelled(*cells))


@pytest.mark.parametrize("option", ["nodes", "features"])
def test_a_table_s_copies_of_the_classes_are_left_out(imported, capsys, option):
    copies = {
        "code": 7 - 2 * CODES,
        "word": np.array(["x", "z", "y"])[CODES],
        "partly": np.where(NOISE > 1, np.nan, CODES),
        "flag": np.where(CODES == 1, "yes", ""),
        **{f"is_{i}": i == CODES for i in range(3)},
    }
    kept = {"noise": NOISE, "almost": ALMOST, "unique": 1000 * CODES + np.arange(N)}
    nodes = {"id": range(N), "kind": np.where(IS_KNOWN, KINDS, "")}
    table = {"id": range(N), **copies, **kept}
    files = {"nodes": nodes, "features": table | {"KIND": NOISE}}
    store = imported("--label 2", **(files if option == "features" else {"nodes": nodes | table}))
    assert names_of(store) == list(kept)
    assert f"label in another form: {', '.join(copies)}" in capsys.readouterr().out


def test_copies_of_a_quantity_are_left_out(imported):
    prices = PRICES.round(2)
    nodes = {
        "id": range(N),
        "y": prices,
        "gross": (1.19 * prices + 4).round(2),
        "ln": np.log(prices),
    }
    kept = {"estimate": prices + 0.3 * NOISE, "serial": range(N)}
    assert names_of(imported("--label y", nodes=nodes | kept)) == list(kept)


def test_a_count_that_is_off_by_one_is_kept(imported):
    nodes = {"id": range(N), "y": PRICES.round(), "guess": PRICES.round() + CODES - 1}
    assert names_of(imported("--label y", nodes=nodes)) == ["guess"]


def test_a_copy_of_long_codes_is_left_out(imported):
    nodes = {"id": range(N), "y": 2**60 + CODES, "word": KINDS, "noise": NOISE}
    assert names_of(imported("--label y", nodes=nodes)) == ["noise"]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("label", [CODES, PRICES])
def test_a_copy_in_any_container(imported, container, label):
    x = np.column_stack([NOISE, 3 * label, ALMOST])
    store = imported(
        "--label y", nodes={"id": range(N), "y": label}, features=contained(x, container)
    )
    np.testing.assert_equal(rows_of(store), x[:, [0, 2]].astype(np.float32))


def test_an_archive_s_own_label(imported):
    x = np.column_stack([np.eye(3)[CODES], NOISE])
    store = imported(edges=lambda file: np.savez(file, edges=[[0, 1]] * 3, x=x, y=CODES))
    assert names_of(store) == ["3"]


def test_listed_features_that_mark_a_class(imported):
    kinds = ["rare", "rare", *KINDS[2:]]
    lists = [[f"is {kind}", f"w{i}", f"near {ALMOST[i] == 2}"] for i, kind in enumerate(kinds)]
    lists[2] += ["near True", "near False"]
    store = imported("--label y", nodes={"id": range(N), "y": kinds}, features=lists)
    assert set(names_of(store)) == {"near True", "near False", *(f"w{i}" for i in range(N))}


def test_a_tiny_table_keeps_a_coincidence_but_no_copy_that_is_named(imported):
    nodes = {"id": range(4), "kind": list("abab"), "size": [1, 2, 1, 2], "kind_a": [1, 0, 1, 0]}
    assert names_of(imported("--label kind", nodes=nodes | {"again": list("ABAB")})) == ["size"]


def test_a_copy_that_was_asked_for_is_refused(imported):
    with pytest.raises(InputError, match="code is the label in another form; take it out"):
        imported("--label y --columns code", nodes={"id": range(N), "y": KINDS, "code": CODES})


@pytest.mark.parametrize("cells", [("ant", "NA", "bee"), ("no", "null", "yes")])
def test_a_bare_word_that_may_mean_no_label(imported, cells):
    with pytest.raises(InputError, match=f"--missing {cells[1]} if it does, or --categorical y"):
        imported("--label y", nodes=labelled(*cells))
    store = imported(f"--label y --missing {cells[1]}", nodes=labelled(*cells))
    assert store.data().y.tolist() == [0, -1, 1]
    assert cells[1] in imported("--label y --categorical y", nodes=labelled(*cells)).classes
    assert cells[1] in imported("--label y", nodes=pa.table({"id": range(3), "y": cells})).classes
