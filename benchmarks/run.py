"""Times Edgewise beside its peers, writes JSON, and draws the plots. See docs/benchmarks.md."""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from itertools import product
from pathlib import Path

import report
import workloads
from suites import SUITES

TUNED_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "100000000000",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
ROUNDS = 7
SECONDS_PER_CONTENDER = 0.5
HOPELESS_SECONDS = 0.1
HOPELESS_FACTOR = 3


class Worker:
    """A process that is stopped between requests: its idle threads would spin on the same cores."""

    def __init__(self, python, modules, allocator, threads):
        environment = {
            key: value for key, value in os.environ.items() if key not in TUNED_ALLOCATOR
        }
        environment.update(TUNED_ALLOCATOR if allocator == "tuned" else {})
        self.process = subprocess.Popen(
            [python, Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**environment, "OMP_NUM_THREADS": str(threads), "DGLBACKEND": "pytorch"},
            text=True,
        )
        self.info = self.ask("load", modules, threads)

    def ask(self, method, *arguments):
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([method, arguments]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise RuntimeError(f"a worker failed at {method}{arguments}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)

    def close(self):
        self.process.kill()
        self.process.communicate()


@contextmanager
def started_workers(allocator, options):
    utilities = [f"utilities_{name}" for name in ("edgewise", "scientific", "pykdtree", "fpsample")]
    environments = [
        (
            sys.executable,
            ["with_edgewise", "with_torch", "with_pyg", "sampling_edgewise", *utilities],
        ),
        (options.extensions_python, ["with_extensions", "sampling_pyg", "utilities_extensions"]),
        (options.dgl_python, ["with_dgl", "sampling_dgl", "utilities_dgl"]),
    ]
    with ExitStack() as stack:
        yield [
            stack.enter_context(closing(Worker(*environment, allocator, options.threads)))
            for environment in environments
        ]


def _is_hopeless(suite, name, results):
    """A slow peer far behind another keeps its first call as its one sample: no ratio uses it."""
    named = report.OURS, {"spmm-sum": "embedding_bag", "fps": "torch_cluster"}.get(suite)
    # A first step may include compilation, or the start of a loader's processes.
    if name in named or SUITES[suite].reference or SUITES[suite].samples:
        return False
    rivals = [result["seconds"] for other, result in results.items() if other not in named]
    return results[name]["seconds"] > max(HOPELESS_SECONDS, HOPELESS_FACTOR * min(rivals))


def measure(workers, case, measures_memory, min_rounds):
    owners = {name: worker for worker in workers for name in worker.ask("open_case", *case)}
    results = {
        name: owner.ask("first_call", name, measures_memory) for name, owner in owners.items()
    }
    results = {name: {**result, "samples": []} for name, result in results.items() if result}
    tolerance = SUITES[case[0]].tolerance
    for name, result in results.items():
        expected = results.get(SUITES[case[0]].reference, {}).get("fingerprint")
        if expected and not math.isclose(result["fingerprint"], expected, rel_tol=tolerance):
            result["wrong"] = f"{result['fingerprint']}, where the reference gives {expected}"
        # A wrong peer is marked, but still counts: leaving it out could only flatter Edgewise.
        if "wrong" in result and name == report.OURS:
            raise RuntimeError(f"{name} is wrong on {case}: {result['wrong']}")
    for round_number in range(ROUNDS):
        # Rotated, so that no contender always follows the same one.
        order = list(results.items())
        start = round_number % len(order)
        for name, result in order[start:] + order[:start]:
            samples = result["samples"]
            if _is_hopeless(case[0], name, results):
                samples[:] = samples or [result["seconds"]]
            elif round_number < min_rounds or sum(samples) < SECONDS_PER_CONTENDER:
                samples.append(owners[name].ask("sample", name))
                result["seconds"] = min(samples)
    return {
        name: {key: result[key] for key in ("samples", "peak_bytes", "wrong") if key in result}
        for name, result in results.items()
    }


def chosen_cases(name, options):
    """Yields each case's description, with the file of its graph."""
    suite = SUITES[name]
    for graph in options.graphs or suite.graphs:
        prepared = workloads.prepare(graph, options.out / "graphs")
        if prepared is None:
            print(f"{name}: {graph} is absent from EDGEWISE_DATA")
            continue
        file, nodes, edges = prepared
        for variant in suite.variants:
            if options.variants and str(variant) not in options.variants:
                continue
            if isinstance(variant, int) and edges * variant > suite.limit:
                continue
            yield {"graph": graph, "nodes": nodes, "edges": edges, "variant": variant}, file


def run_suite(name, allocator, options):
    """Each suite gets new processes, since the tuned allocator never gives memory back."""
    cases = []
    with ExitStack() as stack:
        workers = stack.enter_context(started_workers(allocator, options))
        for absent in (line for worker in workers for line in worker.info["absent"]):
            print(f"absent: {absent}")
        setting = {
            "threads": options.threads,
            "environments": [worker.info for worker in workers],
            "bandwidth": workers[0].ask("bandwidth"),
        }
        for case, file in chosen_cases(name, options):
            if SUITES[name].isolates_cases:
                stack.close()
                workers = stack.enter_context(started_workers(allocator, options))
            request = name, case["graph"], str(file), case["variant"]
            results = measure(workers, request, allocator == "default", options.min_rounds)
            cases.append({**case, "results": results})
            print(f"{name} {allocator} {report.one_line(cases[-1])}", flush=True)
    return {**setting, "suite": name, "allocator": allocator, "cases": cases}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suites", nargs="*", choices=SUITES, default=list(SUITES), help="none: only report again")
    add("--graphs", nargs="+", choices=[*workloads.REAL, *workloads.GENERATED, *workloads.CLOUDS])
    add("--variants", nargs="+", help="widths, or models")
    add("--allocators", nargs="+", choices=["tuned", "default"], default=["tuned", "default"])
    add("--min-rounds", type=int, choices=range(1, ROUNDS + 1), default=3, help="for slow cases")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--extensions-python", default=sys.executable, help="has PyG's extensions")
    add("--dgl-python", default=sys.executable, help="has DGL")
    add("--out", type=Path, default=Path("build/benchmarks"))
    return parser.parse_args()


def main():
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    for allocator, name in product(options.allocators, options.suites):
        result = run_suite(name, allocator, options)
        (options.out / f"{name}.{allocator}.json").write_text(json.dumps(result))
    print(report.write(options.out))


if __name__ == "__main__":
    main()
