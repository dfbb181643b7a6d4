"""Which columns are an edge's ends, whether they are two kinds of node, and their times."""

import random
from pathlib import Path

import numpy as np
import pytest
from edge_files import as_bytes, by_edge

from edgewise.ingest.edges import structure
from edgewise.ingest.edges.pairs import nodes_in, pairs_in
from edgewise.ingest.files import InputError
from edgewise.ingest.options import Options

PAIRS = [("0", "1"), ("0", "2"), ("2", "1"), ("3", "0"), ("2", "3"), ("1", "3"), ("1", "0")]


def table(header, row):
    """In a row, s and t are the ends and n is its number."""
    rows = (row.format(s=s, t=t, n=n) for n, (s, t) in enumerate(PAIRS, 1))
    return "\n".join([header, *rows, ""]).lstrip("\n")


@pytest.mark.parametrize(
    ("header", "row", "flags"),
    [
        ("txn_id,payer,payee,amount", "10{n},{s},{t},3{n}.0", ""),
        ("txn_id,a,b,amount", "10{n},{s},{t},3{n}", ""),
        ("Unnamed: 0,a,b", "1{n},{s},{t}", ""),
        (",a,b", "{n},{s},{t}", ""),
        ('"","a","b"', '"{n}",{s},{t}', ""),
        ("X,a,b", "{n},{s},{t}", ""),
        ("id,a,b", "{n},{s},{t}", ""),
        ("index,who,whom", "{n},{s},{t}", ""),
        ("id,parent_id", "{s},{t}", ""),
        ("Id,Target,Source,Type,Weight", "{n},{t},{s},Directed,1", ""),
        (":END_ID,:START_ID,:TYPE,since:int", "{t},{s},KNOWS,{n}", ""),
        (":START_ID(Person),:END_ID(Person),:TYPE", "{s},{t},KNOWS", ""),
        ("# FROMNODEID\tTONODEID\tOTHER", "{s}\t{t}\t{n}", ""),
        ("branch,to_account,from_account", "{n},{t},{s}", ""),
        ("followee_id,follower_id,app", "{t},{s},{n}", ""),
        ("user1,user2,common", "{s},{t},{n}", ""),
        ("protein1 protein2 combined_score", "{s} {t} 15{n}", ""),
        ("user_id,friend_id", "{s},{t}", ""),
        ("head,relation,tail", "{s},likes,{t}", ""),
        ("when,a,b,paid,new", "2024-01-0{n},{s},{t},$1{n},true", ""),
        ("a,b,from,to", "{s},{t},2024-01-0{n},2024-02-0{n}", ""),
        ("source,target,from,to", "{s},{t},199{n},200{n}", ""),
        ("POST,SOURCE_BOARD,TARGET_BOARD", "{n},{s},{t}", ""),
        ("target,other", "{t},{s}", ""),
        ("", "{s} {t} 0.{n}", ""),
        ("", "{s} {t} {{}}", ""),
        ("", "{s} {n} {t}", "--weight 2"),
        ("rating,b,a", "{n},{t},{s}", "--source a"),
        ("dst,other,src", "{t},{n},{s}", "--target dst"),
        ("userId,movieId", "{s},{t}", "--no-bipartite"),
        ("_c0,_c1", "{s},{t}", ""),
        ("level_0,level_1,value", "{s},{t},{n}", ""),
        ("src_ip,dst_ip,bytes,packets", "{s},{t},{n},{n}", ""),
        ("Var1,Var2,Freq", "{s},{t},{n}", ""),
        ("author,coauthor", "{s},{t}", ""),
        ("user,mentioned_user", "{s},{t}", ""),
    ],
)
def test_the_ends_are_found(importing, header, row, flags):
    assert by_edge(importing(f"--directed {flags}", edges=table(header, row))).keys() == set(PAIRS)


@pytest.mark.parametrize(
    ("header", "row", "flags"),
    [
        ("", "{s} {t} {n}", ""),
        ("", "{s} _hypernym {t}", ""),
        ("a,b,c", "{s},{t},{n}", ""),
        ("a,b,c", "{s},{t},{n}", "--source a"),
        ("a,b,feature1,feature2", "{s},{t},{n},{n}", ""),
        ("From Bank,Payer No,To Bank,Other No", "{n},{s},{n},{t}", ""),
        ("id,payer,amount", "{n},{s},{t}", ""),
        ("index,a", "{n},{t}", ""),
        ("Unnamed: 0,a", "{n},{s}", ""),
        ("txn_id,payer,amount", "{n},{s},{t}", ""),
        ("id,parent_id,depth", "{n},{s},{t}", ""),
        ("_c0,_c1,_c2", "{s},{t},{n}", ""),
        ("index,neighbor,rank", "{s},{t},{n}", ""),
        ("user,friend,game", "{s},{t},9{n}", ""),
        ("user,mentioned_user,item", "{s},{t},9{n}", ""),
        ("payer,payee,from_account,to_account", "{s},{t},{s},{t}", ""),
    ],
)
def test_unclear_ends_are_asked_for(importing, header, row, flags):
    error = importing.refusal(flags, edges=table(header, row))
    assert "pass --source and --target" in error
    assert all(name in error for name in header.split(","))


