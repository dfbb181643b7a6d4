"""Edgewise, installed, with its deferred tensors switched off."""

import os

from suites import MESSAGES, UNDEFERRED

os.environ["EDGEWISE_DEFER"] = "0"

from contenders.installed import of_case

CONTENDERS = {suite: {UNDEFERRED: of_case} for suite in MESSAGES}
