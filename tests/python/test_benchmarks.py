"""The benchmark's driver and its comparison. Nothing here depends on a measured time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def command(script, *words):
    return [sys.executable, BENCHMARKS / script, *map(str, words)]


def finished(script, *words):
    return subprocess.run(command(script, *words), capture_output=True, text=True)


def saved_run(folder, **cases):
    """Each case maps contenders to their samples."""
    folder.mkdir()
    listed = [
        {"graph": graph, "variant": 1, "results": {k: {"samples": v} for k, v in times.items()}}
        for graph, times in cases.items()
    ]
    run = {"suite": "spmm-sum", "allocator": "tuned", "cases": listed}
    (folder / "spmm-sum.tuned.json").write_text(json.dumps(run))
    return folder


def verdicts(done):
    return [line for line in done.stdout.splitlines() if line.startswith(("slower", "missing"))]


def test_a_slower_or_missing_case_fails_the_comparison_and_an_outlier_does_not(tmp_path):
    steady = {"Edgewise": [1, 1, 1]}
    before = saved_run(tmp_path / "before", noisy=steady, slowed=steady, dropped=steady)
    after = saved_run(
        tmp_path / "after", noisy={"Edgewise": [1, 9, 1.05]}, slowed={"Edgewise": [1.2, 1.2, 0.9]}
    )
    done = finished("compare.py", before, after)
    assert verdicts(done) == [
        "slower: spmm-sum, tuned: slowed, 1",
        "missing from the later run: spmm-sum, tuned: dropped, 1",
    ]
    assert done.returncode == 1
    assert finished("compare.py", before, after, "--tolerance", 0.25).returncode == 1
    assert finished("compare.py", after, before).returncode == 0


def test_two_installs_in_one_run_are_compared_round_by_round(tmp_path):
    # The machine halves its speed within the third round.
    drifting = {"baseline": [1, 1, 1, 2, 2], "Edgewise": [1, 1, 2, 2, 2]}
    slowed = {"baseline": [1, 1, 2, 2, 2], "Edgewise": [1.2, 1.2, 1.2, 2.4, 2.4]}
    done = finished("compare.py", saved_run(tmp_path / "run", drifting=drifting, slowed=slowed))
    assert verdicts(done) == ["slower: spmm-sum, tuned: slowed, 1"]


def test_runs_with_nothing_to_compare_do_not_pass(tmp_path):
    first, second = (saved_run(tmp_path / name, **{name: {"Edgewise": [1]}}) for name in "ab")
    for folders, words in ((first, second), "no case in common"), ((first,), "holds no times"):
        done = finished("compare.py", *folders)
        assert done.returncode == 1
        assert words in done.stderr


@pytest.mark.lengthy
def test_a_killed_run_keeps_its_cases_and_resumes(tmp_path):
    calls = ["gather_coo", "gather_csr", "scatter_sum", "scatter_mean", "scatter_mul"]
    options = "--suites", "standins", "--graphs", "tiny", "--variants", *calls
    options += "--out", tmp_path / "run", "--inputs", tmp_path / "graphs"

    def cases():
        return json.loads((tmp_path / "run" / "standins.tuned.json").read_text())["cases"]

    with subprocess.Popen(command("run.py", *options), stdout=subprocess.PIPE, text=True) as driver:
        next(line for line in driver.stdout if line.startswith("standins"))
        driver.kill()
    kept = cases()
    assert kept[0]["variant"] == calls[0]
    assert "another --threads" in finished("run.py", *options, "--threads", 999).stderr
    done = finished("run.py", *options)
    assert done.returncode == 0, done.stderr
    assert cases()[: len(kept)] == kept
    assert [case["variant"] for case in cases()] == calls
