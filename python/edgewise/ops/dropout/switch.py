"""The one switch that keeps torch's own random numbers, for every kind of dropout."""

import os

from edgewise.compat import constant_when_compiled

VARIABLE = "EDGEWISE_DROPOUT"


@constant_when_compiled
def keeps_torchs_draws() -> bool:
    """Read at each call, so a script or a notebook may set it at any time."""
    choice = os.environ.get(VARIABLE) or "edgewise"
    if choice not in ("edgewise", "torch"):
        raise ValueError(f"{VARIABLE} is {choice!r}, but it must be 'edgewise' or 'torch'")
    return choice == "torch"
