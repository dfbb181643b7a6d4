"""The large programs and their runner. Nothing here depends on a measured time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")

# Stands in for every Python. Its Edgewise is the folder that it lies in, and it has no DGL.
SCRIPTED_PYTHON = r"""#!/bin/sh
case "$*" in
  *find_spec*) dirname "$0"; exit ;;
  -c*) exit ;;
  *stock_pyg.py*) side=stock step=1.2 peak=4000000000 gradient=2.5 ;;
  "-m edgewise run "*) side=ours step=0.1 peak=1000000000 gradient=$(cat "$0.py") ;;
  *) echo "ModuleNotFoundError: No module named 'dgl'" >&2; exit 1 ;;
esac
echo "$side ${EDGEWISE_DEFER:-on} $MALLOC_MMAP_MAX_" >> "$0.log"
echo "check: loss 3.9, gradient $gradient"
for seconds in 9.0 $step $step; do echo "batch 1: $seconds s (9.0 s of CPU), loss 2.0"; done
echo "memory: $peak bytes at most, 500000000 more than before"
"""


class Runner:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "python"
        self.python.write_text(SCRIPTED_PYTHON)
        self.python.chmod(0o755)
        self.build_edgewise(gradient=2.5)

    def build_edgewise(self, gradient):
        self.python.with_suffix(".py").write_text(str(gradient))

    def __call__(self, *words):
        """Its exit status, its report, and the processes that it ran."""
        log = self.python.with_suffix(".log")
        log.write_text("")
        command = [sys.executable, BENCHMARKS / "large_programs.py", "--python", self.python]
        command += ["--out", self.folder / "run", "--data", self.folder, "--graph", "tiny"]
        done = subprocess.run([*command, "--cases", "sage", *words], capture_output=True, text=True)
        return done.returncode, done.stdout, log.read_text().splitlines()


def test_the_sides_alternate_and_meet_their_targets(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEWISE_DEFER", "inherited")
    sides = "stock", "edgewise", "undeferred", "dgl"
    status, report, ran = Runner(tmp_path)("--rounds", "2", "--sides", *sides)
    one_round = ["stock on 0", "ours on 0", "ours 0 0"]
    assert (status, ran) == (0, one_round + one_round[::-1])
    assert "| 100 ±0% | stock PyG | 1,200 ±0% | 12.00× | 12.00 to 12.00 | 10×, met |" in report
    assert "| DGL | absent |  |  | 1.5× |" in report
    assert "| trimmed by hand | not run |" in report
    assert "| 1,000 (25%; target 50%, met) | 500 (100%; target 50%, **missed**) |" in report


def test_a_new_build_is_measured_against_the_saved_peers_and_checked(tmp_path):
    runner, sides = Runner(tmp_path), ("--sides", "stock", "edgewise")
    runner(*sides, "trimmed")
    runner.build_edgewise(gradient=2.6)
    status, report, ran = runner(*sides)
    assert (status, ran) == (1, ["ours on 0"])
    assert "| Edgewise | wrong | stock PyG | 1,200 ±0% |  |  | 10× |" in report
    assert "Of another build of Edgewise: sage, trimmed." in report
    runner.build_edgewise(gradient=2.5)
    status, report, ran = runner(*sides)
    assert (status, ran) == (0, [])
    assert "10×, met" in report


# One process runs them all, since imports take longer than the tiny graph does.
RUN_EACH = """
import runpy, sys
from pathlib import Path
benchmarks, root, *commands = sys.argv[1:]
programs = Path(benchmarks, "programs", "large")
sys.path[:0] = benchmarks, str(programs)
import large_data
for name, data, *options in map(str.split, commands):
    sys.argv = [name, str(large_data.prepare(data, Path(root), "tiny")), "--steps=1", *options]
    runpy.run_path(str(programs / f"{name}.py"))
"""


@pytest.mark.lengthy
def test_the_programs_run_and_trimming_by_hand_keeps_the_gradient(tmp_path):
    programs = {
        "sage products": ["batch"],
        "sage_trimmed products": ["batch"],
        "gat products": ["batch"],
        "layerwise reddit": ["training", "inference"],
        "whole_graph arxiv --layer=gcn": ["tenth", "all"],
        "whole_graph arxiv --layer=sage --dropout=0.5": ["tenth", "all"],
    }
    script = tmp_path / "run_each.py"
    script.write_text(RUN_EACH)
    command = [sys.executable, "-m", "edgewise", "run", script, BENCHMARKS, tmp_path, *programs]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed = done.stdout.split("more than before")[:-1]
    assert [re.findall(r"(\w+) 1: .* loss \d", each) for each in printed] == list(programs.values())
    checks = re.findall(r"check: loss (\S+), gradient (\S+)", done.stdout)
    plain, trimmed = (list(map(float, check)) for check in checks[:2])
    assert trimmed == pytest.approx(plain, rel=1e-4)
