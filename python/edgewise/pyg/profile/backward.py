"""Sharing the time of backward passes among the forward ops that caused it.

Now and then, one step is followed. A trace notes where autograd's count of nodes moves, which
gives each node its line. The next backward pass is then timed by a hook before each node, and
stands for the passes since the last one.
"""

import sys
import threading
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from time import perf_counter
from traceback import walk_stack
from types import FrameType

import torch
from torch import Tensor
from torch.autograd import Variable
from torch.autograd.graph import GradientEdge, Node

from edgewise import _native
from edgewise.dispatch.modes import is_intercepted
from edgewise.pyg.profile.costs import TIMED_BACKWARD, Cost, add, cost_of_finishing, cost_of_node
from edgewise.pyg.profile.stacks import LAYER_CALL, RawFrame, Stack, stack_of

Outputs = Sequence[Tensor | GradientEdge]

_SHARE_OF_TIME = 0.01  # that following steps may take
_FIRST_ALLOWANCE = 0.05  # seconds
_SECONDS_FOR_EVENT, _SECONDS_FOR_NODE = 3e-7, 5e-5
_FIRST_EVENTS, _MAX_EVENTS = 400_000, 50_000_000
_MAX_SITES = 100

_count_of_nodes = torch._C._autograd._get_sequence_nr


class _Origins:
    """Where this thread made each node, from now until `close`."""

    def __init__(self, events: int) -> None:
        self._events, self._ends = events, [_count_of_nodes()]
        self._stacks: list[Stack] = [[]]
        self._is_open = _native.start_tracing(_count_of_nodes, self._note, LAYER_CALL, events)

    def _note(self, count: int, frames: list[RawFrame], line: int) -> None:
        stack = stack_of(frames)
        if stack:  # Its innermost frame may have gone on to the next line.
            stack[0] = stack[0]._replace(line=line)
        self._ends.append(count)
        self._stacks.append(stack)

    def close(self) -> int:
        """Gives the number of events that it did not use."""
        return _native.stop_tracing() if self._is_open else self._events

    def of(self, node: Node) -> Stack:
        place = bisect_right(self._ends, node._sequence_nr())
        return self._stacks[place] if place < len(self._stacks) else []


class _Thread(threading.local):
    origins: _Origins | None = None


@dataclass
class _Site:
    """A line that calls `backward`."""

    shares: dict[Cost, float] = field(default_factory=dict)  # of its last timed pass
    seconds: float = 0  # not yet shared out


def _nodes_behind(outputs: Outputs) -> set[Node]:
    found: set[Node] = set()
    ahead = [each.node for each in outputs if isinstance(each, GradientEdge)]
    with torch._C.DisableTorchFunction():
        ahead += [each.grad_fn for each in outputs if isinstance(each, Tensor) and each.grad_fn]
    while ahead:
        if (node := ahead.pop()) not in found:
            found.add(node)
            ahead += [following for following, _ in node.next_functions if following is not None]
    return found


def _is_ours(node: Node) -> bool:
    backward = getattr(getattr(node, "_forward_cls", None), "backward", None)
    return str(getattr(backward, "__module__", "")).startswith("edgewise.")


def _can_hook() -> bool:
    """Whatever records a backward pass would record the hooks too."""
    compiler = sys.modules.get("torch._dynamo.compiled_autograd")
    return not (
        is_intercepted()
        or torch.compiler.is_compiling()
        or getattr(compiler, "compiled_autograd_enabled", False)
    )


def _calling_line(frame: FrameType) -> tuple[str, int]:
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("torch."):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lasti


