"""The step `build`: a wheel among the results, and for a rehearsal the emulator."""

import os
import shutil
import subprocess
import sys
import sysconfig
from functools import partial

from cuda_record import FAILED, TO_RETRY
from formats import markdown_table, megabytes

from gpu_steps.folder import wheels_in
from gpu_steps.installing import digest_of_native_sources, emulator_folder, install_brought_wheels
from gpu_steps.running import ROOT

_FIND_NANOBIND = """
import sys, nanobind
if tuple(map(int, nanobind.__version__.split(".")[:2])) < (3, 1):
    sys.exit(f"this is {nanobind.__version__}. Give --wheels those of requirements-gpu.txt.")
print(nanobind.cmake_dir())
"""


def _architectures():
    """Only those of the cards at hand, since each takes minutes."""
    if os.environ.get("CUDAARCHS") or not shutil.which("nvidia-smi"):
        return os.environ.get("CUDAARCHS", "")
    query = "nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"
    listed = subprocess.run(query, capture_output=True, text=True, timeout=30)
    found = set() if listed.returncode else set(listed.stdout.replace(".", "").split())
    return ";".join(f"{each}-real" for each in sorted(found) if each.isdigit())


def _wheel(run, nanobind, architectures):
    made = run.scratch / "wheel"
    shutil.rmtree(made, ignore_errors=True)
    command = [sys.executable, "-m", "pip", "wheel", "--verbose", "--no-index", "--no-deps"]
    command += ["--no-build-isolation", "--no-cache-dir", "--wheel-dir", made, ROOT]
    settings = [f"build-dir={run.scratch / 'native'}", f"cmake.define.nanobind_DIR={nanobind}"]
    if architectures:
        settings.append(f"cmake.define.CMAKE_CUDA_ARCHITECTURES={architectures}")
    command += [f"--config-settings={each}" for each in settings]
    if (status := run.execute(command, EDGEWISE_CUDA="ON")) == 0:
        for older in wheels_in(run.results):
            older.unlink()
        shutil.copy(*wheels_in(made), run.results)
    return status


def _emulator(run, nanobind):
    folder = emulator_folder(run)
    defined = "EDGEWISE_PYTHON=ON", "EDGEWISE_TESTS=ON", "EDGEWISE_CUDA=OFF"
    defined += f"Python_EXECUTABLE={sys.executable}", f"nanobind_DIR={nanobind}"
    status = run.execute(["cmake", "-B", folder, "-G", "Ninja", *(f"-D{each}" for each in defined)])
    if status != 0:
        return status
    return run.execute(["cmake", "--build", folder, "--target", "emulated_extension"])


def build(run):
    install_brought_wheels(run)
    printed = run.output_of([sys.executable, "-c", _FIND_NANOBIND], "find nanobind 3.1 or later")
    nanobind, architectures, record = printed.splitlines()[-1], _architectures(), run.record
    python = sysconfig.get_config_var("SOABI")
    run.begin({"sources": digest_of_native_sources(), "python": python, "for": architectures})
    parts = {"wheel": partial(_wheel, run, nanobind, architectures)}
    if run.options.rehearse:
        parts["emulator"] = partial(_emulator, run, nanobind)
        record.cases.pop("emulator", None)  # It is not among the results, and may be gone.
    if not wheels_in(run.results):
        record.cases.pop("wheel", None)
    record.plan(parts)
    for name in record.due():
        if (status := parts[name]()) is None:
            record.put(name, {"problem": TO_RETRY})
            break
        if status:
            print(run.last_lines(60))
            record.put(name, {"problem": FAILED, "reason": f"status {status}"})
            break
        record.put(name, {})
    rows = [
        [wheel.name, architectures or "the default", megabytes(wheel.stat().st_size)]
        for wheel in wheels_in(run.results)
        if record.cases.get("wheel") == {}
    ]
    return markdown_table(["Wheel", "Architectures", "MB"], rows, texts=2)
