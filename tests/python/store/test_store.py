import errno
import io
import itertools
import json
import os
import pickle
import re
import resource
import shutil
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from stores import import_communities

import edgewise as ew
from edgewise import _native
from edgewise.store import folder
from edgewise.store.folder import MANIFEST, StoreError, Writer
from edgewise.store.manifest import KIND

NODES = 240
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return import_communities(tmp_path_factory.mktemp("graph"), NODES, "--directed", "--float16")


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "store")


def file_of(path, name):
    return next(path.glob(f"{name}.*.npy"))


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


def write(path, arrays, kind="test"):
    with Writer(path, kind) as writer:
        for name, array in arrays.items():
            writer.add(name, array)


def rewrite(path, **changes):
    write(path, {**ew.Store(path)._arrays, **changes}, KIND)


def in_memory(data):
    plain = data.clone()
    plain.edge_index = plain.edge_index.long()
    return plain


def batches(data, loader=ew.NeighborLoader, **options):
    torch.manual_seed(1)
    return list(loader(data, [3, 2], batch_size=NODES // 2, shuffle=True, **options))


def assert_same(actual, expected):
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected, strict=True):
        assert sorted(ours.keys()) == sorted(theirs.keys())
        for key, value in theirs:
            torch.testing.assert_close(ours[key], value, rtol=0, atol=0, check_dtype=False)


@contextmanager
def limited(kind, amount):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (amount, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"replace": True, "disjoint": True},
        {"labor": True},
        {"subgraph_type": "induced"},
        {"subgraph_type": "bidirectional"},
        {"weight_attr": "edge_weight"},
        {"loader": ew.LinkNeighborLoader, "neg_sampling": "binary"},
    ],
    ids=str,
)
def test_batches_are_those_of_a_graph_in_memory(original, options, monkeypatch):
    data = ew.Store(original).data()
    expected = batches(in_memory(data), **options)
    if "weight_attr" not in options:
        monkeypatch.delattr(_native, "SamplingGraph")  # the constructor that copies
    assert_same(batches(data, **options), expected)


@on_linux
def test_the_loader_reads_the_files_own_pages(original, monkeypatch):
    data, read, gather = ew.Store(original).data(), [], _native.gather_columns
    monkeypatch.setattr(_native, "gather_columns", lambda *a: read.extend(a[0]) or gather(*a))
    assert len(list(ew.NeighborLoader(data, [3], batch_size=NODES))) == 1
    regions = re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text())
    (features,) = (column for column, *_ in read if column.ndim == 2)
    for name, tensor in [("features", features), ("edge_index", data.edge_index)]:
        ends = ([int(end, 16) for end in text.split()[0].split("-")] for text in regions)
        at = next(i for i, (low, high) in enumerate(ends) if low <= tensor.data_ptr() < high)
        assert file_of(original, name).name in regions[at]
        assert not re.search(r"Anonymous:\s+[1-9]", regions[at])


