"""Stores, parts and checkpoints in format version 1. The files must never be written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from runs import command, metrics, read, results

import edgewise as ew
from edgewise.store.folder import Writer
from edgewise.store.manifest import KIND
from edgewise.train.identity import changes_between


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "data" / "version-1", tmp_path / "run")


def test_a_store_and_a_checkpoint_open_whole(run):
    store = ew.Store(run / "store")
    assert (store.ids.to_pylist(), store.classes) == (["007", "NA", "é", "b", "c"], ["no", "yes"])
    data = store.data()
    assert data.x.tolist() == [[1.5, 0, 1], [2.5, 1, 0], [-1, 0, 1], [4, 1, 0], [0, 1, 0]]
    assert data.edge_index.tolist() == [[1, 0, 2, 1, 4, 3], [0, 1, 1, 2, 3, 4]]
    assert data.edge_weight.tolist() == [0.5, 0.5, 2, 2, 1, 1]
    assert (data.y.tolist(), data.train_mask.tolist()) == ([1, 0, 1, 0, 1], [1, 1, 1, 0, 0])
    assert command("predict", run, run / "now.csv") == 0
    pd.testing.assert_frame_equal(read(run / "now.csv"), read(run / "predictions.csv"), atol=1e-5)
    before = json.loads((run / "checkpoint" / "manifest.json").read_text())["run"]["history"]
    options = "--store", run / "store", "--hidden", 2, "--layers", 1, "--epochs", 3
    assert command("train", *options, "--output", run, "--resume") == 0
    assert (len(results(run)), metrics(run)["epochs"][:-1]) == (3, before)


def test_a_run_on_links_predicts_and_resumes_from_its_files(run, monkeypatch):
    monkeypatch.chdir(run / "more")
    assert command("predict", "links", "now.csv", "--pairs", "pairs.csv") == 0
    pd.testing.assert_frame_equal(read("now.csv"), read("links/predictions.csv"), atol=1e-6, rtol=0)
    options = "--hidden", 2, "--layers", 1, "--model", "gcn", "--epochs", 3, "--resume"
    assert command("train", "--edges", "edges.csv", *options, "--output", "links") == 0
    assert len(results(Path("links"))) == 3


def test_parts_hold_their_rows(run):
    words = json.loads((run / "more" / "words.json").read_text())
    for part in (run / "more" / "parts").iterdir():
        store = ew.Store(part)
        rows = dict(zip(store.ids.to_pylist(), store._arrays["feature_rows"], strict=True))
        held = {node: row for node, row in rows.items() if row >= 0}
        assert len(held) == 9
        for node, row in held.items():
            assert store._features()[row].nonzero()[:, 0].tolist() == sorted(words[node])


def test_a_run_refuses_a_graph_of_another_sort(run, monkeypatch, capsys):
    monkeypatch.chdir(run / "more")
    edges = read("edges.csv")
    edges.assign(day=range(len(edges))).to_csv("dated.csv", index=False)
    for options in ("--directed",), ("--time", "day"):
        assert command("import", "--edges", "dated.csv", *options, "new") == 0
        assert command("predict", "links", "now.csv", "--top", 1, "--store", "new") == 1
        assert options[0] in capsys.readouterr().err


def imported(folder, nodes):
    folder.mkdir()
    (folder / "edges.csv").write_text("source,target\n0,1\n")
    nodes.to_csv(folder / "nodes.csv", index_label="id")
    paths = "--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"
    assert command("import", *paths, folder / "store") == 0
    return ew.Store(folder / "store")


def test_files_that_are_now_stored_otherwise_are_no_change(tmp_path):
    """Version 1 held the timestamps unshifted, and the categories dense."""
    nodes = pd.DataFrame({"stamp": 1.7e9 + np.arange(140) * 7, "city": np.arange(140) % 70})
    nodes["city"] = "c" + nodes.city.astype(str)
    new, x = imported(tmp_path / "new", nodes), pd.get_dummies(nodes, prefix_sep="=")
    assert "feature_ptr" in new._arrays
    assert new._manifest["encoding"]["shifts"]
    with Writer(tmp_path / "old", KIND) as writer:
        writer.details = {"directed": False, "features": list(x), "classes": None}
        writer.add("features", np.ascontiguousarray(x, np.float32))
        for name in "edge_index", "ptr", "id_ends", "id_text":
            writer.add(name, new._arrays[name])
    old = ew.Store(tmp_path / "old")
    assert changes_between(old, new) == ["features"]
    old._manifest["version"] = 1
    assert changes_between(old, new) == []
    for name, other in {
        "later": nodes.assign(stamp=nodes.stamp + 5000),
        "moved": nodes.assign(city=["c1", *nodes.city[1:]]),
        "narrower": nodes[["city"]],
        "wider": nodes.assign(age=np.sin(range(140))),
    }.items():
        assert changes_between(old, imported(tmp_path / name, other)) == ["features"]
