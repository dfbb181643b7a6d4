"""Turns the JSON results in a folder into Markdown tables and plots."""

from statistics import geometric_mean, median

import message_report
import plots
import saved
from formats import megabytes, table_of_filled_columns, timing
from suites import MESSAGES, OURS, SUITES, UNDEFERRED, WEIGHTED


def seconds(case, name):
    return median(case["results"][name]["samples"])


def fastest_peer(case, is_peer=lambda name: True):
    peers = [name for name in case["results"] if name not in (OURS, UNDEFERRED) and is_peer(name)]
    return min(peers, key=lambda name: seconds(case, name), default=None)


def speedup(case, is_peer=lambda name: True):
    peer = fastest_peer(case, is_peer)
    return peer and seconds(case, peer) / seconds(case, OURS)


def bandwidth_share(run, case):
    """The bytes that the op reads and writes, as a share of what streaming would move meanwhile."""
    edges, nodes, row = case["edges"], case["nodes"], 4 * case["variant"]
    if run["suite"].startswith("softmax"):
        moved = edges * 2 * row + 8 * (nodes if run["suite"].endswith("-sorted") else edges)
        return moved / seconds(case, OURS) / run["bandwidth"]
    index_bytes = {"segment": 0, "scatter": 8}.get(run["suite"].split("-")[0], 4)
    index_bytes += 4 if run["suite"] in WEIGHTED else 0
    passes = 2 if run["suite"] == "spmm-backward" else 1
    moved = passes * (edges * (row + index_bytes) + nodes * (row + 8))
    return moved / seconds(case, OURS) / run["bandwidth"]


def one_line(case):
    times = ", ".join(f"{name} {_timing(case, name)}" for name in case["results"])
    ratio = f"{speedup(case):.2f}x; " if speedup(case) else ""
    return f"{case['graph']} {case['variant']}: {ratio}{times}"


def _timing(case, name):
    return timing(case["results"][name]) if name in case["results"] else ""


def _ratio(value):
    return f"{value:.2f}×" if value else "absent"


def _case_table(run, default_run):
    names = list(dict.fromkeys(name for case in run["cases"] for name in case["results"]))
    defaults = {(case["graph"], case["variant"]): case for case in default_run.get("cases", [])}
    rows = []
    for case in run["cases"]:
        row = [f"{case['graph']}, {case['variant']}", *(_timing(case, name) for name in names)]
        row.append(_ratio(speedup(case)))
        suite = SUITES[run["suite"]]
        streams = not (suite.reference or suite.samples or suite.is_utility)
        row.append(f"{bandwidth_share(run, case):.0%}" if streams else "")
        default = defaults.get((case["graph"], case["variant"]))
        results = (default or case)["results"]
        shown = [OURS, suite.reference or fastest_peer(default or case)]
        peaks = [megabytes(results[name]["peak_bytes"]) for name in shown if name in results]
        rows.append([*row, _ratio(speedup(default)) if default else "", " / ".join(peaks)])
    extras = ["Speed-up", "Bandwidth", "Default allocator", "Peak MB"]
    return table_of_filled_columns(["Case", *names, *extras], rows)


def _is_sparse_library(name):
    return name != "embedding_bag"


def _starts_with(prefix):
    return lambda name: name.startswith(prefix)


