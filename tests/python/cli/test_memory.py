"""The pool that holds large tensors under the commands."""

import json
import platform
import subprocess
import sys

import pytest
from reference import run_python

from edgewise.cli.memory import pool_library

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the pool needs glibc")

# Each case runs in a fork, so that it has a peak of its own.
CASES = """
import ctypes, json, os, random, resource, threading
import numpy, torch
torch.set_num_threads(1)
MB = 1 << 20

def status(name):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if name in line)

def block(size, value=1):
    return torch.full((size,), value, dtype=torch.uint8)

def growth_when_a_little_of_each_batch_is_kept():
    before, kept = status("VmRSS"), []
    for size in (MB // 4, 3 * MB, 39 * MB):
        for step in range(30):
            batch = block(size)
            kept.append(batch[:4096].clone())
    return status("VmHWM") - before

def faults_of_a_warm_loop_without_huge_pages():
    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE
    held = block(200 * MB)
    for step in range(8):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        block(36 * MB - step * 100_000), block(MB)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def peak_when_numpy_follows_torch():
    blocks = [block(10 * MB) for _ in range(30)]
    needed = status("VmRSS")
    del blocks
    numpy.ones(300 * MB, numpy.uint8)
    return status("VmHWM") / needed

def blocks_overwritten():
    wrong = []
    def churn(seed):
        draw, live = random.Random(seed), {}
        for step in range(1000):
            slot = draw.randrange(100)
            if slot in live:
                old, value = live.pop(slot)
                wrong.append(bool(old.data_ptr() % 64 or (old.numpy() != value).any()))
            live[slot] = block(int(2 ** draw.uniform(15, 21)), step % 251), step % 251
    threads = [threading.Thread(target=churn, args=[seed]) for seed in range(3)]
    for thread in threads:
        thread.start()
    if os.fork() == 0:
        os._exit(int(block(MB, 7)[-1]))
    status = os.waitstatus_to_exitcode(os.wait()[1])
    for thread in threads:
        thread.join()
    return sum(wrong), len(wrong), status

def mappings_when_every_other_tensor_is_freed():
    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)
    tensors = [torch.empty(MB // 8, dtype=torch.uint8) for _ in range(50_000)]
    del tensors[::2]
    return len(open("/proc/self/maps").readlines())

def refusal():
    try:
        torch.empty(1 << 60, dtype=torch.uint8)
    except RuntimeError as error:
        return str(error)

for case in list(globals().values()):
    if getattr(case, "__module__", "") == "__main__" and not case.__code__.co_argcount:
        if os.fork() == 0:
            print(json.dumps([case.__name__, case()]), flush=True)
            os._exit(0)
        os.wait()
"""


@pytest.fixture(scope="module")
def measured():
    command = [sys.executable, "-m", "edgewise", "run", "-c", CASES]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    return dict(map(json.loads, result.stdout.splitlines()))


@pytest.mark.lengthy
def test_memory_is_bounded(measured):
    assert measured["growth_when_a_little_of_each_batch_is_kept"] < 4 * 39 << 20
    assert measured["peak_when_numpy_follows_torch"] < 1.25
    assert measured["mappings_when_every_other_tensor_is_freed"] < 20_000


@pytest.mark.lengthy
def test_freed_tensors_are_reused(measured):
    assert measured["faults_of_a_warm_loop_without_huge_pages"] < 100  # malloc takes 9,000.


@pytest.mark.lengthy
def test_tensors_stay_apart_across_threads_and_a_fork(measured):
    overwritten, checked, from_child = measured["blocks_overwritten"]
    assert (overwritten, from_child) == (0, 7)
    assert checked > 2500


@pytest.mark.lengthy
def test_running_out_of_memory_is_torchs_error(measured):
    assert "can't allocate memory" in measured["refusal"]


@pytest.mark.parametrize("call", ["main.main(['train'])", "main.main(['predict'])", "import torch"])
def test_only_the_commands_load_the_pool_and_before_torch(call):
    result = run_python(f"""
        import os, sys
        from edgewise.cli import main
        def stop_at_torch(event, arguments):
            if event == "import" and arguments[0] == "torch":
                print("_tensor_pool" in open("/proc/self/maps").read(), flush=True)
                os._exit(0)
        sys.addaudithook(stop_at_torch)
        {call}
    """)
    assert result.stdout == f"{'main' in call}\n", result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MALLOC_MMAP_MAX_", "0"),
        ("GLIBC_TUNABLES", "glibc.malloc.trim_threshold=1"),
        ("LD_PRELOAD", "libjemalloc.so.2"),
    ],
)
def test_an_allocator_that_the_user_chose_is_respected(monkeypatch, name, value):
    assert pool_library() is not None
    monkeypatch.setenv(name, value)
    assert pool_library() is None
