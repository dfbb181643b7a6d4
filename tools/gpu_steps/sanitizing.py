"""The step `sanitizers`: a few tests that touch every kernel, under compute-sanitizer."""

import re
import shutil

from cuda_record import FAILED, TO_RETRY
from formats import markdown_table

from gpu_steps.installing import begin_with_edgewise
from gpu_steps.testing import ON_CUDA, PYTEST, variables_for_tests

_ONLY_OURS = "--kernel-name", "kns=edgewise"
TOOLS = {
    # Torch and its libraries probe the driver with calls that fail.
    "memcheck": (*_ONLY_OURS, "--report-api-errors", "no"),
    "racecheck": _ONLY_OURS,
    "initcheck": (),  # It must see torch's kernels too, since they write what ours read.
    "synccheck": _ONLY_OURS,
}
# Importing torch may take longer than the tool would wait for the first call to CUDA.
_OPTIONS = "--launch-timeout", 0, "--print-limit", 20
_TESTS = *PYTEST, ON_CUDA, "-k", "sanitized"
_MOST_KEPT_CHARACTERS = 1 << 19
_FINDING = re.compile(
    r"^={9} .*(Invalid |[Uu]ninitialized |Race reported|[Hh]azard detected|Barrier error).*",
    re.MULTILINE,
)
_REFUSAL = re.compile(
    r"^={9} .*(Device not supported|on this device|debugger interface|injection library).*",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"^={9} (?:ERROR|RACECHECK) SUMMARY: (\d+).*", re.MULTILINE)


def _line(match):
    return match[0].lstrip("= ")


def verdict_of(status, printed):
    """A refusal counts among the tool's errors, so its summary alone does not show a finding."""
    if finding := _FINDING.search(printed):
        return {"problem": FAILED, "reason": _line(finding)}
    if refusal := _REFUSAL.search(printed):
        return {"outcome": "refused the device", "reason": _line(refusal)}
    if status is None:
        return {"problem": TO_RETRY}
    summaries = list(_SUMMARY.finditer(printed))
    if counted := next((each for each in summaries if int(each[1])), None):
        return {"problem": FAILED, "reason": _line(counted)}
    if status or not summaries or not re.search(r"\b\d+ passed", printed):
        last_line = printed.strip().rpartition("\n")[2]
        return {"problem": FAILED, "reason": f"the tests did not pass under it: {last_line}"}
    return {"outcome": "clean"}


def _run_side_by_side(run, program, tools):
    # Without torch's cache, each tensor has bounds of its own.
    variables = variables_for_tests(run) | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    files, processes = {tool: run.scratch / f"{tool}.txt" for tool in tools}, {}
    for tool, file in files.items():
        command = program, "--tool", tool, *_OPTIONS, *TOOLS[tool], *_TESTS
        with file.open("w") as output:
            processes[tool] = run.start(command, output, **variables)
    for tool, process in processes.items():
        status = run.wait_for(process)
        printed = files[tool].read_text(errors="replace")
        print(f"== {tool}\n{printed[:_MOST_KEPT_CHARACTERS]}", file=run.log)
        run.record.put(tool, verdict_of(status, printed))


def summary(step):
    cases = ((tool, step["cases"].get(tool, {"problem": "not run"})) for tool in step["planned"])
    rows = [
        [tool, case.get("outcome") or case["problem"], case.get("reason", "")[:100]]
        for tool, case in cases
    ]
    return markdown_table(["Sanitizer", "Result", "Why"], rows, texts=3)


def sanitize(run):
    begin_with_edgewise(run)
    record = run.record
    for tool, case in list(record.cases.items()):
        if case.get("outcome") not in (None, "clean"):  # Another machine may allow it.
            del record.cases[tool]
    record.plan([*TOOLS, "no tool"] if run.options.rehearse else TOOLS)
    tools = [name for name in record.due() if name in TOOLS]
    program = run.options.sanitizer or (None if run.options.rehearse else "compute-sanitizer")
    if program and shutil.which(program):
        _run_side_by_side(run, program, tools)
    else:
        reason = f"{program} was not found" if program else "no tool can check the emulator"
        for tool in tools:
            record.put(tool, {"outcome": "missing", "reason": reason})
    if "no tool" in record.due():
        status = run.execute(_TESTS, **variables_for_tests(run))
        problem = (
            {"problem": FAILED, "reason": run.last_lines(1)} if status else {"outcome": "clean"}
        )
        record.put("no tool", {"problem": TO_RETRY} if status is None else problem)
    return summary(record.step)
