"""Whatever is done to the future, the past gives the same losses, scores and predictions."""

import numpy as np
import pandas as pd
import pytest
import torch
from runs import command, read, results, trained

import edgewise as ew
from edgewise.store.splits import split_by_time
from edgewise.train.link_split import LinkSplit
from edgewise.train.objectives.links import LinkPrediction
from edgewise.train.views.sampled import Sampled

NODES, FUTURE = 200, 160  # Node i is of day i, so the test's are those from FUTURE on.


def days(numbers):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(numbers, "D")


def write_nodes_world(folder, future_seed):
    """The future has features, labels and edges of its own, also between nodes of the past."""
    past, future = np.random.default_rng(0), np.random.default_rng(future_seed)
    x = np.concatenate([past.normal(size=FUTURE), 50 * future.normal(size=NODES - FUTURE)])
    nodes = pd.DataFrame({"id": range(NODES), "x": x, "day": days(range(NODES))})
    nodes.loc[::9, "x"] = np.nan
    nodes["kind"] = [*past.choice(["a", "b"], FUTURE), *future.choice(["a", "b"], NODES - FUTURE)]
    nodes.to_csv(folder / "nodes.csv", index=False)
    ends = (
        past.integers(FUTURE, size=(2, 1500)),
        future.integers(NODES, size=(2, 900 + future_seed)),
    )
    edges = pd.DataFrame(np.concatenate(ends, 1).T, columns=["source", "target"])
    later = future.integers(FUTURE, NODES, len(edges) - 1500)
    edges["day"] = days([*past.integers(FUTURE, size=1500), *later])
    edges["w"] = [*past.integers(1, 4, 1500), *future.integers(1, 99, len(later))]
    edges.to_csv(folder / "edges.csv", index=False)
    paths = "--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"
    return *paths, "--label", "kind", "--time", "day"


@pytest.mark.parametrize(
    "options", [("--weight", "w"), ("--model", "gcn", "--weight", "w"), ("--model", "gin")]
)
def test_nothing_about_nodes_leaks_from_the_future(tmp_path, options, capsys):
    found = []
    for seed in (1, 2):
        (folder := tmp_path / str(seed)).mkdir()
        run, given = folder / "run", write_nodes_world(folder, seed)
        trained(run, *given, *options, "--fanout", "4,3", "--inference-fanout", 5, epochs=3)
        assert command("predict", run, folder / "out.csv") == 0
        found.append(([row[:2] for row in results(run)], read(folder / "out.csv").p_a))
    assert "120 to train on, 40 to validate, 40 to test (split by time)" in capsys.readouterr().out
    (first, chances), (second, other_chances) = found
    assert first == second
    assert chances[:FUTURE].equals(other_chances[:FUTURE])
    assert (chances[FUTURE:] != other_chances[FUTURE:]).mean() > 0.5


def test_a_seed_sees_all_of_its_past_and_nothing_later(tmp_path, monkeypatch):
    given, batches, seen = write_nodes_world(tmp_path, 1), Sampled.batches, []
    monkeypatch.setattr(Sampled, "batches", lambda *a: (seen.append(b) or b for b in batches(*a)))
    trained(tmp_path / "run", *given, "--fanout=-1,2", epochs=1)
    edges = pd.read_csv(tmp_path / "edges.csv", parse_dates=["day"])
    born = {}
    for source, target, day in edges[["source", "target", "day"]].values:
        for pair in (source, target), (target, source):
            born[pair] = min(born.get(pair, NODES), max((day - days(0)).days, *pair))
    batch = seen[0]
    seeds = batch.n_id[batch.batch[batch.edge_index[1]]].tolist()
    drawn = list(zip(map(tuple, batch.n_id[batch.edge_index].T.tolist()), seeds, strict=True))
    assert all(born[pair] <= seed for pair, seed in drawn)
    nearest = {pair for pair, _ in drawn[: batch.num_sampled_edges[0]]}
    assert nearest == {pair for pair, day in born.items() if day <= pair[1] < 120}


