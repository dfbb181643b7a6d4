"""A thread that looks at the program's stack at random moments."""

import _thread
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Mapping
from random import Random
from time import perf_counter

from edgewise import _native
from edgewise.pyg.profile.costs import Category, Cost, add, cost_of_sample
from edgewise.pyg.profile.stacks import LAYER_CALL, RawFrame, stack_of

# Seconds. A short program needs frequent samples, and a long one cheap ones.
_FIRST_PERIOD, _GROWTH, _LAST_PERIOD = 0.005, 0.000025, 0.025
# A sample waits this long at most for the GIL. With Python's 5 ms, it would see some later op.
_SWITCH_INTERVAL = 0.0002
_WAITING = ("threading", "selectors", "concurrent.futures.thread")


def _is_waiting(frames: list[RawFrame]) -> bool:
    return not frames or frames[0][1].get("__name__") in _WAITING


def cost_of_threads(stacks: Mapping[int, list[RawFrame]], held_gil: bool) -> Cost:
    """That of the main thread, unless it only waits for another, and not for a loader."""
    main = stacks.get(threading.main_thread().ident or 0, [])
    cost = cost_of_sample(stack_of(main), held_gil)
    if _is_waiting(main) and cost.category is not Category.LOADING:
        for thread, frames in stacks.items():
            if thread != _thread.get_ident() and not _is_waiting(frames):
                return cost_of_sample(stack_of(frames), held_gil)
    return cost


class Sampler:
    def __init__(self) -> None:
        self.costs: Counter[Cost] = Counter()  # seconds, which add up to all that has passed
        self.samples = 0
        self._is_stopped = False
        self._running = _thread.allocate_lock()
        self._process, self._switch_interval = os.getpid(), sys.getswitchinterval()

    def start(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._short_interval = sys.getswitchinterval()
        self._running.acquire()
        # The thread inherits the mask, so every signal still goes to the program's own.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(self._run, (perf_counter(),))  # `threading` would list it.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        self._is_stopped = True
        if sys.getswitchinterval() == self._short_interval:
            sys.setswitchinterval(self._switch_interval)
        if os.getpid() == self._process:  # A forked child has no such thread.
            with self._running:
                pass

    def _run(self, last: float) -> None:
        jitter = Random(0)  # A fixed period could keep step with the program's loop.
        try:
            while not self._is_stopped:
                period = min(_FIRST_PERIOD + _GROWTH * self.samples, _LAST_PERIOD)
                last = self._sample(period * jitter.uniform(0.5, 1.5), last)
        finally:
            self._running.release()

    def _sample(self, pause: float, last: float) -> float:
        held_gil, stacks = _native.stacks_after(pause, LAYER_CALL)
        now = perf_counter()
        add(self.costs, cost_of_threads(stacks, held_gil), now - last)
        self.samples += 1
        return now
