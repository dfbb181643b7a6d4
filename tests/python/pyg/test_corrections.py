"""PyG with the stand-ins. It looks for them as it is imported, so each side has its own process."""

import functools
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
import torch
from pyg_branches import CASES
from pyg_promises import PROMISES
from torch_geometric.utils import to_undirected
from versions import needs_subclassing

from edgewise.pyg.corrections import placing

CHILD = """
import sys, traceback, warnings, torch, edgewise
from edgewise.compat import import_pyg
warnings.simplefilter("ignore")
is_alone = sys.argv[1] == "alone"
if is_alone:
    sys.modules.update(dict.fromkeys(["pyg_lib", "torch_scatter", "torch_sparse"]))
    import_pyg()
else:
    edgewise.install()
from pyg_branches import CASES
from pyg_promises import PROMISES
results = {}
for name, run in (CASES if is_alone else CASES | PROMISES).items():
    torch.manual_seed(0)
    try:
        results[name] = run(), ""
    except BaseException:
        results[name] = None, traceback.format_exc()
torch.save(results, sys.argv[2])
"""


@pytest.fixture(scope="module")
def result_of(tmp_path_factory):
    paths = {side: tmp_path_factory.mktemp(side) / "results.pt" for side in ("alone", "installed")}
    for side, path in paths.items():
        subprocess.run(
            [sys.executable, "-c", CHILD, side, path], cwd=Path(__file__).parent, check=True
        )
    results = {side: torch.load(path, weights_only=False) for side, path in paths.items()}

    def result(side, name):
        value, error = results[side][name]
        assert not error, error
        return value

    return result


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=needs_subclassing if "-subclass-" in n else ()) for n in CASES]
)
def test_a_stand_in_changes_no_answer(name, result_of):
    ours, alone = result_of("installed", name), result_of("alone", name)
    torch.testing.assert_close(ours, alone, rtol=1e-4, atol=1e-5, equal_nan=True)


@pytest.mark.lengthy
@pytest.mark.parametrize("name", PROMISES)
def test_promises_hold_through_pyg(name, result_of):
    if reason := result_of("installed", name):
        pytest.skip(reason)


def test_only_pygs_own_functions_are_corrected(monkeypatch):
    monkeypatch.setattr(placing, "replacements", {})
    module = ModuleType("module")
    module.own = to_undirected
    module.patched = patched = functools.wraps(to_undirected)(lambda: "the user's")
    for name in ("own", "patched", "missing"):
        placing.precede(module, name, lambda stock: stock)
    assert module.own() is to_undirected
    assert module.patched is patched
    assert not hasattr(module, "missing")
