"""Products with sparse matrices run on a device that has none of torch's sparse layouts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode
from versions import needs_restricted_device

import edgewise
from edgewise.standins.layouts import lacks_sparse_layouts

PROGRAM = str(Path(__file__).with_name("without_layouts.py"))
RUN_IT = f"import runpy; runpy.run_path({PROGRAM!r})"
BOOT = str(Path(edgewise.__file__).with_name("boot"))
WAYS = {
    "install": ["-c", f"import edgewise; edgewise.install(); {RUN_IT}"],
    "run": ["-m", "edgewise", "run", PROGRAM],
    "link": [
        "-c",
        f"import sys; sys.path.append({BOOT!r}); import _edgewise_link as link; link.watch(); "
        + RUN_IT,
    ],
}


@pytest.mark.lengthy
@needs_restricted_device
@pytest.mark.parametrize("way", WAYS)
def test_layers_and_products_agree_with_the_cpu(way):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, *WAYS[way]]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.stdout == "agreed\n", done.stderr


def test_cuda_and_the_cpu_keep_pygs_own_branches():
    with FakeTensorMode():
        tensors = [torch.empty(1, device=kind) for kind in ("cpu", "cuda", "meta")]
    assert list(map(lacks_sparse_layouts, tensors)) == [False, False, True]
