"""What every step has: its clock, its log, its record, and the processes that it starts."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from cuda_record import FAILED, TO_RETRY, Record, failures, only_done

from gpu_steps import folder

ROOT = Path(__file__).resolve().parents[2]
HAS_FAILED, IS_UNFINISHED = 1, 3  # Exit statuses; argparse has the 2.
_SECONDS_TO_END = 10
_MOST_RESTARTS = 5
_MOST_FAILURES_SHOWN = 12


def _signal_group(process, number):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _end(process):
    """Ninja passes the first signal on to its compilers, which are in groups of their own."""
    _signal_group(process, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(1)
    _signal_group(process, signal.SIGKILL)


def _lacks_bytecode_for_good(package):
    spec = find_spec(package)
    return spec and not (
        os.path.exists(spec.cached) or os.access(Path(spec.origin).parent, os.W_OK)
    )


def _prepare_variables(scratch):
    """An environment need not be active, nor CUDA's toolkit on the path."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    folders = Path(sys.executable).parent, os.environ["PATH"], toolkit
    os.environ.update(PATH=os.pathsep.join(map(str, folders)), PYTHONUNBUFFERED="1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each process compiles Edgewise anew.
    if any(map(_lacks_bytecode_for_good, ("torch", "torch_geometric"))):
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))


def put_on_python_path(*folders):
    given = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, [*folders, *filter(None, [given])]))


class Run:
    def __init__(self, options, seconds):
        self.options, self.results, self.scratch = options, options.results, options.scratch
        self.started = time.monotonic()
        self.deadline = self.started + seconds - min(_SECONDS_TO_END, seconds / 10)
        self.processes, self.remarks = [], []
        if (not options.rehearse) in folder.is_rehearsed(self.results):
            sys.exit(f"A rehearsal and a real run cannot share {self.results}")
        self.record = Record(self.results, options.step)

    def __enter__(self):
        _prepare_variables(self.scratch)
        for each in self.results, self.scratch:
            each.mkdir(parents=True, exist_ok=True)
        self.log = (self.results / folder.LOG).open("a", buffering=1)
        print(f"\n==== {self.options.step}", file=self.log)
        print(f"{self.options.step}: the output goes to {self.log.name}", flush=True)
        return self

    def __exit__(self, *_):
        for process in self.processes:
            _end(process)
        self.log.close()
        folder.trim_log(self.results)

    def begin(self, setting):
        setting = {"is_rehearsal": self.options.rehearse, **setting}
        if changed := self.record.begin(setting, self.options.only, self.options.again):
            self.remarks.append(f"It started anew, as this has changed: {', '.join(changed)}.")

    def start(self, command, output=None, **variables):
        words = list(map(str, command))
        print(f"$ {shlex.join(words)}", file=self.log)
        process = subprocess.Popen(
            words,
            cwd=ROOT,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output or self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def wait_for(self, process):
        """Its exit status, or None if the time ran out. What it started ends with it."""
        try:
            return process.wait(max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            return None
        finally:
            _end(process)
            self.processes.remove(process)

    def execute(self, command, **variables):
        return self.wait_for(self.start(command, **variables))

    def output_of(self, command, purpose):
        """For what a step cannot go on without."""
        file = self.scratch / "output.txt"
        with file.open("w") as output:
            status = self.wait_for(self.start(command, output))
        printed = file.read_text(errors="replace").strip()
        if status != 0:
            reason = "the time ran out" if status is None else printed[-2000:]
            sys.exit(f"Could not {purpose}: {reason}")
        return printed

    def last_lines(self, count=25):
        return "\n".join(Path(self.log.name).read_text(errors="replace").splitlines()[-count:])

    def work_through(self, command, **variables):
        """Runs a program that fills the record, and again if a case has ended its process."""
        record = self.record
        for _ in range(1 + _MOST_RESTARTS):
            before = dict(record.cases)
            status = self.execute(command, **variables)
            record.reload()
            if status is None:
                record.settle_running({"problem": TO_RETRY})
                return
            record.settle_running({"problem": FAILED, "reason": f"its process ended with {status}"})
            tried = record.cases != before
            if status == 0 or (tried and not record.due()):
                return
            if not tried:
                sys.exit(f"{self.last_lines()}\n\nIt ended with status {status} before any case.")

    def conclude(self, table):
        """Prints the table, and returns the exit status."""
        record, seconds = self.record, time.monotonic() - self.started
        record.step["seconds"] = record.step.get("seconds", 0) + seconds
        record.save()
        failed, planned, due = failures(record.step), record.step["planned"], record.due()
        print(f"\n{table}")
        for name, case in list(failed.items())[:_MOST_FAILURES_SHOWN]:
            print(f"{case['problem']}: {name}: {case['reason'][:200]}")
        if self.options.rehearse:
            self.remarks.append("This was a rehearsal: its figures say nothing of a GPU.")
        if is_unfinished := bool(due or not planned):
            self.remarks.append("It was cut short. Repeat the command to go on.")
        counts = f"{len(only_done(record.step))} of {len(planned)} done, {len(failed)} failed"
        print(*self.remarks, f"{record.name}: {counts}, in {seconds:.0f} s", sep="\n")
        return HAS_FAILED if failed else IS_UNFINISHED if is_unfinished else 0