@pytest.mark.parametrize(
    "header",
    [
        *("userId,movieId", ":START_ID(User),:END_ID(Movie)", "customer,product", "u,i"),
        *("plant,pollinator", "buyer_id,product_id", "product,product_category"),
    ],
)
def test_two_kinds_that_share_ids(importing, header):
    edges = table(header, "{s},{t}")
    assert "pass --bipartite" in importing.refusal(edges=edges)
    store = importing("--bipartite", edges=edges)
    assert store.ids.to_pylist() == list("01230123")
    assert store._manifest["kinds"] == {"sources": 4, "names": header.split(",")}
    listed = {(int(s), 4 + int(t)) for s, t in PAIRS}
    found = set(map(tuple, store._arrays["edge_index"].T.tolist()))
    assert found == listed | {(t, s) for s, t in listed}


def test_a_last_row_of_totals_is_no_edge(importing):
    edges = table("txn_id,payer,payee", "{n},{s},{t}") + "Total,9,10\n"
    assert "line 9: it seems to be a row of totals" in importing.refusal(edges=edges)


def test_a_tree_names_each_node_once(importing):
    store = importing("--directed", edges="id,parent_id\n1,0\n2,0\n")
    assert by_edge(store).keys() == {("1", "0"), ("2", "0")}


def test_ids_that_numpy_wrote_as_floats(importing):
    assert importing(edges=as_bytes(np.savetxt, [[12, 3], [3, 25]])).num_nodes == 3


def test_two_kinds_with_ids_of_their_own(importing):
    assert "kinds" in importing(edges="gene,disease,score\nx,flu,1\ny,flu,2\n")._manifest
    assert "kinds" not in importing(edges="hero,ally,score\nx,y,1\ny,z,2\n")._manifest
    edges = "item,user\ni2,u1\ni1,u1\ni1,u0\n"
    store = importing(edges=edges)
    assert store.ids.to_pylist() == ["u0", "u1", "i1", "i2"]
    assert "bipartite" in importing.report
    store = importing("--nodes nodes", edges=edges, nodes="id,a\ni1,1\nu1,2\ni2,3\nu0,4\n")
    assert store.ids.to_pylist() == ["i1", "u1", "i2", "u0"]
    assert "kinds" not in store._manifest


RATINGS = "userId,movieId,rating,timestamp\n2,1,4,50\n1,3,5,40\n1,1,3,60\n"
USERS, MOVIES = "age,userId\n30,2\n50,1\n", "movieId,age,genre\n3,7,b\n2,8,a\n1,12,a\n"


@pytest.mark.parametrize(
    ("flags", "users", "movies"),
    [
        ("", USERS, MOVIES),
        ("", USERS.replace("userId", "user_id"), MOVIES.replace("movieId", "Movie")),
        (
            "--node-kind movieId --node-kind source",
            USERS.replace("userId", "id"),
            MOVIES.replace("movieId", "film"),
        ),
    ],
)
def test_a_table_for_each_kind(importing, flags, users, movies):
    flags += " --bipartite --nodes movies --nodes users --label genre"
    store = importing(flags, edges=RATINGS, users=users, movies=movies)
    assert store.ids.to_pylist() == ["2", "1", "3", "2", "1"]
    assert store.data().x.tolist() == [[30, 9], [50, 9], [40, 7], [40, 8], [40, 12]]
    assert len(set(store._manifest["features"])) == 2
    assert (store.data().y.tolist(), store.classes) == ([-1, -1, 1, 0, 0], ["a", "b"])
    assert store._arrays["edge_index"].T.tolist()[:3] == [[4, 0], [2, 1], [4, 1]]


def test_features_of_one_kind(importing):
    flags = "--bipartite --features lists --feature-kind target"
    store = importing(flags, edges=RATINGS, lists='{"3": [0], "1": [1]}')
    assert _dense(store).tolist() == [[0, 0], [0, 0], [0, 1], [1, 0]]
    rows = as_bytes(np.save, np.array([[1.0], [2], [3]]))
    flags = "--bipartite --nodes movies --features rows --feature-rows table"
    store = importing(flags, edges=RATINGS, movies=MOVIES, rows=rows)
    assert _dense(store)[2:, 0].tolist() == [1, 2, 3]


