"""`edgewise run --report`: where a program's time went, and what was not accelerated.

A thread samples the program's stack (`sampler`), and `costs` names what each sample shows. A
backward pass has no stack to show, so a few are timed node by node (`backward`).
"""

import atexit
import os
import sys
import time
from pathlib import Path

import torch

from edgewise.pyg import reports
from edgewise.pyg.profile.backward import BackwardTimer
from edgewise.pyg.profile.sampler import Sampler
from edgewise.pyg.profile.summary import summarize


def _age_of_process() -> float:
    if sys.platform != "linux":
        return time.process_time()  # Imports do little but compute.
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return time.process_time()
    born = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - born


def _has_used_device() -> bool:
    backends = ("cuda", "xpu", "mtia", torch._C._get_privateuse1_backend_name())
    return "torch_xla" in sys.modules or any(
        getattr(vars(torch).get(name), "_initialized", False) is True for name in backends
    )


def report_at_exit() -> None:
    process, start_up = os.getpid(), _age_of_process()
    sampler, timer = Sampler(), BackwardTimer()

    def stop() -> None:
        timer.stop()
        sampler.stop()

    def print_report() -> None:
        if os.getpid() == process:
            stop()
            costs = timer.shared_out(sampler.costs)
            times = summarize(costs, start_up, sampler.samples, _has_used_device())
            print(f"\n{reports.of_process()}\n\n{times}", file=sys.stderr)

    timer.start()
    sampler.start()
    os.register_at_fork(after_in_child=stop)
    atexit.register(print_report)
