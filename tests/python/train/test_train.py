"""From files to predictions of classes and values."""

import codecs
import shutil

import numpy as np
import pandas as pd
import pytest
from runs import NAMES, command, files, read, results, trained
from sklearn import metrics as reference

import edgewise as ew
from edgewise.train import costs

SAMPLED = "--batch-size", 64


def mask_of_the_test(run):
    return ew.Store(run / "store").data().test_mask.numpy()


def test_from_files_to_curves_and_predictions(folder, tmp_path, capsys):
    found = trained(tmp_path / "run", *files(folder), epochs=30)
    assert found["test"]["accuracy"] > 0.85
    assert f"test accuracy   {found['test']['accuracy']:.1%}" in capsys.readouterr().out
    assert (tmp_path / "run" / "curves.png").read_bytes().startswith(b"\x89PNG")
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    for name in ("out.csv", "out.parquet"):
        assert command("predict", run, tmp_path / name) == 0
    exact, truth = pd.read_parquet(tmp_path / "out.parquet"), read(folder / "nodes.csv")
    assert list(exact.id) == list(truth.id)
    is_right = (exact.prediction == truth.kind)[mask_of_the_test(run)]
    assert is_right.mean() == pytest.approx(found["test"]["accuracy"])
    np.testing.assert_allclose(exact.filter(like="p_").sum(axis=1), 1, rtol=1e-5)
    text = read(tmp_path / "out.csv")
    assert list(text.id[:6]) == ["007", "NA", "'=1+1", "-5", NAMES[4], "'@home"]
    assert set(text.prediction) == {"ant", "bee", "'+cat"}
    assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert command("predict", run, tmp_path / "e.csv", "--embeddings") == 0
    assert read(tmp_path / "e.csv").shape == (300, 17)


@pytest.mark.parametrize(("way", "epochs"), [((), 30), (SAMPLED, 10)])
@pytest.mark.parametrize(
    ("store", "model"),
    [
        *(("store", m) for m in ("gcn", "gin", "gat", "sage-ri")),
        *(("weighted", m) for m in ("sage", "gcn", "gat")),
    ],
)
def test_every_model_beats_the_features_alone(folder, tmp_path, store, model, way, epochs):
    found = trained(tmp_path, "--store", folder / store, "--model", model, *way, epochs=epochs)
    assert found["test"]["accuracy"] > 0.8
    assert 0.45 < found["baselines"]["features alone"]["test"]["accuracy"] < 0.75


def test_regression_is_in_the_users_units(folder, tmp_path):
    found = trained(tmp_path, *files(folder, "level"), *SAMPLED, "--inference", "exact", epochs=20)
    assert (found["task"], found["test"]["r2"] > 0.7) == ("regression", True)
    assert command("predict", tmp_path, tmp_path / "out.csv") == 0
    truth, data = read(folder / "nodes.csv").level, ew.Store(tmp_path / "store").data()
    for guess, scores in [
        (read(tmp_path / "out.csv").prediction, found),
        (truth[data.train_mask.numpy()].mean(), found["baselines"]["the mean"]),
    ]:
        errors = (guess - truth)[data.test_mask.numpy()]
        assert (errors**2).mean() ** 0.5 == pytest.approx(scores["test"]["rmse"], rel=1e-4)


@pytest.mark.parametrize("metric", ["auc", "average_precision", "macro_f1"])
def test_scores_of_two_classes_are_those_of_the_predictions(folder, tmp_path, metric, capsys):
    table = read(folder / "nodes.csv")
    is_rare = (table.kind == "ant") & (table.b < 1000)
    table.assign(kind=np.where(is_rare, "fraud", "ok")).to_csv(tmp_path / "nodes.csv", index=False)
    shutil.copy(folder / "edges.csv", tmp_path)
    run = tmp_path / "run"
    found = trained(run, *files(tmp_path), "--metric", metric)
    printed = capsys.readouterr().out
    assert "the positive class is fraud" in printed
    assert f"{found['baselines']['majority class']['test']['accuracy']:.1%}" in printed
    by_epoch = [row["validation"][metric] for row in found["epochs"]]
    assert found["best_epoch"] == 1 + np.argmax(by_epoch)
    assert command("predict", run, tmp_path / "out.csv") == 0
    truth, out = is_rare[mask_of_the_test(run)], read(tmp_path / "out.csv")[mask_of_the_test(run)]
    for scores, chances in (found, out.p_fraud), (found["baselines"]["majority class"], 0 * truth):
        assert scores["test"] == pytest.approx(
            {
                "accuracy": reference.accuracy_score(truth, chances > 0.5),
                "macro_f1": reference.f1_score(truth, chances > 0.5, average="macro"),
                "auc": reference.roc_auc_score(truth, chances),
                "average_precision": reference.average_precision_score(truth, chances),
            }
        )


