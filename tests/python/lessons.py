"""Runs tutorials and examples briefly on a device, and prints their results as JSON.

Usage: lessons.py DEVICE OUTPUT SCRIPT...
"""

import contextlib
import json
import runpy
import sys
import traceback
from pathlib import Path

import torch

device, output, *scripts = sys.argv[1:]
if device == "restricted":
    sys.path.append(str(Path(__file__).parent / "support"))
    import restricted  # noqa: F401

    torch.set_num_threads(1)  # Its ops are too small to pay for waking a thread.

results = {}
for script in map(Path, scripts):
    sys.path[0], sys.argv = (
        str(script.parent),
        [str(script), "--quick", "--device", device, "--output", output],
    )
    try:
        with contextlib.redirect_stdout(sys.stderr):
            results[script.stem] = runpy.run_path(str(script), run_name="__main__")[
                "lesson"
            ].results
    except Exception:
        results[script.stem] = traceback.format_exc()
print(json.dumps(results))