def write_links_world(path, future_seed):
    """Five links a day among 60 nodes, whose last 40 days are the test."""
    every = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(60, 1)))
    later = np.random.default_rng(future_seed).permutation(every[800:])[:200]
    table = pd.DataFrame(np.concatenate([every[:800], later]), columns=["source", "target"])
    table.assign(day=np.arange(1000) // 5).to_csv(path, index=False)
    return "--edges", path, "--time", "day"


@pytest.mark.parametrize("way", [(), ("--fanout", "4,3")])
def test_nothing_about_links_leaks_from_the_future(tmp_path, way):
    found = []
    for seed in (1, 2):
        given, run = write_links_world(tmp_path / f"{seed}.csv", seed), tmp_path / str(seed)
        trained(run, *given, *way, "--model", "gcn", epochs=1)
        read(given[1])[600:610].to_csv(tmp_path / "pairs.csv", index=False)
        assert command("predict", run, run / "out.csv", "--pairs", tmp_path / "pairs.csv") == 0
        found.append((results(run)[0][0], list(read(run / "out.csv").score)))
    assert found[0] == found[1]


def test_a_link_is_learned_from_earlier_ones(tmp_path):
    assert command("import", *write_links_world(tmp_path / "e.csv", 1), tmp_path / "g") == 0
    store, day = ew.Store(tmp_path / "g"), torch.full((60, 60), -1)
    source, target, days = torch.tensor(read(tmp_path / "e.csv").values).T
    day[source, target] = day[target, source] = days
    split = LinkSplit(store, 0)
    assert split.parts.equal(torch.bucketize(day[tuple(split.pairs.T)], torch.tensor([119, 159])))
    for links, examples in LinkPrediction(store, 0).for_epoch(torch.Generator()):
        start, seen = day[tuple(examples.T[:2])].min(), day[tuple(links.edge_index.long())]
        assert (len(seen), bool((seen < start).all())) == (2 * (days < start).sum(), True)


def test_what_would_leak_is_refused(tmp_path, capsys):
    nodes = write_nodes_world(tmp_path, 1)
    links = write_links_world(tmp_path / "links.csv", 1)
    read(links[1]).assign(part=["train", "test"] * 500).to_csv(links[1], index=False)
    out = "--output", tmp_path / "run"
    assert command("train", *links, "--edge-split", "part", *out) == 1
    assert "later than some held-out ones" in capsys.readouterr().err
    assert command("train", *nodes, "--whole-graph", *out) == 2
    assert "only its own past" in capsys.readouterr().err
    read(tmp_path / "nodes.csv").drop(columns="day").to_csv(tmp_path / "nodes.csv", index=False)
    assert command("train", *nodes, *out) == 1
    assert "times for its edges only" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["link", "recommendation"])
def test_no_link_is_learned_against_a_node_of_the_future(tmp_path, task):
    found = []
    for future in (0.0, 1000.0):
        given = write_links_world(tmp_path / "edges.csv", 1)
        x = [*np.sin(range(60)), *[future] * 10]
        table = pd.DataFrame({"id": range(70), "x": x, "day": [0] * 60 + [190] * 10})
        table.to_csv(tmp_path / "nodes.csv", index=False)
        options = "--nodes", tmp_path / "nodes.csv", "--task", task, "--model", "sage"
        found.append(trained(tmp_path / str(future), *given, *options, epochs=2)["epochs"])
    assert [row["loss"] for row in found[0]] == [row["loss"] for row in found[1]]


@pytest.mark.parametrize("later", [0, 100])
def test_the_links_of_a_first_snapshot_are_learned_from_each_other(tmp_path, later):
    """It lists 300 links both ways. Of the reverses of the later ones, it has none."""
    drawn = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(60, 1)))
    ends = np.concatenate([drawn[:300], drawn[:300, ::-1], drawn[300 : 300 + later + 200]])
    table = pd.DataFrame(ends, columns=["source", "target"])
    table["day"] = np.repeat([1, 2, 3], [600, later, 200])
    table["part"] = np.where(table.day < 3, "train", "test")
    table.to_csv(tmp_path / "e.csv", index=False)
    options = "--edges", tmp_path / "e.csv", "--time", "day", "--edge-split", "part", "--directed"
    assert command("import", *options, tmp_path / "g") == 0
    snapshot, learned = set(map(tuple, ends[:600].tolist())), []
    for links, examples in LinkPrediction(ew.Store(tmp_path / "g"), 0).for_epoch(torch.Generator()):
        own = list(map(tuple, examples[:, :2].tolist()))
        seen = set(map(tuple, links.edge_index.T.tolist()))
        assert seen == snapshot - {*own, *(pair[::-1] for pair in own)}
        learned += own
    assert sorted(learned) == sorted(map(tuple, ends[: 600 + later].tolist()))


@pytest.mark.parametrize(
    ("counts", "parts"),
    [
        ([5], [0]),
        ([1, 9], [0, 2]),
        ([4, 4, 4], [0, 0, 2]),
        ([17, 1, 2], [0, 1, 2]),
        ([2] * 5, [0, 0, 0, 1, 2]),
    ],
)
def test_few_distinct_times_leave_a_test(counts, parts):
    times = np.repeat(2020 + np.arange(len(counts)), counts)
    assert split_by_time(times).tolist() == np.repeat(parts, counts).tolist()
