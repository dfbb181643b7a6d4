import codecs
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from runs import NAMES, command, files, metrics, results, write_files
from torch_geometric.nn import GCNConv

import edgewise as ew
from edgewise.dispatch.devices import set_up
from edgewise.distributed.placement import Placement
from edgewise.distributed.ranks import Ranks
from edgewise.train import history, job
from edgewise.train.batches import Batches, Links
from edgewise.train.models import Dropout, new_classifier
from edgewise.train.objectives import LinkPrediction, area_under_curve
from edgewise.train.sampled import blocks_of

RELEASED = Path(__file__).parents[1] / "data" / "version-1"
QUICK = "--batch-size", 64, "--hidden", 16


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch, request):
    if "curves" not in request.node.name:
        monkeypatch.setattr(history, "draw_curves", lambda *_: None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_files(folder)
    assert command("import", *files(folder), folder / "store") == 0
    assert command("import", *files(folder), "--weight", "w", folder / "weighted") == 0
    return folder


def train(run, *options, epochs=10):
    assert command("train", *options, *QUICK, "--epochs", epochs, "--output", run) == 0
    return metrics(run)


def read(path):
    return pd.read_csv(path, dtype={"id": str}, keep_default_na=False)


def test_from_files_to_curves_and_predictions(folder, tmp_path, capsys):
    found = train(tmp_path / "run", *files(folder))
    assert found["test"]["accuracy"] > 0.85  # A node's own features give about 0.63.
    assert f"test accuracy   {found['test']['accuracy']:.1%}" in capsys.readouterr().out
    assert (tmp_path / "run" / "curves.png").read_bytes().startswith(b"\x89PNG")
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    for name in ("out.csv", "out.parquet"):
        assert command("predict", run, tmp_path / name) == 0
    exact, truth = pd.read_parquet(tmp_path / "out.parquet"), read(folder / "nodes.csv")
    assert list(exact.id) == list(truth.id)
    is_tested = ew.Store(run / "store").data().test_mask.numpy()
    assert (exact.prediction == truth.kind)[is_tested].mean() == pytest.approx(
        found["test"]["accuracy"], abs=0.04
    )
    np.testing.assert_allclose(exact.filter(like="p_").sum(axis=1), 1, rtol=1e-5)
    text = read(tmp_path / "out.csv")
    assert list(text.id[:6]) == ["007", "NA", "'=1+1", "-5", NAMES[4], "'@home"]
    assert set(text.prediction) == {"ant", "bee", "'+cat"}
    assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert command("predict", run, tmp_path / "e.csv", "--embeddings") == 0
    assert read(tmp_path / "e.csv").shape == (300, 17)


@pytest.mark.parametrize(
    ("store", "model"),
    [
        *(("store", m) for m in ("gcn", "gin", "gat", "sage-ri")),
        *(("weighted", m) for m in ("sage", "gcn", "gat")),
    ],
)
def test_every_model_learns(folder, tmp_path, store, model):
    assert train(tmp_path, "--store", folder / store, "--model", model)["test"]["accuracy"] > 0.8


def test_regression_is_in_the_users_units(folder, tmp_path):
    found = train(tmp_path, *files(folder, "level"), "--inference", "exact", epochs=20)
    assert (found["task"], found["test"]["r2"] > 0.7) == ("regression", True)
    assert command("predict", tmp_path, tmp_path / "out.csv") == 0
    errors = read(tmp_path / "out.csv").prediction - read(folder / "nodes.csv").level
    tested = errors[ew.Store(tmp_path / "store").data().test_mask.numpy()]
    assert (tested**2).mean() ** 0.5 == pytest.approx(found["test"]["rmse"], rel=1e-4)


@pytest.mark.parametrize("direction", [(), ("--directed",)])
def test_links_without_features(folder, tmp_path, direction, capsys):
    found = train(tmp_path, "--edges", folder / "edges.csv", *direction, epochs=4)
    assert (found["task"], found["test"]["auc"] > 0.65) == (
        "link",
        True,
    )  # The limit is about 0.82.
    pairs = [(f"n{i}", f"n{i + step}") for step in (3, 1) for i in range(10, 110)]
    pd.DataFrame(pairs, columns=["from", "to"]).to_csv(tmp_path / "pairs.csv", index=False)
    assert (
        command("predict", tmp_path, tmp_path / "out.csv", "--pairs", tmp_path / "pairs.csv") == 0
    )
    out = read(tmp_path / "out.csv")
    assert list(zip(out.source, out.target, strict=True)) == pairs
    assert out.score[:100].mean() > out.score[100:].mean() + 0.2
    (tmp_path / "pairs.csv").write_text("from,to\nn10,stranger\n")
    assert (
        command("predict", tmp_path, tmp_path / "out.csv", "--pairs", tmp_path / "pairs.csv") == 1
    )
    assert "line 2: the node 'stranger'" in capsys.readouterr().err
    assert len(read(tmp_path / "out.csv")) == 200


def test_held_out_links_carry_no_messages_and_false_ones_are_false(folder):
    store = ew.Store(folder / "store")
    objective, edges = LinkPrediction(store, 0), set(map(tuple, store.data().edge_index.T.tolist()))
    seen = set(map(tuple, objective.links.edge_index.T.tolist()))
    _, validation, test = objective.examples
    assert min(len(seen), len(validation), len(test)) > 100
    for source, target, false in torch.cat([validation, test]).tolist():
        assert (source, target) in edges
        assert not {(source, target), (target, source)} & seen
        assert (source, false) not in edges


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_is_unbiased_in_every_position(p):
    out = Dropout(p)(torch.ones(50_001, 7))
    torch.testing.assert_close((out == 0).float().mean(0), torch.full((7,), p), atol=0.01, rtol=0)
    assert out.max().item() == pytest.approx(1 / (1 - p), rel=1e-3)


def test_area_under_curve():
    true, false = torch.randint(6, (40,)).float(), torch.randint(5, (30,)).float()
    expected = ((true[:, None] - false).sign() + 1).mean() / 2
    assert area_under_curve(true, false) == pytest.approx(expected.item())


@pytest.mark.parametrize("name", ["store", "weighted"])
def test_sampled_gcn_with_every_neighbour_is_gcn(folder, name):
    placement = Placement(folder / name, Ranks(), True)
    data, seeds = placement.store.data(), torch.tensor([5, 200, 9])
    model = new_classifier("gcn", 3, 8, 4, 2, 0, False, is_sampled=True)
    batches = Batches(placement, Links.of(placement.store), set_up("cpu"), "gcn")
    (batch,) = batches.around([seeds], (-1, -1), 0)
    weights = data.get("edge_weight", torch.ones(data.num_edges))
    edges = torch.cat([data.edge_index.long(), torch.arange(300).expand(2, -1)], 1)
    x = data.x
    for depth, layer in enumerate(model.layers):
        stock = GCNConv(*layer.lin.weight.shape[::-1], add_self_loops=False)
        stock.load_state_dict(layer.state_dict())
        x = stock(x.relu() if depth else x, edges, torch.cat([weights, torch.ones(300)]))
    torch.testing.assert_close(model(batch.x, blocks_of(batch)), x[seeds], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("options", [("--model", "gin"), ("--task", "link", "--fanout", "3")])
def test_a_resumed_run_equals_an_unbroken_one(folder, tmp_path, monkeypatch, options):
    options = "--store", folder / "store", *options
    train(tmp_path / "unbroken", *options, epochs=4)

    def interrupt(_, epoch):
        if epoch == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(job, "require_finite", interrupt)
        assert command("train", *options, *QUICK, "--output", tmp_path / "broken") == 130
    assert len(results(tmp_path / "broken")) == 2
    train(tmp_path / "broken", *options, "--resume", epochs=4)
    assert results(tmp_path / "broken") == results(tmp_path / "unbroken")


def test_a_device_cache_changes_no_result(folder, tmp_path):
    for share in ("0", "0.001", "0.3", "1"):
        train(tmp_path / share, "--store", folder / "store", "--device-cache", share, epochs=2)
    assert len(uncached := results(tmp_path / "0")) == 2
    for share in ("0.001", "0.3", "1"):
        assert results(tmp_path / share) == uncached


def test_the_users_split_is_used(folder, tmp_path, capsys):
    table = read(folder / "nodes.csv").assign(split=["train"] * 200 + ["test"] * 70 + [""] * 30)
    table.to_csv(tmp_path / "nodes.csv", index=False)
    shutil.copy(folder / "edges.csv", tmp_path)
    found = train(tmp_path / "run", *files(tmp_path), epochs=2)
    assert "200 to train on, 0 to validate, 70 to test" in capsys.readouterr().out
    assert (found["best_epoch"], found["validation"]) == (2, None)


def test_mistakes_are_named_and_lose_nothing(folder, tmp_path, capsys):
    store, run = ("--store", folder / "store"), tmp_path / "run"
    before = train(run, *store, epochs=1)
    again, other = ("train", *QUICK, "--output", run), ("train", "--output", tmp_path / "other")
    for words, text in [
        ((*again, *store), "pass --resume"),
        ((*again, *store, "--resume", "--lr", 0.5), "--lr 0.01, not 0.5"),
        ((*again, "--store", folder / "weighted", "--resume"), "another graph"),
        ((*other, *store, "--task", "regression"), "no numbers"),
        ((*other, *store, "--directed"), "imported already"),
        ((*other, *store, "--lr", 1e30), "lower --lr"),
        ((*other, "--store", folder / "weighted", "--model", "gin"), "has weights"),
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


def test_a_version_1_store_and_checkpoint_open_whole(tmp_path):
    """The files are as a release wrote them. They must never be written again."""
    run = shutil.copytree(RELEASED, tmp_path / "run")
    store = ew.Store(run / "store")
    assert (store.ids.to_pylist(), store.classes) == (["007", "NA", "é", "b", "c"], ["no", "yes"])
    data = store.data()
    assert data.x.tolist() == [[1.5, 0, 1], [2.5, 1, 0], [-1, 0, 1], [4, 1, 0], [0, 1, 0]]
    assert data.edge_index.tolist() == [[1, 0, 2, 1, 4, 3], [0, 1, 1, 2, 3, 4]]
    assert data.edge_weight.tolist() == [0.5, 0.5, 2, 2, 1, 1]
    assert (data.y.tolist(), data.train_mask.tolist()) == ([1, 0, 1, 0, 1], [1, 1, 1, 0, 0])
    assert command("predict", run, tmp_path / "now.csv") == 0
    pd.testing.assert_frame_equal(
        read(tmp_path / "now.csv"), read(run / "predictions.csv"), atol=1e-5
    )
    options = "--store", run / "store", "--hidden", 2, "--layers", 1, "--epochs", 3
    assert command("train", *options, "--output", run, "--resume") == 0
    assert len(results(run)) == 3
