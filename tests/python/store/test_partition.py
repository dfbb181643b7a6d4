import shutil
from math import prod

import numpy as np
import pytest
import torch
from stores import import_communities

import edgewise as ew
from edgewise.cli.main import main
from edgewise.store import ranking
from edgewise.store.folder import StoreError, Writer
from edgewise.store.partition import assign
from edgewise.store.splits import TRAIN

NODES = 1600
METHODS = "metis", "streaming"


@pytest.fixture(scope="module", params=[(), ("--directed",)], ids=["undirected", "directed"])
def store(request, tmp_path_factory):
    return ew.Store(import_communities(tmp_path_factory.mktemp("graph"), NODES, *request.param))


def partition(path, out, *options):
    return main(["partition", *map(str, [path, out, *options])])


def chances_by_formula(edges, nodes, seeds, batch_size, fanout):
    degrees, samplers = [0] * nodes, [[] for _ in range(nodes)]
    for source, target in edges.T.tolist():
        degrees[target] += 1
        samplers[source].append(target)
    hops = [[min(1, batch_size / len(seeds)) if u in seeds else 0 for u in range(nodes)]]
    for count in fanout:
        shares = [1 if count < 0 else min(1, count / max(1, degree)) for degree in degrees]
        hops.append([1 - prod(1 - shares[v] * hops[-1][v] for v in row) for row in samplers])
    return np.array([1 - prod(1 - hop[u] for hop in hops[1:]) for u in range(nodes)])


@pytest.mark.parametrize("is_directed", [False, True])
@pytest.mark.parametrize("batch_size", [2, 100])
@pytest.mark.parametrize("fanout", [(3,), (2, 1, 2), (-1, 2), (2, 0, 2), (10**30, 1)], ids=str)
def test_inclusion_probability_follows_its_formula(is_directed, batch_size, fanout, monkeypatch):
    monkeypatch.setattr(ranking, "_EDGES_AT_ONCE", 64)
    edges, seeds = torch.randint(55, (2, 150), dtype=torch.int32), torch.arange(3, 60, 7)
    edges = edges if is_directed else torch.cat([edges, edges.flip(0)], 1)
    degrees = edges[1].bincount(minlength=60)
    found = ranking.inclusion_probability(edges, degrees, seeds, batch_size, fanout)
    expected = chances_by_formula(edges, 60, seeds.tolist(), batch_size, fanout)
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("parts", [2, 4, 8])
def test_parts_are_balanced_and_cut_few_edges(store, method, parts):
    is_training = store._arrays["split"] == TRAIN
    owners = assign(store, is_training, parts, method)
    for kind in (is_training, ~is_training):
        sizes = np.bincount(owners[kind], minlength=parts)
        assert np.abs(sizes - sizes.mean()).max() < 0.02 * sizes.mean() + 1
    sources, targets = owners[store._arrays["edge_index"]]
    assert (sources != targets).mean() < 0.4 * (1 - 1 / parts)


@pytest.mark.parametrize("method", METHODS)
def test_every_part_gets_one_of_few_training_nodes(store, method):
    is_training = store._arrays["labels"] == 0
    is_training[np.flatnonzero(is_training)[5:]] = False
    assert set(assign(store, is_training, 4, method)[is_training]) == {0, 1, 2, 3}


@pytest.mark.parametrize(("method", "cache"), [("auto", 0.15), ("streaming", 0), ("metis", 1)])
def test_a_part_holds_its_own_features_and_the_likeliest_others(store, tmp_path, method, cache):
    options = (
        "--parts",
        3,
        "--method",
        method,
        "--cache",
        cache,
        "--fanout",
        "3,2",
        "--batch-size",
        8,
    )
    assert partition(store.path, tmp_path, *options) == 0
    parts, whole = [ew.Store(tmp_path / f"part-{i}") for i in range(3)], store._arrays
    owners = parts[0]._arrays["owners"]
    for number, part in enumerate(parts):
        place = {**parts[0]._manifest["partition"], "part": number, "parts": 3}
        assert (part._manifest["partition"], part.classes) == (place, store.classes)
        for name, array in {**whole, "owners": owners}.items():
            assert name == "features" or np.array_equal(part._arrays[name], array)
        rows, features = part._arrays["feature_rows"], part._arrays["features"]
        is_own, is_held = owners == number, rows >= 0
        assert is_held[is_own].all()
        assert len(features) == is_held.sum() == is_own.sum() + round(cache * (~is_own).sum())
        assert np.array_equal(features[rows[is_held]], whole["features"][is_held])
        seeds = set(np.flatnonzero(is_own & (whole["split"] == TRAIN)).tolist())
        chances = chances_by_formula(whole["edge_index"], NODES, seeds, 8, (3, 2))
        assert chances[is_held & ~is_own].min(initial=1) > chances[~is_held].max(initial=0) - 1e-12
    with pytest.raises(StoreError, match="one part of a partition"):
        parts[0].data()


def test_a_failure_in_the_last_part_leaves_every_old_one(store, tmp_path, monkeypatch):
    def seal(writer, seal=Writer.seal):
        if writer.path.name == "part-1":
            raise OSError("full")
        seal(writer)

    assert partition(store.path, tmp_path, "--parts", 2) == 0
    before = set(tmp_path.rglob("*"))
    monkeypatch.setattr(Writer, "seal", seal)
    assert partition(store.path, tmp_path, "--parts", 2) == 1
    assert set(tmp_path.rglob("*")) == before


def test_what_cannot_be_partitioned_is_refused(store, tmp_path, capsys):
    assert partition(store.path, tmp_path, "--parts", 1) == 0
    whole = shutil.copytree(store.path, tmp_path / "part-1")
    for path, parts, cause in [
        (store.path, NODES + 1, "too few"),
        (tmp_path / "part-0", 2, "must be a whole store"),
        (whole, 2, "replaced by one of its own parts"),
    ]:
        assert partition(path, tmp_path, "--parts", parts) == 1
        assert cause in capsys.readouterr().err
