"""Tables of every format, against the cells that were written."""

import bz2
import gzip
import io
import json
import lzma
import random
import sqlite3
import tarfile
import zipfile
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import edgewise as ew
from edgewise.cli.main import main
from edgewise.ingest import files
from edgewise.ingest.files import InputError
from edgewise.ingest.options import Options
from edgewise.ingest.tables import delimited, records
from edgewise.ingest.tables.opening import open_table

ROWS = [["007", "NA", "1.5"], ['"Al" Y', "2024-01-01", "2"], ["7", "Zoë", "-3"]]
COLUMNS = {"u": [r[0] for r in ROWS], "v": [r[1] for r in ROWS], "w": [1.5, 2, -3]}
RECORDS = pa.table(COLUMNS).to_pylist()
CSV = 'u,v,w\n007,NA,1.5\n"""Al"" Y",2024-01-01,2\n7,Zoë,-3\n'.encode()


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def parquet(**columns):
    return saved(lambda file: pyarrow.parquet.write_table(pa.table(columns), file))


def arrow_stream(file):
    with pa.ipc.new_stream(file, pa.table(COLUMNS).schema) as writer:
        writer.write_table(pa.table(COLUMNS), 2)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
        for cell, shape in formats:
            sheet[cell].number_format = shape
    return saved(book.save)


def graphml(graph):
    return saved(lambda file: nx.write_graphml(graph, file))


def write(contents):
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda file: None)


@pytest.fixture(params=[3, 1 << 19], ids=["small chunks", "one chunk"])
def _chunk_sizes(request, monkeypatch):
    monkeypatch.setattr(delimited, "_LETTERS_PER_COLUMN", request.param)
    monkeypatch.setattr(records, "_LETTERS_AT_ONCE", request.param)


def opened(*names, **options):
    def recognizes(cells):
        return not {"u", "from", "id"}.isdisjoint(cell.strip("# ") for cell in cells)

    return open_table(list(map(Path, names)), Options(**options), Path, recognizes, "--header")


def table_of(content, **options):
    write({"file": content})
    return opened("file", **options)


def rows_of(table):
    columns = range(len(table.names))
    chunks = ([chunk.ids(i).to_pylist() for i in columns] for chunk in table.chunks(columns))
    return [list(row) for chunk in chunks for row in zip(*chunk, strict=True)]


def column_of(cells, **options):
    """Text in a CSV, or an array in Parquet."""
    if isinstance(cells, pa.Array):
        return table_of(parquet(id=range(len(cells)), x=cells), **options)
    return table_of("id|x\n" + "".join(f"{i}|{c}\n" for i, c in enumerate(cells)), **options)


def read(table, method):
    found = (getattr(chunk, method)(1) for chunk in table.chunks([0, 1]))
    return np.concatenate(list(found), axis=-1)


def imported(flags):
    assert main(["import", *flags.split(), "out"]) == 0
    store = ew.Store("out")
    ids = store.ids.to_pylist()
    return ids, {(ids[a], ids[b]) for a, b in store.data().edge_index.T.tolist()}


