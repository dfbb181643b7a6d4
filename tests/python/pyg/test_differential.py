"""Seeded draws of a layer, its input and one change, and of the other hooks, against stock PyG.

EDGEWISE_DRAWS sets their number. To repeat one, call `check(seed)` in `differential`, or in a
module of `drawn`. There it raises at a difference, and says whether a hook served the call.
"""

import os
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest
from differential import check_all

DRAWS = int(os.environ.get("EDGEWISE_DRAWS", "600"))
HOOKS = sorted(path.stem for path in Path(__file__).with_name("drawn").glob("*.py"))


def assert_agree(seeds):
    endings, differences = check_all(seeds)
    print(dict(endings))
    assert not differences, f"{len(differences)} differences:\n" + "\n".join(differences[:20])
    # Or a guard that refused everything, or draws that PyG cannot run, would pass.
    assert min(endings["fused"], endings["unfused"]) > len(seeds) / 5


def test_on_the_kernels():
    assert_agree(range(DRAWS))


@pytest.mark.parametrize("hooks", HOOKS)
def test_beyond_the_layers(hooks):
    check, served = import_module(f"drawn.{hooks}").check, Counter()
    for seed in range(DRAWS // 4):
        try:
            served[check(seed)] += 1
        except Exception as error:
            raise AssertionError(f"drawn.{hooks}.check({seed}): {error}") from error
    assert served[True] > served.total() / 5


@pytest.mark.parametrize("route", ["portable"], indirect=True)
def test_on_the_portable_forms(route):
    assert_agree(range(DRAWS, DRAWS + DRAWS // 4))


@pytest.mark.lengthy
def test_with_the_stand_ins():
    """PyG looks for them as it is imported, and only then takes a SparseTensor."""
    code = f"""
import sys
sys.path[:] = {sys.path!r}
from edgewise import standins
standins.switch_on()
from draws import FORMS
from test_differential import assert_agree
assert "SparseTensor" in FORMS
assert_agree(range({2 * DRAWS}, {2 * DRAWS + DRAWS // 3}))
from test_shipped_layers import assert_all_agree_with_the_stand_ins
assert_all_agree_with_the_stand_ins()
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
