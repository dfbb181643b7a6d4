"""Matrices as edges, and headers that claim too much."""

import io
import resource
import zipfile
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from edge_files import as_bytes, by_edge

from edgewise.ingest import importer


def entries(matrix, rows, columns):
    return {(str(rows[i]), str(columns[j])): matrix[i, j] for i, j in np.argwhere(matrix)}


def market_file(draw, form, field, symmetry):
    """With repeats, zeros, and repeats that cancel."""
    size = int(draw.integers(2, 6))
    columns = int(draw.integers(2, 6)) if symmetry == "general" else size
    least = {"general": -size - 9, "symmetric": 0, "skew-symmetric": 1}[symmetry]
    places = [f"{i + 1} {j + 1}" for j in range(columns) for i in range(size) if i - j >= least]
    places = draw.choice(places, 12) if form == "coordinate" else [""] * len(places)
    values = draw.integers(-2, 3, len(places))
    values[0] = 50
    cells = {"pattern": [""] * len(places), "integer": values, "real": values / 4}[field]
    lines = [f"{place} {cell}".strip() for place, cell in zip(places, cells, strict=True)]
    sizes = f"{size} {columns}" + f" {len(lines)}" * (form == "coordinate")
    return "\n".join([f"%%MatrixMarket matrix {form} {field} {symmetry}", sizes, *lines, ""])


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize(
    "kind", ["coordinate pattern", "coordinate integer", "coordinate real", "array real"]
)
def test_matrix_market_means_what_it_does_to_scipy(importing, kind, symmetry):
    for seed in range(4):
        text = market_file(np.random.default_rng(seed), *kind.split(), symmetry)
        matrix = scipy.sparse.coo_matrix(scipy.io.mmread(io.StringIO(text)))
        expected = entries(matrix.toarray(), range(1, 9), range(1, 9))
        is_square = matrix.shape[0] == matrix.shape[1]
        store = importing("--directed" + " --bipartite" * (not is_square), edges=text)
        assert by_edge(store, "weights") == expected
        assert store.num_nodes == (matrix.shape[0] if is_square else sum(matrix.shape))
        if not is_square:
            assert "not square; pass --bipartite" in importing.refusal(edges=text)
        elif symmetry == "symmetric":
            assert by_edge(importing("--duplicates sum", edges=text), "weights") == expected
        elif symmetry == "skew-symmetric":
            assert "pass --directed" in importing.refusal(edges=text)


def test_repeats_and_zeros_in_an_archive_are_counted(importing):
    matrix = scipy.sparse.coo_matrix(([1.0, 2, 0], ([0, 0, 1], [1, 1, 0])))
    store = importing("--directed", edges=as_bytes(scipy.sparse.save_npz, matrix))
    assert by_edge(store, "weights") == {("0", "1"): 3}
    assert "1 repeated entries summed; 1 entries are zero" in importing.report


def ring(size):
    return np.roll(np.eye(size, dtype=int), 1, 1)


@pytest.mark.parametrize("size", [3, 12, 130])
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("prefix", ["", "n"])
def test_a_matrix_as_text(importing, size, index, header, prefix):
    names = [f"{prefix * (index or header)}{i}" for i in range(size)]
    text = pd.DataFrame(ring(size), names, names).to_csv(index=index, header=header)
    store = importing("--directed", edges=text)
    assert by_edge(store, "weights") == entries(ring(size), names, names)
    assert store.ids.to_pylist() == names


def test_named_rows_and_columns(importing):
    store = importing("--directed", edges="from,b,a\na,2.5,\nb,NA,3\n")
    assert by_edge(store, "weights") == {("a", "b"): 2.5, ("b", "a"): 3}
    text = ",x,y,a\na,1,0,2\nb,0,4,0\n"
    store = importing("--directed --adjacency --bipartite", edges=text)
    assert by_edge(store, "weights") == {("a", "x"): 1, ("a", "a"): 2, ("b", "y"): 4}
    assert store.ids.to_pylist() == ["a", "b", "x", "y", "a"]
    assert "'x' is a column but no row" in importing.refusal(
        "--adjacency", edges=text + "c,1,1,1\n"
    )


def test_names_that_mislead(importing):
    text = pd.DataFrame(ring(26), columns=list(ascii_lowercase)).to_csv(index=False)
    assert by_edge(importing("--directed", edges=text)) == entries(ring(26), *[ascii_lowercase] * 2)
    text = '"","V1","V2","V3"\n"1",0,5,0\n"2",0,0,0\n"3",0,0,0\n'  # as R names them
    assert by_edge(importing("--directed", edges=text), "weights") == {("1", "2"): 5}


