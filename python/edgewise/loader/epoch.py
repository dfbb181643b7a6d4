"""The iterator that a program gets from a loader. It keeps the time of each batch."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from torch.utils.data.dataloader import _BaseDataLoaderIter

from edgewise.loader.feed import Feed
from edgewise.loader.pyg_types import Loader
from edgewise.loader.stats import LoaderStats

FirstStage = Feed | _BaseDataLoaderIter
_Loader = TypeVar("_Loader", bound=Loader)


class Stages(NamedTuple):
    first: FirstStage
    last: Iterator[object]  # The same batches, padded and moved.
    stats: LoaderStats


class Epoch(Generic[_Loader]):
    """Anything else that is asked of it is asked of the first stage, which may be torch's."""

    def __init__(
        self, loader: _Loader, new_stages: Callable[[_Loader, FirstStage | None], Stages]
    ) -> None:
        """`new_stages` is also given the first stage of the epoch before."""
        self._loader, self._new_stages = loader, new_stages
        self._first: FirstStage | None = None
        self._reset(loader)

    def _reset(self, loader: _Loader, first_iter: bool = False) -> None:
        """torch calls this for each further epoch of persistent workers."""
        self._start = perf_counter()
        self._first, self._last, self._stats = self._new_stages(loader, self._first)
        self._stats.waiting = self._stats.elapsed = perf_counter() - self._start

    def __getattr__(self, name: str) -> object:
        return getattr(vars(self).get("_first"), name)

    def __iter__(self) -> "Epoch[_Loader]":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> object:
        asked = perf_counter()
        try:
            batch = next(self._last)
        finally:
            now = perf_counter()
            self._stats.waiting += now - asked
            self._stats.elapsed = now - self._start
        self._stats.batches += 1
        return batch
