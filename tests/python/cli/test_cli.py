import re
import subprocess
import sys

import pytest
import torch

import edgewise as ew
from edgewise.cli.main import main
from edgewise.train import sampled
from edgewise.train.datasets import generate
from edgewise.train.models import new_classifier


def accuracy_of(output):
    return float(re.search(r"test accuracy +([\d.]+)%", output)[1])


def run(capsys, dataset, root, *options):
    code = main(["train", "--dataset", dataset, "--root", str(root), *options])
    return code, *capsys.readouterr()


@pytest.mark.parametrize("model", ["gcn", "sage", "gin", "gat"])
def test_classifies_nodes(capsys, node_root, model):
    code, out, err = run(capsys, "tolokers", node_root, "--model", model, "--epochs", "30")
    assert code == 0
    assert accuracy_of(out) > 75  # The features alone give about 60.
    assert re.search(r"time per epoch +[\d.]+ ms", out)
    assert f"{ew.instruction_set()}, {torch.get_num_threads()} thread" in out
    assert "30/30" in err


def test_classifies_graphs(capsys, tmp_path):
    """Rings against stars, without features, in the file format of PyG's TUDataset."""
    edges = [
        (6 * graph + 1 + node, 6 * graph + 1 + (0 if graph % 2 else (node + 1) % 6))
        for graph in range(40)
        for node in range(6)
    ]
    files = {
        "A": [f"{a}, {b}\n{b}, {a}" for a, b in edges],
        "graph_indicator": [node // 6 + 1 for node in range(240)],
        "graph_labels": [graph % 2 for graph in range(40)],
    }
    (tmp_path / "MUTAG" / "raw").mkdir(parents=True)
    for name, lines in files.items():
        (tmp_path / "MUTAG" / "raw" / f"MUTAG_{name}.txt").write_text(
            "".join(f"{x}\n" for x in lines)
        )
    code, out, _ = run(
        capsys, "MUTAG", tmp_path, "--model", "gin", "--epochs", "30", "--batch-size", "8"
    )
    assert (code, accuracy_of(out)) == (0, 100)


@pytest.mark.lengthy
def test_gcn_on_cora(capsys, planetoid_root):
    code, out, _ = run(capsys, "Cora", planetoid_root)
    assert code == 0
    assert 80 <= accuracy_of(out) <= 84


@pytest.mark.lengthy
def test_the_same_seed_gives_the_same_run_as_a_command(capsys, node_root):
    options = ["--epochs", "3", "--seed", "5"]
    command = [
        sys.executable,
        "-m",
        "edgewise",
        "train",
        "--dataset",
        "Tolokers",
        "--root",
        node_root,
    ]
    result = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert accuracy_of(result.stdout) == accuracy_of(
        run(capsys, "Tolokers", node_root, *options)[1]
    )


def test_failures_are_one_line(capsys, node_root):
    code, _, err = run(capsys, "Kora", node_root)
    assert (code, err.count("\n")) == (1, 1)
    assert "unknown data set 'Kora'; choose from Cora" in err
    (node_root / "tolokers" / "raw" / "tolokers.npz").write_bytes(b"PK\x03\x04 cut short")
    code, _, err = run(capsys, "Tolokers", node_root)
    assert code == 1
    assert err.splitlines()[-1].startswith(
        f"edgewise train: cannot load Tolokers under {node_root}"
    )


def test_a_diverged_run_reports_no_accuracy(capsys, node_root):
    code, out, err = run(capsys, "Tolokers", node_root, "--lr", "1e30")
    assert code == 1
    assert "accuracy" not in out
    assert "try a lower --lr" in err


@pytest.mark.parametrize("option", ["--epochs=0", "--dropout=1", "--lr=nan", "--model=mlp"])
def test_bad_options(capsys, node_root, option):
    with pytest.raises(SystemExit, match="2"):
        run(capsys, "Tolokers", node_root, option)
    assert option.split("=")[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "options",
    [
        ("--model", "sage", "--inference", "exact"),
        ("--model", "gat", "--inference-fanout=-1"),
        ("--model", "gin", "--inference-fanout", "20,10"),
        ("--model", "sage-ri"),
    ],
)
def test_trains_on_samples(capsys, node_root, options):
    sampling = "--fanout", "10,5", "--batch-size", "128", "--epochs", "15"
    code, out, _ = run(capsys, "tolokers", node_root, *sampling, *options)
    assert code == 0
    assert accuracy_of(out) > 75


@pytest.mark.parametrize("model", ["gin", "sage-ri"])
def test_a_last_batch_of_one_node_trains(capsys, node_root, model):
    options = "--model", model, "--fanout", "3", "--batch-size", "359", "--epochs", "1"
    assert run(capsys, "tolokers", node_root, *options)[0] == 0


@pytest.mark.parametrize("kind", ["sage", "gat", "gin", "sage-ri"])
def test_trimmed_and_layerwise_scores_are_those_of_the_whole_graph(kind, monkeypatch):
    graph = generate(nodes=300, edges=900, features=6, classes=3, seed=1).graphs[0]
    graph.x = graph.x.half()
    model = ew.accelerate(new_classifier(kind, 6, 16, 3, 3, 0.5, pools=False)).eval()
    nodes = torch.randperm(300)[:70]
    monkeypatch.setattr(sampled, "_MOST_VALUES", 100)  # less than some single nodes need
    with torch.no_grad():
        expected = model(graph.x.float(), model.whole(graph.edge_index))[nodes]
        torch.testing.assert_close(sampled.ExactInference(graph, nodes)(model), expected)
        inference = sampled.SampledInference(graph, nodes, [-1] * 3, 32)
        torch.testing.assert_close(inference(model), expected)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (("--fanout", "5", "--model", "gcn"), "needs --model"),
        (("--fanout", "5,5", "--layers", "3"), "2 hops"),
        (("--fanout", "5,5", "--inference-fanout", "1,1,1"), "2 hops"),
        (("--fanout", "5", "--inference", "exact", "--inference-fanout", "1"), "takes no"),
        (("--inference", "exact"), "need --fanout"),
    ],
)
def test_conflicting_sampling_options(capsys, node_root, options, text):
    code, _, err = run(capsys, "tolokers", node_root, *options)
    assert code == 2
    assert text in err
