import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from runs import command, metrics, trained
from torch_geometric.nn.models import LightGCN

import edgewise as ew
from edgewise.ingest import files
from edgewise.store.splits import TEST, TRAIN, VALIDATION
from edgewise.train.affinity import POPULARITY_EXPONENT, TEMPERATURE
from edgewise.train.inputs import Block, Inputs
from edgewise.train.links import Links
from edgewise.train.network import Network, Shape
from edgewise.train.objectives import recommending
from edgewise.train.objectives.pooled_softmax import summed_normalisers
from edgewise.train.objectives.recommending import Recommendation

ONE_KIND, TWO_KINDS = "--no-bipartite", "--bipartite"
LAYOUTS = [(TWO_KINDS,), (TWO_KINDS, "--directed"), (ONE_KIND,), (ONE_KIND, "--directed")]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Four tastes. The kinds share their ids. User 000 lacks only two items, and 199 is new."""
    folder, random = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    users = np.append(random.integers(1, 199, 3000), [0] * 118 + [199] * 2)
    items = 4 * (30 * random.random(3000) ** 1.5).astype(int) + users[:3000] % 4
    table = pd.DataFrame({"user": users, "item": np.append(items, [*range(118), 5, 6])})
    table = table.drop_duplicates().map("{:03}".format)
    table["part"] = random.choice(["train"] * 3 + ["validation", "test"], len(table))
    table.loc[table.user == "199", "part"] = "test"
    table["day"], table["stars"] = random.permutation(len(table)), random.integers(1, 6, len(table))
    table.to_csv(folder / "bought.csv", index=False)
    for kind, count in ("user", 200), ("item", 120):
        tastes = {kind: [f"{i:03}" for i in range(count)], "taste": [*"abcd"] * (count // 4)}
        pd.DataFrame(tastes).to_csv(folder / f"{kind}s.csv", index=False)
    return folder


def bought(shop, *options):
    return "--edges", shop / "bought.csv", "--source", "user", "--target", "item", *options


def predicted(run, *options):
    assert command("predict", run, run / "out.parquet", *options) == 0
    return pd.read_parquet(run / "out.parquet")


@pytest.fixture(scope="module")
def run(shop):
    trained(shop / "run", *bought(shop, TWO_KINDS, "--edge-split", "part"), "--k", 10, epochs=5)
    return shop / "run"


def objective_on(shop, tmp_path, layout, **wishes):
    assert command("import", *bought(shop, *layout), tmp_path / "store") == 0
    store = ew.Store(tmp_path / "store")
    return Recommendation(store, {"seed": 0, **wishes}), store.num_nodes


def dense(objective, nodes, part):
    matrix = torch.zeros(nodes, nodes, dtype=torch.bool)
    matrix[tuple(objective.examples[part].T)] = True
    return matrix if objective._split.is_directed else matrix | matrix.T


def dense_scores(objective, outputs):
    trained_on = dense(objective, len(outputs), TRAIN)
    ends = outputs.double().chunk(2, 1) if objective._split.is_directed else [outputs.double()] * 2
    is_known = (trained_on | trained_on.T).any(1, keepdim=True)
    left, right = (torch.nn.functional.normalize(end) * is_known for end in ends)
    return left @ right.T / TEMPERATURE + POPULARITY_EXPONENT * trained_on.sum(0).double().log1p()


def judged(objective, scores, part, k):
    nodes, found = len(scores), []
    known, wanted = dense(objective, nodes, TRAIN), dense(objective, nodes, part)
    known = known | dense(objective, nodes, VALIDATION) if part == TEST else known
    known, wanted, scores = known.tolist(), wanted.numpy(), scores.tolist()
    for user in objective._split.sources:
        if count := wanted[user].sum():
            offered = [i for i in objective._split.targets if i != user and not known[user][i]]
            hits = wanted[user, sorted(offered, key=lambda i: -scores[user][i])[:k]].nonzero()[0]
            ideal = sum(1 / np.log2(place + 2) for place in range(min(count, k)))
            found.append([len(hits) / count, (1 / np.log2(hits + 2)).sum() / ideal])
    return pytest.approx(dict(zip([f"recall@{k}", f"ndcg@{k}"], np.mean(found, 0), strict=True)))


@pytest.mark.parametrize(("layout", "k"), list(zip(LAYOUTS, [7, 1000, 20, 3], strict=True)))
def test_the_metrics_and_the_baseline_are_those_of_brute_force(
    shop, tmp_path, layout, k, monkeypatch
):
    objective, nodes = objective_on(shop, tmp_path, layout, k=k)
    monkeypatch.setattr(files, "_VALUES_AT_ONCE", 400)
    outputs = torch.randn(nodes, 8, generator=torch.Generator().manual_seed(0))
    found = objective.evaluate(lambda asked, condense: condense(outputs[asked]), True)
    popularity = dense(objective, nodes, TRAIN).sum(0).expand(nodes, -1)
    for name, part in ("validation", VALIDATION), ("test", TEST):
        assert found[name] == judged(objective, dense_scores(objective, outputs), part, k)
        assert objective.baselines()["popularity"][name] == judged(objective, popularity, part, k)


def test_the_model_and_the_baseline_are_judged_on_one_sample_of_users(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(recommending, "_USERS_AT_THE_END", 25)
    objective, nodes = objective_on(shop, tmp_path, [TWO_KINDS])
    # With equal embeddings only the bias is left, which ranks by popularity.
    found = objective.evaluate(lambda asked, _: torch.zeros(len(asked), 8), True)
    for part in ("validation", "test"):
        assert found[part] == pytest.approx(objective.baselines()["popularity"][part])
    popularity = dense(objective, nodes, TRAIN).sum(0).expand(nodes, -1)
    assert found["test"] != judged(objective, popularity, TEST, 20)


def test_an_epoch_judges_the_same_few_users_each_time(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(recommending, "_USERS_PER_EPOCH", 30)
    objective, nodes = objective_on(shop, tmp_path, [TWO_KINDS])
    outputs, asked = torch.randn(nodes, 8), []
    found = [objective.evaluate(lambda n, _: asked.append(n) or outputs[n], False) for _ in "ab"]
    assert (found[0], list(found[0]), len(asked[0])) == (found[1], ["validation"], 30 + 120)


@pytest.mark.parametrize("layout", LAYOUTS[::3])
def test_the_loss_estimates_the_cross_entropy_over_all_items(shop, tmp_path, layout, monkeypatch):
    monkeypatch.setattr(recommending, "_ITEMS_PER_POOL", 8000)
    monkeypatch.setattr(recommending, "_EXAMPLES_PER_POOL", 200)
    objective, nodes = objective_on(shop, tmp_path, layout)
    generator, first = torch.Generator().manual_seed(0), objective._split.targets.start
    outputs, examples = torch.randn(nodes, 64, generator=generator), objective.examples[TRAIN]
    outputs[~(dense(objective, nodes, TRAIN) | dense(objective, nodes, TRAIN).T).any(1)] = 0
    seeds = objective.seeds_of(examples, generator)
    assert seeds[examples.numel() :].unique().tolist() == list(range(first, nodes))
    scores = dense_scores(objective, outputs)[examples[:, 0], first:]
    exact = torch.nn.functional.cross_entropy(scores, examples[:, 1] - first).item()
    assert objective.loss(outputs, seeds, examples) / len(examples) == pytest.approx(exact, 0.003)


@pytest.mark.parametrize("count", [0, 2, 11])
def test_normalisers_and_their_gradients(count):
    users, pools = (torch.randn(n, 3, requires_grad=True) for n in (count, 15))
    counts, owners = (
        torch.rand(count),
        torch.arange(count).tensor_split([-(-count // 3) * n for n in (1, 2)]),
    )
    found = summed_normalisers(users, counts, pools.view(3, 5, 3))
    expected = sum(
        (users[own] @ pool.T).logsumexp(1) @ counts[own]
        for own, pool in zip(owners, pools.split(5), strict=True)
    )
    torch.testing.assert_close(
        *((total, torch.autograd.grad(3 * total, (users, pools))) for total in (found, expected))
    )


@pytest.mark.parametrize("options", [(), ("--directed",), ("--weight", "stars")])
def test_lightgcn_is_pygs(shop, tmp_path, options):
    assert command("import", *bought(shop, ONE_KIND, *options), tmp_path / "store") == 0
    links = Links.of(ew.Store(tmp_path / "store"))
    ours = Network(Shape("lightgcn", 0, links.num_nodes, 8, 3, 0, 0.0, False, False))
    stock, edges = LightGCN(links.num_nodes, 8, 3), links.edge_index.long()
    stock.embedding.load_state_dict(ours.table.state_dict())
    found = ours(Inputs(None, None, [Block(edges, None, links.weights, links.degrees())] * 3))
    expected, upstream = stock.get_embedding(edges, links.weights), torch.randn_like(found)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        torch.autograd.grad(found, ours.table.weight, upstream),
        torch.autograd.grad(expected, stock.embedding.weight, upstream),
    )


def test_two_kinds_are_recommended_by_default_and_beat_popularity(run):
    found = metrics(run)
    assert (found["task"], found["settings"]["model"]) == ("recommendation", "lightgcn")
    assert (
        found["test"]["recall@10"]
        > 0.45
        > 2 * found["baselines"]["popularity"]["test"]["recall@10"]
    )


def test_the_top_is_the_best_of_what_a_user_lacks(shop, run, capsys, monkeypatch):
    vectors = predicted(run, "--embeddings").set_index("id").groupby("kind")
    users, items = (vectors.get_group(kind) for kind in ("user", "item"))
    scores = users.filter(regex=r"e\d") @ items.filter(regex=r"e\d").T + items.bias
    scores = scores.rename_axis(index="user", columns="item").stack().rename("score")
    had = pd.read_csv(shop / "bought.csv", dtype=str).set_index(["user", "item"]).index
    expected = scores.drop(had).sort_values(ascending=False).groupby("user").head(5).reset_index()
    expected.insert(2, "rank", expected.groupby("user").cumcount() + 1)
    monkeypatch.setattr(files, "_VALUES_AT_ONCE", 500)
    top = predicted(run, "--top", 5)
    assert "for 1 of 200, fewer than 5 are left" in capsys.readouterr().out
    pd.testing.assert_frame_equal(
        *(each.sort_values(["user", "rank"], ignore_index=True) for each in (top, expected)),
        check_dtype=False,
    )
    top[["user", "item"]].to_csv(run / "pairs.csv", index=False)
    np.testing.assert_allclose(predicted(run, "--pairs", run / "pairs.csv").score, top.score, 1e-5)


def test_the_top_for_listed_users(run, capsys):
    (run / "users.csv").write_text("user\n150\n007\n")
    everyone = predicted(run, "--top", 3).set_index("user")
    listed = predicted(run, "--top", 3, "--users", run / "users.csv").set_index("user")
    pd.testing.assert_frame_equal(listed, everyone.loc[["150", "007"]])
    (run / "users.csv").write_text("user\n150\n7\n")
    assert command("predict", run, run / "no.csv", "--top", 3, "--users", run / "users.csv") == 1
    assert "line 3" in capsys.readouterr().err


def test_nothing_left_to_recommend_is_a_header(tmp_path):
    (tmp_path / "bought.csv").write_text("user,item\na,x\nb,x\n")
    trained(tmp_path / "run", *bought(tmp_path, TWO_KINDS), epochs=1)
    assert command("predict", tmp_path / "run", tmp_path / "top.csv", "--top", 2) == 0
    assert (tmp_path / "top.csv").read_text() == '"user","item","rank","score"\n'


def test_a_user_without_links_gets_the_popular_items(shop, tmp_path):
    table = pd.read_csv(shop / "bought.csv", dtype=str).query("user != '199'")
    table.to_csv(tmp_path / "bought.csv", index=False)
    trained(tmp_path / "run", *bought(tmp_path, TWO_KINDS, "--nodes", shop / "users.csv"), epochs=1)
    items, counts = predicted(tmp_path / "run", "--top", 9).query("user == '199'").item, table.item
    assert counts.value_counts()[items].tolist() == counts.value_counts().head(9).tolist()


@pytest.mark.parametrize("task", ["recommendation", "link"])
@pytest.mark.parametrize("layout", LAYOUTS[2:])
def test_nodes_are_recommended_to_nodes(shop, tmp_path, task, layout):
    trained(tmp_path, *bought(shop, *layout), "--task", task, "--model", "lightgcn", epochs=1)
    top, table = predicted(tmp_path, "--top", 10**9), pd.read_csv(shop / "bought.csv", dtype=str)
    had = set(zip(table.user, table.item, strict=True))
    had |= set() if "--directed" in layout else {(b, a) for a, b in had}
    ids = set(table.user)
    lacking = {(a, b) for a in ids for b in ids if a != b} - had
    assert sorted(zip(top.source, top.target, strict=True)) == sorted(lacking)
    assert top.groupby("source").score.is_monotonic_decreasing.all()


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("model", "has_features", "options"),
    [
        ("lightgcn", True, ("--fanout", "5,5", "--weight", "stars")),
        ("lightgcn", False, ("--time", "day")),
        ("sage", True, ()),
        ("gcn", False, ("--fanout", "5,5")),
        ("gat", True, ()),
        ("gin", False, ()),
        ("sage-ri", True, ("--fanout", "5,5")),
    ],
)
def test_every_model_recommends(shop, tmp_path, model, has_features, options):
    tables = ("--nodes", shop / "users.csv", "--nodes", shop / "items.csv") * has_features
    found = trained(
        tmp_path, *bought(shop, TWO_KINDS, *tables, *options), "--model", model, epochs=4
    )
    assert found["test"]["recall@20"] > 1.5 * found["baselines"]["popularity"]["test"]["recall@20"]
    assert ("features alone" in found["baselines"]) == has_features
    assert len(predicted(tmp_path, "--top", 2)) == 400


@pytest.mark.lengthy
def test_another_device_learns_the_same(run, tmp_path):
    words = "train", "--store", run / "store", "--device", "lazy", "--hidden", 16, "--epochs", 1
    subprocess.run([sys.executable, "-m", "edgewise", *map(str, words)], cwd=tmp_path, check=True)
    found, expected = (metrics(each)["epochs"][0]["loss"] for each in (tmp_path / "runs/1", run))
    assert found == pytest.approx(expected, 1e-3)


def test_a_resumed_run_keeps_its_k(shop, run, tmp_path, capsys):
    graph = bought(shop, TWO_KINDS, "--edge-split", "part")
    trained(tmp_path, *graph, "--metric", "recall@10", epochs=2)
    assert command("train", "--resume", "--output", tmp_path, "--k", 20) != 0
    assert "with --k 10, so it cannot go on with --k 20" in capsys.readouterr().err
    assert trained(tmp_path, "--resume", epochs=5)["test"] == metrics(run)["test"]


def test_options_that_do_not_fit_are_refused(shop, folder, run, tmp_path, capsys):
    labelled = "train", "--store", folder / "store", "--output", tmp_path / "a"
    recommends = "train", *bought(shop, TWO_KINDS), "--output", tmp_path / "b"
    for words, cause in [
        ((*labelled, "--k", 5), "--k is for --task recommendation"),
        ((*labelled, "--model", "lightgcn"), "lightgcn is for --task recommendation or link"),
        ((*recommends, "--k", 5, "--metric", "ndcg@9"), "only recall@5, ndcg@5"),
        (("predict", run, tmp_path / "o.csv"), "needs --top"),
        (("predict", run, tmp_path / "o.csv", "--embeddings", "--users", "u"), "--users needs"),
    ]:
        assert command(*words) != 0
        assert cause in capsys.readouterr().err
