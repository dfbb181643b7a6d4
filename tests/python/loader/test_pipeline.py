"""The loaders' threads and memory, and the ways a loop can end."""

import contextlib
import gc
import os
import subprocess
import sys
import textwrap
import time
from types import SimpleNamespace

import pytest
import torch
from graphs import at_least_one, check_batch, contents, epoch, one_type

import edgewise as ew
from edgewise.loader import feed, transfer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def new_loader(**options):
    return ew.NeighborLoader(one_type(), [3, 3], batch_size=4, shuffle=True, **options)


def test_the_seed_alone_decides_the_batches(monkeypatch):
    data, before = one_type(5000, 60_000), torch.get_num_threads()

    def batches(threads, cores, seed=0, **options):
        torch.set_num_threads(threads)
        monkeypatch.setattr(feed, "_own_cores", lambda: cores)
        return epoch(
            ew.NeighborLoader(data, [5, 5], batch_size=1000, shuffle=True, **options), seed
        )

    try:
        expected = batches(1, 1)
        assert batches(3, 1) == batches(1, 8, num_workers=4) == expected
        assert batches(1, 1, seed=1) != expected
        assert batches(1, 1, seed=5, generator=torch.Generator().manual_seed(1)) == batches(
            2, 2, seed=6, generator=torch.Generator().manual_seed(1)
        )
    finally:
        torch.set_num_threads(before)


def test_what_the_user_keeps_is_never_overwritten():
    loader = new_loader(num_workers=2)
    kept = [
        (batch.x[1:].numpy(), batch.x[1:].tolist(), batch if i % 2 else None)
        for i, batch in enumerate(loader)
    ]
    for _ in range(3):
        list(loader)
    data = loader.data
    del loader
    gc.collect()
    for rows, expected, batch in at_least_one(kept):
        assert rows.tolist() == expected
        if batch is not None:
            check_batch(batch, data)


def test_epochs_can_overlap():
    loader = new_loader()
    torch.manual_seed(0)
    first = iter(loader)
    pairs = [(contents(a), b) for a, b in zip(first, loader, strict=True)]
    assert [a for a, _ in pairs] == epoch(loader)


def test_an_error_surfaces_in_its_batchs_turn():
    batches = iter(ew.NeighborLoader(one_type(), [2], [0, 99, 2], num_workers=2))
    assert next(batches).n_id[0] == 0
    with pytest.raises(IndexError, match="99"):
        next(batches)
    assert next(batches).n_id[0] == 2

    batches = iter(ew.NeighborLoader(one_type(), [2], sampler=[0, 99, 2]))
    assert next(batches).n_id[0] == 0
    with pytest.raises(IndexError):
        next(batches)
    assert [batch.n_id[0] for batch in batches] == [2]


def test_stats():
    loader = new_loader()
    for _ in loader:
        time.sleep(0.002)
    stats = loader.stats()
    assert stats.batches == 15
    assert stats.transferring == 0 < min(stats.sampling, stats.slicing, stats.waiting)
    assert stats.elapsed >= stats.waiting + 15 * 0.002
    assert "15 batches" in repr(stats)
    next(iter(loader))
    assert loader.stats().batches == 1


@on_linux
def test_abandoned_loops_leave_no_thread():
    def threads():
        gc.collect()
        return set(os.listdir("/proc/self/task"))

    list(new_loader())
    before = threads()
    loader = new_loader(num_workers=2)
    for _ in range(20):
        for _ in loader:
            break
    assert 1 <= len(threads() - before) <= 2
    del loader
    deadline = time.monotonic() + 10  # A joined thread can stay listed for a moment.
    while threads() - before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not threads() - before


SCRIPT = """
import os, signal, threading, time, torch, edgewise as ew
Loader = ew.NeighborLoader
from torch_geometric.data import Data
data = Data(x=torch.rand(20_000, 32), edge_index=torch.randint(20_000, (2, 400_000)))
loader = Loader(data, [10, 10], batch_size=500, num_workers=2)
"""


