import gc
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from edgewise import _native
from edgewise.compat import import_pyg
from edgewise.dispatch import modes

# PyG 2.5.0 writes its generated code there, and processes that share the folder read half of it.
PYG_HOME = tempfile.TemporaryDirectory()
os.environ["PYG_HOME"] = PYG_HOME.name
import_pyg()

settings.register_profile(
    "quick",
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_sessionstart():
    """A class's first layer decides for all whether PyG's generated code can take a matrix."""
    from torch_geometric import nn

    nn.SAGEConv(1, 1), nn.GraphConv(1, 1), nn.GINConv(torch.nn.Identity())


def pytest_collection_finish():
    """Or each full collection would walk all of torch, PyG and the tests."""
    gc.freeze()


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    torch.set_flush_denormal(False)  # Loading what an older Inductor built turns it on.


@pytest.fixture(autouse=True)
def _with_kernels_on_tiny_graphs():
    """Or the hooks on PyG's gather and scatter would leave nearly every test's sums to torch."""
    with mock.patch("edgewise.pyg.functions._LEAST_ELEMENTS", 0):
        yield


@pytest.fixture
def deferring():
    from deferral import always_deferring

    with always_deferring():
        yield


@pytest.fixture(params=["native", "portable"])
def route(request, monkeypatch):
    """Runs a test on the C++ kernels, and again on the portable forms."""
    if request.param == "portable":
        monkeypatch.setattr(modes, "has_plain_memory", lambda tensor: False)
    return request.param


@pytest.fixture(params=_native.available_isas())
def isa(request):
    before = _native.active_isa()
    _native.set_isa(request.param)
    yield request.param
    _native.set_isa(before)


@pytest.fixture
def planetoid_root(tmp_path):
    """A copy of Cora, since PyG writes beside the raw files."""
    source = Path(os.environ.get("EDGEWISE_DATA", "")) / "Planetoid" / "Cora" / "raw"
    if not source.is_dir():
        pytest.skip("EDGEWISE_DATA does not hold Planetoid/Cora")
    shutil.copytree(source, tmp_path / "Cora" / "raw")
    return tmp_path


@pytest.fixture
def node_root(tmp_path):
    """A generated graph in the file format of PyG's HeterophilousGraphDataset."""
    from runs import communities

    graph = communities(nodes=600, edges=12_000, features=16, classes=3)
    parts = np.random.default_rng(0).permutation(600) // 120
    masks = [np.stack([mask] * 2) for mask in (parts < 3, parts == 3, parts == 4)]
    (tmp_path / "tolokers" / "raw").mkdir(parents=True)
    np.savez(
        tmp_path / "tolokers" / "raw" / "tolokers.npz",
        node_features=graph.x.numpy(),
        node_labels=graph.y.numpy(),
        edges=graph.edge_index.T.numpy(),
        **dict(zip(["train_masks", "val_masks", "test_masks"], masks, strict=True)),
    )
    return tmp_path
