"""The logic of a GPU run's steps, on programs that stand in for the work."""

import json
import os
import stat
import subprocess
import sys
import time
import zipfile
from argparse import Namespace
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).parents[2]

# Its arguments are the results, and its cases. A file of a case's name mends that case.
WORKER = """
import os, subprocess, sys
from pathlib import Path
from cuda_record import Record

def case(name):
    with open(Path(sys.argv[1], "tried"), "a") as tried:
        print(name, file=tried)
    if Path(sys.argv[1], name).exists():
        return {}
    if name == "hangs":
        child = subprocess.Popen(["sleep", "600"])
        Path(sys.argv[1], "part").write_text(str(child.pid))
        Path(sys.argv[1], "part").rename(Path(sys.argv[1], "child"))
        child.wait()
    if name == "dies":
        os._exit(9)
    if name == "poisons":
        os.environ["POISONED"] = "1"
    if "POISONED" in os.environ:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if name == "wrong":
        raise ValueError("it is off")
    return {}

Record(sys.argv[1], "kernels").run({name: lambda name=name: case(name) for name in sys.argv[2:]})
"""


@pytest.fixture
def steps(monkeypatch, tmp_path):
    """The modules of tools/gpu_steps, and `run`, which starts a step."""
    for folder in "benchmarks", "tools":
        monkeypatch.syspath_prepend(ROOT / folder)
    names = "running", "testing", "sanitizing", "installing", "benchmarking"
    modules = {name: import_module(f"gpu_steps.{name}") for name in names}

    def run(step, **options):
        usual = {"rehearse": False, "only": "", "again": False, "wheel": None, "sanitizer": None}
        folders = {"results": tmp_path, "scratch": tmp_path / "scratch"}
        return modules["running"].Run(Namespace(step=step, **folders, **usual | options), 480)

    with mock.patch.dict(os.environ):
        modules["running"].put_on_python_path(ROOT / "benchmarks")
        yield Namespace(run=run, **modules)


def work(run, *cases, code="a"):
    """The step's exit status, and the cases that it tried."""
    tried = run.results / "tried"
    tried.write_text("")
    with run:
        run.begin({"code": code})
        run.work_through([sys.executable, "-c", WORKER, run.results, *cases])
    return run.conclude(""), tried.read_text().split()


