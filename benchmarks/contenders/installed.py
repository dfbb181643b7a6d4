"""Edgewise as `edgewise run` gives it. That holds for a whole process, which no peer may share."""

import edgewise

edgewise.install()

from message_layers import of_case  # noqa: E402
from suites import MESSAGES, OURS  # noqa: E402

CONTENDERS = {suite: {OURS: of_case} for suite in MESSAGES}
