"""Whole jobs by the real commands: recommending films, labelling pages, and epochs on links."""

import argparse
import json
import os
import subprocess
import sys
import time
from ast import literal_eval
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from formats import markdown_table, megabytes
from job_scores import CUTOFF, best_rank, by_popularity, by_svd, judged, top_of
from saved import read_parts, write_parts

HERE = Path(__file__).parent
SPLIT = "train", "validation", "test"
DATA_OF = {"movielens": "MovieLens/raw/ml-latest-small", "facebook": "FacebookPagePage"}
# A task, a model, and the whole-graph steps in an epoch.
LINK_CASES = ("link", "lightgcn", 10), ("link", "sage", 10), ("recommendation", "lightgcn", 5)
EPOCHS = 3


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int
    lines: list  # with the second at which each was printed


def python(*words):
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.PIPE) as process:
        lines = [(line.decode(), time.perf_counter() - start) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: python {' '.join(map(str, words))}")
    return Finished(time.perf_counter() - start, usage.ru_maxrss * 1024, lines)


edgewise = partial(python, "-m", "edgewise")
stock_pyg = partial(python, HERE / "stock_pyg.py", HERE / "job_peers.py")


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def parts_of(count):
    """60/20/20, at random."""
    places = np.random.default_rng(0).permutation(count)
    return np.searchsorted([0.6 * count, 0.8 * count], places, side="right")


def save_for_pyg(path, users, items, parts):
    """Both are numbered from 0."""
    pairs = np.stack([users, items + users.max() + 1])
    by_name = {name: pairs[:, parts == part] for part, name in enumerate(SPLIT)}
    np.savez(path, sizes=pairs.max(1) + 1, **by_name)


def movielens(data, scratch, options):
    """Once from the training edges, and once from all that `predict --top` may know."""
    table = pd.read_csv(data / "ratings.csv")
    (users, user_ids), (items, item_ids) = map(pd.factorize, (table.userId, table.movieId))
    parts = parts_of(len(table))
    train, validation, test = matrices = np.zeros((3, len(user_ids), len(item_ids)), bool)
    matrices[parts, users, items] = True
    table["part"], known = np.array(SPLIT)[parts], train | validation
    for name, rows in ("all", table), ("untested", table[table.part != "test"]):
        rows.to_csv(scratch / f"{name}.csv", index=False)
        graph = "--edges", scratch / f"{name}.csv", "--bipartite", "--edge-split", "part"
        seconds = edgewise("train", *graph, "--output", scratch / name).seconds
    seconds += edgewise("predict", scratch / name, scratch / "top.csv", "--top", CUTOFF).seconds
    top = pd.read_csv(scratch / "top.csv").pivot(index="userId", columns="rank", values="movieId")
    top = item_ids.get_indexer(top.loc[user_ids].to_numpy().ravel()).reshape(len(user_ids), -1)
    assert not np.take_along_axis(known, top, 1).any()
    own = list(metrics_of(scratch / "all")["test"].values())
    rows = {f"Edgewise: `train` and `predict` in {seconds:.1f} s": own + judged(top, test)}

    save_for_pyg(scratch / "graph.npz", users, items, parts)
    stock_pyg(scratch / "graph.npz", "--seconds", seconds, "--out", scratch / "pyg.npy")
    vectors, rank = np.load(scratch / "pyg.npy"), best_rank(train, validation)
    others = {
        f"PyG's LightGCN, trained as its example for {seconds:.1f} s": (
            each[: len(user_ids)] @ each[len(user_ids) :].T for each in vectors
        ),
        "SVD of rank 16": (by_svd(seen, 16) for seen in (train, known)),
        f"SVD of the best rank by validation, {rank}": (by_svd(s, rank) for s in (train, known)),
        "popularity": map(by_popularity, (train, known)),
    }
    for name, scores in others.items():
        rows[name] = [value for each in scores for value in judged(top_of(each, known), test)]
    names = f"Recall@{CUTOFF}", f"NDCG@{CUTOFF}"
    header = ["MovieLens, on test", *names, *(f"{n}, seeing validation's edges" for n in names)]
    return [header, *([name, *(f"{value:.3f}" for value in row)] for name, row in rows.items())]


def tested_in(run):
    """Another process opens the store, so that this one stays small."""
    code = (
        f"import edgewise; print(edgewise.Store({str(run / 'store')!r}).data().test_mask.tolist())"
    )
    return literal_eval(python("-c", code).lines[-1][0])


def facebook(data, scratch, options):
    """The accuracy is that of the predictions file, on the pages that were held out."""
    pages = pd.read_csv(data / "facebook_target.csv")
    files = "--edges", data / "facebook_edges.csv", "--features", data / "facebook.json"
    labels = "--nodes", data / "facebook_target.csv", "--label", "page_type"
    training = edgewise("train", *files, *labels, "--output", scratch / "run")
    predicting = edgewise("predict", scratch / "run", scratch / "out.csv")
    tested = pages[tested_in(scratch / "run")].merge(pd.read_csv(scratch / "out.csv"), on="id")
    seconds = training.seconds, predicting.seconds, training.seconds + predicting.seconds
    accuracy = (tested.prediction == tested.page_type).mean()
    return [
        ["From raw files", "`train`, s", "`predict`, s", "Both, s", "Test accuracy"],
        ["Facebook", *(f"{each:.1f}" for each in seconds), f"{accuracy:.1%}"],
    ]


def generate(scratch, edges):
    """Distinct pairs: 20 for each user and 50 for each item, on average. Both are skewed."""
    random, sizes = np.random.default_rng(0), (edges // 20, edges // 50)
    users, items = (
        random.permutation(size)[(size * random.random(edges * 5 // 4) ** power).astype(np.int64)]
        for size, power in zip(sizes, (2, 3), strict=True)
    )
    users, items = np.divmod(pd.unique(users * sizes[1] + items)[:edges], sizes[1])
    pd.DataFrame({"user": users, "item": items}).to_parquet(scratch / "edges.parquet")
    save_for_pyg(scratch / "graph.npz", users, items, parts_of(len(users)))


def _epoch_of(task, model, steps, scratch, with_pyg):
    run, options = scratch / f"{task}-{model}", ("--task", task, "--model", model)
    done = edgewise(
        "train", "--store", scratch / "store", *options, "--epochs", EPOCHS, "--output", run
    )
    ends = [second for line, second in done.lines if line.startswith("epoch ")]
    training = median(row["seconds"] for row in metrics_of(run)["epochs"][1:])
    whole = median(after - before for before, after in pairwise(ends))
    times = (f"{each:.1f}" for each in (training, whole - training, done.seconds - ends[-1]))
    cells = [f"`{task}`, `{model}`", *times, megabytes(done.peak_bytes)]
    if not with_pyg:
        return [*cells, "", ""]
    stock = stock_pyg(scratch / "graph.npz", "--model", model, "--steps", steps)
    return [*cells, f"{float(stock.lines[-1][0]):.1f}", megabytes(stock.peak_bytes)]


def epochs(edges, scratch, options):
    # A child's peak starts at its parent's, which must therefore stay small.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(generate, scratch, edges).result()
    edgewise("import", "--edges", scratch / "edges.parquet", "--bipartite", scratch / "store")
    header = [f"An epoch on {edges:,} edges", "Training, s", "Evaluation and checkpoint, s"]
    header += [
        "From the last epoch to the exit, s",
        "Peak MB",
        "PyG's training, s",
        "PyG's peak MB",
    ]
    with_pyg = edges <= options.most_pyg_edges
    return [header, *(_epoch_of(*case, scratch, with_pyg) for case in LINK_CASES)]


def chosen_jobs(options):
    for part in options.parts:
        if part == "epochs":
            yield from ((f"epochs-{edges}", partial(epochs, edges)) for edges in options.edges)
        elif (data := Path(os.environ.get("EDGEWISE_DATA", "")) / DATA_OF[part]).exists():
            yield part, partial(movielens if part == "movielens" else facebook, data)
        else:
            print(f"absent: {DATA_OF[part]} is not in EDGEWISE_DATA", file=sys.stderr)


def main():
    parser, parts = argparse.ArgumentParser(description=__doc__), [*DATA_OF, "epochs"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--edges", nargs="+", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument(
        "--most-pyg-edges", type=int, default=1_000_000, help="PyG holds a message for each edge"
    )
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks/jobs"))
    parser.add_argument("--again", action="store_true", help="measure what --out holds already")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    saved = read_parts(options.out)
    for name, job in chosen_jobs(options):
        if options.again or name not in saved:
            with TemporaryDirectory(dir=options.out) as scratch:
                saved[name] = job(Path(scratch), options)
            write_parts(options.out, saved)
        header, *rows = saved[name]
        print(markdown_table(header, rows), flush=True)


if __name__ == "__main__":
    main()
