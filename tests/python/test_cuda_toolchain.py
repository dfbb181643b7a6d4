"""The build leaves the CUDA kernels out, or says why it cannot, where nvcc will not do."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

TOOLCHAIN = Path(__file__).parents[2] / "cmake" / "cuda_toolchain.cmake"
PROJECT = f"""
cmake_minimum_required(VERSION 3.21)
project(example LANGUAGES NONE)
include("{TOOLCHAIN}")
message(STATUS "enabled: [${{CMAKE_CUDA_COMPILER_LOADED}}] for [${{CMAKE_CUDA_ARCHITECTURES}}]")
"""
REFUSES_HOST = "host_config.h:143:2: error: #error -- unsupported GNU version! gcc 14; see"
REFUSES_CARD = "nvcc fatal   : Unsupported gpu architecture compute_90"

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="cmake was not found")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc was not found")


def configure(folder, mode, **variables):
    """The exit status, and all that CMake said, on one line."""
    (folder / "CMakeLists.txt").write_text(PROJECT)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    done = subprocess.run(
        ["cmake", "-S", folder, "-B", folder / "build", f"-DEDGEWISE_CUDA={mode}"],
        env=inherited | variables,
        capture_output=True,
        text=True,
    )
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def fake_nvcc(folder, release, complaint):
    file = folder / "tool kit" / "bin" / "nvcc"
    for part in ("bin", "nvvm/libdevice"):  # CMake knows a toolkit by these.
        (folder / "tool kit" / part).mkdir(parents=True)
    file.write_text(
        "#!/bin/sh\n"
        'case "$*" in *--version*)\n'
        "  echo 'nvcc: NVIDIA (R) Cuda compiler driver'\n"
        f"  echo 'Cuda compilation tools, release {release}, V{release}.1'; exit;;\n"
        "esac\n"
        f"echo '{complaint}' >&2; exit 1\n"
    )
    file.chmod(0o755)
    return file


@pytest.mark.parametrize("mode", ["AUTO", "ON"])
@pytest.mark.parametrize(
    ("release", "complaint", "architectures", "reason"),
    [
        ("11.5", REFUSES_CARD, "", "is of CUDA 11.5, and C++20 needs CUDA 12"),
        ("12.0", REFUSES_HOST, "", "unsupported GNU version"),
        ("12.0", REFUSES_CARD, "", "for 75-real, 80-real, 90 (nvcc fatal : Unsupported gpu"),
        ("12.0", REFUSES_CARD, "86 120-virtual", "for 86, 120-virtual"),
        ("12.0", REFUSES_CARD, "52-real;61", "need sm_70 or later, and not 52-real, 61"),
    ],
    ids=["old", "host", "card", "asked", "asked too little"],
)
def test_an_unfit_nvcc_fails_only_a_build_that_insists(
    tmp_path, mode, release, complaint, architectures, reason
):
    nvcc = fake_nvcc(tmp_path, release, complaint)
    path = os.pathsep.join([str(nvcc.parent), os.environ["PATH"]])
    found_by = {"PATH": path} if mode == "AUTO" else {"CUDACXX": str(nvcc)}
    status, said = configure(tmp_path, mode, CUDAARCHS=architectures, **found_by)
    assert reason in said
    if mode == "AUTO":
        assert status == 0
        assert "The CUDA kernels are left out" in said
        assert "enabled: []" in said
    else:
        assert status != 0
        assert "EDGEWISE_CUDA is ON, but" in said


@needs_nvcc
@pytest.mark.lengthy
def test_a_fit_nvcc_builds_for_what_is_asked_and_can_work(tmp_path):
    for _ in range(2):  # The second time, CMake has the variable in its cache, as it was given.
        status, said = configure(tmp_path, "AUTO", CUDAARCHS="61-real 80;86")
        assert status == 0
        assert "skipping 61-real." in said
        assert "enabled: [1] for [80;86]" in said
