"""Times Edgewise beside its peers, or beside another install of itself. See docs/benchmarks.md."""

import argparse
import os
import sys
import time
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median

import compare
import report
import rounds
import workloads
from message_cases import scaled
from processes import SIDES, Team, environments_of
from saved import Results, digest_of_install
from sizes import SIZES
from suites import BASELINE, MESSAGES, OURS, SUITES

ROOT = Path("build/benchmarks")
# With --against, a case that seems this much slower gets further passes, to tell noise from change.
DOUBTFUL_RATIO = 1.05
FURTHER_PASSES = 5


@cache
def _prepared(graph, folder):
    found = workloads.prepare(graph, folder)
    if found is None:
        print(f"absent: {graph} is not in EDGEWISE_DATA")
    return found


class Run:
    def __init__(self, options, results, team):
        self.options, self.results, self.team = options, results, team
        self.size, self.started, self.calls = SIZES[options.size], time.monotonic(), []

    def workers(self, number, allocator, suite, case=None):
        """New ones for each pass. The tuned allocator never gives large inputs' memory back."""
        lifetime = [number]
        if not self.size.has_small_inputs and suite not in MESSAGES:
            lifetime += [suite, case if SUITES[suite].isolates_cases else None]
        return self.team.ready(environments_of(suite, self.options), allocator, lifetime)

    def cases(self, number, allocator, suite):
        """Yields each case's description, with the file of its graph."""
        options = self.options
        for graphs, variants in self.size.blocks(suite):
            for graph in options.graphs or graphs:
                if (
                    options.variants
                    and variants
                    and not {*map(str, variants)} & {*options.variants}
                ):
                    continue
                graph = scaled(graph, options.scale)
                if not (prepared := _prepared(graph, options.inputs)):
                    continue
                file, nodes, edges = prepared
                if not variants and not self.calls:
                    worker = self.workers(number, allocator, suite)[0]
                    self.calls = worker.ask("list_calls", graph, str(file))
                for variant in variants or self.calls:
                    if options.variants and str(variant) not in options.variants:
                        continue
                    if isinstance(variant, int) and edges * variant > SUITES[suite].limit:
                        continue
                    yield {"graph": graph, "nodes": nodes, "edges": edges, "variant": variant}, file

    def is_due(self, number, saved):
        if saved is None:
            return True
        if saved["passes"] > number:
            return False
        has_time = time.monotonic() - self.started < self.size.further_passes_until
        is_doubtful = median(compare.paired_ratios(saved)) > DOUBTFUL_RATIO
        return number < self.size.paired_passes or (has_time and is_doubtful)

    def measure(self, number, allocator, suite, case, file):
        options, most = self.options, self.size.rounds
        measured = rounds.measure(
            self.workers(number, allocator, suite, case),
            (suite, case["graph"], str(file), case["variant"]),
            measures_memory=not options.against,
            min_rounds=most if options.against else options.min_rounds,
            max_rounds=most,
        )
        saved = self.results.add_pass(suite, allocator, self.team.setting, case, measured)
        print(f"{suite} {allocator} {report.one_line(saved)}", flush=True)
        if options.against and not {BASELINE, OURS} <= set(saved["results"]):
            sys.exit("One of the two installs cannot run this case; its error is above.")

    def complete(self):
        options = self.options
        plan = [
            (allocator, suite)
            for allocator in options.allocators or ("tuned", "default")
            for suite in options.suites
            if options.allocators or allocator == "tuned" or suite in self.size.under_default
        ]
        for number in range(self.size.paired_passes + FURTHER_PASSES if options.against else 1):
            for allocator, suite in plan:
                for case, file in self.cases(number, allocator, suite):
                    if self.is_due(number, self.results.find(suite, allocator, case)):
                        self.measure(number, allocator, suite, case, file)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", choices=SIZES, help="quick by default, or full if --suites are named")
    add("--suites", nargs="*", choices=SUITES, help="none: only report on --out again")
    add("--graphs", nargs="+", choices=[*workloads.REAL, *workloads.GENERATED, *workloads.CLOUDS])
    add("--variants", nargs="+", help="widths, models or functions")
    add("--scale", type=float, default=1, help="cuts small down, and the graphs of edge-networks")
    add("--sides", nargs="*", choices=SIDES, help="beside Edgewise, in the suites of messages")
    add("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    add("--allocators", nargs="+", choices=["tuned", "default"])
    add("--min-rounds", type=int, choices=range(1, 8), default=3, help="for slow cases")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--python", default=sys.executable, help="has the Edgewise to time")
    add("--against", metavar="PYTHON", help="has another Edgewise, to time in place of the peers")
    add("--extensions-python", default=sys.executable, help="has PyG's extensions")
    add("--dgl-python", default=sys.executable, help="has DGL")
    add("--out", type=Path, help=f"a run to resume, or a new folder; by default one in {ROOT}")
    add("--inputs", type=Path, default=ROOT / "graphs", help="keeps the graphs between runs")
    options = parser.parse_args()
    options.size = options.size or ("full" if options.suites else "quick")
    if not 0.001 <= options.scale <= 1:
        parser.error("--scale must lie between 0.001 and 1")
    offered = SIZES[options.size].suites
    if options.suites is None and options.size == "full":
        parser.error("--size full needs --suites: all of them would take over four hours")
    if options.suites == [] and not (options.out and options.out.is_dir()):
        parser.error("--out must name the saved run to report on")
    if unknown := [suite for suite in options.suites or () if suite not in offered]:
        parser.error(f"the {options.size} size has no {', '.join(unknown)}")
    options.suites = list(offered) if options.suites is None else options.suites
    options.out = options.out or ROOT / f"{options.size}-{time.strftime('%Y%m%d-%H%M%S')}"
    return options


def setting_of(options):
    return {
        "--size": options.size,
        "--threads": options.threads,
        "--sides": options.sides,
        "--cpu-time": options.cpu_time,
        "--extensions-python": options.extensions_python,
        "--dgl-python": options.dgl_python,
        "build of Edgewise": digest_of_install(options.python),
        "baseline": options.against and digest_of_install(options.against),
    }


def main():
    options = parse_options()
    if options.suites:
        results = Results(options.out, setting_of(options))
        print(f"Each case is saved as it ends. To resume, add --out {options.out}", flush=True)
        clock = "process_time" if options.cpu_time else "perf_counter"
        with closing(Team(options.threads, clock)) as team:
            Run(options, results, team).complete()
    if options.against:
        sys.exit(not compare.compare(options.out))
    print(report.write(options.out))


if __name__ == "__main__":
    main()