def _dense(store):
    return store.data().x.to_dense().numpy()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--nodes plain", "plain may describe userId or movieId; pass --node-kind"),
        ("--features lists", "pass --feature-kind"),
        ("--nodes plain --node-kind film", "must be source or target"),
        ("--nodes users --nodes movies --label age", "both kinds"),
        ("--nodes users --label genre", "has a column 'genre'"),
        ("--nodes plain --node-kind target", "line 3: the node '3' is not in plain"),
        ("--time timestamp --weight rating --duplicates max", "drop --duplicates"),
        ("--time day", "no column 'day'"),
        ("--time day --nodes users", "neither the edges nor the nodes"),
    ],
)
def test_what_kinds_and_times_refuse(importing, flags, cause):
    files = {"users": USERS, "movies": MOVIES, "plain": "id,a\n1,1\n2,2\n", "lists": '{"1": [0]}'}
    assert cause in importing.refusal(f"--bipartite {flags}", edges=RATINGS, **files)


def read(reader, store, text):
    Path("asked").write_text(text)
    found = reader(store, [Path("asked")], Options(), Path().joinpath)
    return (found if reader is nodes_in else np.hstack(list(found)).T).tolist()


def test_ids_are_looked_up_in_their_own_kind(importing):
    store = importing("--bipartite", edges=RATINGS)
    for text in "2,1\n1,3\n", "n,movieId,userId\n9,1,2\n9,3,1\n", "movie,user\n1,2\n3,1\n":
        assert read(pairs_in, store, text) == [[1, 2], [0, 3]]
    for text in "2\n1\n", "userId\n2\n1\n", "age,userId\n5,2\n6,1\n":
        assert read(nodes_in, store, text) == [1, 0]
    for reader, text, cause in (
        (pairs_in, "1,1\n1,2\n", "line 2: the node '2' is not in out as a movieId"),
        (nodes_in, "1\n3\n", "line 2: .*'3', which is not in out as a userId"),
        (nodes_in, "movieId\n1\n", "has no column userId"),
    ):
        with pytest.raises(InputError, match=cause):
            read(reader, store, text)


def test_a_list_of_words_for_ids(importing):
    store = importing(edges="from,to\nAnn Lee,Bo Ek\nBo Ek,cy\n")
    assert read(nodes_in, store, "Ann Lee\nBo Ek\n") == [2, 1]
    assert read(nodes_in, store, "cy\n") == read(nodes_in, store, "id\ncy\n") == [0]


@pytest.mark.parametrize("is_directed", [False, True])
@pytest.mark.parametrize("start", [2**62, -5, -5.25])
def test_a_repeated_edge_keeps_its_earliest_row(importing, monkeypatch, is_directed, start):
    monkeypatch.setattr(structure, "edges_per_window", lambda: 60)
    draw = random.Random(0)
    # The first chunks are whole numbers, even where the last are not.
    times = [(int(start) if row < 200 else start) + draw.randrange(9) for row in range(400)]
    rows = [(*draw.choices("abcdefghij", k=2), time, row) for row, time in enumerate(times)]
    first = {}
    for a, b, time, row in sorted(rows, key=lambda row: row[2]):
        for pair in [(a, b)] if is_directed else [(a, b), (b, a)]:
            first.setdefault(pair, (time, row))
    parts = "train", "valid", "test"
    text = "".join(f"{a},{b},{time},{row},{parts[row % 3]}\n" for a, b, time, row in rows)
    half = text.index("\n", len(text) // 3) + 1
    flags = "--edges more --time t --weight w --edge-split p" + " --directed" * is_directed
    store = importing(flags, edges="u,v,t,w,p\n" + text[:half], more="u,v,t,w,p\n" + text[half:])
    assert store._arrays["edge_times"].dtype == type(start)
    assert by_edge(store, "edge_times") == {pair: time for pair, (time, _) in first.items()}
    assert by_edge(store, "weights") == {pair: row for pair, (_, row) in first.items()}
    assert by_edge(store, "edge_split") == {pair: row % 3 for pair, (_, row) in first.items()}


def test_times_of_nodes(importing):
    movies = "movieId,timestamp,a\n3,20,1\n1,10,2\n"
    store = importing("--bipartite --nodes movies --time timestamp", edges=RATINGS, movies=movies)
    assert store._arrays["node_times"][2:].tolist() == [20, 10]
    assert store._arrays["node_times"][:2].max() <= 10
    assert sorted(store._arrays["edge_times"]) == [40, 40, 50, 50, 60, 60]
    assert store._manifest["features"] == ["a"]


def test_the_edges_and_the_nodes_are_timed_alike(importing):
    files = {"edges": "u,v,t\n0,1,2024-01-01\n", "nodes": "id,t\n0,2020\n1,2021\n"}
    assert "in other units" in importing.refusal("--nodes nodes --time t", **files)
