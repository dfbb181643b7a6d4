"""The benchmark's driver and its comparison. Nothing here depends on a measured time."""

import json
import os
import re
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


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.mark.usefixtures("importable")
def test_the_check_of_a_step_sees_misplaced_rows_and_a_wrong_gradient(tmp_path):
    import message_layers
    from training import fingerprint

    def first_step():
        return message_layers.build("own-torch", 0.002, folder=tmp_path)()

    (out,), (of_input,), of_parameters = first_step()
    assert of_input.shape == out.shape == (339, 64)
    expected = pytest.approx(fingerprint(first_step()), rel=1e-3)
    assert fingerprint(([out], [of_input], of_parameters)) == expected
    assert fingerprint(([out.roll(1, 0)], [of_input], of_parameters)) != expected
    assert fingerprint(([out], [of_input * 1.01], of_parameters)) != expected


@pytest.mark.usefixtures("importable")
def test_every_listed_layer_takes_a_step_and_every_rule_is_listed(tmp_path):
    import message_layers
    from message_cases import FURTHER, OWN_GRAPHS, WITH_RULES

    from edgewise.pyg.rules import RULES

    assert {kind.__name__ for kind in RULES} <= set(WITH_RULES)
    for name in *OWN_GRAPHS, *FURTHER, *WITH_RULES:
        outs, *gradients = message_layers.build(name, 0.001, "small", tmp_path)()
        assert any(gradients)
        assert all(out.isfinite().all() for out in outs), name


def test_the_peak_of_a_call_is_what_was_live_whatever_holes_the_heap_has():
    code = """if True:
        from footprint import LIBC, giving_memory_back, reset_peak, status_bytes
        hole, above = bytearray(200 << 20), bytearray(1 << 20)
        del hole
        with giving_memory_back():
            reset_peak()
            before, pins = status_bytes("VmRSS"), []
            for megabytes in 20, 30, 40:
                block = bytearray(megabytes << 20)
                pins.append(bytearray(200 << 10))
                del block
            print((status_bytes("VmHWM") - before) >> 20)
    """
    tuned = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "100000000000"}
    peak = subprocess.check_output(
        [sys.executable, "-c", code], cwd=BENCHMARKS, env=os.environ | tuned
    )
    assert 38 <= int(peak) <= 46


def test_the_published_run_resumes_and_repeats_only_what_is_named(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        '#!/bin/sh\n[ "$1" = -c ] && exit\necho "${1##*/}" >> "$0.log"\n'
        'case "$1" in *devices.py) exit 1 ;; esac\necho "| a table |"\n'
    )
    python.chmod(0o755)
    options = "--python", python, "--out", tmp_path / "run"
    done = finished("publish.py", *options, "--parts", "devices", "pool", "importing")
    assert "Failed: devices." in done.stderr
    done = finished("publish.py", *options, "--parts", "importing", "--again", "pool")
    assert done.returncode == 0, done.stderr
    ran = python.with_suffix(".log").read_text().split()
    assert ran == ["importing.py", "tensor_pool.py", "devices.py", "tensor_pool.py"]
    printed = sorted((tmp_path / "run").glob("*/printed.md"))
    assert [file.parent.name for file in printed] == ["importing", "pool"]


def test_writing_the_manual_leaves_no_older_figure(tmp_path):
    docs, run = tmp_path / "docs", tmp_path / "run"
    docs.mkdir()
    (run / "messages").mkdir(parents=True)
    pages = [docs / name for name in ("benchmarks.md", "benchmark-cases.md")]
    for page in pages:
        page.write_text((BENCHMARKS.parent / "docs" / page.name).read_text())

    def case(layer, seconds):
        ours, stock = {"samples": [1], "peak_bytes": 2e6}, {"samples": [seconds], "peak_bytes": 8e6}
        results = {"Edgewise": ours, "stock PyG": stock}
        return {"graph": "small", "edges": 9, "variant": layer, "results": results}

    saved = {"suite": "messages", "allocator": "tuned", "cases": [case("A", 8), case("B", 0.5)]}
    (run / "messages" / "messages.tuned.json").write_text(json.dumps(saved))
    examples = {
        name: {"stock": seconds, "edgewise": 1, "is_generated": False}
        for name, seconds in {"a.py": 0.5, "b.py": 2, "c.py": 27}.items()
    }
    (tmp_path / "examples.json").write_text(json.dumps(examples))
    done = finished("manual.py", run, "--docs", docs, "--examples", tmp_path / "examples.json")
    assert done.returncode == 0, done.stderr
    text = "".join(page.read_text() for page in pages)
    assert "| Shallow messages | 2 | 2.00× | 0.50× (B on small) | 1 | 25% |" in text
    assert "| 3 | 2.00× | 3.00× | 0.50× (a.py) | 27.00× (c.py) |" in text
    assert set(re.findall(r"(\d+\.\d+)×", text)) == {"0.50", "2.00", "3.00", "8.00", "27.00"}
    assert ">worst<" in (docs / "programs.svg").read_text()


def test_the_demo_runs_a_script_on_stock_pyg_and_on_edgewise(monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import demo

    commands, figures = [], iter([("8.0", "81.0%", 12), ("2.0", "80.5%", 6)])

    def run_to_end(command, variables):
        commands.append([Path(word).name for word in command[1:]])
        training, accuracy, seconds = next(figures)
        return 0, f"trained in {training} s, test accuracy {accuracy}\n", seconds, 0

    monkeypatch.setattr(demo, "run_to_end", run_to_end)
    monkeypatch.setattr(sys, "argv", ["demo.py"])
    demo.main()
    out = capsys.readouterr().out
    assert commands == [["stock_pyg.py", "demo.py"], ["-m", "edgewise", "run", "demo.py"]]
    assert re.search(r"python +8.0 s +12.0 s +81.0%\nedgewise run +2.0 s +6.0 s +80.5%", out)
    assert "4.0 times the speed, and the process at 2.0" in out
    assert "edgewise" not in (BENCHMARKS.parent / "docs/sample/demo.py").read_text().lower()


@pytest.mark.slow
def test_the_demo_reaches_the_same_accuracy_on_both_sides():
    done = finished("demo.py")
    stock, ours = map(float, re.findall(r"([\d.]+)%$", done.stdout, re.MULTILINE))
    assert stock > 70
    assert abs(ours - stock) < 3
