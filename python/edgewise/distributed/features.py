"""Features that lie in other machines' parts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor, distributed

from edgewise.distributed.placement import Placement
from edgewise.store.mapping import read_only

_Batch = TypeVar("_Batch")

_BATCHES_AHEAD = 2


def ahead(complete: Callable[[_Batch], _Batch], batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """As `map`, on a thread that works while the caller does."""
    pending: deque[Future[_Batch]] = deque()
    thread = ThreadPoolExecutor(1)
    try:
        for batch in batches:
            pending.append(thread.submit(complete, batch))
            if len(pending) > _BATCHES_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


class Features:
    """Unless it has them all, every rank must ask at the same time, if only for no rows."""

    def __init__(self, placement: Placement) -> None:
        arrays, ranks = placement.store._arrays, placement.ranks
        self._held, self._owners = read_only(arrays["features"]), placement.owners
        self._rows = None if self._owners is None else read_only(arrays["feature_rows"])
        servers = [each[ranks.rank % len(each)] for each in placement.holders]
        self._servers = torch.tensor(servers, device="cpu")
        # A group of its own, since gradients are on their way at the same time.
        self._group = None if placement.has_all_features else ranks.new_group()
        self._size, self.remote_bytes = ranks.size, 0

    def _exchange(self, sent: Tensor, to_each: list[int], from_each: list[int]) -> Tensor:
        received = sent.new_empty(sum(from_each), *sent.shape[1:])
        distributed.all_to_all_single(received, sent, from_each, to_each, self._group)
        return received

    def __call__(self, nodes: Tensor) -> Tensor:
        if self._rows is None or self._owners is None:
            return self._held.index_select(0, nodes)
        rows = self._rows.index_select(0, nodes)
        out = self._held.index_select(0, rows.clamp(min=0))
        if self._group is None:
            return out
        misses = (rows < 0).nonzero()[:, 0]
        servers, order = self._servers[self._owners[nodes[misses]]].sort()
        misses, counts, one_each = misses[order], servers.bincount(minlength=self._size), [1]
        asked = self._exchange(counts, one_each * self._size, one_each * self._size).tolist()
        wanted = self._exchange(nodes[misses].int(), counts.tolist(), asked)
        answers = self._held.index_select(0, self._rows[wanted])
        fetched = self._exchange(answers, asked, counts.tolist())
        self.remote_bytes += fetched.nbytes
        out.numpy()[misses.numpy()] = fetched.numpy()  # torch would copy element by element.
        return out