def test_a_square_of_numbers_may_be_either(importing):
    matrix = np.arange(25.0).reshape(5, 5) + np.array([0, 0, 0.5, 0.5, 0.5])
    text = as_bytes(np.savetxt, matrix, "%g")
    assert "pass --adjacency" in importing.refusal(edges=text)
    store = importing("--adjacency --directed", edges=text)
    assert by_edge(store, "weights") == entries(matrix, range(5), range(5))
    assert ("5", "6") in by_edge(importing("--source 1 --target 2", edges=text))


def claiming(*shape):
    fields = {"descr": "<i8", "fortran_order": False, "shape": shape}
    return as_bytes(np.lib.format.write_array_header_1_0, fields) + bytes(16)


def archive(**members):
    def save(file):
        with zipfile.ZipFile(file, "w") as zipped:
            for name, each in members.items():
                content = each if isinstance(each, bytes) else as_bytes(np.save, each)
                zipped.writestr(f"{name}.npy", content)

    return as_bytes(save)


def sparse(shape, data=(1,)):
    return archive(format="coo", shape=shape, data=data, row=[0], col=[1])


PATTERN = "%%MatrixMarket matrix coordinate pattern general\n{} {} {}\n1 2\n"
CLAIMS = [
    ("edges", PATTERN.format(10**12, 10**12, 1), "fewer than 2^31"),
    ("edges", PATTERN.format(2 * 10**9, 2 * 10**9, 1), "the limit is 100,000,000 nodes"),
    ("edges", PATTERN.format(9 * 10**7, 9 * 10**7, 1), "GB of memory"),
    ("edges", PATTERN.format(3, 3, 10**12), "more than its lines can hold"),
    ("edges", "%%MatrixMarket matrix array real general\n1000000 1000000\n1\n", "its lines can"),
    ("edges", claiming(2, 10**12), "room for only 2 values"),
    ("edges", archive(edge_index=claiming(2, 10**12)), "room for only 2 values"),
    ("edges", sparse([10**12] * 2), "fewer than 2^31"),
    ("edges", sparse([3, 3], claiming(10**12)), "room for only 2 values"),
    ("features", PATTERN.format(3, 10**12, 1), "fewer than 2^31"),
    ("features", PATTERN.format(3, 10**9, 1), "features, but the limit is"),
    ("features", PATTERN.format(6 * 10**7, 10**9, 1), "features, but the limit is"),
    ("features", PATTERN.format(10**9, 3, 1), "GB of memory"),
    ("features", claiming(10**12, 0), "fewer than 2^31"),
]


@pytest.mark.parametrize(("name", "content", "limit"), CLAIMS, ids=range(len(CLAIMS)))
def test_a_header_that_claims_too_much(importing, monkeypatch, name, content, limit):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4 * 10**9,) * 2)
    error = importing.refusal(
        f"--{name} {name}" * (name != "edges"), **{"edges": "1 2\n", name: content}
    )
    assert error.startswith(f"edgewise import: {name} ")
    assert limit in error


def test_running_out_of_memory_is_one_line(importing, monkeypatch):
    monkeypatch.setattr(importer, "Spool", lambda *_: np.empty(1 << 60, np.uint8))
    assert "out of memory" in importing.refusal(edges="1 2\n")


def test_an_array_of_triples_is_no_matrix_unasked(importing):
    triples = np.array([[1, 10, 5], [1, 11, 3], [2, 10, 4], [3, 12, 1], [4, 10, 2]])
    for array in triples, triples.T:
        edges = as_bytes(np.save, array)
        assert "just the two ends" in importing.refusal("--bipartite", edges=edges)
        assert importing("--bipartite --adjacency --directed", edges=edges).num_edges == 15


@pytest.mark.parametrize(("header", "columns"), [("", "012"), ("a,b,c\n", "abc")])
def test_a_missing_value_names_no_row(importing, header, columns):
    edges = f"{header}NA,2,3\n4,NA,NA\nNA,NA,5\n"
    a, b, c = columns
    store = importing("--adjacency --bipartite --directed", edges=edges)
    assert by_edge(store, "weights") == {("0", b): 2, ("0", c): 3, ("1", a): 4, ("2", c): 5}


@pytest.mark.parametrize("name", ["Total", "All"])
def test_a_matrix_s_margins_are_no_nodes(importing, name):
    edges = f",a,b,{name}\na,0,1,1\nb,1,0,1\n{name},1,1,2\n"
    assert "seems to hold totals" in importing.refusal(edges=edges)
