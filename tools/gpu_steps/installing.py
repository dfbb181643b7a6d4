"""Puts wheels on the path of the processes to come. The interpreter may be read-only."""

import hashlib
import json
import os
import shutil
import sys

from cuda_fitting import TUNING
from saved import digest_of_install

from gpu_steps.folder import wheels_in
from gpu_steps.running import ROOT, put_on_python_path

_NATIVE_SOURCES = "CMakeLists.txt", "cmake/*", "include/**/*", "src/**/*", "bindings/**/*"
_DESCRIBE = """
import json, sys
from importlib.metadata import distributions
from importlib.util import find_spec
names = "torch torch_geometric torch_scatter torch_sparse torch_cluster pyg_lib pymetis".split()
versions = [f"{name} {found.version}" for name in names for found in distributions(name=name)]
card = "the emulator"
if sys.argv[1] == "real":
    import torch
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU. Without one, add --rehearse.")
    if not find_spec("edgewise._cuda"):
        sys.exit("This Edgewise was built without its CUDA kernels.")
    card = torch.cuda.get_device_name()
    versions.append(f"CUDA {torch.version.cuda}")
print(json.dumps({"card": card, "versions": ", ".join(versions)}))
"""


def _digest(files):
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def digest_of_native_sources():
    return _digest(f for each in _NATIVE_SOURCES for f in sorted(ROOT.glob(each)) if f.is_file())


def emulator_folder(run):
    return run.scratch / "emulator"


def _install(run, wheels, name):
    target, digest = run.scratch / name, _digest(wheels)
    stamp = target / "installed"
    if not (stamp.exists() and stamp.read_text() == digest):
        shutil.rmtree(target, ignore_errors=True)
        options = "--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir"
        command = sys.executable, "-m", "pip", "install", *options, "--target", target, *wheels
        run.output_of(command, f"install {', '.join(wheel.name for wheel in wheels)}")
        stamp.write_text(digest)
    put_on_python_path(target)
    return target


def install_brought_wheels(run):
    if run.options.wheels:
        wheels = set(run.options.wheels.glob("*.whl")) - set(wheels_in(run.options.wheels))
        if not wheels:
            sys.exit(f"{run.options.wheels} holds no wheel to install")
        _install(run, sorted(wheels), "brought")


def _install_edgewise(run):
    """The wheel's compiled modules under the checkout's Python, which so needs no new build."""
    wheels = [run.options.wheel] if run.options.wheel else wheels_in(run.results)
    if len(wheels) != 1:
        sys.exit(f"{run.results} must hold one wheel: run `build`, or give --wheel or --installed")
    package = _install(run, wheels, "site") / "edgewise"
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python/edgewise", package, ignore=ignored, dirs_exist_ok=True)
    built = run.record.steps.get("build", {}).get("setting", {}).get("sources")
    is_stale = not run.options.wheel and built not in (None, digest_of_native_sources())
    run.record.step["is_stale"] = is_stale
    if is_stale:
        run.remarks.append("The C++ or the tile table has changed since the wheel was built.")


def begin_with_edgewise(run):
    """A step's results hold for one card, and one state of the code."""
    install_brought_wheels(run)
    if not run.options.installed:
        _install_edgewise(run)
    if run.options.rehearse:
        os.environ.setdefault("EDGEWISE_EMULATOR", str(emulator_folder(run) / "tests/cuda"))
        if not os.path.isdir(os.environ["EDGEWISE_EMULATOR"]):
            sys.exit("There is no emulator: run `build` with --rehearse, or set EDGEWISE_EMULATOR")
    kind = "rehearsal" if run.options.rehearse else "real"
    printed = run.output_of([sys.executable, "-c", _DESCRIBE, kind], "start")
    setting = json.loads(printed.splitlines()[-1]) | {"code": digest_of_install(sys.executable)}
    if run.options.step != "tuner":  # That one writes it.
        setting["tuning.json"] = _digest([TUNING])
    run.begin(setting)
