"""Stock PyG, for the suites of messages."""

from message_layers import of_case
from suites import MESSAGES, STOCK

CONTENDERS = {suite: {STOCK: of_case} for suite in MESSAGES}