def output_of(steps):
    command = [sys.executable, "-c", SCRIPT + textwrap.dedent(steps)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@on_linux
@pytest.mark.lengthy
def test_memory_is_flat_over_ten_thousand_batches():
    # In a new process, since a used heap can absorb a leak, or grow by a huge page without one.
    steps = """
        import ctypes
        PR_SET_THP_DISABLE = 41
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))

        seeds = torch.arange(8000)
        loader = Loader(data, [20, 15], input_nodes=seeds, batch_size=16, shuffle=True)
        for _ in range(22):
            assert sum(batch.num_edges for batch in loader) > 500 * 4096  # enough to be planned
            # Without the pages of libraries, which the system drops and reads back as it likes.
            _, pages, of_files, *_ = map(int, open("/proc/self/statm").read().split())
            print((pages - of_files) * os.sysconf("SC_PAGESIZE"))
    """
    sizes = [int(line) for line in output_of(steps).split()]
    assert sizes[-1] - sizes[1] < 2 << 20  # One batch is over 0.5 MB.


@pytest.mark.lengthy
def test_forks_interrupts_and_exit():
    steps = """
        torch.manual_seed(0)
        expected = [batch.e_id.sum() for batch in loader]

        torch.manual_seed(0)
        batches = iter(loader)
        for step in range(8):
            assert next(batches).e_id.sum() == expected[step]
            if (child := os.fork()) == 0:
                torch.set_num_threads(1)
                is_right = [batch.e_id.sum() for batch in batches] == expected[step + 1 :]
                del batches, loader
                __import__("gc").collect()
                os._exit(0 if is_right else 1)
            assert os.waitpid(child, 0)[1] == 0

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            while True:
                for batch in loader:
                    pass
        except KeyboardInterrupt:
            assert len(list(loader)) == 40

        def forever(edge_index=data.edge_index):  # No torch op, since those abort in such a thread.
            while True:
                ew._native.index_range(edge_index)

        threading.Thread(target=forever, daemon=True).start()
        unfinished = iter(loader)
        print("done")
    """
    assert output_of(steps) == "done\n"


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_batches_arrive_on_the_device_and_stay_narrow(device):
    loader = new_loader(device=device, pin_memory=True)
    loader.data.x = loader.data.x.half()
    for batch in loader:
        assert {
            value.device.type for value in batch.to_dict().values() if torch.is_tensor(value)
        } == {device}
        assert batch.x.dtype == torch.float16
    assert loader.data.x.is_cpu
    assert loader.stats().transferring > 0


@pytest.fixture
def accelerator(monkeypatch):
    """Stands in for a device with streams, and logs what is asked of it."""
    log, rooms, stream = [], [], ["main"]

    @contextlib.contextmanager
    def using(side):
        stream.append(side)
        yield
        stream.pop()

    def new_pinned(size):
        rooms.append(torch.empty(size, dtype=torch.uint8))
        return rooms[-1]

    def pinned(tensor):
        if not any(tensor.data_ptr() == room.data_ptr() for room in rooms) and tensor.ndim == 2:
            log.append("pinned by a copy")
        return tensor

    def to(tensor, device, *args, non_blocking=False):
        if tensor.shape[1:] == (5,):
            log.append(("copy", stream[-1], non_blocking))
        return tensor

    current = SimpleNamespace(wait_stream=lambda side: log.append(("wait", side)))
    module = SimpleNamespace(
        Stream=lambda device: "side", stream=using, current_stream=lambda device: current
    )
    monkeypatch.setattr(torch, "get_device_module", lambda device: module)
    monkeypatch.setattr(transfer, "new_pinned", new_pinned)
    return SimpleNamespace(log=log, rooms=rooms, pinned=pinned, to=to)


def test_the_next_copy_starts_before_a_batch_is_used(accelerator, monkeypatch):
    loader, log = new_loader(device="meta"), accelerator.log
    monkeypatch.setattr(torch.Tensor, "pin_memory", accelerator.pinned)
    monkeypatch.setattr(torch.Tensor, "to", accelerator.to)
    for batch in loader:
        check_batch(batch, loader.data)
        log.append("used")
    copy, wait = ("copy", "side", True), ("wait", "side")
    steps = [entry for entry in log if entry in (copy, wait, "used")]
    assert steps == [copy, *[wait, copy, "used"] * 14, wait, "used"]

    # Once the sizes are known, the threads write straight into pinned memory.
    list(loader)
    log.clear()
    list(loader)
    assert log.count("pinned by a copy") <= 3
