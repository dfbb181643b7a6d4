"""`edgewise doctor`"""

import argparse
import json
import platform
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from typing import TypedDict

import torch

from edgewise import __version__, standins
from edgewise.dispatch.devices import DeviceError
from edgewise.dispatch.runtime import instruction_set
from edgewise.doctor.examination import CHECKS, TRAININGS, Answer
from edgewise.standins.gpu.libraries import gpu_libraries
from edgewise.standins.gpu.serving import GPU_KINDS
from edgewise.standins.gpu.verdicts import new_verdict

_SECONDS_FOR_A_CHECK = 600
_PACKAGES = ("torch_geometric", "pymetis", "torch_xla", "habana_torch_plugin")


class _Row(TypedDict):
    check: str
    mode: str
    route: str
    error: float | None
    verdict: str
    detail: str
    remedy: str


class _Report(TypedDict, total=False):
    versions: dict[str, str]
    instruction_set: str
    threads: int
    packages: dict[str, str]
    device: str
    problem: str | None
    checks: list[_Row]
    compile_backend: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="cpu", help="such as cuda, xla, hpu, mps or xpu (default: cpu)")
    add("--json", action="store_true", help="print the report as JSON")
    add("--eager-only", action="store_true", help="leave out the compiled checks, which are slow")
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module that registers the device",
    )
    parser.set_defaults(run=run)


def _versions() -> dict[str, str]:
    versions = {
        "edgewise": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
    }
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _kernels_of(package: str, name: str) -> str:
    """What the stand-in borrows from it on this device, after a new trial."""
    if not gpu_libraries(package):
        return "it borrows no GPU kernel"
    if name.partition(":")[0] not in GPU_KINDS:
        return "`--device cuda` tells which of its GPU kernels are borrowed"
    try:
        verdict = new_verdict(package, torch.device(name))
    except RuntimeError:
        return "its GPU kernels could not be tried"
    borrowed = f"on {name} it borrows {', '.join(verdict.working) or 'no kernel'}"
    return f"{borrowed} ({verdict.complaint})" if verdict.complaint else borrowed


def _state_of(package: str, device: str) -> str:
    """Imported in a child without the `link` hook, since a broken one may crash."""
    unlink = "sys.meta_path[:] = [f for f in sys.meta_path if f.__module__ != '_edgewise_link']"
    command = [sys.executable, "-c", f"import sys; {unlink}; import {package}"]
    done = subprocess.run(command, capture_output=True, text=True)
    reason = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    state = "works" if done.returncode == 0 else f"broken ({reason})"
    shadowing = "`edgewise run` and `edgewise link` shadow it with the stand-in"
    return f"{state}; {shadowing}; {_kernels_of(package, device)}"


def _answers(arguments: argparse.Namespace, first: int, last: int) -> Iterator[Answer]:
    """The child's answers, and then how it ended."""
    command = [
        sys.executable,
        "-m",
        "edgewise.doctor.examination",
        arguments.device,
        str(first),
        str(last),
    ]
    with subprocess.Popen(
        [*command, *arguments.imports], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        assert child.stdout is not None
        try:
            while True:
                timer = threading.Timer(_SECONDS_FOR_A_CHECK, child.kill)
                timer.daemon = True
                timer.start()
                line = child.stdout.readline()
                timer.cancel()
                if not line:
                    break
                yield json.loads(line)
            yield {"verdict": "crashed", "detail": f"it ended with status {child.wait()}"}
        finally:
            child.kill()


def _remedy(check: str, mode: str, answer: Answer) -> str:
    if answer["verdict"] == "ok":
        return ""
    if answer["verdict"] == "rerouted":
        return f"Results are right on the {answer['route']} route. Report the fault to the vendor."
    if mode == "compiled":
        return "Do not compile this on the device; if its eager check passed, use that."
    if check == "Node2Vec":
        return "Keep embedding tables on the CPU, and move only the rows that they give."
    if check in TRAININGS:
        return "Find the layer with edgewise.compare, and run it on the CPU."
    return "Set EDGEWISE_ROUTE=host. If that fails too, copies to the device are at fault."


def _row(check: str, mode: str, answer: Answer) -> _Row:
    return _Row(
        check=check,
        mode=mode,
        route=answer.get("route", ""),
        error=answer.get("error"),
        verdict=answer["verdict"],
        detail=answer["detail"],
        remedy=_remedy(check, mode, answer),
    )


def _examine(arguments: argparse.Namespace, report: _Report) -> None:
    rows = report["checks"]
    count = sum(mode == "eager" for _, mode in CHECKS) if arguments.eager_only else len(CHECKS)
    while len(rows) < count:
        answers = _answers(arguments, len(rows), count)
        greeting = next(answers)
        if "backend" not in greeting:
            raise DeviceError(
                greeting.get("unavailable") or f"the device did not start: {greeting['detail']}"
            )
        report["compile_backend"] = greeting["backend"]
        for (name, mode), answer in zip(CHECKS[len(rows) : count], answers, strict=False):
            rows.append(_row(name, mode, answer))


def _print(report: _Report) -> None:
    print(", ".join(f"{name} {version}" for name, version in report["versions"].items()))
    print(f"CPU kernels: {report['instruction_set']}, threads: {report['threads']}")
    for name, state in report["packages"].items():
        print(f"{name}: {state}")
    if report["problem"]:
        print(report["problem"])
    if not report["checks"]:
        return
    print(f"\nOn {report['device']}, compiling with {report['compile_backend']}:")
    print(f"{'check':18}{'mode':10}{'route':10}{'error':10}verdict")
    for row in report["checks"]:
        error = "" if row["error"] is None else f"{row['error']:.1e}"
        print(f"{row['check']:18}{row['mode']:10}{row['route']:10}{error:10}{row['verdict']}")
        for line in filter(None, (row["detail"], row["remedy"])):
            print(f"    {line}")


def run(arguments: argparse.Namespace) -> int:
    report: _Report = {
        "versions": _versions(),
        "instruction_set": instruction_set(),
        "threads": torch.get_num_threads(),
        "packages": {name: _state_of(name, arguments.device) for name in standins.installed()},
        "device": arguments.device,
        "problem": None,
        "checks": [],
    }
    try:
        _examine(arguments, report)
    except DeviceError as error:
        report["problem"] = str(error)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)
    return int(bool(report["problem"]) or any(row["verdict"] != "ok" for row in report["checks"]))
