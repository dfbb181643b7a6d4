"""The benchmarks and the tuner of a GPU run, at tiny sizes. Nothing depends on a measured time."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from importlib import import_module
from pathlib import Path

import pytest
import torch
from versions import needs_restricted_device

ROOT = Path(__file__).parents[2]


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


@pytest.fixture
def rehearse(tmp_path):
    if "EDGEWISE_EMULATOR" not in os.environ:
        pytest.skip("`make test-python` builds the emulator")

    def cases_of(step, only):
        command = [sys.executable, ROOT / "tools/gpu_run.py", step, tmp_path, "--only", only]
        command += ["--rehearse", "--installed", "--scratch", tmp_path / "scratch"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads((tmp_path / "results.json").read_text())[step]["cases"]

    return cases_of


@pytest.mark.lengthy
@needs_restricted_device
def test_the_kernels_meet_every_peer(rehearse):
    cases = rehearse("kernels", "copying|sorting|, 1$")
    assert len(cases) == 6
    assert not any(case.get("notes") for case in cases.values())
    assert {"Edgewise", "cuSPARSE", "segment_reduce"} < set(cases["sorted sum, 1"]["calls"])


@pytest.mark.lengthy
@needs_restricted_device
def test_layers_and_steps_run_on_both_sides(rehearse):
    cases = rehearse("layers", "^GCN,|(GINEConv|max_pool), cora, new")
    assert [set(case["calls"]) for case in cases.values()] == [{"stock PyG", "Edgewise"}] * 3


@pytest.mark.lengthy
@needs_restricted_device
def test_a_program_moves_its_batches_to_the_device(rehearse):
    stock, ours = rehearse("programs", "molecules")["molecules"]["results"].values()
    assert ours["samples"][0]["value"] == pytest.approx(stock["samples"][0]["value"], abs=0.1)


@pytest.mark.lengthy
@needs_restricted_device
def test_the_tuner_times_tiles_and_hooks_and_saves_both_files(rehearse, tmp_path):
    cases = rehearse("tuner", "few edges, short rows, 4$|cached|gather")
    assert set(cases["few edges, short rows, 4"]["tiles"][0]) == {"1", "2", "-1", "-2"}
    assert [duel["unfused"] for duel in cases["cached"]["rungs"][0]["duels"]] == [""] * 4
    assert json.loads((tmp_path / "tuning.json").read_text())["card"] == "the emulator"
    assert "Fitted on the emulator" in (tmp_path / "tile_table.h").read_text()


def test_a_wrong_kernel_is_not_timed_and_a_wrong_peer_still_counts(benchmark_module):
    peers, right = benchmark_module("cuda_peers"), torch.arange(4.0)

    def measure(ours, peer):
        contest = peers.Contest(lambda: ours, {"peer": lambda: peer}, right, 1)
        return peers.measure(lambda: contest, right.device)

    for wrong in right.flip(0), right / 0, right[:1]:
        with pytest.raises(ValueError, match="Edgewise is off"):
            measure(wrong, right)
        result = measure(right, wrong)
        assert "is off" in result["notes"]["peer"]
        assert "peer" in result["calls"]


def test_a_duel_sees_misplaced_rows_and_a_wrong_gradient(benchmark_module):
    sketches = benchmark_module("cuda_sketches")
    sketch, check = sketches.sketch, sketches.check
    out, grad = torch.randn(2, 3000, 8)

    def steps(*last):
        return [[sketch([out]), sketch([grad])], [sketch([part]) for part in last]]

    check(steps(out, grad), steps(out * 1.0001, grad))
    with pytest.raises(ValueError, match="the outputs are off"):
        check(steps(out, grad), steps(out[[1, 0, *range(2, 3000)]], grad))
    for wrong in grad * 1.02, grad * torch.nan:
        with pytest.raises(ValueError, match="the gradients are off"):
            check(steps(out, grad), steps(out, wrong))


def test_the_fit_follows_the_timings_and_keeps_what_was_not_timed(benchmark_module):
    fitting = benchmark_module("cuda_fitting")

    def kernels(cusparse):
        tiles = [{"2": [1], "-32": [2], "8": [9]}, {"2": [9], "-32": [2], "8": [1]}]
        return {"tiles": tiles, "products": [{"Edgewise": [1], "cuSPARSE": [cusparse]}]}

    def hook(*speedups, unfused=""):
        def duel(speedup):
            return {"calls": {"Edgewise": [1], "stock PyG": [speedup]}, "unfused": unfused}

        sizes = zip((4096, 1024, 256), speedups, strict=False)
        return {
            "width": 4,
            "rungs": [{"elements": n, "duels": [duel(2), duel(s)]} for n, s in sizes],
        }

    cases = {
        f"{size}, {rows}, {width}": kernels(cusparse)
        for size, rows in fitting.CORNERS
        for width, cusparse in ((1, 2), (128, 0.5))
    }
    cases |= {"gather": hook(2, 2, 2), "GCNConv": hook(2, 2, 1.01), "GATConv": hook(0.9)}
    cases |= {"GINConv": hook(2, unfused="a reason"), "APPNP": {"problem": "failed"}}
    files = fitting.fitted_files({"setting": {"card": "Card X"}, "cases": cases})
    before, after = json.loads(fitting.TUNING.read_text()), json.loads(files[fitting.TUNING])
    assert after["card"] == "Card X"
    assert after["cusparse_widths"] == sorted({*before["cusparse_widths"], 128} - {1})
    assert after["hooks"] == before["hooks"] | {
        "gather": {"width": 4, "elements": 0},
        "GCNConv": {"width": 4, "elements": 1024},
        "GATConv": None,
        "GINConv": None,
    }
    kept = [row[1:-1] for row in fitting.tiles_in(fitting.HEADER.read_text())]
    assert fitting.tiles_in(files[fitting.HEADER]) == [[-32, *row, -32] for row in kept]
    assert len(kept) == 4


@pytest.mark.parametrize(("narrowest", "fitted"), [(1, 3), (5, 8), (64, 64), (128, None)])
def test_a_hook_that_loses_on_narrow_messages_keeps_the_wide(benchmark_module, narrowest, fitted):
    def measure(work, graph, width, is_new):
        stock = 0.5 if is_new and width < narrowest else 2
        return {"calls": {"Edgewise": [1], "stock PyG": [stock]}, "unfused": ""}

    fitting, duel = benchmark_module("cuda_fitting"), Namespace(is_rehearsal=False, measure=measure)
    cases = {"GCNConv": benchmark_module("cuda_tuner").time_hook("GCNConv", 3, duel)}
    files = fitting.fitted_files({"setting": {"card": "Card X"}, "cases": cases})
    entry = json.loads(files[fitting.TUNING])["hooks"]["GCNConv"]
    assert entry == (fitted and {"width": fitted, "elements": 0})


def test_the_tuner_can_time_every_hook(benchmark_module):
    from edgewise.dispatch import tuning

    assert set(tuning.hooks) <= set(benchmark_module("cuda_tuner").WORK_OF_HOOKS)
