"""Features that lie in other machines' parts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor, distributed

from edgewise.distributed.placement import Placement
from edgewise.store.mapping import read_only
from edgewise.store.rows import Rows, SparseRows, stacked, take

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
        held = placement.store._features()
        assert held is not None
        self._held, self._owners = held, placement.owners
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

    def _exchange_sparse(
        self, sent: SparseRows, to_each: list[int], from_each: list[int]
    ) -> SparseRows:
        sizes = self._exchange(sent.sizes().int(), to_each, from_each).long()
        given = [int(part.sum()) for part in sent.sizes().split(to_each)]
        taken = [int(part.sum()) for part in sizes.split(from_each)]
        entries = torch.stack([sent.pattern.columns.int(), sent.values.view(torch.int32)], 1)
        columns, values = self._exchange(entries, given, taken).T.contiguous()
        self.remote_bytes += 4 * len(sizes) + columns.nbytes + values.nbytes
        return SparseRows.of_sizes(sizes, columns, values.view(torch.float32), sent.shape[1])

    def __call__(self, nodes: Tensor) -> Rows:
        held = self._held
        if self._rows is None or self._owners is None:
            return take(held, nodes)
        rows = self._rows.index_select(0, nodes).long()
        if self._group is None:
            return take(held, rows)
        misses = (rows < 0).nonzero()[:, 0]
        servers, order = self._servers[self._owners[nodes[misses]]].sort()
        misses, counts, one_each = misses[order], servers.bincount(minlength=self._size), [1]
        asked = self._exchange(counts, one_each * self._size, one_each * self._size).tolist()
        wanted = self._rows[self._exchange(nodes[misses].int(), counts.tolist(), asked)].long()
        if isinstance(held, SparseRows):
            hits = (rows >= 0).nonzero()[:, 0]
            theirs = self._exchange_sparse(held.take(wanted), asked, counts.tolist())
            return stacked([held.take(rows[hits]), theirs]).take(
                torch.cat([hits, misses]).argsort()
            )
        out = held.index_select(0, rows.clamp(min=0))
        fetched = self._exchange(held.index_select(0, wanted), asked, counts.tolist())
        self.remote_bytes += fetched.nbytes
        out.numpy()[misses.numpy()] = fetched.numpy()  # torch would copy element by element.
        return out