FORMS = {
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "lz4": pa.compress(CSV, "lz4", asbytes=True),
    "zip": zipped({"a/": "", "a/e.csv": CSV, "__MACOSX/a/._e.csv": "\0"}),
    "TSV": "u\tv\tw\n" + "".join("\t".join(row) + "\n" for row in ROWS),
    "Parquet in a zip": zipped({"e": parquet(**COLUMNS)}),
    "Feather": saved(lambda file: pyarrow.feather.write_feather(pa.table(COLUMNS), file)),
    "Arrow's stream": saved(arrow_stream),
    "JSON Lines": json_lines(RECORDS),
    "JSON Lines in UTF-16": gzip.compress(json_lines(RECORDS).encode("utf-16")),
    "Excel": workbook(
        a=[[None, "Title"], [], [None, *COLUMNS], *([None, *r.values()] for r in RECORDS)]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_cells_as_written(form):
    table = table_of(FORMS[form])
    assert (table.names, rows_of(table), table.first_rows()) == (list(COLUMNS), ROWS, ROWS)
    assert files.kind_of_all([Path("file")]) == "table"


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_file_is_refused_or_read(form):
    content, draw = FORMS[form], random.Random(0)
    content = content.encode() if isinstance(content, str) else content
    for _ in range(6):
        cut = draw.randrange(len(content))
        for damaged in content[:cut], content[:cut] + b"\x7f\x01" + content[cut + 2 :]:
            try:
                found = str(len(rows_of(table_of(damaged))))
            except InputError as error:
                found = str(error)
            assert found.startswith(("file", *"0123"))
            assert "\n" not in found


TAGS = [["# 1 fan", "bob"], ["#python", "#rust"], ["% Arabica", "bob"], ["//x.com", "ann"]]
TAGGED = "".join(",".join(row) + "\n" for row in TAGS)
TEXTS = [
    ("u,v\n" + TAGGED, {}, TAGS, ""),
    (TAGGED, {"header": "no"}, TAGS, ""),
    ("u,v\n1,2\n#tag,3\n", {}, [["1", "2"], ["#tag", "3"]], ""),
    ("u,v\n1,2\n#3,4\n", {"comments": "no"}, [["1", "2"], ["#3", "4"]], ""),
    ("u,v\n1,2\n#3,4\n#a,b\n", {"comments": "yes"}, [["1", "2"]], "2 comments"),
    ('# by me, today\n# u v\n1 2\n% 5" more\n3 4\n', {}, [["1", "2"], ["3", "4"]], "2 comments"),
    ("# u\tv\n1\t2\n", {"header": "yes"}, [["1", "2"]], ""),
    (
        "Title\n\nu,v\n1,2\n,\n\ufeffu,v\n# more\n3,4\n",
        {},
        [["1", "2"], ["3", "4"]],
        "1 title, 2 blank rows, 1 repeated header, 1 comment",
    ),
    ('u,v\n1,"a\n\n# b\nu,v\n"\n2,5"\n', {}, [["1", "a\n\n# b\nu,v\n"], ["2", '5"']], ""),
    ('u\tv\n"Al" Y\tb\n"He"\tHe\n', {}, [['"Al" Y', "b"], ['"He"', "He"]], ""),
    ('u\tv\n"""Al"" Y"\t"b\tc"\n', {}, [['"Al" Y', "b\tc"]], ""),
    ('"u"\t"v"\n"a"\t"b"\n', {}, [["a", "b"]], ""),
    ('u\tv\n"a"\tb\n', {"quotes": "yes"}, [["a", "b"]], ""),
    ('u,v\n"a" b,"c\n', {"quotes": "no"}, [['"a" b', '"c']], ""),
    ('u v\n"a  b"  \t"c"\n', {}, [["a  b", "c"]], ""),
    ("{A-1},{B-2}\n{B-2},{C-3}\n", {}, [["{A-1}", "{B-2}"], ["{B-2}", "{C-3}"]], ""),
    ("ORC1\tgraph\ngraph\tBZh9\n", {}, [["ORC1", "graph"], ["graph", "BZh9"]], ""),
    ('{"u": 1}\n\n{"v": 7.0, "u": "a"}', {}, [["1", ""], ["a", "7"]], "1 blank row"),
    (json_lines([{"u": 2**70, "v": 1e15}]), {}, [[str(2**70), str(10**15)]], ""),
    (json_lines([{"u": 2**60 + 1}, {"u": 7.0}]), {}, [[str(2**60 + 1)], ["7"]], ""),
    (parquet(u=[7.0, 1e15], v=[0.5, None]), {}, [["7", "0.5"], [str(10**15), ""]], ""),
    (workbook([("A2", "000")], a=["uv", [7, 1e15]]), {}, [["007", str(10**15)]], ""),
    ('# today\n{"u": 1}\n{"u": 2}\n', {}, [["1"], ["2"]], "1 comment"),
    ("Friends\na,b\nb,c\n", {}, [["a", "b"], ["b", "c"]], "1 title"),
    ("sep=;\na;b\nb;c\n", {}, [["a", "b"], ["b", "c"]], "1 title"),
    ('u,v\na,b\n"u", "v"\nc,d\n', {}, [["a", "b"], ["c", "d"]], "1 repeated header"),
    ("u|v\n---|:---\n1|2\n", {}, [["1", "2"]], "1 rule"),
    ('1::"A", B::a|b\n2::C: D E::c\n', {}, [["1", '"A", B', "a|b"], ["2", "C: D E", "c"]], ""),
    ("u,v\na::b,c::d\nc::d,e::f\n", {}, [["a::b", "c::d"], ["c::d", "e::f"]], ""),
    ("Friends\nu|v\n---|---\n1|2\n", {}, [["1", "2"]], "1 title, 1 rule"),
    ('"u" ,"v"\n"a" ,"b"\n"b" ,"c"\n', {}, [["a", "b"], ["b", "c"]], ""),
    ('My export\n"u","v"\n"a","b"\n', {}, [["a", "b"]], "1 title"),
    ("sep=:\nu:v\na,b:c\n", {}, [["a,b", "c"]], "1 title"),
    ("u,v\n1,2,\n3,4,\n", {}, [["1", "2", ""], ["3", "4", ""]], ""),
    ('u,v\n#a,"b\nc"\n', {}, [["#a", "b\nc"]], ""),
    ("0 1 {}\n1 2 {'w': np.float64(0.5)}\n", {}, [["0", "1", ""], ["1", "2", "0.5"]], ""),
]


@pytest.mark.usefixtures("_chunk_sizes")
@pytest.mark.parametrize(("content", "options", "rows", "skipped"), TEXTS, ids=range(len(TEXTS)))
def test_each_line_is_a_row_or_is_counted(content, options, rows, skipped):
    table = table_of(content, **options)
    assert rows_of(table) == rows_of(table) == rows
    assert table.notes == [f"skipped {skipped}"] * bool(skipped)


def tar(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("e.csv"))


KARATE = nx.karate_club_graph()
REFUSED = [
    ("u,v\n1,2\n# 3,4\n5,6\n", "line 3: '# 3,4' may be a comment or a row; pass --comments"),
    ("#3,4\n1,2\n1,3\n", "line 1: .* pass --comments"),
    ("# a,b\nc,d\nd,e\n", "line 1: .* pass --comments"),
    ("1 2\n#Nodes 34\n2 3\n", "line 2: .* pass --comments"),
    ('u\tv\n"He"\tHe\n', "line 2: .* pass --quotes"),
    ("u\tv\n" + "a\tb\n" * 1001 + '"Al" Y\tb\n', "line 1003: .* pass --quotes no"),
    ('u,v\n"Al" Y,b\nb,c\n', "line 2: .* pass --quotes no"),
    ("1,2\n3,4,\n5,6,\n", "line 1: it has 2 columns, not 3"),
    ("u,v\n1,2\nv,u\n3,4\n", "line 3: .* header in another order"),
    ("5 6\n1 2 3\n2 3 4\n", "line 1: it has 2 columns, not 3"),
    ("u,v\n5,2,3\n7,5,6\n", "line 1: it has 2 columns, not 3"),
    ('{"u": 1}\n{"u": 2}\n\n{"u": 2\n', "line 4: .* no row of JSON Lines"),
    ('{"u": 1}\n{"u": [2]}\n', "u holds list"),
    ('{"u": 1}\n{"u": 1e17}\n', "line 2: .* too large to be exact"),
    ('{"u": "a"}\n{"u": 1e17}\n', "line 2: .* too large to be exact"),
    ("{'u': 1, 'v': 2}\n{'u': 2, 'v': 3}\n", "line 1: .* no row of JSON Lines"),
    ("(0, 1)\n(1, 2)\n", "tuples"),
    ('[{"u": 1}]', "save it as JSON Lines"),
    ("0 1 {}\n2\n", "line 2: .* networkx"),
    (parquet(u=np.float32([1, 2**24])), "row 2: .* too large to be exact"),
    (workbook(a=["uv", ["a\nb", 1], [1e17, 1]]), "row 3: .* too large to be exact"),
    (workbook(a=["uv"], b=["uv"]), "several sheets; pass --sheet, from a, b"),
    (zipped({"a": CSV, "b": CSV}), r"a zip of 2 files \(a, b\)"),
    (zipped({"a/data.pkl": ""}), r"torch's \.pt"),
    (zipped({"META-INF/manifest.xml": ""}), "OpenDocument"),
    (gzip.compress(bz2.compress(CSV)), "bz2 inside"),
    (saved(tar), "it is tar"),
    (saved(lambda file: nx.write_gexf(KARATE, file)), "GEXF"),
    (saved(lambda file: nx.write_gml(KARATE, file)), "GML"),
    (saved(lambda file: nx.write_pajek(nx.path_graph(3), file)), "Pajek"),
    ("// made by hand\ndigraph G {\n a -> b;\n}\n", "DOT"),
    (graphml(KARATE).replace(b"</graphml>", b'<graph><node id="x"/></graph></graphml>'), "several"),
    (graphml(KARATE)[:-20], "cannot be read as GraphML"),
    (b"\x89HDF\r\n\x1a\n", "HDF5"),
    (gzip.compress(b"X\n\0\0\0\3\0\4"), "RDS"),
    (b"%PDF-1.7\n", "PDF"),
    ("1," * files.MOST_COLUMNS + "1\n", "limit of 100,000 columns"),
    (gzip.compress(b"a" * (files.LONGEST_LINE + 1), 1), "line of over 4,194,304 characters"),
    (parquet(u=["a", "b" * (files.LONGEST_CELL + 1)]), "row 2: u is over the limit"),
    (zipped({"xl/workbook.xml": " " * 5_000_000}), "limit of 200 times its size"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_what_is_refused(content, cause):
    with pytest.raises(InputError, match=f"^file.*{cause}"):
        rows_of(table_of(content))


def test_a_database_is_refused_by_its_name():
    database = sqlite3.connect("file")
    database.execute("create table edges (u, v)")
    database.close()
    with pytest.raises(InputError, match="SQLite"):
        opened("file")


@pytest.mark.parametrize("header", ['"from" "to"', '"a" "b"', "a b"])
def test_r_does_not_head_the_names_of_its_rows(header):
    quote = header[0] * (header[0] == '"')
    rows = (f"{quote}{i}{quote} {a} {b}\n" for i, (a, b) in enumerate(KARATE.edges, 1))
    write({"r.txt": f"{header}\n{''.join(rows)}"})
    assert imported("--edges r.txt --directed")[1] == {(str(a), str(b)) for a, b in KARATE.edges}


def test_a_title_with_a_word_for_each_column():
    write({"e": "My export\nfrom; to\n1; 2\n2; 3\n"})
    assert imported("--edges e --directed")[1] == {("1", "2"), ("2", "3")}


def test_a_list_of_networkx():
    nx.write_edgelist(KARATE, "list")
    imported("--edges list --weight weight")
    assert ew.Store("out").data().edge_weight.sum() == 2 * KARATE.size("weight")


def test_graphml_keeps_its_direction_and_its_lone_nodes(capsys):
    graph = nx.DiGraph([("007", "b"), ("b", "c")], node_default={"size": 5})
    graph.add_node("lone", size=2, id="other")
    write({"g": graphml(graph), "plain": graphml(graph.to_undirected()), "n": "id\n007\nb\nc\n"})
    assert imported("--edges g") == (["b", "c", "007", "lone"], set(graph.edges))
    assert imported("--edges g --nodes g --columns size")[0] == list(graph)
    assert ew.Store("out").data().x.tolist() == [[5], [5], [5], [2]]
    for flags, cause in ("g --nodes n", "'lone' has no edge"), ("plain --directed", "undirected"):
        assert main(["import", "--edges", *flags.split(), "out"]) == 1
        assert cause in capsys.readouterr().err


def test_edges_and_nodes_from_two_sheets():
    write({"book": workbook(Links=["uv", [1, 2]], People=[["id", "age"], [2, 30], [1, 40]])})
    assert imported("--edges book --nodes book --sheet links --node-sheet People")[0] == ["2", "1"]


def test_parts_are_matched_by_name():
    write(
        {
            "t/_SUCCESS": "",
            "t/day=a%20b/.part-2.crc": b"crc\0",
            "t/day=a%20b/part-10": gzip.compress(parquet(v=[4.0], u=[3])),
            "t/day=a%20b/part-2": gzip.compress(parquet(u=[1], v=[2])),
            "t/day=c/part-0": "v,u\n\n6,5\n",
            "t/day=c/part-1": "",
            "more": '{"day": "d", "u": 7, "v": 8}\n',
        }
    )
    table = opened("t", "more")
    expected = [["1", "2", "a b"], ["3", "4", "a b"], ["5", "6", "c"], ["7", "8", "d"]]
    assert (table.names, rows_of(table), table.first_rows()) == (["u", "v", "day"], *[expected] * 2)
    assert table.notes == ["4 parts", "skipped 1 empty part, 1 blank row"]
    places = [chunk.where(0) for chunk in table.chunks([2])]
    assert places[1:] == ["t/day=a%20b/part-10, row 1", "t/day=c/part-0, line 3", "more, line 1"]
    assert len(imported("--edges t --edges more --directed")[1]) == 4


@pytest.mark.parametrize(
    ("first", "second", "flags", "cause"),
    [
        ("% bip unweighted\n1 1\n", "% bip unweighted\n2 1\n", [], "pass --bipartite"),
        ("1,0,1\n", "0,0,1\n,,\n0,1,0\n", ["--bipartite", "--adjacency"], "empty row"),
    ],
)
def test_parts_are_refused_as_one_file_is(first, second, flags, cause, capsys):
    write({"t/a": first, "t/b": second})
    assert main(["import", "--edges", "t", *flags, "out"]) == 1
    assert cause in capsys.readouterr().err


def test_later_parts_follow_the_first():
    write({"a": "a b\nb c\n", "b": "d e\n", "c": "who,whom\nx,y\n", "d": "whom,who\nx,y\n"})
    assert rows_of(opened("a", "b")) == [["a", "b"], ["b", "c"], ["d", "e"]]
    assert rows_of(opened("c", "d", header="yes")) == [["x", "y"], ["y", "x"]]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("a b", "b has the columns u, w, but a has u, v"),
        ("a c", "c has the columns 1 to 2, with no header, but a has u, v"),
        ("a a", "a is given twice"),
        ("t t/a", "t/a is given twice"),
        ("a absent", "absent does not exist"),
        ("none", "no table in it"),
        ("delta", "Delta Lake"),
    ],
)
def test_parts_that_do_not_belong_together(names, cause):
    write({"a": "u,v\n1,2\n", "b": "u,w\n1,2\n", "c": "1,2\n", "t/a": "u,v\n1,2\n"})
    write({"none/_SUCCESS": "", "delta/_delta_log/0.json": "{}", "delta/a": CSV})
    with pytest.raises(InputError, match=cause):
        opened(*names.split())


@pytest.mark.usefixtures("_chunk_sizes")
@pytest.mark.parametrize(
    "shape",
    [
        *("%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S.%f%z", "%d/%m/%Y %H:%M:%S.%f %z"),
        *("%m/%d/%y %I:%M:%S.%f %p", "%d.%m.%Y %H:%M:%S,%f", "%a, %d %b %Y %H:%M:%S.%f GMT"),
        "%B %d, %Y %H:%M:%S.%f",
    ],
)
def test_dates_are_exact(shape):
    draw, start = random.Random(0), datetime(1970, 1, 1, tzinfo=timezone.utc)
    times = [0, 86_400 * 10**6, *(draw.randrange(2 * 10**15) for _ in range(8))]
    zone = timezone(timedelta(hours=-3.5 if "%z" in shape else 0))
    moments = ((start + timedelta(microseconds=time)).astimezone(zone) for time in times)
    table = column_of([moment.strftime(shape) for moment in moments])
    assert read(table, "times").tolist() == times


@pytest.mark.parametrize(
    ("cells", "options", "times"),
    [
        ([2**53 + 1, " -4"], {}, [2**53 + 1, -4]),
        (["1.5", "2"], {}, [1.5, 2.0]),
        (pa.array([3.0]), {}, [3]),
        (pa.array([date(1970, 1, 2)]), {}, [86_400 * 10**6]),
        (pa.array([-5000], pa.timestamp("ns", "Asia/Tokyo")), {}, [-5]),
        (["02/01/1970"], {"dates": "dmy"}, [86_400 * 10**6]),
        (["01/02/1970"], {"dates": "mdy"}, [86_400 * 10**6]),
    ],
)
def test_times(cells, options, times):
    assert repr(read(column_of(cells, **options), "times").tolist()) == repr(times)


@pytest.mark.usefixtures("_chunk_sizes")
@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/01/2024", "01/02/2024"], "line 3: .* pass --dates"),
        (["13/01/2024", "01/01/2024", "01/13/2024"], "line 4: .* no date"),
        (["2023-01-01", "2023-02-28", "2023-02-29"], "line 4: .* no date"),
        (["1", "2", "2024-01-01"], "line 4: .* all numbers or all dates"),
        (["01022020", "31012021"], "line 2: .* seems to be a date"),
        (["1", ""], "line 3: x is ''"),
        (pa.array([date.min, None]), "row 2: x is ''"),
    ],
)
def test_bad_times(cells, cause):
    with pytest.raises(InputError, match=cause):
        read(column_of(cells), "times")


