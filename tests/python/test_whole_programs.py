"""The runner of whole programs. Nothing here depends on a measured time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

# Stands in for Python on both sides. The first epoch is slow, and the metric follows the seed.
SCRIPTED_PYTHON = r"""#!/bin/sh
[ "$1" = -c ] && exit
case "$*" in
  *stock_pyg.py*) side=stock epoch=0.3 ;;
  "-m edgewise run "*) side=ours epoch=0.1 ;;
esac
for word; do case $word in --seed=*) seed=${word#*=} ;; esac; done
echo "$side $seed ${MALLOC_MMAP_MAX_:-default} $OMP_NUM_THREADS" >> "$0.log"
case "$side $*" in
  stock*deep_gcn*|ours*node2vec*)
    echo "ModuleNotFoundError: No module named 'torch_sparse'" >&2; exit 1 ;;
esac
echo "data: Cora"
echo "epoch 1: 9.0 s (9.0 s of CPU), loss 2.0"
echo "epoch 2: $epoch s (9.0 s of CPU), loss nan"
echo "evaluation 2: 0.05 s (9.0 s of CPU), accuracy 0.$((5 + seed))"
"""


def runner(out, *words, **variables):
    command = [sys.executable, BENCHMARKS / "whole_programs.py", "--out", out, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **variables})


def rows(out):
    table = [line for line in (out / "programs.md").read_text().splitlines() if line[:3] == "| `"]
    cells = [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in table]
    return {name: rest for name, *rest in cells}


@pytest.fixture
def python(tmp_path):
    file = tmp_path / "python"
    file.write_text(SCRIPTED_PYTHON)
    file.chmod(0o755)
    return file


def test_the_sides_alternate_and_a_run_resumes(tmp_path, python):
    out, log = tmp_path / "run", python.with_suffix(".log")
    options = "--python", python, "--programs", "citation_gcn", "--threads", 3
    assert runner(out, *options).returncode == 0
    assert log.read_text().splitlines() == [
        f"{side} 0 0 3" for side in ("stock", "ours", "ours", "stock")
    ]
    log.unlink()
    assert runner(out, *options, "--seeds", 3).returncode == 0
    assert log.read_text().splitlines() == [
        f"{turn} 0 3" for turn in ("ours 1", "stock 1", "stock 2", "ours 2")
    ]
    row = rows(out)["citation_gcn"]
    assert row[:6] == ["Cora", "300 ±0%", "100 ±0%", "3.00×", "9,000 / 9,000", "50 / 50"]
    assert row[-1] == "accuracy 0.600 ±0.100 / 0.600 ±0.100"
    assert "another --epochs" in runner(out, *options, "--epochs", 7).stderr


def test_only_the_stock_side_may_lack_a_package(tmp_path, python):
    out = tmp_path / "run"
    options = "--python", python, "--rounds", 1, "--allocator", "default", "--programs"
    done = runner(out, *options, "deep_gcn", "image_cnn", MALLOC_MMAP_MAX_="0")
    assert done.returncode == 0
    assert rows(out)["deep_gcn"][1:4] == ["absent", "100", ""]
    assert "No graph program ran on both sides" in done.stdout
    assert python.with_suffix(".log").read_text().count("default") == 4
    assert runner(out, *options, "node2vec").returncode == 1
    assert rows(out)["node2vec"][1:4] == ["300", "failed", ""]


def test_no_program_knows_of_edgewise():
    sources = [file.read_text() for file in (BENCHMARKS / "programs").rglob("*.py")]
    assert len(sources) > 14
    assert "edgewise" not in "".join(sources).replace("EDGEWISE_DATA", "").lower()


@pytest.mark.lengthy
def test_the_runner_reads_what_a_real_program_prints(tmp_path, python):
    options = "--python", python, "--extensions-python", sys.executable, "--threads", 1
    options += "--programs", "mutag_gin", "--epochs", 2, "--rounds", 1
    done = runner(tmp_path, *options, EDGEWISE_DATA="")
    assert done.returncode == 0, done.stderr
    (case,) = json.loads((tmp_path / "programs.tuned.json").read_text())["cases"]
    (sample,) = case["results"]["stock PyG"]["samples"]
    assert (sample["data"], sample["metric"]) == ("generated", "accuracy")
    assert len(sample["epochs"]) == len(sample["evaluations"]) == 2
    assert 0 <= sample["value"] <= 1
    assert sample["peak_bytes"] > 1e8
