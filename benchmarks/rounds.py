"""Checks one case's contenders, and times them in turn."""

import math

from suites import BASELINE, OURS, SUITES

SECONDS_PER_CONTENDER = 0.5
HOPELESS_SECONDS = 0.1
HOPELESS_FACTOR = 3


def _is_hopeless(suite, name, results):
    """A slow peer far behind another keeps its first call as its one sample: no ratio uses it."""
    named = OURS, BASELINE, {"spmm-sum": "embedding_bag", "fps": "torch_cluster"}.get(suite)
    # A first step may include compilation, or the start of a loader's processes.
    if name in named or SUITES[suite].reference or SUITES[suite].samples:
        return False
    rivals = [result["seconds"] for other, result in results.items() if other not in named]
    return results[name]["seconds"] > max(HOPELESS_SECONDS, HOPELESS_FACTOR * min(rivals))


def _agree(found, expected, tolerance):
    pairs = zip(found, expected, strict=True)
    return all(math.isclose(*pair, rel_tol=tolerance) for pair in pairs)


def _check(case, results):
    suite = SUITES[case[0]]
    reference = results.get(suite.reference) or results.get(BASELINE, {})
    expected = reference.get("fingerprint")
    for name, result in results.items():
        if expected and not _agree(result["fingerprint"], expected, suite.tolerance):
            result["wrong"] = f"{result['fingerprint']}, where the reference gives {expected}"
        # A wrong peer is marked, but still counts: leaving it out could only flatter Edgewise.
        if "wrong" in result and name == OURS:
            raise RuntimeError(f"{name} is wrong on {case}: {result['wrong']}")


def measure(workers, case, measures_memory, min_rounds, max_rounds):
    """Each contender's `samples` in seconds, with its `peak_bytes` and what was `wrong`."""
    owners = {name: worker for worker in workers for name in worker.ask("open_case", *case)}
    if OURS not in owners:
        raise RuntimeError(f"{OURS} could not be loaded for {case}")
    results = {
        name: owner.ask("first_call", name, measures_memory) for name, owner in owners.items()
    }
    results = {name: {**result, "samples": []} for name, result in results.items() if result}
    _check(case, results)
    for round_number in range(max_rounds):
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