def test_a_device_cache_changes_no_result(folder, tmp_path):
    for share in ("0", "0.001", "0.3", "1"):
        options = "--store", folder / "store", *SAMPLED, "--device-cache", share
        trained(tmp_path / share, *options, epochs=2)
    assert len(uncached := results(tmp_path / "0")) == 2
    for share in ("0.001", "0.3", "1"):
        assert results(tmp_path / share) == uncached


def test_the_users_split_is_used(folder, tmp_path, capsys):
    table = read(folder / "nodes.csv").assign(split=["train"] * 200 + ["test"] * 70 + [""] * 30)
    table.to_csv(tmp_path / "nodes.csv", index=False)
    shutil.copy(folder / "edges.csv", tmp_path)
    found = trained(tmp_path / "run", *files(tmp_path), epochs=2)
    assert "200 to train on, 0 to validate, 70 to test" in capsys.readouterr().out
    assert (found["best_epoch"], found["validation"]) == (2, None)


def test_a_graph_that_does_not_fit_is_sampled(folder, tmp_path, capsys, monkeypatch):
    whole = trained(tmp_path / "whole", "--store", folder / "store", epochs=1)
    assert "on the whole graph: it fits" in capsys.readouterr().out
    assert command("predict", tmp_path / "whole", tmp_path / "at once.parquet") == 0
    monkeypatch.setattr(costs, "memory_of", lambda _: 1000)
    sampled = trained(tmp_path / "sampled", "--store", folder / "store", epochs=1)
    assert "on samples of 15,10 neighbours: the whole graph would take" in capsys.readouterr().out
    assert (whole["settings"]["fanout"], sampled["settings"]["fanout"]) == (None, [15, 10])
    assert command("predict", tmp_path / "whole", tmp_path / "in batches.parquet") == 0
    tables = (pd.read_parquet(tmp_path / f"{name}.parquet") for name in ("at once", "in batches"))
    pd.testing.assert_frame_equal(*tables, atol=1e-5)


def test_a_few_labels_on_a_large_graph_are_sampled(tmp_path, capsys):
    random = np.random.default_rng(0)
    masks = {
        f"{part}_mask": np.arange(60_000) // 30 == i for i, part in enumerate(("train", "val"))
    }
    edges, x = random.integers(60_000, size=(2, 400_000)), random.normal(size=(60_000, 4))
    np.savez(tmp_path / "g.npz", edge_index=edges, x=x, y=np.arange(60_000) % 3, **masks)
    trained(tmp_path / "run", "--edges", tmp_path / "g.npz", epochs=1)
    assert "on samples of 15,10 neighbours: that is faster" in capsys.readouterr().out


def test_without_a_count_of_epochs_it_stops_once_validation_stalls(folder, tmp_path, capsys):
    assert command("train", "--store", folder / "store", "--output", tmp_path) == 0
    accuracies = [validation["accuracy"] for _, validation, _ in results(tmp_path)]
    assert len(accuracies) == np.argmax(accuracies) + 51
    assert "stopped after 50 epochs without a better one" in capsys.readouterr().out


def test_only_the_kind_with_labels_gets_predictions(tmp_path):
    pairs = [f"{user},{(user * step) % 20}" for user in range(30) for step in (1, 3)]
    (tmp_path / "e.csv").write_text("\n".join(["userId,movieId", *pairs]))
    movies = [f"{movie},{'ab'[movie % 2]}" for movie in range(20)]
    (tmp_path / "m.csv").write_text("\n".join(["movieId,genre", *movies]))
    paths = "--edges", tmp_path / "e.csv", "--nodes", tmp_path / "m.csv"
    trained(tmp_path / "run", *paths, "--bipartite", "--label", "genre", epochs=1)
    assert command("predict", tmp_path / "run", tmp_path / "out.csv") == 0
    out = read(tmp_path / "out.csv")
    assert (list(out.id), set(out.kind)) == ([str(movie) for movie in range(20)], {"movieId"})


@pytest.mark.parametrize("options", [("sage",), ("gat",), ("gcn",), ("gcn", *SAMPLED)])
def test_the_unit_of_the_weights_does_not_matter(folder, tmp_path, options):
    shutil.copy(folder / "nodes.csv", tmp_path)
    edges, found = read(folder / "edges.csv"), []
    for unit in 2.0**-14, 2.0**14:
        edges.assign(w=edges.w * unit).to_csv(tmp_path / "edges.csv", index=False)
        run = tmp_path / str(unit)
        trained(run, *files(tmp_path), "--weight", "w", "--model", *options, epochs=2)
        assert command("predict", run, run / "out.csv") == 0
        found.append(read(run / "out.csv").p_ant.tolist())
    assert found[0] == pytest.approx(found[1], abs=1e-5)