class _TimedPass:
    """A node's time lasts until the next begins, so it includes adding its gradients to others."""

    def __init__(self, outputs: Outputs) -> None:
        self._marks: list[tuple[Node | None, float]] = []
        # A leaf's node is left alone: another thread's pass may be running it.
        nodes = [node for node in _nodes_behind(outputs) if node.next_functions]
        self._hooks = [node.register_prehook(partial(self._mark, node)) for node in nodes]
        self.size = len(nodes)

    def _mark(self, node: Node | None, _gradients: object = None) -> None:
        if not self._marks:
            Variable._execution_engine.queue_callback(partial(self._mark, None))
        self._marks.append((node, perf_counter()))

    def close(self, origins: _Origins | None, caller: FrameType) -> dict[Cost, float]:
        """Gives the share of each cost."""
        marks = [*self._marks, (None, perf_counter())]
        for hook in self._hooks:
            hook.remove()
        calling = stack_of(
            (frame.f_code, frame.f_globals, frame.f_lasti, line, None)
            for frame, line in walk_stack(caller)
        )
        shares: dict[Cost, float] = defaultdict(float)
        for (node, start), (_, end) in pairwise(marks):
            if node is None:
                cost = cost_of_finishing(calling)
            else:
                origin = origins.of(node) if origins else []
                cost = cost_of_node(node.name(), _is_ours(node), origin or calling)
            shares[cost] += (end - start) / max(marks[-1][1] - marks[0][1], 1e-9)
        return shares


class BackwardTimer:
    def __init__(self) -> None:
        self._stock = torch.autograd._engine_run_backward
        self._watched = partial(_native.call_unless_compiled, self._run, self._stock)
        self._thread, self._events = _Thread(), _FIRST_EVENTS
        self._sites: dict[tuple[str, int], _Site] = {}
        self._costs: Counter[Cost] = Counter()
        self._started, self._spent = perf_counter(), 0.0

    def start(self) -> None:
        torch.autograd._engine_run_backward = self._watched  # type: ignore[assignment]

    def stop(self) -> None:
        _native.stop_tracing()
        if torch.autograd._engine_run_backward is self._watched:
            torch.autograd._engine_run_backward = self._stock

    def shared_out(self, sampled: Counter[Cost]) -> Counter[Cost]:
        """The same seconds, with those of backward passes given to their nodes."""
        for site in list(self._sites.values()):
            self._settle(site)
        costs, timed = sampled.copy(), self._costs.copy()
        if total := timed.total():
            seconds = costs.pop(TIMED_BACKWARD, 0)
            for cost, part in timed.items():
                add(costs, cost, seconds * part / total)
        return costs

    def _settle(self, site: _Site) -> None:
        for cost, share in site.shares.items():
            add(self._costs, cost, share * site.seconds)
        site.seconds = 0

    def _run(self, outputs: Outputs, /, *args: object, **kwargs: object) -> object:
        if torch._C._current_graph_task_id() >= 0:  # It is part of a node of another pass.
            return self._stock(outputs, *args, **kwargs)
        caller = sys._getframe(1)
        line = _calling_line(caller) if len(self._sites) < _MAX_SITES else ("", 0)
        site = self._sites.get(line) or self._sites.setdefault(line, _Site())
        origins = self._close_trace()
        timed = _TimedPass(outputs) if (origins or not site.shares) and _can_hook() else None
        start = perf_counter()
        try:
            return self._stock(outputs, *args, **kwargs)
        finally:
            site.seconds += perf_counter() - start
            if timed:
                site.shares = timed.close(origins, caller) or site.shares
                self._spent += timed.size * _SECONDS_FOR_NODE
                if origins:  # A first pass has no lines, so it takes those of the next.
                    self._settle(site)
            self._open_trace_if_due()

    def _close_trace(self) -> _Origins | None:
        origins, self._thread.origins = self._thread.origins, None
        if origins is not None:
            unused = origins.close()
            self._spent -= unused * _SECONDS_FOR_EVENT
            if unused <= 0:
                self._events = min(4 * self._events, _MAX_EVENTS)
        return origins

    def _open_trace_if_due(self) -> None:
        if self._spent < _FIRST_ALLOWANCE + _SHARE_OF_TIME * (perf_counter() - self._started):
            self._spent += self._events * _SECONDS_FOR_EVENT  # Its thread may never close it.
            self._thread.origins = _Origins(self._events)
