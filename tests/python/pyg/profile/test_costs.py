"""What a sample is taken for. These are taken at chosen calls, so no clock is involved."""

import importlib
import sys
import threading
from collections import Counter
from traceback import walk_stack

import numpy as np
import pytest
import torch
from switching import switched_on
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torch_geometric import loader, transforms, utils
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.nn import EdgeConv, GCNConv, SAGEConv

from edgewise.ops.dropout.switch import VARIABLE
from edgewise.pyg import guarding, records
from edgewise.pyg.profile import costs
from edgewise.pyg.profile.costs import Category, Cost, cost_of_sample
from edgewise.pyg.profile.sampler import cost_of_threads
from edgewise.pyg.profile.stacks import LAYER_CALL, Owner, stack_of, users_line
from edgewise.pyg.refusal import require

X, EDGES = torch.randn(4, 3), torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])


def raw_stack(top):
    return [
        (f.f_code, f.f_globals, f.f_lasti, line, f.f_locals["self"] if is_call else None)
        for f, line in walk_stack(top)
        for is_call in [f.f_code is LAYER_CALL]
    ]


@pytest.fixture(autouse=True)
def _without_other_tests_reasons(monkeypatch):
    monkeypatch.setattr(records, "latest_reasons", {})


def sampled_in(name, work, held_gil=False):
    """The cost of `work` as it makes its last call of the built-in `name`."""
    found = []

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ == name:
            found.append(cost_of_sample(stack_of(raw_stack(frame)), held_gil))

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return found[-1]


def place_of(work):
    return __file__, work.__code__.co_firstlineno


@pytest.mark.parametrize(
    ("name", "work", "category", "what", "reason"),
    [
        ("mm", lambda: X.mm(X.T), Category.DENSE, "dense products", "torch's BLAS"),
        ("linear", lambda: torch.nn.Linear(3, 2)(X), Category.DENSE, "dense products", "BLAS"),
        ("sort", lambda: X.sort(), Category.REST, "sort", "left to torch"),
        ("log_softmax", lambda: F.log_softmax(X, 1), Category.REST, "log_softmax", "to torch"),
        ("cross_entropy_loss", lambda: F.cross_entropy(X, X), Category.REST, "cross_entropy", ""),
        ("zeros", lambda: np.zeros(3), Category.REST, "np.zeros", "no faster form"),
        ("sorted", lambda: sorted([1]), Category.REST, "sorted", "no faster form"),
        ("randperm", lambda: utils.shuffle_node(X), Category.REST, "shuffle_node", "no faster"),
        ("stack", lambda: list(DataLoader([X])), Category.LOADING, "making batches", "left to"),
        (
            "div_",
            lambda: transforms.NormalizeFeatures()(Data(X)),
            Category.REST,
            "the transform normalize_features",
            "no faster form",
        ),
    ],
)
def test_an_op_has_its_name_its_reason_and_the_users_line(name, work, category, what, reason):
    cost = sampled_in(name, work)
    assert (cost.category, cost.what, cost[3:]) == (category, what, place_of(work))
    assert reason in cost.reason


def test_a_thread_that_held_the_gil_was_not_yet_in_its_op():
    assert sampled_in("mm", lambda: X.mm(X.T), held_gil=True).what == "your own Python"
    cost = sampled_in("linear", lambda: torch.nn.Linear(3, 2)(X), held_gil=True)
    assert (cost.category, cost.what) == (Category.REST, "Python in torch, PyG and Edgewise")
    assert sampled_in("tolist", lambda: X.tolist(), held_gil=True).what == "tolist"


def test_a_fused_layer_is_ours_but_for_its_dense_product():
    layer = GCNConv(3, 2)
    with switched_on():
        assert sampled_in("new_empty", lambda: layer(X, EDGES)) == costs.KERNELS
        assert sampled_in("linear", lambda: layer(X, EDGES)).what == "dense products"


@pytest.mark.parametrize(
    ("make", "name", "category", "reason"),
    [
        (lambda: EdgeConv(torch.nn.Linear(6, 3)), "cat", Category.REST, records.NOT_DEFERRED),
        (lambda: EdgeConv(torch.nn.Linear(6, 3)), "linear", Category.DENSE, records.NOT_DEFERRED),
        (lambda: SAGEConv(3, 3, "median"), "cumsum", Category.REST, "MedianAggregation has no"),
    ],
)
def test_an_unfused_layer_gives_its_own_reason(make, name, category, reason):
    layer = make()
    with switched_on():
        cost = sampled_in(name, work := lambda: layer(X, EDGES))
    assert (cost.category, cost.what) == (category, f"{type(layer).__name__}, not fused")
    assert cost.reason.startswith(reason)
    assert cost[3:] == place_of(work)


def test_a_hook_gives_the_reason_of_this_call(monkeypatch):
    def attempt(x, reason):
        require(not reason, reason)

    monkeypatch.setattr(guarding, "GUARDS", [])
    monkeypatch.setattr(guarding.Guard, "objection", lambda guard: "")
    hooked = guarding.guarded(lambda x, reason: x.sort(), attempt, "utils._a.b", applies=lambda: 1)
    for reason in ("it is small", "it is small", "it is odd"):
        assert sampled_in("sort", lambda r=reason: hooked(X, r))[1:3] == ("b", reason)
    assert sampled_in("sort", lambda: hooked(X, "")).what == "sort"


