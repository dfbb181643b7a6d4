"""Fake GPU builds of the real packages, whose libraries define operators as they are loaded."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from versions import needs_restricted_device

from edgewise.standins.gpu import trial
from edgewise.standins.gpu.libraries import NAMESPACES, gpu_libraries
from edgewise.standins.gpu.verdicts import _tried

HERE = Path(__file__).parent
LIBRARY = """
int PyGILState_Ensure(void), PyRun_SimpleString(const char*);
void PyGILState_Release(int), abort(void), missing(void);
const char* runtime = "libc10_cuda.so";
__attribute__((constructor)) static void define(void) {
  int state = PyGILState_Ensure();
  if (PyRun_SimpleString("import fake_kernels; fake_kernels.define('%s')")) abort();
  PyGILState_Release(state);
  %s
}
"""
SEARCH = """
import edgewise; edgewise.install()
import torch, torch_cluster
from fake_kernels import CALLS
from simulated_gpu import DEVICE

x = torch.rand(200, 3)
expected = torch_cluster.knn_graph(x, 3)
assert not torch.ops.loaded_libraries
assert torch_cluster.knn_graph(x.to(DEVICE), 3).cpu().equal(expected)
torch_cluster.fps(x.to(DEVICE))
assert torch.ops.torch_cluster.knn(x, x, None, None, 150, False, 1).shape == (2, 30_000)
print(*sorted(CALLS))
"""

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


def in_a_child(test):
    return pytest.mark.lengthy(needs_compiler(needs_restricted_device(test)))


def install(folder, package, ending=""):
    (folder / package).mkdir()
    (folder / package / "__init__.py").touch()
    library = folder / package / ("libpyg.so" if package == "pyg_lib" else "_all_cuda.so")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=LIBRARY % (NAMESPACES[package], ending), text=True, check=True)
    return library


def python(folder, *arguments, **variables):
    path = os.pathsep.join([str(folder), str(HERE), *sys.path])
    variables |= {"PYTHONPATH": path, "XDG_CACHE_HOME": str(folder / "cache"), "PYTEST_ADDOPTS": ""}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def verdicts(folder):
    return list(folder.glob("cache/edgewise/*"))


@in_a_child
def test_the_stand_ins_keep_their_promises(tmp_path):
    for package in NAMESPACES:
        install(tmp_path, package)
    (tmp_path / "switched_on.py").write_text("import edgewise; edgewise.install()")
    done = python(tmp_path, "-m", "pytest", "-q", "-p", "switched_on", HERE / "with_packages.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout


@in_a_child
def test_a_package_is_tried_once_at_its_first_use_on_the_device(tmp_path):
    install(tmp_path, "torch_cluster")
    done = python(tmp_path, "-c", SEARCH)
    assert done.stdout == "fps knn\n", done.stderr
    assert "on a GPU, the kernels of torch_cluster are used where they work" in done.stderr
    assert "Warning" not in done.stderr

    (file,) = verdicts(tmp_path)
    file.write_text(json.dumps({"faults": {"knn": "", "fps": "as it was found before"}}))
    done = python(tmp_path, "-c", SEARCH)
    assert done.stdout == "knn\n", done.stderr
    assert "fps: as it was found before" in done.stderr


@in_a_child
@pytest.mark.parametrize(
    ("ending", "fault", "borrowed", "complaint"),
    [
        ("missing();", "", "", "undefined symbol: missing"),
        ("", "crash", "", "its trial ended with status -6"),
        ("", "wrong", "fps", "knn: ValueError: its result is wrong"),
    ],
)
def test_a_broken_package_costs_one_warning(tmp_path, ending, fault, borrowed, complaint):
    install(tmp_path, "torch_cluster", ending)
    done = python(tmp_path, "-c", SEARCH, FAKE_FAULT=fault)
    assert done.stdout == f"{borrowed}\n", done.stderr
    assert done.stderr.count(complaint) == 1
    assert len(verdicts(tmp_path)) == 1


@in_a_child
def test_names_that_are_taken_keep_the_library_from_loading(tmp_path):
    install(tmp_path, "torch_cluster")
    taking = "torch.library.define('torch_cluster::graclus', '() -> ()')\nx = torch"
    done = python(tmp_path, "-c", SEARCH.replace("x = torch", taking))
    assert done.stdout == "\n", done.stderr
    assert "names are taken" in done.stderr


@pytest.mark.lengthy
@needs_compiler
def test_a_program_on_the_cpu_loads_and_tries_nothing(tmp_path):
    for package in NAMESPACES:
        install(tmp_path, package, "abort();")
    program = """
        import edgewise; edgewise.install()
        import torch
        from torch_geometric import nn

        def search(x):
            return torch.ops.pyg.knn(x, x, None, None, 2, False, 1)

        x = torch.rand(9, 2)
        assert nn.knn(x, x, 2).equal(search(x))
        summed = lambda x: torch.ops.torch_scatter.scatter_sum(x, torch.zeros(9).long(), 0, None, 1)
        assert torch.compile(summed, fullgraph=True, backend="aot_eager")(x).equal(summed(x))
        if hasattr(torch.jit, "script"):
            assert torch.jit.script(search)(x).equal(search(x))
        print(torch.ops.loaded_libraries, torch.cuda.is_initialized())
    """
    (tmp_path / "program.py").write_text(dedent(program))
    done = python(tmp_path, tmp_path / "program.py")
    assert done.stdout == "set() False\n", done.stderr
    assert not verdicts(tmp_path)


@pytest.mark.lengthy
@needs_compiler
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch cannot script")
def test_a_saved_module_finds_the_real_names(tmp_path):
    install(tmp_path, "torch_cluster")
    program = """
        import sys, edgewise; edgewise.install()
        import torch, torch_cluster

        def search(x):
            return torch.ops.torch_cluster.knn(x, x, None, None, 2, False, 1)

        if sys.argv[2] == "save":
            torch.jit.script(search).save(sys.argv[1])
        x = torch.rand(9, 2)
        print(torch.jit.load(open(sys.argv[1], "rb"))(x).equal(search(x)))
    """
    (tmp_path / "program.py").write_text(dedent(program))
    for step, borrows in ("save", "0"), ("load", "1"):
        arguments = tmp_path / "program.py", tmp_path / "search.pt", step
        done = python(tmp_path, *arguments, EDGEWISE_BORROW=borrows)
        assert done.stdout == "True\n", done.stderr


@pytest.mark.lengthy
@needs_compiler
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch cannot script")
def test_a_module_is_loaded_whatever_was_imported_since_the_last(tmp_path):
    install(tmp_path, "pyg_lib")
    program = """
        import sys, edgewise; edgewise.install()
        import torch, torch_cluster

        def search(x):
            return torch.ops.pyg.knn(x, x, None, None, 2, False, 1)

        def thin(x):
            return torch.ops.pyg.fps(x, torch.tensor([0, 9]), 0.5, False)

        x = torch.rand(9, 2)
        for function in search, thin:
            file = f"{sys.argv[1]}/{function.__name__}.pt"
            if sys.argv[2] == "save":
                torch.jit.script(function).save(file)
            print(torch.jit.load(file)(x).equal(function(x)))
            import pyg_lib
    """
    (tmp_path / "program.py").write_text(dedent(program))
    for step, borrows in ("save", "0"), ("load", "1"):
        done = python(tmp_path, tmp_path / "program.py", tmp_path, step, EDGEWISE_BORROW=borrows)
        assert done.stdout == "True\nTrue\n", done.stderr


@pytest.mark.parametrize(
    ("ending", "lasts"),
    [("exit 1", False), ("exit 0", False), ("kill -HUP $$", False), ("kill -ABRT $$", True)],
)
def test_of_unfinished_trials_only_a_crash_is_remembered(tmp_path, monkeypatch, ending, lasts):
    program = tmp_path / "python"
    program.write_text(f"#!/bin/sh\nulimit -c 0; {ending}")
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    verdict = _tried("torch_cluster", "cpu")
    assert (verdict.working, verdict.lasts) == ([], lasts)


def test_a_trial_that_finds_the_card_full_is_not_remembered(monkeypatch):
    fault = "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"
    monkeypatch.setattr(trial, "faults_of", lambda *_: {"segment_matmul": fault})
    assert not trial._verdict("pyg_lib", "cpu", ())["lasts"]


@pytest.mark.parametrize(
    "changes", [{"frozen": True}, {"executable": None}, {"executable": "/opt/server"}]
)
def test_a_program_that_embeds_python_is_not_started_again(monkeypatch, changes):
    for name, value in changes.items():
        monkeypatch.setattr(sys, name, value, raising=False)
    monkeypatch.delattr(subprocess, "run")
    verdict = _tried("torch_cluster", "cpu")
    assert (verdict.working, verdict.lasts) == ([], False)


@pytest.mark.lengthy
def test_the_trial_imports_nothing_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(3)")
    monkeypatch.setattr(sys, "path", list(map(os.path.abspath, sys.path)))
    monkeypatch.chdir(tmp_path)
    assert not _tried("torch_cluster", "cpu").problem


@in_a_child
def test_doctor_names_what_is_borrowed(tmp_path):
    install(tmp_path, "torch_cluster")
    program = """
        import simulated_gpu
        from edgewise.cli.doctor import _state_of
        for device in "cpu", "restricted":
            print(_state_of("torch_cluster", device))
    """
    done = python(tmp_path, "-c", dedent(program), FAKE_FAULT="wrong")
    on_cpu, on_device = done.stdout.splitlines()
    assert on_cpu.endswith("`--device cuda` tells which of its GPU kernels are borrowed")
    assert on_device.endswith(
        "on restricted it borrows radius, fps, graclus, random_walk, walk_with_edges "
        "(knn: ValueError: its result is wrong)"
    )


@pytest.mark.parametrize(
    ("file", "contents", "variables", "is_found"),
    [
        ("torch_cluster/_knn_cuda.so", b"", {}, True),
        ("torch_cluster/_knn_cuda.so", b"", {"EDGEWISE_BORROW": "0"}, False),
        ("torch_cluster/_knn_cpu.so", b"", {}, False),
        ("pyg_lib/libpyg.so", b"\0libc10_cuda.so\0", {}, True),
        ("libpyg.so", b"\0libc10_hip.so\0", {}, True),
        ("pyg_lib/libpyg.so", b"\0libc10.so\0", {}, False),
        ("pyg_lib/libpyg.so", b"", {}, False),
    ],
)
def test_only_a_gpu_build_is_found(tmp_path, monkeypatch, file, contents, variables, is_found):
    package = "pyg_lib" if "pyg" in file else "torch_cluster"
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").touch()
    (tmp_path / file).write_bytes(contents)
    monkeypatch.syspath_prepend(tmp_path)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert gpu_libraries.__wrapped__(package) == (tmp_path / file,) * is_found
