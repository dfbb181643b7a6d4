"""Files of nodes in every container, and importing them."""

import argparse
import json
import os
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
import scipy.sparse

import edgewise as ew
from edgewise.cli import importing
from edgewise.store.rows import dense

CONTAINERS = ["csv", "parquet", "npy", "npz", "scipy", "mtx"]


def save(path, content):
    """Text as it is, a dict or a frame as CSV, an Arrow table as Parquet, a list as JSON."""
    with path.open("wb") as file:
        if isinstance(content, str):
            file.write(content.encode())
        elif isinstance(content, dict | pd.DataFrame):
            pd.DataFrame(content).to_csv(file, index=False)
        elif isinstance(content, pa.Table):
            pyarrow.parquet.write_table(content, file)
        elif isinstance(content, list):
            file.write(json.dumps(content).encode())
        elif isinstance(content, np.ndarray):
            np.save(file, content)
        elif scipy.sparse.issparse(content):
            scipy.sparse.save_npz(file, content)
        else:
            content(file)
    return path


def contained(x, container):
    columns = {"id": range(len(x))} | {f"f{i}": column for i, column in enumerate(x.T)}
    return {
        "csv": columns,
        "parquet": pa.table(columns),
        "npy": x,
        "npz": lambda file: np.savez(file, x=x),
        "scipy": scipy.sparse.coo_matrix(x),
        "mtx": lambda file: scipy.io.mmwrite(file, scipy.sparse.coo_matrix(x), precision=17),
    }[container]


def rows_of(store):
    return dense(store._features()).float().numpy()


def names_of(store):
    return store._manifest.get("features")


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Each keyword is an option, with its file's contents. By default node 0 has a loop."""
    monkeypatch.setattr(os, "fsync", lambda file: None)
    parser, numbers = argparse.ArgumentParser(), count()
    importing.add_arguments(parser)

    def run(flags="", **contents):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        contents = {"edges": "source,target\n0,0\n", **contents}
        named = [f"--{name}={save(folder / name, each)}" for name, each in contents.items()]
        importing.run(parser.parse_args([*named, *flags.split(), str(folder / "store")]))
        return ew.Store(folder / "store")

    return run