@on_linux
def test_features_may_exceed_the_limit_on_private_memory(path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    rewrite(path, features=np.arange(NODES, dtype=np.float16)[:, None].repeat(1 << 16, 1))
    store = ew.Store(path)
    used = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    with limited(resource.RLIMIT_DATA, used + (10 << 20)):
        data = store.data()
    batch = next(iter(ew.NeighborLoader(data, [2], batch_size=2)))
    assert batch.x[:, -1].tolist() == batch.n_id.tolist()


@pytest.mark.parametrize("through", ["torch", "numpy", "inference mode"])
def test_edits_are_honoured_and_never_reach_the_disk(path, through):
    before, store = contents(path), ew.Store(path)
    unedited = batches(store.data())
    with torch.inference_mode(through == "inference mode"):
        data = store.data()
        for tensor in (data.edge_index[0, ::2], data.edge_index[1, ::3], data.x[::2]):
            (tensor.numpy() if through == "numpy" else tensor)[...] = 7
        assert_same(batches(data), batches(in_memory(data)))
    assert_same(batches(store.data()), unedited)
    assert contents(path) == before


def test_added_nodes_are_honoured(original):
    data = ew.Store(original).data()
    data.num_nodes += 1
    batch = next(iter(ew.NeighborLoader(data, [-1], input_nodes=torch.tensor([NODES]))))
    assert batch.n_id.tolist() == [NODES]


def test_data_can_be_saved_and_outlives_its_files(path):
    data, file = ew.Store(path).data(), io.BytesIO()
    expected = batches(in_memory(data))
    shutil.rmtree(path)
    assert_same(batches(data), expected)
    assert_same(batches(pickle.loads(pickle.dumps(data))), expected)
    torch.save(data.edge_index, file)
    file.seek(0)
    assert torch.equal(torch.load(file, weights_only=True), data.edge_index)


def test_arrays_of_any_shape_come_back_and_open_in_numpy(tmp_path):
    arrays = {
        "state.0.step": np.array(2.5, np.float32),
        "state.0": np.array(True),
        "empty": np.empty((0, 3), np.float16),
        "strided": np.arange(24).reshape(2, 3, 4).T[::2],
        "big_endian": np.arange(3, dtype=">i4"),
    }
    write(tmp_path, arrays)
    manifest, mapped = folder.read(tmp_path, "test")
    for name, array in arrays.items():
        for found in (mapped[name].array, np.load(tmp_path / manifest["arrays"][name]["file"])):
            assert (found.dtype.name, found.shape) == (array.dtype.name, array.shape)
            assert np.array_equal(found, array)


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [("a-b", "i1", (3,)), ("a", "U1", (3,)), ("a", "i1", (2, -1)), ("a", "i1", (1,) * 29 + (3,))],
)
def test_what_could_not_be_read_is_not_written(tmp_path, name, dtype, shape):
    with pytest.raises(ValueError, match=r"stored|shape|letters"), Writer(tmp_path, "a") as writer:
        writer.stream(name, dtype, [np.zeros(3)], shape)
    assert not contents(tmp_path)


def write_version(path, number):
    with Writer(path, "test") as writer:
        writer.scratch("notes").write_text("spent")
        writer.add("a", np.full(3000, number))
        writer.zeros("b", np.int64, (6000,))[:] = number


def version_in(path):
    arrays = [mapped.array for mapped in folder.read(path, "test")[1].values()]
    (number,) = np.unique(np.concatenate(arrays))
    return number


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_stage_leaves_one_version_whole(tmp_path):
    def die_at(stage):
        calls = itertools.count()

        def watch(_, event, function):
            is_stage = event == "c_call" and function.__name__ in (
                "write",
                "fsync",
                "replace",
                "unlink",
            )
            is_json = event == "c_call" and isinstance(function.__self__, io.TextIOBase)
            if is_stage and not is_json and next(calls) == stage:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(watch)
            write_version(tmp_path, 2)
        finally:
            os._exit(0)

    survivors = []
    for stage in itertools.count():
        write_version(tmp_path, 1)
        _, status = os.waitpid(os.fork() or die_at(stage), 0)
        survivors.append(version_in(tmp_path))
        with Writer(tmp_path, "test"):  # The room is won back before it is needed.
            assert len(contents(tmp_path)) == 3
        if status == 0:
            break
    assert survivors == sorted(survivors)
    assert survivors.count(1) >= 7
    assert survivors.count(2) >= 3


@pytest.mark.parametrize("room", [100, 10_000, 30_000])
def test_a_full_disk_leaves_the_old_version_alone(tmp_path, room):
    write_version(tmp_path, 1)
    before = contents(tmp_path)
    with pytest.raises(OSError, match=tmp_path.name), limited(resource.RLIMIT_FSIZE, room):
        write_version(tmp_path, 2)
    assert contents(tmp_path) == before
    write_version(tmp_path, 3)
    assert (version_in(tmp_path), len(contents(tmp_path))) == (3, 3)


