"""`edgewise run --report` on a whole program, which does what could upset a profiler."""

import os
import re
import signal
import subprocess
import sys

import pytest

PROGRAM = """\
import cProfile, os, signal, sys, threading, time
import torch, torch_geometric
class Slow(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, i): return time.sleep(0.3) or i
def step():
    (weight @ weight).sum().backward()
def rest():
    time.sleep(0.5)
weight = torch.ones(2, 2, requires_grad=True)
step()
assert threading.active_count() == 1 and sys.gettrace() is sys.getprofile() is None
cProfile.Profile().runcall(step)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.kill(os.getpid(), signal.SIGUSR1)
signal.sigwait([signal.SIGUSR1])
if not os.fork():
    step()
    sys.exit(print(sys.getswitchinterval()))
os.wait()
list(torch.utils.data.DataLoader(Slow(), num_workers=1, multiprocessing_context="fork"))
thread = threading.Thread(target=rest)
thread.start(), thread.join()
print(weight.grad.sum().item())
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.raise_signal(signal.SIGINT)
"""


@pytest.mark.lengthy
def test_it_prints_once_after_an_interrupt_and_finds_the_waits():
    command = [sys.executable, "-m", "edgewise", "run", "--report", "-c", PROGRAM]
    # Or a thread of torch's or NumPy's own could take the signal that the program waits for.
    alone = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    ended = subprocess.run(
        command, env=os.environ | alone, capture_output=True, text=True, timeout=180
    )
    report = ended.stderr.partition("KeyboardInterrupt")[2]
    assert (ended.returncode, ended.stdout.split()) == (-signal.SIGINT, ["0.005", "32.0"])
    assert ended.stderr.count("s of imports and start-up") == 1
    assert sum(map(int, re.findall(r"(\d+)%  .* s$", report, re.MULTILINE))) == 100
    assert re.search(r"a loader's workers: .*\n +at -c:21", report)
    assert re.search(r"time.sleep: .*\n +at -c:9", report)
