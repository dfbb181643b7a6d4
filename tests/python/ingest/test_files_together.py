"""Where the edges, the tables of nodes and the features meet."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from edge_files import as_bytes, by_edge

EDGES = "source,target\n1,2\n2,3\n3,4\n"


@pytest.mark.parametrize("mark", ["NaN", "NA", "n/a", "#DIV/0!", "#N/A", "\\N", "null"])
def test_a_missing_end_among_numbers_is_no_node(importing, mark):
    edges, nodes = f"{EDGES}4,{mark}\n", "id,a\n1,1\n2,2\n3,5\n4,1\n"
    for flags in "", "--bipartite", "--nodes nodes --add-nodes":
        assert f"{mark!r} seems to be missing" in importing.refusal(flags, edges=edges, nodes=nodes)
    listed = importing("--nodes nodes", edges=edges, nodes=f"{nodes}{mark},3\n")
    assert mark in listed.ids.to_pylist()
    assert mark in importing(edges=f"{edges}007,1\n").ids.to_pylist()


@pytest.mark.parametrize("spellings", [("e\u0301", "\u00e9"), ("4", "4.0")])
def test_two_spellings_in_two_files(importing, spellings):
    for listed, end in spellings, spellings[::-1]:
        files = {"edges": f"source,target\nx,{end}\n", "nodes": f"id,a\nx,1\n{listed},2\n"}
        assert "spell them alike" in importing.refusal("--nodes nodes", **files)


def test_a_table_that_lists_both_ends_is_not_taken_for_one_kind(importing):
    files = {"edges": "paper,source_work\n1,3\n2,4\n", "nodes": "paper,a\n1,1\n2,2\n3,5\n4,1\n"}
    assert "--no-bipartite" in importing.refusal("--nodes nodes --source 1 --target 2", **files)


def test_a_word_at_one_end_does_not_hide_shared_numbers(importing):
    assert "--bipartite" in importing.refusal(edges="student,course\n1,2\n2,CS1\n3,1\n")


def test_a_label_that_no_kind_takes_is_refused(importing):
    files = {"edges": "user,item\n1,1\n", "nodes": "item,a\n1,1\n", "more": "item,y\n1,p\n"}
    flags = "--bipartite --nodes nodes --features more --label y"
    assert "no table in --nodes has a column 'y'" in importing.refusal(flags, **files)


def test_an_added_node_has_the_earliest_time_of_either_kind(importing):
    files = {"users": "user,day\n1,7\n", "items": "item,day\n2,5\n1,3\n"}
    flags = "--bipartite --nodes users --nodes items --time day --add-nodes"
    store = importing(flags, edges="user,item\n1,1\n2,2\n", **files)
    assert store._arrays["node_times"].tolist() == [7, 3, 5, 3]


def test_classes_with_a_decimal_comma(importing):
    nodes = "id;y\n1;1,0\n2;1.000\n3;2,0\n4;1\n"
    store = importing("--nodes nodes --label y --decimal ,", edges=EDGES, nodes=nodes)
    assert [store.classes[i] for i in store._arrays["labels"]] == ["1", "1.000", "2", "1"]


def test_features_that_only_resemble_a_split(importing):
    nodes = "id,is_valid,commute\n1,1,train\n2,0,none\n3,1,none\n4,1,train\n"
    names = importing("--nodes nodes", edges=EDGES, nodes=nodes)._manifest["features"]
    assert names == ["is_valid", "commute=none", "commute=train"]


def test_lists_of_whole_floats(importing):
    edges = "source,target\n1,2\n"
    store = importing("--features lists", edges=edges, lists='{"1": [2.0, 0], "2": [2]}')
    assert store._arrays["features"].tolist() == [[1, 0, 1], [0, 0, 1]]
    values = '{"1": [2.0, 1.0], "2": [3.0, 5.0]}'
    assert "seems to hold values" in importing.refusal(
        "--features lists", lists=values, edges=edges
    )


@pytest.mark.parametrize(
    ("flags", "header"),
    [("", "score,name"), ("--id name", "score,name"), ("--id name", "score,id")],
)
def test_a_table_of_features_finds_its_ids(importing, flags, header):
    files = {"nodes": "name,a\n1,1\n2,2\n3,5\n4,1\n", "more": f"{header}\n4,1\n3,2\n1,3\n2,4\n"}
    store = importing(f"--nodes nodes --features more {flags}", edges=EDGES, **files)
    assert store._arrays["features"].ravel().tolist() == [4, 3, 1, 2]


def test_categories_in_a_table_of_features(importing):
    files = {"edges": "user,item\n1,2\n", "nodes": "item,a\n2,1\n", "more": "item,b\n2,7\n"}
    flags = "--bipartite --nodes nodes --features more --categorical"
    assert importing(f"{flags} a,b", **files)._manifest["features"] == ["a=1", "b=7"]
    files["edges"] = "source,target\n2,2\n"
    assert "no column 'c'" in importing.refusal(f"--no-{flags[2:]} c", **files)


def test_a_table_of_features_may_be_of_the_other_kind(importing):
    files = {"edges": "user,item\n1,1\n", "nodes": "user,a\n1,1\n", "more": "id,b\n1,7\n"}
    assert "--feature-kind" in importing.refusal(
        "--bipartite --nodes nodes --features more", **files
    )


@pytest.mark.parametrize("flags", ["", "--header yes"])
@pytest.mark.parametrize("items", ["3,7,9", "Alien,Brazil,Cars"])
@pytest.mark.parametrize("users", [("11", "12"), ("ann", "bo")])
def test_a_pivot_table(importing, flags, items, users):
    edges = f"userId,{items}\n{users[0]},4,,2\n{users[1]},,5,\n"
    store = importing(f"--bipartite --adjacency --directed {flags}", edges=edges)
    a, b, c = items.split(",")
    assert by_edge(store, "weights") == {(users[0], a): 4, (users[0], c): 2, (users[1], b): 5}


def test_a_pivot_table_whose_rows_are_named_last(importing):
    edges = "Alien,Brazil,userId\n4,,11\n,5,12\n"
    assert "put that column first" in importing.refusal("--bipartite --adjacency", edges=edges)


def test_an_empty_row_of_a_matrix_without_names(importing):
    assert "empty row" in importing.refusal("--bipartite --adjacency", edges="1,0,1\n,,\n0,1,0\n")


def test_konect_says_that_it_has_two_kinds(importing):
    edges = "% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 1\n"
    assert "pass --bipartite" in importing.refusal("", edges=edges)
    assert importing("--bipartite", edges=edges).num_nodes == 4


def test_a_first_row_that_counts_the_others(importing):
    edges = "4 3\n0 1\n1 2\n2 3\n"
    assert "may count the nodes" in importing.refusal("", edges=edges)
    assert [importing(f"--header {a}", edges=edges).num_nodes for a in ("yes", "no")] == [4, 5]


def test_graphml_has_one_set_of_ids(importing):
    edges = as_bytes(partial(nx.write_graphml, nx.Graph([("u1", "i1"), ("i1", "u2")])))
    assert "'i1' is at both ends" in importing.refusal("--bipartite", edges=edges)


def test_graphml_keeps_the_order_of_its_ends(importing):
    nodes = "".join(f'<node id="{name}"/>' for name in ("u1", "i2", "i1", "u2"))
    edges = '<edge source="u1" target="i1"/><edge source="u2" target="i2"/>'
    text = f'<graphml><graph edgedefault="undirected">{nodes}{edges}</graph></graphml>'
    assert importing("--bipartite", edges=text).ids.to_pylist() == ["u1", "u2", "i1", "i2"]


@pytest.mark.parametrize("header", ["index,user_id", "rank,user", "X,name"])
def test_a_first_column_does_not_pass_for_the_ids_beside_it(importing, header):
    files = {"edges": EDGES, "nodes": f"{header}\n1,4\n2,3\n3,1\n4,2\n"}
    assert "may have the ids; pass --id" in importing.refusal("--nodes nodes", **files)
    assert importing("--nodes nodes --id 2", **files).ids.to_pylist() == list("4312")


@pytest.mark.parametrize("index", [pd.RangeIndex(4, 0, -1), pd.Index([4, 3, 1, 2])])
def test_a_named_index_of_pandas_is_a_column(importing, index):
    frame = pd.DataFrame({"a": [1, 2, 3, 4]}, index.rename("who"))
    store = importing("--nodes nodes", edges=EDGES, nodes=as_bytes(frame.to_parquet))
    assert store.ids.to_pylist() == list(map(str, index))
    assert store._arrays["features"].ravel().tolist() == [1, 2, 3, 4]
    store = importing("--directed --source who", edges=as_bytes(frame.to_parquet))
    assert by_edge(store).keys() == {(str(i), str(a)) for i, a in frame.a.items()}


@pytest.mark.parametrize(("corner", "flags"), [("user", ""), ("", "--id 1")])
def test_the_numbered_header_of_pandas_is_no_row(importing, corner, flags):
    nodes = f"{corner},0,1\n1,5,6\n2,6,7\n3,7,8\n4,8,5\n"
    store = importing(f"--features nodes {flags}", edges=EDGES, nodes=nodes)
    assert store._arrays["features"].tolist() == [[5, 6], [6, 7], [7, 8], [8, 5]]
    edges = importing("--directed", edges=",0,1\n0,5,6\n1,6,7\n2,7,8\n")
    assert by_edge(edges).keys() == {("5", "6"), ("6", "7"), ("7", "8")}


def test_ids_that_are_lost(importing):
    nodes = as_bytes(pd.DataFrame({"id": np.float32([2**24 + 1, 1])}).to_parquet)
    assert "too large" in importing.refusal("--nodes nodes --add-nodes", edges=EDGES, nodes=nodes)
    assert "lost its last digits" in importing.refusal(edges=f"{EDGES}1.23457E+11,1\n")
    assert "line 3: to is 'NA'" in importing.refusal(edges='"from","to"\n"a","NA"\n"a",NA\n')


def test_a_row_of_totals_is_no_edge(importing):
    assert "line 5: it seems to be a row of totals" in importing.refusal(edges=f"{EDGES}Total,9\n")


def test_numbers_with_the_other_decimal_mark_are_no_categories(importing):
    files = {"edges": "source;target\n1;2\n", "nodes": "id;a;b\n1;0.5;1,5\n2;2.5;3,25\n"}
    assert "b is '1,5', but the decimal mark is '.'" in importing.refusal("--nodes nodes", **files)
    store = importing("--nodes nodes --categorical b", **files)
    assert store._manifest["features"] == ["a", "b=1,5", "b=3,25"]


def test_years_beside_dates_written_as_numbers(importing):
    files = {"edges": "u,v,t\n0,1,20240101\n", "nodes": "id,t\n0,2020\n1,2021\n"}
    assert "in other units" in importing.refusal("--nodes nodes --time t", **files)


def test_no_array_of_an_archive_is_passed_over_silently(importing):
    save = partial(as_bytes, np.savez, edge_index=[[0, 1, 2], [1, 2, 0]], y=[0, 1, 0])
    train, valid, test = np.eye(3, dtype=bool)
    edges = save(train_mask=train, valid_mask=valid, test_mask=test, edge_attr=[1, 2, 3])
    assert importing(edges=edges)._arrays["split"].tolist() == [0, 1, 2]
    assert "an array; not using edge_attr\n" in importing.report
    assert "has no train_mask" in importing.refusal(edges=save(test_mask=test))


def test_a_selection_of_a_frame_has_lost_its_counting_index(importing):
    whole = pa.Table.from_pandas(pd.DataFrame({"a": [1, 2, 3]}, pd.RangeIndex(3, name="who")))
    edges = as_bytes(partial(pyarrow.parquet.write_table, whole.slice(1)))
    assert "no column 'who'" in importing.refusal("--source who", edges=edges)


def test_a_part_without_values_does_not_make_numbers_text(importing):
    files = {"edges": "u,v\n1,2\n", "one": '{"id": 1, "a": 2.5}\n', "two": '{"id": 2, "a": null}\n'}
    store = importing("--nodes one --nodes two", **files)
    assert store._arrays["features"].tolist() == [[2.5], [2.5]]


@pytest.mark.parametrize(
    ("ends", "header", "flags"),
    [
        ("user,item", "sku,user", "--id sku"),
        ("author,book", "book_no,author", ""),
        ("source,target", "id,target", ""),
    ],
)
def test_a_table_that_refers_to_an_end_is_not_keyed_by_it(importing, ends, header, flags):
    files = {"edges": f"{ends}\n0,0\n1,1\n", "nodes": f"{header}\n0,1\n1,0\n"}
    assert "pass --node-kind" in importing.refusal("--bipartite --nodes nodes", **files)
    store = importing(f"--bipartite --nodes nodes --node-kind target {flags}", **files)
    assert store.ids.to_pylist()[2:] == ["0", "1"]
    assert store._arrays["features"][2:].tolist() == [[1], [0]]


def test_ids_from_one_are_not_added_to_an_array_s_rows(importing):
    files = {"edges": EDGES, "x": as_bytes(np.save, np.arange(4.0))}
    assert "count from 1" in importing.refusal("--features x --add-nodes", **files)
    store = importing("--features x --nodes nodes", nodes="id\n1\n2\n3\n4\n", **files)
    assert store._arrays["features"].ravel().tolist() == [0, 1, 2, 3]
    files["edges"] += "0,1\n"
    assert importing("--features x --add-nodes", **files).num_nodes == 5
