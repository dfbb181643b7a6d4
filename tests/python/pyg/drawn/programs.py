"""Generated programs on deferred tensors. These are short, and dwell on the layers."""

from generated.actions import plan_of_layers
from generated.comparing import against_stock


def check(seed):
    return against_stock(seed, plan_of_layers).has_skipped_rows