@pytest.mark.usefixtures("_chunk_sizes")
@pytest.mark.parametrize(
    ("cells", "values", "words"),
    [
        (["0", "7%", "NA", "-12.5 %"], [0, 0.07, np.nan, -0.125], 0),
        (["$1,100.50", "-$2", "($3.00)"], [1100.5, -2, -3], 0),
        (["1.100,50 €", "2 €"], [1100.5, 2], 0),
        (["$1", "$2", "€3", "4"], [1, 2, np.nan, np.nan], 2),
        (["1970-01-03", "", "1970-01-01 12:00"], [2, np.nan, 0.5], 0),
        (["a", "b", "01/02/2024"], [np.nan] * 3, 3),
        (pa.array([date(1970, 1, 3), None]), [2, np.nan], 0),
    ],
)
def test_quantities(cells, values, words):
    found, is_word = read(column_of(cells), "parsed")
    np.testing.assert_allclose(found, values)
    assert is_word.sum() == words


@pytest.mark.parametrize(
    "cells", [["-1", "1", "-1.0", " "], pa.array([-1, 1, -1, None]), pa.array([-1, 1, -1, np.nan])]
)
def test_what_is_said_to_be_missing(cells):
    table = column_of(cells, missing=("-1",))
    assert read(table, "is_missing").tolist() == [True, False, True, True]
    np.testing.assert_equal(read(table, "parsed")[0], [np.nan, 1, np.nan, np.nan])


