"""One epoch's batches from the C++ pipeline."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.sampler import NegativeSampling

from edgewise import _native
from edgewise.loader.ahead import Ahead
from edgewise.loader.base_seed import draw_base_seed
from edgewise.loader.buffers import Buffers, Room
from edgewise.loader.engines import Engine, work_for_core
from edgewise.loader.indices import indices_of
from edgewise.loader.layout import Outline, Slicing, assemble, can_assemble
from edgewise.loader.metadata import metadata_of
from edgewise.loader.prepared import Prepared
from edgewise.loader.pyg_types import Inputs, Loader
from edgewise.loader.sampler import Sampler
from edgewise.loader.seeds import are_same_seeds, inputs_at
from edgewise.loader.stats import LoaderStats

# Beside the queue's: the batch in use, the one before it, and one on its way to a device.
BATCHES_HELD = 3
_MOST_DEFAULT_THREADS = 8
_DEFAULT_PREFETCH_FACTOR = 2
# Python handles a signal such as Ctrl-C only between two waits.
_WAIT_MILLISECONDS = 50


def _most_threads(num_workers: int) -> int:
    return num_workers or min(torch.get_num_threads(), _MOST_DEFAULT_THREADS)


def queue_depth(num_workers: int, prefetch_factor: int | None) -> int:
    if num_workers > 0:
        return num_workers * (prefetch_factor or _DEFAULT_PREFETCH_FACTOR)
    return _most_threads(0) + _DEFAULT_PREFETCH_FACTOR


def _own_cores() -> int:
    """This process's share of the machine, where torchrun has started several."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    siblings = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(1, (cores or 1) // max(1, int(siblings) if siblings.isdecimal() else 1))


class Machinery:
    """What a loader keeps between epochs. A copy or a pickle of it starts afresh."""

    def __init__(self) -> None:
        self._pipeline: _native.Pipeline | None = None
        self._buffers: Buffers | None = None
        # What each of those was made for.
        self._pipeline_key: tuple[int, int] | None = None
        self._buffers_key: tuple[int, bool] | None = None

    def __reduce__(self) -> tuple[type["Machinery"], tuple[()]]:
        return Machinery, ()

    def pipeline(self, num_workers: int) -> _native.Pipeline:
        threads = _most_threads(num_workers)
        key = os.getpid(), threads
        if self._pipeline is None or self._pipeline_key != key:
            self._pipeline, self._pipeline_key = _native.Pipeline(threads, _own_cores()), key
        return self._pipeline

    def buffers(self, spares: int, pins: bool) -> Buffers:
        if self._buffers is None or self._buffers_key != (spares, pins):
            self._buffers, self._buffers_key = Buffers(spares, pins), (spares, pins)
        return self._buffers


class Settings(NamedTuple):
    planning: str
    pins: bool
    # Whether the user has asked for values to be prepared ahead.
    is_willing: bool
    # These two are asked for each batch, since a program may change the loader at any time.
    own_sampler: Callable[[], Sampler | None]
    can_slice: Callable[[], bool]


class _Means(NamedTuple):
    """A guess holds only for as long as these stay the same."""

    pipeline: _native.Pipeline
    engine: Engine
    ahead: Ahead


class _Guess(NamedTuple):
    number: int
    inputs: Inputs
    means: _Means
    rooms: list[Room | None]
    order: _native.Order


def _memory_of(rooms: list[Room | None]) -> tuple[Tensor | None, ...]:
    return tuple(None if room is None else room.whole() for room in rooms)


