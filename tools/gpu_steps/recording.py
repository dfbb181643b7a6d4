"""A plugin for pytest: runs the tests that are due, and saves each outcome as it comes."""

import re

import pytest
from cuda_record import FAILED, RUNNING, TO_RETRY, Record, needs_new_process, remaining


def pytest_addoption(parser):
    parser.addoption("--results")


def pytest_configure(config):
    record = Record(config.getoption("results"), "correctness")
    if hasattr(config, "workerinput"):  # One of xdist's, which must all choose the same tests.
        record.step = config.workerinput["step"]
    config.pluginmanager.register(Choosing(record.step))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recording(record))


class Choosing:
    def __init__(self, step):
        self.step = {**step, "cases": dict(step["cases"])}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node):
        node.workerinput["step"] = self.step

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        by_name = {item.nodeid: item for item in items}
        is_first = getattr(config, "workerinput", {}).get("workerid", "gw0") == "gw0"
        if is_first:  # No test starts before every process has collected, so none writes yet.
            Record(config.getoption("results"), "correctness").plan(by_name)
        due = remaining({**self.step, "planned": list(by_name)})
        items[:] = [by_name[n] for n in due if n in by_name and re.search(self.step["only"], n)]


class Recording:
    def __init__(self, record):
        self.record, self.has_begun = record, False

    def pytest_runtest_logstart(self, nodeid):
        if not self.has_begun:
            self.record.reload()
            self.has_begun = True
        self.record.put(nodeid, {"problem": RUNNING})

    def pytest_runtest_logreport(self, report):
        if report.failed:
            print(f"\n== {report.nodeid}\n{report.longreprtext}", flush=True)
            crash = getattr(report.longrepr, "reprcrash", None)
            reason = (crash.message if crash else report.longreprtext).partition("\n")[0]
            self.record.put(report.nodeid, {"problem": FAILED, "reason": reason})
            if needs_new_process(reason):
                self.record.settle_running({"problem": TO_RETRY})  # in the other processes
                pytest.exit("the device may be unusable", returncode=1)
        elif report.skipped or report.when == "call":
            self.record.put(report.nodeid, {"outcome": report.outcome})

    def pytest_sessionfinish(self, session):
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:  # None was due.
            session.exitstatus = pytest.ExitCode.OK