def test_na_is_missing_only_among_quoted_text():
    table = table_of('"id","x"\nNA,"NA"\n\n2,NA\n')
    assert read(table, "is_missing").tolist() == [False, True]
    with pytest.raises(InputError, match="line 2: id is 'NA', so the id is missing"):
        rows_of(table)
    assert not read(table_of('"id","x"\n1,NA\n2,EU\n'), "is_missing").any()


def test_the_file_says_which_columns_are_text():
    columns = {"a": ["01"], "b": pa.array(["2"]).dictionary_encode(), "c": [3]}
    rows = [{"a": "01", "b": "2", "c": "2024-01-01"}]
    for content in parquet(**columns), json_lines(rows):
        assert list(map(table_of(content).is_text, range(3))) == [True, True, False]


def test_pandas_says_which_numbers_are_categories():
    frame = pa.table({"a": [1], "b": [1]}).to_pandas().astype({"b": "category"})
    assert list(map(table_of(frame.to_parquet()).is_text, range(2))) == [False, True]


def test_a_quoted_comma_does_not_settle_what_a_point_means():
    with pytest.raises(InputError, match="pass --decimal"):
        read(table_of('u,v\n"3,17",1.234\n"4,5",2.345\n'), "parsed")


def test_numbers_that_a_sheet_holds_as_text():
    content = workbook(a=["uv", [1, 1.125], [2, "1,125"]])
    assert read(table_of(content, decimal=","), "parsed")[0].tolist() == [1.125, 1.125]
    with pytest.raises(InputError, match=r"row 3: .* pass --decimal"):
        read(table_of(content), "parsed")
