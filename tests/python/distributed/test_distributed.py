"""Real processes on loopback, forked from a server that has imported everything once."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import sys

import pandas as pd
import pytest
import torch
from runs import command, files, metrics, results, write_files

import edgewise as ew
from edgewise.train import history, learner
from edgewise.train.checkpoint import Checkpoint
from edgewise.train.views.sampled import Sampled

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["edgewise.cli.training", "torch._dynamo", "pandas", "pytest"])
QUICK = "--hidden", 16, "--epochs", 3, "--threads", 1, "--output", "run"

pytestmark = pytest.mark.lengthy


def _rank(folder, environment, words, fault):
    os.environ.update(
        environment, MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo", PYG_HOME=str(folder)
    )
    os.chdir(folder)
    sys.stderr = (folder / "errors").open("w")
    history.draw_curves, batches, seen = lambda *_: None, Sampled.batches, []

    def recorded(self, links, seeds, seed):
        for nodes, batch in zip(seeds, batches(self, links, seeds, seed), strict=True):
            seen.append((self._fanout, nodes, batch.n_id, batch.edge_index, batch.x))
            yield batch

    Sampled.batches = recorded
    if fault:
        learner.require_finite = lambda _, epoch: epoch < 2 or os.kill(os.getpid(), fault)
    code = command(*words)
    torch.save(seen, folder / "seen.pt")
    sys.exit(code)


def launch(machines, *words, fault=None):
    """One rank in each folder. `fault` is a signal that the last gets in its second epoch."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = {"MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": str(len(machines))}
    ranks = []
    for rank, folder in enumerate(machines):
        own = shared | {"RANK": str(rank), "LOCAL_RANK": "0"}
        arguments = folder, own, words, fault if folder == machines[-1] else None
        ranks.append(CONTEXT.Process(target=_rank, args=arguments))
        ranks[-1].start()
    for process in ranks:
        process.join(0 if fault and process is ranks[-1] else 120)
        process.kill()
        process.join()
    return [process.exitcode for process in ranks]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    write_files(folder)
    assert command("import", *files(folder), folder / "store") == 0
    return folder / "store"


def machines_with(root, stores):
    for number, store in enumerate(stores):
        shutil.copytree(store, root / str(number) / "graph")
    return [root / str(number) for number in range(len(stores))]


def partitioned(store, root, parts, cache, ranks):
    options = "--parts", parts, "--cache", cache, "--batch-size", 16
    assert command("partition", store, root / "parts", *options) == 0
    return machines_with(
        root, [root / "parts" / f"part-{r * parts // ranks}" for r in range(ranks)]
    )


def seen_by(machine):
    return torch.load(machine / "seen.pt")


@pytest.mark.parametrize(("ranks", "parts"), [(2, 2), (4, 4), (4, 2)])
def test_partitioned_features_give_the_batches_and_losses_of_replicated_ones(
    store, tmp_path, ranks, parts
):
    options = "train", "--store", "graph", "--batch-size", 16, *QUICK
    split, whole = (partitioned(store, tmp_path / str(c), parts, c, ranks) for c in (0.1, 1))
    for machines in (split, whole):
        assert launch(machines, *options) == [0] * ranks
    assert results(split[0] / "run") == results(whole[0] / "run")
    fetched = [metrics(m[0] / "run")["epochs"][0]["remote_bytes"] for m in (split, whole)]
    assert fetched[0] > fetched[1] == 0
    data, seen = ew.Store(store).data(), list(map(seen_by, split))
    assert len(set(map(len, seen))) == 1
    for own, machine in zip(seen, whole, strict=True):
        torch.testing.assert_close(own, seen_by(machine), rtol=0, atol=0)
        assert all(torch.equal(x, data.x[nodes]) for _, _, nodes, _, x in own)
    for fanout, mask in ((15, 10), data.train_mask), ((20, 20), data.val_mask | data.test_mask):
        seeds = torch.cat([batch[1] for own in seen for batch in own[1:] if batch[0] == fanout])
        assert torch.equal(seeds.bincount(minlength=300), 3 * mask)


def test_sparse_rows_are_exchanged(store, tmp_path):
    ids = ew.Store(store).ids.to_pylist()
    columns = torch.arange(300)[:, None] * torch.arange(4) % 199
    words = {node: columns[i, : i % 5].tolist() for i, node in enumerate(ids)}
    (tmp_path / "words.json").write_text(json.dumps(words))
    sources = *files(store.parent), "--features", tmp_path / "words.json"
    assert command("import", *sources, tmp_path / "store") == 0
    machines = partitioned(tmp_path / "store", tmp_path, 3, 0.1, 3)
    options = "train", "--store", "graph", "--batch-size", 16, *QUICK, "--epochs", 1
    assert launch(machines, *options) == [0] * 3
    assert metrics(machines[0] / "run")["epochs"][0]["remote_bytes"] > 0
    whole = ew.Store(tmp_path / "store").data().x
    for machine in machines:
        seen = torch.load(machine / "seen.pt", weights_only=False)
        assert seen
        assert all(torch.equal(x.dense(), whole[nodes]) for _, _, nodes, _, x in seen)


