"""Data sets that come whole: small folders in OGB's layouts, and PyG's sets of many graphs."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from edge_files import by_edge

PARTS = {
    "train": np.array([[0, 1], [2, 1], [3, 0]]),
    "valid": np.array([[2, 3]]),
    "test": np.array([[4, 1], [0, 2]]),
}
X = np.arange(12, dtype=np.float32).reshape(6, 2)
LINK_SPLITS = {"ppa": "throughput", "ddi": "target", "vessel": "spatial", "citation2": "time"}


def write(folder, files):
    for name, content in files.items():
        path = Path("data", folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".pt":  # Some sets are older than torch's zip format.
            torch.save(content, path, _use_new_zipfile_serialization="ppa" not in folder)
        elif path.suffix == ".npz":
            np.savez_compressed(path, **content)
        elif isinstance(content, str):
            Path(f"{path}.csv.gz").write_bytes(gzip.compress(content.encode()))
        else:
            np.savetxt(f"{path}.csv.gz", content, "%d", ",")


def raw(is_binary, **more):
    edges = PARTS["train"]
    if is_binary:
        counts = {"num_nodes_list": [6], "num_edges_list": [3]}
        return {"raw/data.npz": {"edge_index": edges.T, "node_feat": X, **counts, **more}}
    files = {"edge": edges, "node-feat": X, "num-node-list": [6], "num-edge-list": [3], **more}
    return {f"raw/{name}": content for name, content in files.items()}


def expected(is_directed):
    listed = {(str(a), str(b)): i for i, part in enumerate(PARTS.values()) for a, b in part}
    return listed if is_directed else listed | {(b, a): i for (a, b), i in listed.items()}


def test_papers100m(importing):
    labels = np.array([[1], [np.nan], [0], [2], [np.nan], [0]], np.float32)
    splits = {"split/time/train": [0, 5], "split/time/valid": [2], "split/time/test": [3]}
    files = raw(True, node_year=np.arange(2000, 2006)[:, None]) | splits
    write("ogbn_papers100M", files | {"raw/node-label.npz": {"node_label": labels}})
    Path("data/ogbn_papers100M/split/mine").mkdir()
    store = importing("--dataset ogbn-papers100M --directed")
    assert by_edge(store).keys() == {pair for pair, part in expected(True).items() if part == 0}
    assert store.data().x.tolist() == X.tolist()
    assert store.data().y.tolist() == [1, -1, 0, 2, -1, 0]
    assert store._arrays["split"].tolist() == [0, -1, 1, 2, -1, 0]
    assert "node_times" not in store._arrays
    store = importing("--dataset ogbn-papers100m --time year")
    assert store._arrays["node_times"].tolist() == list(range(2000, 2006))


@pytest.mark.parametrize("name", LINK_SPLITS)
def test_links_with_their_split(importing, name):
    files = raw(name == "vessel")
    for part, edges in PARTS.items():
        saved = {"edge": edges, "edge_neg": np.full((4, 2), 5)}
        if name == "citation2":
            saved = dict(zip(["source_node", "target_node"], edges.T, strict=True))
            saved["target_node_neg"] = np.full((len(edges), 2), 5)
        if name == "vessel":
            saved = {key: torch.from_numpy(array) for key, array in saved.items()}
        files[f"split/{LINK_SPLITS[name]}/{part}.pt"] = saved
    write(f"ogbl_{name}", files)
    store = importing(f"--dataset ogbl-{name}")
    assert (by_edge(store, "edge_split"), store.num_nodes) == (expected(False), 6)
    assert f"not using {6 if name == 'citation2' else 8} false links" in importing.report
    if name == "citation2":
        store = importing("--dataset ogbl-citation2 --directed")
        assert by_edge(store, "edge_split") == expected(True)
    else:
        assert "is undirected" in importing.refusal(f"--dataset ogbl-{name} --directed")


def test_collab_has_weights_and_years(importing):
    files = raw(False, edge_weight=[1, 2, 3], edge_year=[2001, 2002, 2003])
    for part, edges, year in (
        ("train", PARTS["train"], 2001),
        ("valid", [[2, 3], [1, 0]], 2018),  # Those who wrote together do so again.
        ("test", PARTS["test"], 2019),
    ):
        values = {"weight": np.full(len(edges), 7), "year": np.full(len(edges), year)}
        files[f"split/time/{part}.pt"] = {"edge": np.array(edges), **values}
    write("ogbl_collab", files)
    store = importing("--dataset ogbl-collab")
    assert by_edge(store, "edge_split") == expected(False)
    for pair, weight, year in (("1", "0"), 1, 2001), (("3", "2"), 7, 2018):
        assert (by_edge(store, "weights")[pair], by_edge(store, "edge_times")[pair]) == (
            weight,
            year,
        )
    assert "7 listed, 1 duplicates" in importing.report


@pytest.mark.parametrize("name", ["wikikg2", "biokg"])
def test_a_knowledge_graph_loses_its_relations(importing, name):
    ids, files = list("012345"), raw(False, edge_reltype=[0, 1, 0])
    if name == "biokg":
        ids = [f"{kind}:{i}" for kind in ("drug", "protein") for i in range(3)]
        files = {"raw/num-node-dict": "drug,protein\n3,3\n"}
    for part, edges in PARTS.items():
        saved = {"relation": np.zeros(len(edges), int)}
        for key, ends in zip(["head", "tail"], edges.T, strict=True):
            saved[key] = ends % 3 if name == "biokg" else ends
            if name == "biokg":
                saved[f"{key}_type"] = [ids[node].partition(":")[0] for node in ends]
        files[f"split/{'random' if name == 'biokg' else 'time'}/{part}.pt"] = saved
    write(f"ogbl_{name}", files)
    store = importing(f"--dataset ogbl-{name} --directed")
    assert store.ids.to_pylist() == ids
    listed = {(ids[int(a)], ids[int(b)]): part for (a, b), part in expected(True).items()}
    assert by_edge(store, "edge_split") == listed
    assert "not using the relations of 6 edges" in importing.report


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"split/a/valid.pt": {"edge": Trap()}}, "valid.pt cannot be read: it would run"),
        ({"split/a/valid.pt": {"edge": torch.ones(1), "b": Trap()}}, "more than arrays or tensors"),
        ({"split/a/valid.pt": {"edge": np.array([[0, 1]], object)}}, "an array of |O"),
        ({"split/a/valid.pt": {"edge": np.array([0, 1, 2])}}, "holds no list of edges"),
        ({"split/a/valid.pt": {"edge": np.array([[0, 6]])}}, "valid.pt, edge 1: the node '6'"),
        ({"raw/num-node-list": [10**12]}, "fewer than 2^31"),
        ({"raw/num-edge-list": [10**12]}, "claims 1,000,000,000,000 edges, but has 3"),
    ],
)
def test_a_bad_folder(importing, change, cause):
    splits = {f"split/a/{part}.pt": {"edge": edges} for part, edges in PARTS.items()}
    write("ogbl_tiny", raw(False) | splits | change)
    assert cause in importing.refusal("--dataset ogbl-tiny")
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["ogbn-mag", "ogbn-proteins", "ogbg-molhiv"])
def test_what_a_store_cannot_hold(importing, name):
    assert f"a store cannot hold {name}" in importing.refusal(f"--dataset {name}")


def test_many_graphs_in_one_store(importing):
    folder = Path("data/MUTAG/raw")
    folder.mkdir(parents=True)
    texts = {"A": "1,2 2,1 3,5 5,3", "graph_indicator": "1 1 2 2 2", "graph_labels": "1 -1"}
    for name, text in (texts | {"node_labels": "0 1 1 0 1"}).items():
        (folder / f"MUTAG_{name}.txt").write_text(text.replace(" ", "\n") + "\n")
    store = importing("--dataset MUTAG")
    assert by_edge(store).keys() == {("0", "1"), ("1", "0"), ("2", "4"), ("4", "2")}
    assert store._arrays["graph_ptr"].tolist() == [0, 2, 5]
    assert (store._arrays["graph_labels"].tolist(), store.classes) == ([1, 0], ["0", "1"])
    assert store.data().x.to_dense()[:, 1].tolist() == [0, 1, 1, 0, 1]
