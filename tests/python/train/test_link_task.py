import numpy as np
import pandas as pd
import pytest
import torch
from runs import command, read, trained
from sklearn.metrics import roc_auc_score

import edgewise as ew
from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.train.objectives.links import LinkPrediction


def edges_of(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


def scores_of(run, pairs):
    pd.DataFrame(pairs, columns=["from", "to"]).to_csv(run / "pairs.csv", index=False)
    assert command("predict", run, run / "out.parquet", "--pairs", run / "pairs.csv") == 0
    out = pd.read_parquet(run / "out.parquet")
    assert list(zip(out.source, out.target, strict=True)) == [(str(a), str(b)) for a, b in pairs]
    return out.score


@pytest.mark.parametrize("options", [(), ("--directed",), ("--fanout", "5,5")])
def test_links_without_features(folder, tmp_path, options, capsys):
    found = trained(tmp_path, "--edges", folder / "edges.csv", *options, epochs=8)
    assert (found["task"], found["test"]["auc"] > 0.65) == ("link", True)  # At best, 0.82.
    assert set(found["baselines"]) == {"popularity", "common neighbours"}
    scores = scores_of(tmp_path, [(f"n{i}", f"n{i + s}") for s in (3, 1) for i in range(10, 110)])
    assert roc_auc_score([1] * 100 + [0] * 100, scores) > 0.95
    (tmp_path / "pairs.csv").write_text("from,to\nn10,stranger\n")
    words = "predict", tmp_path, tmp_path / "out.parquet", "--pairs", tmp_path / "pairs.csv"
    assert command(*words) == 1
    assert "line 2: the node 'stranger'" in capsys.readouterr().err
    assert len(pd.read_parquet(tmp_path / "out.parquet")) == 200


@pytest.fixture(params=[(), ("--directed",), ("--bipartite",)])
def store(request, folder, tmp_path):
    assert command("import", "--edges", folder / "edges.csv", *request.param, tmp_path / "g") == 0
    return ew.Store(tmp_path / "g")


def test_no_scored_link_carries_a_message_and_false_ones_are_false(store):
    objective, edges = LinkPrediction(store, 0), edges_of(store.data().edge_index)
    is_directed, first = (
        store._manifest["directed"],
        store._manifest.get("kinds", {}).get("sources"),
    )

    def stored(pairs):
        return edges_of(pairs.T[:2]) | (set() if is_directed else edges_of(pairs.T[:2].flip(0)))

    training, learned = stored(objective.examples[TRAIN]), set()
    assert edges_of(objective.links.edge_index) == training
    for links, examples in objective.for_epoch(torch.Generator()):
        assert edges_of(links.edge_index) == training - stored(examples)
        assert links.ptr.diff().equal(links.edge_index[1].bincount(minlength=store.num_nodes))
        assert not edges_of(examples.T[::2]) & training
        learned |= stored(examples)
    assert learned == training
    for part in (VALIDATION, TEST):
        for trial in objective._trials[part]:
            assert stored(trial) == stored(objective.examples[part]) <= edges - training
            assert not any((row[0], false) in edges for row in trial.tolist() for false in row[2:])
            assert first is None or trial[:, 0].max() < first <= trial[:, 1:].min()


def test_the_baselines_of_links_count_training_edges_only(store):
    objective = LinkPrediction(store, 0)
    adjacency = torch.zeros(store.num_nodes, store.num_nodes)
    adjacency[tuple(objective.links.edge_index.long())] = 1
    expected = {"popularity": adjacency.sum(0).expand_as(adjacency)}
    if "kinds" not in store._manifest:
        expected["common neighbours"] = adjacency @ adjacency
    trial, found = objective._trials[TEST].separated, objective.baselines()
    assert found.keys() == expected.keys()
    for name, scores in expected.items():
        both = scores[trial[:, :1], trial[:, 1:]].flatten()
        assert found[name]["test"]["auc"] == pytest.approx(roc_auc_score([1, 0] * len(trial), both))


@pytest.mark.parametrize("model", ["gcn", "sage"])
def test_predict_finds_nothing_in_a_random_graph(tmp_path, model, capsys):
    random = np.random.default_rng(0)
    every = np.transpose(np.triu_indices(500, 1))
    drawn = random.permutation(every)[:3500]
    table = pd.DataFrame(drawn[:3000], columns=["source", "target"])
    table["split"] = np.repeat(["train", "validation", "test"], [2000, 500, 500])
    table.to_csv(tmp_path / "edges.csv", index=False)
    options = "--edges", tmp_path / "edges.csv", "--edge-split", "split", "--model", model
    trained(tmp_path / "run", *options, epochs=3)
    pairs = np.where(random.random((1000, 1)) < 0.5, drawn[2500:], drawn[2500:, ::-1])
    scores = scores_of(tmp_path / "run", pairs.tolist())
    assert roc_auc_score([1] * 500 + [0] * 500, scores) == pytest.approx(0.5, abs=0.05)
    assert "500 of the pairs are held-out edges" in capsys.readouterr().out


def test_a_score_is_that_of_a_graph_without_the_held_out_edge(folder, tmp_path):
    table = read(folder / "edges.csv").drop_duplicates(["source", "target"])
    table = table[table.source < table.target].assign(split="train")
    table.iloc[:5, -1] = "test"
    pairs, found = table.iloc[:5, :2].values.tolist(), []
    for name, rows in ("with", table), ("without", table[5:]):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        options = "--edges", tmp_path / f"{name}.csv", "--edge-split", "split"
        trained(tmp_path / name, *options, epochs=2)
        found.append(scores_of(tmp_path / name, pairs))
    pd.testing.assert_series_equal(*found)


def test_pairs_have_the_ends_of_the_graph(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("a,b\n" + "".join(f"{i},{i + 1}\n" for i in range(20)))
    trained(tmp_path / "run", "--edges", path, "--directed", "--source", "b", epochs=1)
    assert command("predict", tmp_path / "run", tmp_path / "out.csv", "--pairs", path) == 0
    assert read(tmp_path / "out.csv").source.tolist() == list(range(1, 21))
