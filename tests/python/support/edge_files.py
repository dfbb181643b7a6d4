"""Importing files that a test writes, and reading the store back as plain values."""

import io
import os
from pathlib import Path

import pytest

import edgewise as ew
from edgewise.cli.main import main


def as_bytes(save, *arguments, **named):
    with io.BytesIO() as file:
        save(file, *arguments, **named)
        return file.getvalue()


class Importer:
    """Each keyword is a file in the working folder. `edges` is passed unasked."""

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, flags, files):
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["import", *["--edges=edges"] * ("edges" in files), *flags.split(), "out"])
        self.report, error = self._capsys.readouterr()
        return status, error

    def __call__(self, flags="", **files):
        assert self._run(flags, files) == (0, "")
        return ew.Store("out")

    def refusal(self, flags="", **files):
        status, error = self._run(flags, files)
        assert (status, error.count("\n")) == (1, 1)
        return error


def by_edge(store, array=None):
    """For each stored pair of ids, its value in that array, or else 1."""
    ids, values = store.ids.to_pylist(), store._arrays.get(array)
    values = [1] * store.num_edges if values is None else values.tolist()
    pairs = ((ids[a], ids[b]) for a, b in store._arrays["edge_index"].T)
    return dict(zip(pairs, values, strict=True))


@pytest.fixture
def importing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return Importer(capsys)