class Feed:
    """Threads sample around the seeds that later batches are likely to have.

    When a batch is asked for, its seeds and the sampler are looked at anew, and a guess that no
    longer holds is dropped. The draws depend on the batch's number alone, so that changes nothing.
    """

    def __init__(
        self, loader: Loader, machinery: Machinery, settings: Settings, stats: LoaderStats
    ) -> None:
        self._loader, self._machinery = loader, machinery
        self._settings, self._stats = settings, stats
        self._seed = draw_base_seed(loader.generator)
        asked, foreseen = indices_of(loader)
        self._asked, self._foreseen = enumerate(asked), enumerate(foreseen)
        self._interrupted: list[tuple[int, Tensor]] = []
        self._depth = queue_depth(loader.num_workers, loader.prefetch_factor)
        self._buffers = machinery.buffers(self._depth + BATCHES_HELD, settings.pins)
        self._guesses: deque[_Guess] = deque()
        self._ahead: Ahead | None = None
        if (sampler := settings.own_sampler()) is not None:
            self._top_up(sampler, self._means(sampler), 0)

    @property
    def _negatives(self) -> NegativeSampling | None:
        return getattr(self._loader, "neg_sampling", None)

    def _slices(self, sampler: Sampler) -> bool:
        return self._settings.can_slice() and can_assemble(self._loader.data, sampler.topology)

    def _means(self, sampler: Sampler) -> _Means:
        loader, settings = self._loader, self._settings
        engine = sampler.engine(loader.input_data, self._negatives)
        if self._ahead is None or self._ahead.sampler is not sampler.native:
            planning = settings.planning if self._slices(sampler) else None
            self._ahead = Ahead(loader.data, sampler, planning, settings.is_willing)
        return _Means(self._machinery.pipeline(loader.num_workers), engine, self._ahead)

    def _rooms(self, sampler: Sampler, means: _Means) -> list[Room | None]:
        stores = len(sampler.topology.node_types) + len(sampler.topology.edge_types)
        return [self._buffers.reserve(place) for place in range(2 * stores + len(means.ahead))]

    def _guess(self, sampler: Sampler, means: _Means, inputs: Inputs, number: int) -> _Guess:
        sampling = work_for_core(sampler.topology, means.engine, inputs, self._seed, number)
        rooms = self._rooms(sampler, means)
        order = means.pipeline.submit(sampling, means.ahead.columns, _memory_of(rooms))
        return _Guess(number, inputs, means, rooms, order)

    def _top_up(self, sampler: Sampler, means: _Means, first: int) -> None:
        while len(self._guesses) < self._depth and (coming := next(self._foreseen, None)):
            number, index = coming
            if number >= first and isinstance(index, Tensor):
                with suppress(Exception):  # It is raised again in its batch's turn.
                    inputs = inputs_at(self._loader.input_data, index)
                    self._guesses.append(self._guess(sampler, means, inputs, number))

    def _guess_for(
        self, sampler: Sampler, means: _Means, inputs: Inputs, number: int
    ) -> _Guess | None:
        guesses = self._guesses
        while guesses and guesses[0].number < number:
            guesses.popleft()
        if guesses and guesses[0].means != means:
            outdated = [(guess.inputs, guess.number) for guess in guesses]
            guesses.clear()
            with suppress(Exception):  # as in `_top_up`
                guesses.extend(self._guess(sampler, means, *each) for each in outdated)
        guess = guesses.popleft() if guesses and guesses[0].number == number else None
        return guess if guess and are_same_seeds(guess.inputs, inputs) else None

    def _wait_for(self, order: _native.Order) -> Prepared:
        timeout, start = self._loader.timeout, perf_counter()
        while (result := order.take_within(_WAIT_MILLISECONDS)) is None:
            if 0 < timeout < perf_counter() - start:
                raise RuntimeError(f"the loader timed out after {timeout} seconds")
        return Prepared.of(result)

    def _sample(self, sampler: Sampler, inputs: Inputs, number: int) -> tuple[Prepared, Slicing]:
        while True:
            means = self._means(sampler)
            guess = self._guess_for(sampler, means, inputs, number)
            if guess is None:
                rooms = self._rooms(sampler, means)
                sampling = work_for_core(sampler.topology, means.engine, inputs, self._seed, number)
                prepared = Prepared.of(sampling.prepare_now(means.ahead.columns, _memory_of(rooms)))
            else:
                rooms, prepared = guess.rooms, self._wait_for(guess.order)
            helpers = guess and means.pipeline
            if sampler.confirms(prepared, self._negatives, helpers):
                break
        self._top_up(sampler, means, number + 1)
        for place, (made, room) in enumerate(zip(prepared.tensors, [*rooms, None], strict=True)):
            prepared.tensors[place] = self._buffers.claim(place, made, room)
        return prepared, Slicing(means.ahead, self._buffers, helpers)

    def _batch(self, number: int, index: Tensor) -> object:
        loader = self._loader
        self._machinery.pipeline(loader.num_workers).consumer_returns()
        sampler = self._settings.own_sampler()
        if sampler is None:
            self._guesses.clear()
            out = loader.collate_fn(index.tolist())
            return out if loader.filter_per_worker else loader.filter_fn(out)
        inputs, negatives = inputs_at(loader.input_data, index), self._negatives
        outline = Outline(loader.data, sampler.topology) if self._slices(sampler) else None
        prepared, slicing = self._sample(sampler, inputs, number)
        self._stats.sampling += prepared.sampling_seconds
        start = perf_counter()
        metadata = metadata_of(inputs, negatives, prepared.link_ends)
        if outline:
            batch = assemble(outline, sampler, prepared, slicing, inputs, metadata)
        else:
            batch = loader.filter_fn(sampler.output(prepared, metadata))
        self._stats.slicing += prepared.slicing_seconds + perf_counter() - start
        return loader.transform(batch) if outline and loader.transform is not None else batch

    def _shutdown_workers(self) -> None:
        """Programs call torch's method of this name to end an epoch early."""
        self._asked = enumerate(())
        self._guesses.clear()

    def __iter__(self) -> "Feed":
        return self

    def __next__(self) -> object:
        number, index = self._interrupted.pop() if self._interrupted else next(self._asked)
        if isinstance(index, Exception):
            raise index
        try:
            return self._batch(number, index)
        except KeyboardInterrupt:  # A notebook may go on with this iterator.
            self._interrupted.append((number, index))
            raise
