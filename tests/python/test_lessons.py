"""Every tutorial and example learns. `data/lessons-*.json` bound each result, short of chance."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from versions import needs_restricted_device

HERE = Path(__file__).parent


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("restricted", marks=needs_restricted_device)]
)
def test_every_lesson_learns(device, tmp_path):
    scripts, bounds = [], {}
    for folder in ("tutorials", "examples"):
        scripts += sorted((HERE.parents[1] / folder).glob("*.py"))
        bounds |= json.loads((HERE / "data" / f"lessons-{folder}.json").read_text())
    command = [sys.executable, HERE / "lessons.py", device, tmp_path, *scripts]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert results.keys() == bounds.keys()
    for script, found in results.items():
        assert isinstance(found, dict), found
        for name, (low, high) in bounds[script].items():
            assert low <= found[name] <= high, f"{script}: {name}"