def test_a_hook_that_gave_no_reason_gets_a_plain_one():
    with switched_on():
        cost = sampled_in("scatter_add_", lambda: utils.scatter(EDGES[0], EDGES[1]))
    assert cost.what == "scatter"
    assert "of a kind that Edgewise does not take" in cost.reason


def test_a_hook_on_torch_gives_its_reason(monkeypatch):
    monkeypatch.setattr(records, "_by_function", {})
    assert "too small" in sampled_in("dropout", lambda: F.dropout(X)).reason
    records.of_function("torch.dropout").update({records.FUSED: 2, f"{VARIABLE} is set": 1})
    assert sampled_in("dropout", lambda: F.dropout(X))[1:3] == ("dropout", f"{VARIABLE} is set")


def test_the_keys_of_hooks_on_torch_are_those_that_they_count_under():
    with switched_on():
        keys = {*costs._HOOKED_OPS.values(), *costs._HOOKED_OPTIMIZERS.values()}
    keys.add(costs._HOOKED_FETCH)
    assert keys <= records._by_function.keys()


def test_batches_that_were_left_to_pyg_say_why(monkeypatch):
    monkeypatch.setattr(records, "_by_function", {})
    dataset = InMemoryDataset(transform=lambda graph: graph)
    dataset.data, dataset.slices = dataset.collate([Data(X), Data(X)])
    records.of_function(costs._HOOKED_FETCH)["it has a transform"] += 1
    cost = sampled_in("cat", lambda: list(loader.DataLoader(dataset, batch_size=2)))
    assert cost[:3] == (Category.LOADING, "making batches", "it has a transform")


def test_another_library_goes_by_the_name_that_the_user_called():
    assert sampled_in("reduce", lambda: np.ptp(X.numpy())).what == "numpy's ptp"


def test_an_optimizer_is_one_thing():
    weight = torch.nn.Parameter(torch.ones(2))
    weight.grad = torch.ones(2)
    assert sampled_in("add_", torch.optim.SGD([weight]).step).what == "the optimizer"


def test_the_users_dataset_is_loading_at_its_own_line():
    cost = sampled_in("sort", lambda: list(DataLoader([X], collate_fn=collate)))
    assert (cost.category, cost.what) == (Category.LOADING, "your own code, while loading")
    assert cost.line == collate.__code__.co_firstlineno + 1


def collate(items):
    return items[0].sort()


def test_an_import_is_start_up_but_the_users_work_within_one_is_not(tmp_path, monkeypatch):
    (tmp_path / "users_module.py").write_text("import torch\ntorch.ones(2).sort()")
    monkeypatch.syspath_prepend(tmp_path)
    for name, category in (("exec", Category.START_UP), ("sort", Category.REST)):
        cost = sampled_in(name, lambda: importlib.import_module("users_module"))
        del sys.modules["users_module"]
        assert cost.category is category
    assert cost[3:] == (str(tmp_path / "users_module.py"), 2)


def frame_in(file, module, line=1):
    return compile("x.sort()", file, "exec"), {"__name__": module}, 0, line, None


@pytest.mark.parametrize(
    ("file", "module", "owner"),
    [
        ("<string>", "__main__", Owner.USER),
        ("/venv/site-packages/app/__main__.py", "__main__", Owner.USER),
        ("/home/me/models.py", "models", Owner.USER),
        ("/venv/site-packages/sklearn/base.py", "sklearn.base", Owner.LIBRARY),
        ("<string>", "collections", Owner.LIBRARY),
        (threading.__file__, "threading", Owner.LIBRARY),
        ("/cache/a_B_propagate_x1.py", "a_B_propagate", Owner.PYG),
        ("/checkout/torch_geometric/nn/a.py", "torch_geometric.nn.a", Owner.PYG),
    ],
)
def test_the_users_line_is_the_innermost_in_their_own_code(file, module, owner):
    stack = stack_of([frame_in(file, module, 5), frame_in("train.py", "__main__", 9)])
    assert stack[0].owner is owner
    assert users_line(stack) == ((file, 5) if owner is Owner.USER else ("train.py", 9))


@pytest.mark.parametrize(
    ("caller", "expected"),
    [("threading", ("worker.py", 3)), ("torch.utils.data.dataloader", ("train.py", 9))],
)
def test_a_main_thread_that_waits_stands_for_another_unless_it_waits_for_a_loader(caller, expected):
    waiting = frame_in(threading.__file__, "threading")
    main = [waiting, frame_in(threading.__file__, caller), frame_in("train.py", "__main__", 9)]
    stacks = {threading.main_thread().ident: main, 1: [waiting], 2: [frame_in("worker.py", "w", 3)]}
    cost = cost_of_threads(stacks, True)
    assert cost[3:] == expected
    assert (cost.what == "a loader's workers") == (caller != "threading")


def test_endless_lines_take_bounded_memory_and_lose_no_time(monkeypatch):
    monkeypatch.setattr(costs, "_MAX_COSTS", 5)
    found = Counter()
    for line in range(100):
        costs.add(found, Cost(Category.DENSE, "mm", "", "a.py", line), 1)
    assert (len(found), found.total()) == (6, 100)
