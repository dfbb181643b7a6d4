"""Whether a real package's kernels work on a device. A trial takes seconds, so it is remembered."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

from edgewise.standins.gpu.libraries import gpu_libraries

_SECONDS = 180
# It imports nothing before it has our path: `-c` puts the working folder first.
_TRIAL = (
    "import sys; sys.path[:] = {path!a}; "
    "from edgewise.standins.gpu.trial import main; main(*sys.argv[1:])"
)
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)


class Verdict(NamedTuple):
    problem: str = ""  # of the whole package
    faults: Mapping[str, str] = {}  # by kernel; empty where it works
    lasts: bool = True  # It does not if the device was busy or full, or the trial was hindered.

    @property
    def working(self) -> list[str]:
        return [name for name, fault in self.faults.items() if not fault]

    @property
    def complaint(self) -> str:
        return self.problem or "; ".join(f"{k}: {why}" for k, why in self.faults.items() if why)


def _file_for(package: str, device: torch.device) -> Path:
    """Its name changes with anything that the verdict may depend on."""
    files = *gpu_libraries(package), Path(torch.__file__), Path(__file__).with_name("trial.py")
    setting = (
        [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files],
        [os.environ.get(name) for name in ("LD_LIBRARY_PATH", "CUDA_FORCE_PTX_JIT")],
        torch.__version__,
        torch.get_device_module(device).get_device_name(device),
    )
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "edgewise"
    return folder / f"{package}-{hashlib.sha256(repr(setting).encode()).hexdigest()[:16]}.json"


def _tried(package: str, device: str) -> Verdict:
    # Otherwise the executable is the program itself, which would start a trial in its turn.
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        return Verdict("there is no Python to run its trial", lasts=False)
    program = _TRIAL.format(path=list(map(str, sys.path)))
    try:
        done = subprocess.run(
            [sys.executable, "-c", program, package, device, *map(str, gpu_libraries(package))],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Verdict(f"its trial did not finish: {type(error).__name__}", lasts=False)
    if done.returncode == 0:
        with suppress(ValueError):
            return Verdict(**json.loads(done.stdout.rpartition("\n")[2]))
    last_words = done.stderr.strip().rpartition("\n")[2][:200]
    problem = f"its trial ended with status {done.returncode} {last_words}".strip()
    return Verdict(problem, lasts=-done.returncode in _CRASHES)


def new_verdict(package: str, device: torch.device) -> Verdict:
    verdict = _tried(package, str(device))
    if verdict.lasts:
        with suppress(OSError, RuntimeError, AssertionError):  # There may be no such device.
            file = _file_for(package, device)
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(f".{os.getpid()}")  # Several ranks may write at once.
            draft.write_text(json.dumps(verdict._asdict()))
            draft.replace(file)
    return verdict


def verdict_on(package: str, device: torch.device) -> Verdict:
    with suppress(OSError, ValueError, TypeError):
        return Verdict(**json.loads(_file_for(package, device).read_text()))
    return new_verdict(package, device)