@pytest.mark.parametrize("stage", range(4))
def test_a_disk_that_fills_on_flushing_does_too(tmp_path, monkeypatch, stage):
    write_version(tmp_path, 1)
    before, calls = contents(tmp_path), itertools.count()

    def fsync(_):
        if next(calls) == stage:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=f"full.*{tmp_path.name}"):
        write_version(tmp_path, 2)
    assert contents(tmp_path) == before


def test_a_reader_that_a_writer_overtakes_gets_the_new_version(tmp_path, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        write_version(tmp_path, 2)
        return folder._map(*arguments)

    write_version(tmp_path, 1)
    monkeypatch.setattr(folder, "_map", overtaken)
    assert version_in(tmp_path) == 2


def test_every_damaged_file_is_refused_by_name(path):
    for name, whole in contents(path).items():
        places = range(0, len(whole), 7) if name == MANIFEST else (0, 20, 128, len(whole) - 1)
        altered = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
        resized = [b"", whole[:100], whole[:-1], whole + b"0"]
        for damaged in [*altered, *resized, None]:
            (path / name).unlink() if damaged is None else (path / name).write_bytes(damaged)
            with pytest.raises(StoreError, match=re.escape(name)):
                ew.Store(path, verify=damaged in altered)
        (path / name).write_bytes(whole)
    assert ew.Store(path).ids.to_pylist() == [str(node) for node in range(NODES)]


def test_a_damaged_store_can_be_written_again(tmp_path):
    write_version(tmp_path, 1)
    (tmp_path / MANIFEST).write_text("{")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="stored"):
        write(tmp_path, {"fine": np.zeros(1), "text": np.array("a")})
    assert contents(tmp_path) == before
    write_version(tmp_path, 2)
    assert (version_in(tmp_path), len(contents(tmp_path))) == (2, 3)


@pytest.mark.parametrize("name", ["edge_index", "ptr", "id_ends"])
def test_unverified_damage_is_an_error_and_no_crash(path, name):
    array = np.load(file_of(path, name), mmap_mode="r+").reshape(-1)
    for place in (0, len(array) // 3, -9, -1):
        kept = array[place]
        # A source or an id's end that moves by one is still a valid one.
        nearby = [kept - 1] if name == "ptr" or (name == "edge_index" and place < 0) else []
        for value in (-1, np.iinfo(array.dtype).max, *nearby):
            array[place] = value
            store = ew.Store(path, verify=False)
            with pytest.raises(StoreError, match=name):
                store.ids if name == "id_ends" else batches(store.data())
        array[place] = kept


@pytest.mark.parametrize("name", ["edge_index", "ptr", "features", "labels", "weights", "id_ends"])
def test_arrays_that_do_not_fit_together_are_refused(path, name):
    array = ew.Store(path)._arrays[name]
    rewrite(path, **{name: array.astype(np.int16) if name == "ptr" else array[1:]})
    with pytest.raises(StoreError, match=name):
        ew.Store(path)


@pytest.mark.parametrize(
    "files", [{"a.npy": "1"}, {MANIFEST: "[]"}, {MANIFEST: '{"format": "other", "version": 1}'}]
)
def test_a_foreign_folder_is_left_alone(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="left alone"):
        write_version(tmp_path, 1)
    with pytest.raises(StoreError, match=MANIFEST):
        ew.Store(tmp_path)
    assert contents(tmp_path) == before


def test_a_users_file_in_a_store_is_kept(path):
    (path / "notes.npy").write_text("mine")
    rewrite(path)
    assert (path / "notes.npy").read_text() == "mine"


def test_a_later_version_is_refused(path):
    (path / MANIFEST).write_text(json.dumps({"format": KIND, "version": 3}))
    with pytest.raises(StoreError, match="version 3, and this release reads up to 2; upgrade"):
        ew.Store(path)
