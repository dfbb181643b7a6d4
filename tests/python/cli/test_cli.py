import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from runs import read, results

import edgewise as ew
from edgewise.cli.main import main
from edgewise.train import history


@pytest.fixture(autouse=True)
def _runs_go_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(history, "draw_curves", lambda *_: None)


def accuracy_of(output):
    return float(re.search(r"test accuracy +([\d.]+)%", output)[1])


def run(capsys, dataset, root, *options):
    code = main(["train", "--dataset", dataset, "--root", str(root), *options])
    return code, *capsys.readouterr()


@pytest.mark.parametrize("model", ["gcn", "sage", "gin", "gat"])
def test_classifies_nodes(capsys, node_root, model):
    code, out, _ = run(capsys, "tolokers", node_root, "--model", model, "--epochs", "30")
    assert code == 0
    assert accuracy_of(out) > 75  # The features alone give about 60.
    assert re.search(r"time per epoch +[\d.]+ ms", out)
    assert f"{ew.instruction_set()}, {torch.get_num_threads()} thread" in out
    assert "30/30" in out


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
    assert main(["predict", "runs/1", "out.csv"]) == 0
    assert list(read("out.csv").prediction) == [0, 1] * 20


@pytest.mark.parametrize("way", [(), ("--fanout", "5,5")])
def test_an_output_folder_changes_no_result(capsys, node_root, way):
    for where in (), ("--output", "kept"):
        assert run(capsys, "tolokers", node_root, "--epochs", "3", *way, *where)[0] == 0
    assert results(Path("kept")) == results(Path("runs/1"))


@pytest.mark.lengthy
def test_gcn_on_cora(capsys, planetoid_root):
    code, out, _ = run(capsys, "Cora", planetoid_root, "--model", "gcn")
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
    assert "test accuracy" not in out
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


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (("--fanout", "5,5", "--layers", "3"), "2 hops"),
        (("--fanout", "5,5", "--inference-fanout", "1,1,1"), "2 hops"),
        (("--fanout", "5", "--inference", "exact", "--inference-fanout", "1"), "takes no"),
        (("--whole-graph", "--fanout", "5"), "takes no --fanout"),
    ],
)
def test_conflicting_sampling_options(capsys, node_root, options, text):
    code, _, err = run(capsys, "tolokers", node_root, *options)
    assert code == 2
    assert text in err
