"""Whatever a batch holds is pinned, moved, and kept from reuse by the side stream."""

import contextlib
from collections import UserDict
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
from packages import SparseTensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData

from edgewise.loader.contents import dense_tensors_in
from edgewise.loader.stats import LoaderStats
from edgewise.loader.transfer import Transfer

EDGES = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 0]])
META = torch.device("meta")


@dataclass(frozen=True, slots=True)
class Record:
    first: object
    name: str = "kept"


class Custom:
    def __init__(self, tensor):
        self.inner = SimpleNamespace(tensor=tensor, owner=self)

    def to(self, device):
        return Custom(self.inner.tensor.to(device))


def matrix():
    return SparseTensor.from_edge_index(EDGES, torch.rand(4), (3, 3)).fill_cache_()


def fields_of(matrix):
    return [field for field in vars(matrix.storage).values() if isinstance(field, torch.Tensor)]


HOLDERS = {
    "alone": (lambda x: x, lambda batch: batch),
    "data": (lambda x: Data(a=x), lambda batch: batch.a),
    "typed": (lambda x: HeteroData(v={"a": [x]}), lambda batch: batch["v"].a[0]),
    "data in data": (lambda x: Data(a=Data(b=x)), lambda batch: batch.a.b),
    "containers": (lambda x: (1, {"a": [x]}), lambda batch: batch[1]["a"][0]),
    "mapping": (lambda x: UserDict(a=x), lambda batch: batch["a"]),
    "record": (lambda x: Data(a=Record([x])), lambda batch: batch.a.first[0]),
}
CONTENTS = {
    "tensor": (lambda: torch.rand(3), lambda x: [x]),
    "matrix": (matrix, fields_of),
    "custom": (lambda: Custom(torch.rand(3)), lambda x: [x.inner.tensor]),
}


@pytest.fixture
def recorded(monkeypatch):
    found, current = [], SimpleNamespace(wait_stream=lambda side: None)
    module = SimpleNamespace(
        Stream=lambda device: "side",
        stream=lambda side: contextlib.nullcontext(),
        current_stream=lambda device: current,
    )

    def record_stream(tensor, stream):
        assert tensor.is_meta
        assert stream is current
        found.append(tensor)

    monkeypatch.setattr(torch, "get_device_module", lambda device: module)
    monkeypatch.setattr(torch.Tensor, "record_stream", record_stream)
    return found


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("content", CONTENTS)
def test_every_tensor_is_moved_and_recorded_once(recorded, holder, content):
    (hold, take), (make, parts) = HOLDERS[holder], CONTENTS[content]
    (batch,) = Transfer(iter([hold(make())]), META, False, LoaderStats())
    assert sorted(map(id, recorded)) == sorted(map(id, parts(take(batch))))


def test_what_stays_on_the_host_is_not_recorded(recorded):
    class Partly(Custom):
        def to(self, device):
            return self

    batch = Data(x=torch.rand(2), a=Partly(EDGES), b=SimpleNamespace(stranger=EDGES.to(META)))
    (batch,) = Transfer(iter([batch]), META, False, LoaderStats())
    assert list(map(id, recorded)) == [id(batch.x)]


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_object_that_moves_in_place_stays_in_the_batch(recorded, holder):
    class InPlace(Custom):
        def to(self, device):
            self.inner.tensor = self.inner.tensor.to(device)

    hold, take = HOLDERS[holder]
    (batch,) = Transfer(iter([hold(InPlace(EDGES))]), META, False, LoaderStats())
    assert list(map(id, recorded)) == [id(take(batch).inner.tensor)]


@pytest.mark.parametrize("holder", HOLDERS)
def test_the_parts_of_a_matrix_are_pinned(monkeypatch, holder):
    (hold, take), pinned = HOLDERS[holder], []
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda x: pinned.append(x.clone()) or pinned[-1]
    )
    (batch,) = Transfer(iter([hold(matrix())]), None, True, LoaderStats())
    assert list(map(id, pinned)) == list(map(id, fields_of(take(batch))))


def test_only_a_dense_tensor_must_be_pinned(monkeypatch):
    def refuse(tensor):
        raise NotImplementedError

    monkeypatch.setattr(torch.Tensor, "pin_memory", refuse)
    sparse = torch.eye(2).to_sparse()
    assert next(Transfer(iter([sparse]), None, True, LoaderStats())) is sparse
    with pytest.raises(NotImplementedError):
        next(Transfer(iter([EDGES]), None, True, LoaderStats()))


def memory_of(tensors):
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    ("convert", "parts"),
    [
        (torch.Tensor.to_sparse_coo, "_indices _values"),
        (torch.Tensor.to_sparse_csr, "crow_indices col_indices values"),
        (torch.Tensor.to_sparse_csc, "ccol_indices row_indices values"),
        (lambda x: x.to_sparse_bsr((1, 1)), "crow_indices col_indices values"),
        (lambda x: x.to_sparse_bsc((1, 1)), "ccol_indices row_indices values"),
    ],
)
def test_the_memory_of_torchs_sparse_tensors_is_found(convert, parts):
    sparse = convert(torch.eye(3))
    expected = memory_of(getattr(sparse, part)() for part in parts.split())
    assert memory_of(dense_tensors_in(Data(adj=sparse))) == expected


def test_the_caches_of_an_edge_index_are_found():
    edges = EdgeIndex(EDGES, sparse_size=(3, 3), sort_order="row").fill_cache_()
    caches = edges._indptr, edges._T_perm, *edges._T_index, edges._T_indptr
    assert memory_of(dense_tensors_in([edges])) == memory_of([EDGES, *caches])
    if hasattr(edges[0], "_indptr"):  # an Index, since PyG 2.6
        assert memory_of(dense_tensors_in(edges[0])) == memory_of([EDGES, edges._indptr])
