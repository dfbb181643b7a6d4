"""Edgewise, installed, where a layer that has a rule takes the path of any other layer."""

from suites import GENERAL, MESSAGES

from contenders.installed import of_case
from edgewise.pyg.patching import stock_of


def _without_rule(case):
    step = of_case(case)
    kind = type(step.layer)
    kind.forward = stock_of(kind.forward)
    return step


CONTENDERS = {suite: {GENERAL: _without_rule} for suite in MESSAGES}