def command_line(*words):
    command = [sys.executable, ROOT / "tools/gpu_run.py", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_the_time_limit_ends_all_that_a_step_started_and_it_resumes(steps, tmp_path):
    run, child = steps.run("kernels"), tmp_path / "child"
    wait_for = run.wait_for

    def run_out_of_time_once_it_hangs(process):
        while not child.exists() and process.poll() is None:
            time.sleep(0.01)
        run.deadline = time.monotonic()
        return wait_for(process)

    run.wait_for = run_out_of_time_once_it_hangs
    assert work(run, "first", "hangs", "last") == (3, ["first", "hangs"])
    (tmp_path / "hangs").touch()
    assert work(steps.run("kernels"), "first", "hangs", "last") == (0, ["last", "hangs"])
    assert not is_alive(child.read_text())


def test_a_failed_case_stops_no_other_and_is_the_only_one_repeated(steps, tmp_path, capsys):
    cases = "dies", "wrong", "poisons", "last"
    assert work(steps.run("kernels"), *cases) == (1, list(cases))
    printed = capsys.readouterr().out
    assert "dies: its process ended with 9" in printed
    assert "1 of 4 done, 3 failed" in printed
    for name in cases[:3]:
        (tmp_path / name).touch()
    assert work(steps.run("kernels", only="^d"), *cases) == (1, ["dies"])
    assert work(steps.run("kernels"), *cases) == (0, ["wrong", "poisons"])


def test_results_of_other_code_are_not_kept_nor_mixed_with_a_rehearsal(steps):
    assert work(steps.run("kernels"), "one") == (0, ["one"])
    assert work(steps.run("kernels"), "one") == (0, [])
    assert work(steps.run("kernels", again=True), "one") == (0, ["one"])
    assert work(steps.run("kernels"), "one", code="b") == (0, ["one"])
    with pytest.raises(SystemExit, match="A rehearsal and a real run cannot share"):
        steps.run("layers", rehearse=True)


def test_a_program_that_cannot_start_fails_its_step(steps):
    with steps.run("kernels") as run:
        run.begin({})
        with pytest.raises(SystemExit, match=r"(?s)No module named 'absent'.*before any case"):
            run.work_through([sys.executable, "-c", "import absent"])


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_read_only_torch_is_compiled_once(steps, tmp_path, monkeypatch, is_writable):
    spec = Namespace(origin=tmp_path / "__init__.py", cached=tmp_path / "absent.pyc")
    monkeypatch.setattr(steps.running, "find_spec", lambda _: spec)
    monkeypatch.setattr(os, "access", lambda *_: is_writable)
    os.environ.pop("PYTHONPYCACHEPREFIX", None)
    with steps.run("kernels"):
        assert ("PYTHONPYCACHEPREFIX" in os.environ) != is_writable


@pytest.mark.lengthy
@pytest.mark.parametrize("cores", [1, 8])
def test_only_the_tests_that_have_not_passed_run_again(steps, tmp_path, monkeypatch, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    tests, mended, passes = tmp_path / "tests.py", tmp_path / "mended", tmp_path / "passes"
    tests.write_text(
        f"import os, pytest\nis_mended = os.path.exists('{mended}')\n"
        "def test_dies(): is_mended or os._exit(9)\n"
        "def test_poisons(): assert is_mended, 'CUDA error'\n"
        "def test_skips(): pytest.skip()\n"
        f"def test_passes(): open('{passes}', 'a').write('once')\n"
    )

    def outcome():
        with steps.run("correctness") as run:
            run.begin({})
            steps.testing.run_tests(run, tests)
        return run.conclude(""), steps.testing.summary(run.record.step).split("|")[-5:-1]

    assert outcome() == (1, [" 1 ", " 1 ", " 2 ", " 0 "])
    mended.touch()
    passes.unlink()
    assert outcome() == outcome() == (0, [" 3 ", " 1 ", " 0 ", " 0 "])
    assert not passes.exists()


MARK = "========="
CLEAN = f"echo 3 passed; echo '{MARK} ERROR SUMMARY: 0 errors'"
REFUSING = f"echo '{MARK} Error: Device not supported.\n{MARK} ERROR SUMMARY: 2 errors'; exit 1"


@pytest.mark.parametrize(
    ("racecheck", "status", "words"),
    [
        (CLEAN, 0, "clean"),
        (REFUSING, 0, "refused the device"),
        (f"echo '{MARK} Invalid __global__ write of size 4'; {REFUSING}", 1, "failed | Invalid"),
        (f"echo 3 passed; echo '{MARK} RACECHECK SUMMARY: 1 hazard'", 1, "failed | RACECHECK"),
        (f"{CLEAN}; exit 1", 1, "failed | the tests did not pass"),
        (CLEAN.replace("passed", "skipped"), 1, "failed | the tests did not pass"),
        ("echo 3 passed", 1, "failed | the tests did not pass"),
        (None, 0, "missing"),
    ],
    ids=["clean", "refusal", "finding", "warning", "failure", "no test", "no summary", "missing"],
)
def test_only_a_finding_or_a_failure_fails_the_sanitizers(
    steps, tmp_path, monkeypatch, racecheck, status, words
):
    program = tmp_path / "sanitizer"
    if racecheck:
        program.write_text(
            f'#!/bin/sh\nif [ "$2" = racecheck ]; then {racecheck}\nelse {CLEAN}; fi'
        )
        program.chmod(0o755)
    monkeypatch.setattr(steps.sanitizing, "begin_with_edgewise", lambda run: run.begin({}))
    with steps.run("sanitizers", sanitizer=program) as run:
        table = steps.sanitizing.sanitize(run)
    assert run.conclude(table) == status
    assert f"| racecheck | {words}" in table
    assert table.count("| clean |") == (0 if racecheck is None else 3 + (words == "clean"))


@pytest.mark.lengthy
def test_the_build_takes_the_wheels_that_were_brought(tmp_path):
    with zipfile.ZipFile(tmp_path / "nanobind-2.9.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("nanobind.py", "__version__ = '2.9.0'")
        about = "nanobind-2.9.0.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: nanobind\nVersion: 2.9.0")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{about}/RECORD", "")
    done = command_line(
        "build", tmp_path / "run", "--wheels", tmp_path, "--scratch", tmp_path / "s"
    )
    assert done.returncode == 1
    assert "nanobind 3.1 or later: this is 2.9.0" in done.stderr


def saved_step(speedups, unrun=(), is_rehearsal=False):
    setting = {"is_rehearsal": is_rehearsal, "card": "Card X", "versions": "torch 2", "code": "c"}
    cases = {}
    for name, speedup in speedups.items():
        times = {"Edgewise": [1], "slower peer": [99], "faster peer": [speedup]}
        cases[name] = {"calls": times, "on_device": times, "bytes": 1, "notes": {}}
        cases[name] |= {"graph": "small", "unfused": ""}
    return {"setting": setting, "planned": [*speedups, *unrun], "cases": cases}


def test_each_target_stands_beside_its_figure_and_the_cards_name(tmp_path):
    layers = {"GCN, small, repeated": 3, "GCNConv, cora, new": 0.5, "GCNConv, small, new": 8}
    kernels = {"sorted sum, 1": 1, "sorted sum, 32": 4, "sorted sum, 64": 0.1, "sorted max, 1": 1.7}
    saved = {"layers": saved_step(layers, ["GAT, small, repeated"]), "kernels": saved_step(kernels)}
    (tmp_path / "results.json").write_text(json.dumps(saved))
    (tmp_path / "results.json").chmod(0o444)
    results = tmp_path / "later"
    assert command_line("publish", results, "--earlier", tmp_path).returncode == 0
    assert (results / "results.json").stat().st_mode & stat.S_IWUSR
    text = (results / "tables.md").read_text()
    assert text.startswith("## Targets, on Card X")
    assert [line.split(" | ")[1:5] for line in text.splitlines()[4:9]] == [
        ["none under 1×", "not measured", "", ""],
        ["none under 1×", "missed", "2 of 2", "2.00×"],
        ["none under 2×", "incomplete", "1 of 2", "3.00×"],
        ["1.8×", "met", "2 of 2", "2.00×"],
        ["1.8×", "missed", "1 of 1", "1.70×"],
    ]
    assert "0.50× (GCNConv, cora, new)" in text
    assert "1 of its 4 cases have not run" in text


def test_a_rehearsal_or_an_empty_run_is_not_published(tmp_path):
    assert "holds no figures" in command_line("publish", tmp_path).stderr
    saved = {"kernels": saved_step({"sorted sum, 1": 2}, is_rehearsal=True)}
    (tmp_path / "results.json").write_text(json.dumps(saved))
    done = command_line("publish", tmp_path)
    assert (done.returncode, "holds a rehearsal" in done.stderr) == (1, True)
    assert not (tmp_path / "tables.md").exists()


def test_no_step_may_take_over_eight_minutes(tmp_path):
    assert "at most 8" in command_line("kernels", tmp_path, "--minutes", 9).stderr


@pytest.mark.parametrize(
    ("is_rehearsal", "unrun", "is_adopted"),
    [(False, [], True), (True, [], False), (False, ["softmax"], False)],
)
def test_only_a_whole_and_real_fit_reaches_the_checkout(
    steps, tmp_path, monkeypatch, is_rehearsal, unrun, is_adopted
):
    fitting, in_checkout = import_module("cuda_fitting"), tmp_path / "scratch" / "tuning.json"
    step = saved_step({"one": 1}, unrun)
    monkeypatch.setattr(steps.benchmarking, "_run_script", lambda run: step)
    monkeypatch.setattr(fitting, "fitted_files", lambda step: {in_checkout: "fitted"})
    with steps.run("tuner", rehearse=is_rehearsal) as run:
        steps.benchmarking.tune(run)
    assert (tmp_path / "tuning.json").read_text() == "fitted"
    assert in_checkout.exists() == is_adopted
