"""The tables of the suites of messages. A ratio sets Edgewise against the suite's reference."""

from statistics import geometric_mean, median

from formats import markdown_table, megabytes, timing
from suites import MESSAGES, OURS


def _ratios(run, figure):
    """Edgewise's figure over the reference's, for each case that has both."""
    reference = MESSAGES[run["suite"]].reference
    return {
        (case["graph"], case["variant"]): figure(results[OURS]) / figure(results[reference])
        for case in run["cases"]
        if reference in (results := case["results"])
    }


def speedups(run):
    shares = _ratios(run, lambda result: median(result["samples"]))
    return {case: 1 / share for case, share in shares.items()}


def _memory_shares(run):
    # On a tiny graph, a step may fit in the pages that the process has.
    return _ratios(run, lambda result: max(result["peak_bytes"], 1e6))


def table(run):
    names = list(dict.fromkeys(name for case in run["cases"] for name in case["results"]))
    gains, shares, rows = speedups(run), _memory_shares(run), []
    for case in run["cases"]:
        key, results = (case["graph"], case["variant"]), case["results"]
        peaks = " / ".join(megabytes(result["peak_bytes"]) for result in results.values())
        rows.append(
            [
                case["variant"],
                case["graph"],
                f"{case['edges']:,}",
                *(timing(results[name]) if name in results else "" for name in names),
                f"{gains[key]:.2f}×" if key in gains else "",
                peaks + (f" ({shares[key]:.0%})" if key in shares else ""),
            ]
        )
    times = (f"{name}, ms" for name in names)
    header = ["Layer", "Graph", "Edges", *times, "Speed-up", "Peak MB, in that order"]
    return markdown_table(header, rows, texts=2)


def _summary_row(run):
    suite, gains = MESSAGES[run["suite"]], speedups(run)
    graph, layer = min(gains, key=gains.get)
    share = geometric_mean(_memory_shares(run).values())
    return [
        suite.title,
        str(len(gains)),
        f"{geometric_mean(gains.values()):.2f}×",
        f"{gains[graph, layer]:.2f}× ({layer} on {graph})",
        str(sum(gain < 1 for gain in gains.values())),
        f"{share:.0%}",
        suite.target,
    ]


def summary(runs):
    header = ["Layers", "Cases", "Speed-up", "Worst", "Under 1×", "Peak memory", "Target"]
    return markdown_table(header, [_summary_row(run) for run in runs if speedups(run)])
