"""The manual's snippets and command lines, and its reference.

A page's Python blocks run in order, in one namespace that starts with the names that docs/index.md
promises. A `text` block straight after one is what it must print. One under
`<!-- needs: DEVICE -->` is only compiled.
"""

import argparse
import re
import shlex
from pathlib import Path

import pytest
import torch
from runs import files, write_files
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE

import edgewise as ew
from edgewise.cli.main import main
from edgewise.dispatch import routes
from edgewise.pyg import scope

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PYTHON = re.compile(
    r"^(?P<needs><!-- needs: \w+ -->\n)?```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
SHELL = re.compile(r"^```(sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:^(?:\$ |\w+=\S+ )*|-m )edgewise (.*)")


def commands_in(text):
    for kind, block in SHELL.findall(text):
        for line in block.replace("\\\n", " ").splitlines():
            found = COMMAND.search(line)
            if found and (kind == "sh" or line.startswith("$ ")):
                yield shlex.join(shlex.split(found[1], comments=True))


@pytest.fixture
def names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Inductor would take many seconds; test_backend.py runs it.
    monkeypatch.setattr(
        "edgewise.fusion.backend.compile_fx", lambda module, *_, **__: module.forward
    )
    data = Data(torch.randn(50, 8), torch.randint(50, (2, 200)), train_mask=torch.arange(50) < 30)
    yield {"torch": torch, "ew": ew, "data": data, "model": GraphSAGE(8, 8, num_layers=2)}
    torch.compiler.reset()


@pytest.mark.parametrize("page", sorted(page for page in PAGES if "```python" in PAGES[page]))
def test_snippets_run(page, names, tmp_path, capsys):
    text, settings = PAGES[page], (scope.is_everywhere, dict(routes._forced))
    for store in re.findall(r'ew\.Store\("(\w+)"', text):
        write_files(tmp_path)
        assert main(["import", *map(str, files(tmp_path)), store]) == 0
    blocks = list(PYTHON.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        lines_above = text.count("\n", 0, block.start("code"))
        code = compile("\n" * lines_above + block["code"], page, "exec")
        if not block["needs"]:
            capsys.readouterr()
            exec(code, names)
            assert block["output"] in (None, capsys.readouterr().out)
    assert (scope.is_everywhere, routes._forced) == settings


class Parsed(Exception):
    pass


@pytest.mark.parametrize("line", sorted({*commands_in("\n".join(PAGES.values()))}))
def test_command_lines_parse(line, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(*args):
        raise Parsed(parse(*args))

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with pytest.raises(Parsed):
        main(shlex.split(line))


def test_the_reference_has_every_public_name_once():
    assert sorted(re.findall(r"^::: edgewise\.(\w+)$", PAGES["api.md"], re.M)) == sorted(ew.__all__)


@pytest.mark.parametrize("name", ew.__all__)
def test_public_names_and_their_members_have_docstrings(name):
    public = getattr(ew, name)
    members = [
        member
        for key, member in vars(public).items()
        if not key.startswith("_")
        and (isinstance(public, type) or getattr(member, "__module__", "") == public.__name__)
    ]
    assert [each for each in (public, *members) if not each.__doc__] == []
