"""The Markdown tables of a GPU run's benchmarks, and of its targets."""

from statistics import geometric_mean, median

import program_report
from cuda_record import only_done
from formats import markdown_table, timing
from program_report import SIDES
from suites import OURS

TRAINED = "GCN", "GCN-cached", "GAT"
LAYER_GRAPHS = "molecules", "cora", "small"
USES = {"repeated": False, "new": True}  # Whether each step has a new graph.
_WIDEST_OF_TARGET = 32


def fastest_peer(times):
    return min((name for name in times if name != OURS), key=lambda name: median(times[name]))


def speedup(times):
    return median(times[fastest_peer(times)]) / median(times[OURS])


def _ratio(times):
    return f"{speedup(times):.2f}×"


def _pair(times):
    return " / ".join(timing({"samples": times[name]}) for name in (fastest_peer(times), OURS))


def _gigabytes_per_second(count, samples):
    return f"{count / median(samples) / 1e9:,.0f}"


def _listed(notes):
    return "".join(f"- {note}\n" for note in notes)


def kernels(step):
    cases, rows, notes = only_done(step), [], []
    if copying := cases.pop("copying", None):
        rate = _gigabytes_per_second(copying["bytes"], copying["on_device"])
        notes.append(f"A copy on the device moves {rate} GB/s.")
    for name in filter(cases.get, step["planned"]):
        calls, on_device = cases[name]["calls"], cases[name]["on_device"]
        rate = _gigabytes_per_second(cases[name]["bytes"], on_device[OURS])
        rows.append(
            [name, fastest_peer(calls), _pair(calls), _ratio(calls), _ratio(on_device), rate]
        )
        notes += [f"{name}: {peer} {note}." for peer, note in cases[name]["notes"].items()]
    header = (
        "Case, width",
        "Fastest peer",
        "Peer / Edgewise, ms",
        "Speed-up",
        "On the device",
        "GB/s",
    )
    return f"{markdown_table(header, rows, texts=2)}\n{_listed(notes)}"


def layers(step):
    cases = only_done(step)
    trained = [
        [model, _pair(case["calls"]), _ratio(case["calls"])]
        for model in TRAINED
        if (case := cases.pop(f"{model}, small, repeated", None))
    ]

    def cell(case):
        return _ratio(case["calls"]) + " †" * bool(case["unfused"]) if case else ""

    columns = [f"{graph}, {use}" for graph in LAYER_GRAPHS for use in USES]
    names = dict.fromkeys(name.partition(",")[0] for name in step["planned"] if name in cases)
    rows = [[name, *(cell(cases.get(f"{name}, {each}")) for each in columns)] for name in names]
    notes = ["A † marks a layer that ran PyG's own `forward`."]
    if any(case["graph"] == "like-cora" for case in cases.values()):
        notes.append("A generated graph of its size stood for Cora.")
    steps = markdown_table(["Whole-graph step", "Stock PyG / Edgewise, ms", "Speed-up"], trained)
    return f"{steps}\n{markdown_table(['Layer', *columns], rows)}\n{_listed(notes)}"


def _as_run(step):
    return {"cases": list(only_done(step).values())}


def programs(step):
    absences = [
        f"`{name}` is absent from {side}: {sample['reason']}"
        for name, case in only_done(step).items()
        for side in SIDES
        if (sample := program_report.first_problem(case["results"][side]["samples"]))
    ]
    return f"{program_report.table_of(_as_run(step))}\n{_listed(absences)}"


def _target(work, least, planned, speedups, is_of_mean=False):
    """A target is met only if every one of its cases has a figure."""
    found = {name: speedups[name] for name in planned if name in speedups}
    target = f"{least:g}×" if is_of_mean else f"none under {least:g}×"
    if not found:
        return [work, target, "not measured", "", "", ""]
    worst, mean = min(found, key=found.get), geometric_mean(found.values())
    is_whole, is_reached = (
        len(found) == len(planned),
        (mean if is_of_mean else found[worst]) >= least,
    )
    if is_whole:
        verdict = "met" if is_reached else "missed"
    else:
        verdict = "incomplete" if is_reached or is_of_mean else "missed"
    figures = f"{len(found)} of {len(planned)}", f"{mean:.2f}×", f"{found[worst]:.2f}× ({worst})"
    return [work, target, verdict, *figures]


def _speedups(step):
    cases = only_done(step).items()
    return {name: speedup(case["calls"]) for name, case in cases if "calls" in case}


def targets(steps):
    of_programs, of_layers, of_kernels = (
        steps.get(name, {"planned": [], "cases": {}}) for name in ("programs", "layers", "kernels")
    )
    trained = [name for name in of_layers["planned"] if name.partition(",")[0] in TRAINED]
    single = [name for name in of_layers["planned"] if name not in trained]
    gains = program_report.speedups(_as_run(of_programs), left_out=())
    rows = [
        _target("programs, against stock PyG", 1, of_programs["planned"], gains),
        _target("layers, against stock PyG", 1, single, _speedups(of_layers)),
        _target("whole-graph GCN and GAT steps", 2, trained, _speedups(of_layers)),
    ]
    for kind in "sorted sum", "sorted max":
        narrow = [
            name
            for name in of_kernels["planned"]
            if name.startswith(kind) and int(name.partition(",")[2]) <= _WIDEST_OF_TARGET
        ]
        work = f"{kind} at widths 1 to {_WIDEST_OF_TARGET}, against the fastest peer"
        rows.append(_target(work, 1.8, narrow, _speedups(of_kernels), is_of_mean=True))
    header = "Work", "Target", "Verdict", "Cases", "Geometric mean", "Worst"
    return markdown_table(header, rows, texts=3)
