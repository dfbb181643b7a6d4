"""Loaders over drawn data sets, which the program changes as it goes."""

import pickle
import random
import warnings
from contextlib import ExitStack, nullcontext
from unittest import mock

import numpy as np
import torch
from support.batch_cases import OwnGet, OwnItems, OwnLen, Stored, described, draw_graphs
from support.switching import outcomes_of, switched_on
from torch.utils.data import Subset
from torch_geometric.data import Batch, Data, storage
from torch_geometric.loader import DataLoader

from edgewise.pyg import records

PATCHES = [
    lambda: mock.patch.object(Data, "__inc__", return_value=1),
    lambda: mock.patch.object(storage.NodeStorage, "num_nodes", property(lambda _: 6)),
    lambda: mock.patch.object(Batch, "from_data_list", classmethod(lambda _, each, **__: each)),
    lambda: mock.patch.object(Subset, "__getitems__", lambda self, _: [self.dataset[0]]),
    torch.no_grad,
    torch.inference_mode,
]


def _marked(graph):
    graph.mark = torch.rand(1)
    return graph


def _part_of(rng, dataset):
    order = rng.choices(range(len(dataset)), k=4)
    as_indices = rng.choice([list, torch.tensor, np.array, lambda each: [-at for at in each]])
    if isinstance(dataset, Stored) and rng.random() < 0.6:
        return rng.choice([dataset.shuffle, lambda: dataset[1:], lambda: dataset[order]])()
    return Subset(dataset, as_indices(order))


def _change(rng, dataset):
    store = rng.choice([store for store in dataset._data.stores if len(store)])
    name = rng.choice(list(store))
    value, way = store[name], rng.randrange(8)
    is_numbers = type(value) is torch.Tensor and not (value.is_sparse or value.requires_grad)
    if way == 0 and is_numbers:
        value.data.fill_(1)
    elif way == 1 and is_numbers:
        store[name] = torch.zeros_like(value, dtype=torch.int64)
    elif way == 2 and is_numbers:
        value.data = torch.ones_like(value)
    elif way <= 2 and type(value) is list:
        value.reverse()
    elif way == 3:
        dataset.data.stores[0].unsliced = torch.ones(1)
    elif way == 4:
        dataset[rng.randrange(len(dataset))].only_in_the_copy = 1
    elif way == 5:
        for graph in filter(lambda each: each is not None, dataset._data_list or ()):
            graph.cached = torch.ones(2)
    elif way == 6:
        getattr(dataset.data.stores[0], "_num_nodes", []).reverse()
    elif way == 7:
        del store[name]


def _program(rng):
    dataset = source = graphs = draw_graphs(rng, rng.choice([1, 4, 4, 5]))
    if rng.random() < 0.75:
        kind = rng.choice([*[Stored] * 17, OwnGet, OwnLen, OwnItems])
        dataset = source = kind(graphs, _marked if rng.random() < 0.1 else None)
    elif rng.random() < 0.2:
        rng.choice(graphs).extra = torch.ones(1)
    for _ in range(rng.randrange(3)):
        dataset = _part_of(rng, dataset)
    names = [name for store in graphs[0].stores for name in store]
    options = {
        option: rng.sample(names, min(len(names), rng.randrange(3)))
        for option in ("follow_batch", "exclude_keys")
        if rng.random() < 0.3
    }
    loader = DataLoader(dataset, rng.choice([1, 2, 3, 9]), rng.random() < 0.5, **options)
    with rng.choice(PATCHES)() if rng.random() < 0.15 else nullcontext():
        for _ in range(2):
            for batch in loader:
                yield described(batch)
                if isinstance(source, Stored) and rng.random() < 0.25:
                    _change(rng, source)
    if rng.random() < 0.3:
        yield described([dataset[0], batch.to_data_list(), pickle.loads(pickle.dumps(batch))])
    if isinstance(source, Stored) and rng.random() < 0.3:
        yield described(pickle.loads(pickle.dumps(source))._data_list)
    yield torch.rand(()).item()


def _seen(seed):
    torch.default_generator.manual_seed(seed)
    seen = []
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            for step in _program(random.Random(seed)):
                seen.append(step)
        except Exception as error:
            seen.append((type(error), str(error)))
    # torch gives some warnings only once in a process.
    return [*seen, {str(each.message)[:40] for each in warned if "Sparse" not in str(each.message)}]


def check(seed):
    theirs = _seen(seed)
    with ExitStack() as stack:
        stack.enter_context(switched_on())
        keys = "DataLoader.fetch", "data.collate.collate", "data.collate._collate"
        outcomes = [stack.enter_context(outcomes_of(key)) for key in keys]
        ours = _seen(seed)
    for step, (one, other) in enumerate(zip(theirs, ours, strict=False)):
        assert one == other, f"step {step}:\n{one}\n{other}"
    return any(each[records.FUSED] for each in outcomes)
