"""Teaches the guards a release of PyG: `python tools/know_pyg.py 2.9.0`.

It fetches the release, records the fingerprints of the code that the hooks stand in for, and runs
the tests of the layers on it. If they fail, the record is undone, and a rule has to follow PyG.
"""

import argparse
import inspect
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KNOWN_CODE = ROOT / "python" / "edgewise" / "pyg" / "known_code.json"
TESTS = [
    ROOT / "tests" / "python" / "pyg" / f"test_{name}.py" for name in ("differential", "guards")
]
# They run only for torch's sparse matrices, which have a guard of their own.
FOR_MATRICES = {"ptr2index", "set_sparse_value", "to_edge_index"}
FOR_MATRICES |= {"to_torch_coo_tensor", "to_torch_csr_tensor"}
# No hook acts in explain mode.
UNREACHED = {"explain_message"}
# These only choose between ways to the same result.
UNREACHED |= {"is_compiling", "is_experimental_mode_enabled", "is_in_onnx_export"}


def fingerprints_here():
    """Those of the PyG that this process imports."""
    import torch

    import edgewise

    edgewise.accelerate(torch.nn.Identity())
    from edgewise.pyg import eligibility, everywhere, guarding, sparse_input, sublayers
    from edgewise.pyg.fingerprints import fingerprint, has_pygs_source
    from edgewise.pyg.rules import RULES

    def follows(guard, binding):
        if binding.name in FOR_MATRICES and guard is not sparse_input.GUARD:
            return False
        value = binding.value()
        is_functional = binding.owner is torch.nn.functional or value is torch.nn.functional
        return is_functional or (has_pygs_source(value) and binding.name not in UNREACHED)

    everywhere.set_hooks()
    guards = [*guarding.GUARDS, *sublayers.GUARDS.values()]
    for kind, rule in RULES.items():
        theirs, ours = (list(inspect.signature(each).parameters) for each in (kind.forward, rule))
        if theirs[1:] != ours[1:]:
            sys.exit(f"{kind.__name__}.forward takes {theirs[1:]}, but its rule takes {ours[1:]}")
        guards += [eligibility.layer_guard(kind, kind, each) for each in (False, True)]

    def record():
        bindings = (each for guard in guards for each in guard.bindings(partial(follows, guard)))
        return {(each.key, fingerprint(each.value())) for each in bindings}

    found = record()
    for kind in RULES:  # The first layer of a class makes PyG generate its `propagate`.
        kind.__mro__[1].__init__(kind.__new__(kind))
    return sorted(found | record())


def add(version, found):
    known = json.loads(KNOWN_CODE.read_text())
    table = known["fingerprints"]
    for key, value in found:
        table[key] = sorted({*table.get(key, ()), value})
    rows = ",\n".join(f"    {json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table))
    releases = json.dumps(list(dict.fromkeys([*known["releases"], version])))
    KNOWN_CODE.write_text(
        f'{{\n  "releases": {releases},\n  "fingerprints": {{\n{rows}\n  }}\n}}\n'
    )


def learn(version, folder):
    install = ["pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([sys.executable, "-m", *install, f"torch_geometric=={version}"], check=True)
    # The installed package is a copy, so it is given the checkout's table for the tests.
    env = {**os.environ, "PYTHONPATH": folder}
    command = [sys.executable, __file__, "--print"]
    found = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout
    tables = {KNOWN_CODE, installed_table()}
    before = KNOWN_CODE.read_text()
    add(version, json.loads(found))
    after = KNOWN_CODE.read_text()
    passed = False
    try:
        for table in tables:
            table.write_text(after)
        passed = (
            subprocess.run([sys.executable, "-m", "pytest", "-q", *TESTS], env=env).returncode == 0
        )
    finally:
        for table in () if passed else tables:
            table.write_text(before)
    if not passed:
        sys.exit(f"The rules do not match PyG {version}, so it stays unknown.")


def installed_table():
    from importlib.util import find_spec

    return Path(find_spec("edgewise").origin).resolve().parent / "pyg" / KNOWN_CODE.name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="*")
    parser.add_argument("--print", action="store_true", help="only list the installed PyG's")
    arguments = parser.parse_args()
    if arguments.print:
        print(json.dumps(fingerprints_here()))
    elif not arguments.versions:
        parser.error("name a version")
    for version in arguments.versions:
        with tempfile.TemporaryDirectory() as folder:
            learn(version, folder)


if __name__ == "__main__":
    main()
