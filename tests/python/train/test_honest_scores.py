"""Inputs on which a score would mean nothing."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from runs import command, files, read, trained
from scipy.special import logit

import edgewise as ew
from edgewise.store.splits import TEST, TRAIN
from edgewise.train import job
from edgewise.train.checkpoint import Checkpoint
from edgewise.train.objectives.links import LinkPrediction


def pairs_of(rows):
    return set(map(tuple, rows[:, :2].tolist()))


@pytest.fixture
def both_ways(tmp_path):
    """A random graph. It lists 500 links in both directions, and 100 in one."""
    drawn = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(100, 1)))[:600]
    table = pd.DataFrame([*drawn, *drawn[:500, ::-1]], columns=["source", "target"])
    table["part"] = ["train"] * 1000 + ["test"] * 100
    table.to_csv(tmp_path / "edges.csv", index=False)
    return "--edges", tmp_path / "edges.csv", "--directed"


def test_a_directed_link_is_not_given_away_by_its_reverse(both_ways, tmp_path):
    assert command("import", *both_ways, tmp_path / "graph") == 0
    objective = LinkPrediction(ew.Store(tmp_path / "graph"), 0)
    assert [len(part) for part in objective.examples] == pytest.approx([660, 220, 220], abs=40)
    held_out = torch.cat(objective.examples[TRAIN + 1 :])
    assert not pairs_of(held_out.flip(1)) & pairs_of(objective.links.edge_index.T)
    for links, examples in objective.for_epoch(torch.Generator()):
        assert not pairs_of(examples[:, :2].flip(1)) & pairs_of(links.edge_index.T)
    assert "the reverse link" not in objective.baselines()


def test_predict_withholds_a_link_and_its_reverse(both_ways, tmp_path, capsys):
    trained(run := tmp_path / "run", *both_ways, epochs=1)
    store = ew.Store(run / "store")
    tested = LinkPrediction(store, 0).examples[TEST][:20]
    ends = np.array(store.ids.to_pylist())[tested]
    pd.DataFrame(ends, columns=["source", "target"]).to_csv(run / "pairs.csv", index=False)
    assert command("predict", run, run / "out.csv", "--pairs", run / "pairs.csv") == 0
    assert "\n20 of the pairs are held-out edges" in capsys.readouterr().out
    assert command("predict", run, run / "out.csv", "--embeddings") == 0
    assert "have seen the held-out edges" in capsys.readouterr().out


@pytest.mark.parametrize(("direction", "count"), [(("--directed",), 2), ((), 3)])
def test_predict_counts_the_pairs_that_were_trained_on(tmp_path, capsys, direction, count):
    (tmp_path / "edges.csv").write_text("source,target,part\na,b,train\nc,b,train\nc,d,test\n")
    (tmp_path / "pairs.csv").write_text("source,target\na,b\nb,a\nc,b\nc,d\na,d\n")
    options = "--edges", tmp_path / "edges.csv", "--edge-split", "part", *direction
    trained(run := tmp_path / "run", *options, epochs=1)
    assert command("predict", run, run / "out.csv", "--pairs", tmp_path / "pairs.csv") == 0
    assert f"\n{count} of the pairs were trained on" in capsys.readouterr().out


def test_a_users_split_that_parts_reverses_shows_what_they_score(both_ways, tmp_path):
    found = trained(tmp_path / "run", *both_ways, "--edge-split", "part", epochs=1)
    assert found["baselines"]["the reverse link"]["test"]["auc"] > 0.98


def test_what_cannot_be_learned_is_refused(folder, both_ways, tmp_path, capsys):
    nodes = read(folder / "nodes.csv").assign(same="ant", day=range(300))
    nodes.assign(part=["train", "test"] * 150).to_csv(tmp_path / "nodes.csv", index=False)
    (tmp_path / "full.csv").write_text("source,target,part\na,b,train\nb,c,train\na,c,train\n")
    own = "--edges", folder / "edges.csv", "--nodes", tmp_path / "nodes.csv", "--columns", "a"
    for options, message in [
        ((*own, "--label", "same"), "is 'ant', so any model would be right"),
        ((*own, "--label", "kind", "--time", "day", "--split", "part"), "nodes that are later"),
        (("--edges", tmp_path / "full.csv", "--edge-split", "part"), "none is false"),
        ((*both_ways, "--hidden", 1), "--hidden 2 or more"),
    ]:
        assert command("train", *options, "--output", tmp_path / "run") != 0
        assert message in capsys.readouterr().err


def test_a_model_too_large_for_memory_is_one_line(folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(job, "Network", lambda _: torch.empty(1 << 58))
    assert command("train", *files(folder), "--output", tmp_path / "run") == 1
    assert "edgewise train: out of memory. you tried to allocate" in capsys.readouterr().err


def test_wrong_files_do_not_keep_the_right_ones_from_resuming(folder, tmp_path):
    trained(tmp_path, "--store", folder / "store", epochs=1)
    assert command("train", *files(folder), "--directed", "--output", tmp_path, "--resume") == 1
    assert len(trained(tmp_path, *files(folder), "--resume", epochs=2)["epochs"]) == 2


def sharpened(run, name, factor):
    saved = Checkpoint.load(run)
    for key in saved.best:
        if key.startswith(name):
            saved.best[key] *= factor
    saved.save(run)


def test_the_surest_links_keep_their_order(folder, tmp_path):
    trained(tmp_path, "--edges", folder / "edges.csv", epochs=2)

    def best():
        assert command("predict", tmp_path, tmp_path / "top.csv", "--top", 5) == 0
        return logit(read(tmp_path / "top.csv").score.to_numpy())

    before = best()
    sharpened(tmp_path, "table", (factor := 25 / before.max()) ** 0.5)
    assert best() == pytest.approx(factor * before, abs=1e-3)


def test_the_surest_nodes_keep_their_order(folder, tmp_path):
    nodes = read(folder / "nodes.csv")
    nodes.assign(kind=nodes.kind.replace("+cat", "bee")).to_csv(tmp_path / "nodes.csv", index=False)
    shutil.copy(folder / "edges.csv", tmp_path)
    trained(run := tmp_path / "run", *files(tmp_path), epochs=2)

    def margins():
        assert command("predict", run, tmp_path / "out.csv") == 0
        return logit(read(tmp_path / "out.csv").p_ant.to_numpy())

    before = margins()
    sharpened(run, "head", factor := 25 / abs(before).max())
    assert margins() == pytest.approx(factor * before, abs=1e-3)


def test_the_features_alone_recommend_new_items_though_lightgcn_cannot(tmp_path):
    """Each user takes the ten items of their own taste, of which the last two are the test."""
    users, items = np.nonzero(np.arange(30)[:, None] % 3 == np.arange(30) % 3)
    edges = pd.DataFrame({"user": users, "item": items, "day": items // 3})
    edges.to_csv(tmp_path / "edges.csv", index=False)
    options = ["--edges", tmp_path / "edges.csv", "--bipartite", "--time", "day", "--k", 2]
    for kind in "user", "item":
        nodes = pd.DataFrame({kind: range(30), "taste": ["a", "b", "c"] * 10})
        nodes.to_csv(tmp_path / f"{kind}.csv", index=False)
        options += "--nodes", tmp_path / f"{kind}.csv"
    found = trained(tmp_path / "run", *options, epochs=3)
    assert found["test"]["recall@2"] == 0
    assert found["baselines"]["features alone"]["test"]["recall@2"] == 1
