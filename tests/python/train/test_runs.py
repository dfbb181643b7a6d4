"""A run's folder: its lock, resuming, and the graph that it belongs to."""

import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from runs import command, files, metrics, read, results, trained

from edgewise.cli import run_report
from edgewise.train import job, learner
from edgewise.train.run_folder import claimed


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--model", "gin", "--batch-size", 64),
        ("--task", "link"),
        ("--task", "link", "--fanout", "3"),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(folder, tmp_path, monkeypatch, options):
    options, broken = ("--store", folder / "store", *options), tmp_path / "broken"
    unbroken = trained(tmp_path / "unbroken", *options, epochs=4)

    def interrupt(_, epoch):
        if epoch == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(learner, "require_finite", interrupt)
        patch.setattr(job, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(job, "_WORK_PER_SAVING", 0)
        assert command("train", *options, "--hidden", 16, "--output", broken) == 130
    assert len(results(broken)) == 2
    assert command("train", "--output", broken, "--resume", "--epochs", 3) == 0
    assert trained(broken, *options, "--resume", epochs=4)["baselines"] == unbroken["baselines"]
    assert results(broken) == results(tmp_path / "unbroken")


def test_a_resumed_run_keeps_its_count_of_epochs(folder, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(run_report, "epoch_line", interrupt)
        assert command("train", *files(folder), "--epochs", 3, "--output", tmp_path) == 130
    assert len(results(tmp_path)) == 1
    assert command("train", "--output", tmp_path, "--resume") == 0
    assert len(results(tmp_path)) == 3


@pytest.mark.lengthy
def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(folder, tmp_path, capsys):
    words = "train", "--store", folder / "store", "--output", tmp_path, "--resume"
    launch = [sys.executable, "-m", "edgewise", *words, "--epochs", "99999", "--threads", "1"]
    with subprocess.Popen(launch, stdout=subprocess.PIPE, text=True) as first:
        try:
            assert any(line.startswith("epoch 1/") for line in first.stdout)
            first.send_signal(signal.SIGSTOP)
            assert command(*words) == 1
        finally:
            first.kill()
    assert "is in use by another run" in capsys.readouterr().err
    assert command(*words, "--epochs", 2) == 0
    assert "resuming after epoch" in capsys.readouterr().out


def test_runs_that_start_together_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with claimed(None) as first, claimed(None) as second:
        assert (str(first), str(second)) == ("runs/1", "runs/2")
    assert list((tmp_path / "runs").iterdir()) == []


def copied_with(folder, destination, **columns):
    destination.mkdir()
    shutil.copy(folder / "edges.csv", destination)
    read(folder / "nodes.csv").assign(**columns).to_csv(destination / "nodes.csv", index=False)
    return destination


def test_resuming_says_what_differs(folder, tmp_path, capsys):
    run = tmp_path / "run"
    before = trained(run, *files(folder), epochs=1)
    other = copied_with(folder, tmp_path / "other", a=1.5, kind=["x", "y"] * 150)
    for words, text in [
        ((*files(folder, "level"), "--directed"), "--label kind and no --directed, so it cannot"),
        (files(other), "give other features and labels than"),
        (files(tmp_path), "does not exist"),
        (("--store", folder / "weighted"), "has other weights than"),
        (("--lr", 0.5, "--metric", "macro_f1"), "--metric accuracy and --lr 0.01, so"),
        (("--fanout", "5,5"), "no --fanout, so it cannot go on with --fanout 5,5"),
        (("--task", "link"), "--task classification"),
    ]:
        assert command("train", *words, "--output", run, "--resume") == 1
        assert text in capsys.readouterr().err
    assert metrics(run) == before
    assert {path.name for path in run.iterdir()} == {"store", "checkpoint", "metrics.json"}
    trained(run, *files(copied_with(folder, tmp_path / "moved")), "--resume", epochs=2)
    assert len(results(run)) == 2


def test_predict_refuses_a_store_that_was_replaced(folder, tmp_path, capsys):
    store, run, out = tmp_path / "graph", tmp_path / "run", tmp_path / "out.csv"
    assert command("import", *files(folder), store) == 0
    trained(run, "--store", store, epochs=1)
    assert command("import", *files(folder), store) == command("predict", run, out) == 0
    other = copied_with(folder, tmp_path / "other", a=range(300))
    assert command("import", *files(other), store) == 0
    assert command("predict", run, out) == 1
    assert "was trained on: it has other features;" in capsys.readouterr().err
    assert command("predict", run, out, "--store", store) == 0
    assert command("import", *files(other), "--directed", store) == 0
    assert command("predict", run, out, "--store", store) == 1
    assert "another choice of --directed" in capsys.readouterr().err


def test_new_nodes_get_the_predictions_of_their_twins(folder, tmp_path, capsys):
    table = read(folder / "nodes.csv")[["id", "a", "kind"]].assign(
        city=["Nice", "Lyon", "Pau", "Pau"] * 75
    )
    twins = pd.DataFrame({"id": ["p", "q"], "a": [990, None], "city": ["Pau", "Lyon"]})
    pd.concat([table, twins]).to_csv(tmp_path / "nodes.csv", index=False)
    (tmp_path / "edges.csv").write_text((folder / "edges.csv").read_text() + "p,q,1\n")
    paths = "--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "nodes.csv"
    trained(run := tmp_path / "run", *paths, "--label", "kind")
    assert command("predict", run, tmp_path / "old.csv") == 0
    (tmp_path / "edges.csv").write_text("source,target\nu,v\n")
    (tmp_path / "nodes.csv").write_text("CITY,ID,A\nPAU,u,990\nlyon,v,\nOslo,w,1000\n")
    assert command("import", *paths, tmp_path / "new") == 0
    capsys.readouterr()
    assert command("predict", run, tmp_path / "new.csv", "--store", tmp_path / "new") == 0
    assert "oslo" in capsys.readouterr().out.lower()
    old, new = (read(tmp_path / name).iloc[:, 1:] for name in ("old.csv", "new.csv"))
    pd.testing.assert_frame_equal(old[300:].reset_index(drop=True), new[:2], atol=1e-5)


def test_two_kinds_are_not_taken_for_each_other(tmp_path, capsys):
    table = pd.DataFrame({"author": [*range(20)] * 2, "paper": [*range(1, 20), 0, *range(20)]})
    table.to_csv(tmp_path / "edges.csv", index=False)
    table[["paper", "author"]].rename(columns=str.title).to_csv(tmp_path / "new.csv", index=False)
    trained(run := tmp_path / "run", "--edges", tmp_path / "edges.csv", "--bipartite", epochs=1)
    assert command("predict", run, tmp_path / "old.csv", "--top", 3) == 0
    importing = "import", "--edges", tmp_path / "new.csv", "--bipartite", tmp_path / "new"
    predicting = "predict", run, tmp_path / "out.csv", "--top", 3, "--store", tmp_path / "new"
    assert (command(*importing), command(*predicting)) == (0, 1)
    remedy = capsys.readouterr().err.partition("import it with ")[2].split()
    assert command(*importing, *remedy) == command(*predicting) == 0
    assert read(tmp_path / "out.csv").rename(columns=str.lower).equals(read(tmp_path / "old.csv"))


def test_mistakes_are_named_and_lose_nothing(folder, tmp_path, capsys):
    store, run = ("--store", folder / "store"), tmp_path / "run"
    before = trained(run, *store, epochs=1)
    other = "train", "--output", tmp_path / "other"
    for words, text in [
        (("train", "--output", run, *store), "pass --resume"),
        ((*other, *store, "--task", "regression"), "no numbers"),
        ((*other, *store, "--directed"), "imported already"),
        ((*other, *store, "--metric", "auc"), "only accuracy, macro_f1"),
        ((*other, *store, "--lr", 1e30), "lower --lr"),
        ((*other, "--store", folder / "weighted", "--model", "gin"), "has weights"),
        ((*other, "--resume"), "holds no run yet"),
        (("train", *store, "--resume"), "needs the run's --output"),
        (("train",), "give one of"),
        (("predict", run, tmp_path / "out.xlsx"), ".csv or .parquet"),
        (("predict", run, tmp_path / "out.csv", "--store", folder / "weighted"), "--weight"),
        (("predict", run, tmp_path / "out.csv", "--pairs", "x"), "--task link"),
        (("predict", tmp_path, tmp_path / "out.csv"), "not an edgewise-checkpoint"),
    ]:
        assert command(*words) != 0
        assert text in capsys.readouterr().err
    assert metrics(run) == before
    assert not (tmp_path / "other").exists()