def test_ranks_step_as_one_large_batch_would_even_if_one_has_no_work(store, tmp_path, monkeypatch):
    table = pd.read_csv(store.parent / "nodes.csv", keep_default_na=False)
    table["split"] = ["train"] * 3 + ["validation"] * 147 + ["test"] * 150
    table.to_csv(tmp_path / "nodes.csv", index=False)
    shutil.copy(store.parent / "edges.csv", tmp_path)
    options = "train", *files(tmp_path), "--fanout=-1", "--dropout", 0, *QUICK
    machines = machines_with(tmp_path, [store] * 4)
    assert launch(machines, *options) == [0] * 4
    monkeypatch.chdir(tmp_path)
    assert command(*options, "--threads", torch.get_num_threads()) == 0
    alone, together = (Checkpoint.load(root / "run").model for root in (tmp_path, machines[0]))
    torch.testing.assert_close(alone, together, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("ranks", "fault"), [(4, signal.SIGKILL), (2, signal.SIGSTOP)])
def test_the_others_stop_when_a_rank_is_lost_and_a_restart_resumes(store, tmp_path, ranks, fault):
    machines = partitioned(store, tmp_path, ranks, 0.1, ranks)
    options = "train", "--store", "graph", "--batch-size", 16, "--model", "gin", "--resume", *QUICK
    timeout = 6 if fault == signal.SIGSTOP else 30
    assert launch(machines, *options, "--timeout", timeout, fault=fault)[:-1] == [1] * (ranks - 1)
    for machine in machines[:-1]:
        assert "lost another rank" in (machine / "errors").read_text()
    assert len(results(machines[0] / "run")) == 1
    assert (
        launch(machines, *options) == launch(machines, *options, "--output", "all") == [0] * ranks
    )
    assert results(machines[0] / "run") == results(machines[0] / "all")


def test_parts_predict_what_the_whole_store_does(store, tmp_path):
    assert command("partition", store, tmp_path / "parts", "--parts", 3) == 0  # One stays behind.
    machines = partitioned(store, tmp_path, 2, 0, 2)
    options = "--store", tmp_path / "parts", "--device-cache", 0.2
    assert launch(machines, "train", *options, "--inference", "exact", *QUICK) == [0, 0]
    assert launch(machines, "predict", "run", "out.parquet", *options) == [0, 0]
    assert command("predict", machines[0] / "run", tmp_path / "out.parquet", "--store", store) == 0
    tables = (pd.read_parquet(root / "out.parquet") for root in (machines[0], tmp_path))
    pd.testing.assert_frame_equal(*tables, atol=1e-5)


def test_a_missing_part_or_another_graph_stops_every_rank(store, tmp_path, capsys):
    first, second = partitioned(store, tmp_path, 2, 0, 2)
    assert command("train", "--store", first / "graph", "--output", tmp_path / "run") == 1
    assert "no rank has part-1" in capsys.readouterr().err
    shutil.rmtree(second / "graph")
    for text in ("rank 1 stopped: graph is not an", "different graphs"):
        assert launch([first, second], "train", "--store", "graph", *QUICK) == [1, 1]
        assert text in (first / "errors").read_text()
        shutil.copytree(store, second / "graph", dirs_exist_ok=True)


def test_ranks_recommend_what_one_process_does(store, tmp_path):
    machines = partitioned(store, tmp_path, 2, 0.1, 2)
    options = "--store", "graph", "--task", "recommendation", "--inference", "exact"
    assert launch(machines, "train", *options, *QUICK) == [0, 0]
    found = metrics(machines[0] / "run")
    assert found["test"]["recall@20"] > 1.5 * found["baselines"]["popularity"]["test"]["recall@20"]
    assert launch(machines, "predict", "run", "out.parquet", *options[:2], "--top", 3) == [0, 0]
    alone = tmp_path / "out.parquet"
    assert command("predict", machines[0] / "run", alone, "--store", store, "--top", 3) == 0
    together = pd.read_parquet(machines[0] / "out.parquet")
    assert together.score.tolist() == pytest.approx(pd.read_parquet(alone).score.tolist(), abs=1e-4)