def _comparisons(suite, graphs):
    """(label, which cases, which peers) for each line of the summary."""
    title = SUITES[suite].title
    if suite == "spmm-sum":
        yield f"{title}, against the sparse libraries", None, _is_sparse_library
        yield f"{title}, against embedding_bag", None, "embedding_bag".__eq__
    elif suite == "train":
        for model, name in [("gcn", "GCN"), ("sage", "GraphSAGE"), ("gin", "GIN")]:
            for peer in ("stock PyG", "DGL"):
                yield f"{name} step on small, against {peer}", ("small", model), peer.__eq__
        for graph, name in [("mini", "mini"), ("cora", "Cora"), ("mutag", "MUTAG batches")]:
            yield f"Four models on {name}, against stock PyG", (graph,), "stock PyG".__eq__
    elif suite == "layers":
        for graph in graphs:
            yield f"Each layer on {graph}, against stock PyG", (graph,), "stock PyG".__eq__
    elif suite == "sample":
        yield "Sampling, against DGL", (None, "uniform"), _starts_with("DGL")
        yield "Sampling on one thread, against DGL", (None, "serial"), _starts_with("DGL")
        yield "Sampling on one thread, against pyg_lib", (None, "serial"), "pyg_lib".__eq__
        kinds = {
            "hetero": "Heterogeneous",
            "temporal": "Temporal",
            "weighted": "Weighted",
            "labor": "LABOR",
        }
        for variant, name in kinds.items():
            yield f"{name} sampling", (None, variant), lambda name: True
    elif suite == "loader":
        for peer in ("PyG", "DGL"):
            yield f"Loader epoch, against {peer}", None, _starts_with(peer)
    elif suite == "minibatch":
        for peer in ("stock PyG", "PyG with trimming", "DGL"):
            yield f"Sampled GraphSAGE epoch, against {peer}", (None, "sage"), peer.__eq__
        yield "The same, unedited, against stock PyG", (None, "unedited"), "stock PyG".__eq__
    elif suite == "fps":
        for peer in ("torch_cluster", "fpsample"):
            yield f"{title}, against {peer}", None, _starts_with(peer)
    elif suite == "sparse":
        for variant in SUITES[suite].variants:
            yield variant.title(), (None, variant), lambda name: True
    elif suite == "standins":
        for graph in graphs:
            yield f"{title} on {graph}", (graph,), lambda name: True
    elif suite != "scaling" and suite not in MESSAGES:
        yield title, None, lambda name: True


def _speedups(run, wanted, is_peer):
    """`wanted` is a graph and then a variant; None stands for any."""
    chosen = [
        case
        for case in run.get("cases", [])
        if all(
            w in (None, case[k]) for w, k in zip(wanted or (), ("graph", "variant"), strict=False)
        )
    ]
    return list(filter(None, (speedup(case, is_peer) for case in chosen)))


def summarise(runs):
    """(label, tuned speed-ups, default speed-ups) for each comparison that has results."""
    for suite in SUITES:
        cases = [case for run in runs.values() if run["suite"] == suite for case in run["cases"]]
        for label, *choice in _comparisons(suite, dict.fromkeys(case["graph"] for case in cases)):
            tuned, default = (
                _speedups(runs.get((suite, a), {}), *choice) for a in ("tuned", "default")
            )
            if tuned or default:
                yield label, tuned, default


def summary_table(lines):
    rows = [
        [
            label,
            str(len(tuned or default)),
            *(_ratio(figure(tuned)) if tuned else "" for figure in (geometric_mean, min, max)),
            _ratio(geometric_mean(default)) if default else "",
        ]
        for label, tuned, default in lines
    ]
    header = ["Comparison", "Cases", "Speed-up", "Worst", "Best", "Default allocator"]
    return table_of_filled_columns(header, rows)


def _tabled(runs):
    """Each suite's run, but for those of messages, which have tables of their own."""
    found = (runs.get((name, "tuned")) or runs.get((name, "default")) for name in SUITES)
    return [run for run in found if run and run["cases"] and run["suite"] not in MESSAGES]


def case_sections(runs):
    sections = []
    for run in _tabled(runs):
        streaming = f"Streaming bandwidth in this run: {run['bandwidth'] / 1e9:.1f} GB/s."
        table = _case_table(run, runs.get((run["suite"], "default"), {}))
        sections.append(f"## {SUITES[run['suite']].title}\n\n{streaming}\n\n{table}")
    return "\n".join(sections)


def write(folder):
    """Writes summary.md, cases.md and the plots, and returns the summary."""
    runs = saved.load(folder)
    lines = list(summarise(runs))
    tables = [summary_table(lines)] if lines else []
    if of_messages := [run for run in runs.values() if run["suite"] in MESSAGES]:
        tables += [*map(message_report.table, of_messages), message_report.summary(of_messages)]
    summary = "\n".join(tables)
    (folder / "summary.md").write_text(summary)
    (folder / "cases.md").write_text(case_sections(runs))
    plots.draw_summary(
        [(label, tuned) for label, tuned, _ in lines if tuned], folder / "summary.svg"
    )
    for run in _tabled(runs):
        points = [(case["graph"], case["variant"], speedup(case)) for case in run["cases"]]
        title, file = SUITES[run["suite"]].title, folder / f"{run['suite']}.svg"
        plots.draw_suite(title, [point for point in points if point[2]], file)
    return summary
