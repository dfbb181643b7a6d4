"""The manual's snippets and command lines, and its reference.

A page is followed as a reader would. First its commands on the sample's files run, and a `console`
block is what one must print. Then its Python blocks run in order, in one namespace that starts
empty. A `text` block straight after one is what it must print. One under `<!-- needs: DEVICE -->`
is only compiled.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch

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

# --dataset would download, and --device would register a backend in this process.
ON_THE_SAMPLE = re.compile(
    r"^(?:\$ )?edgewise ((?:import|train|predict|partition) (?!.*--(?:dataset|device)).*)\n",
    re.MULTILINE,
)


def commands_in(text):
    for kind, block in SHELL.findall(text):
        for line in block.replace("\\\n", " ").splitlines():
            found = COMMAND.search(line)
            if found and (kind == "sh" or line.startswith("$ ")):
                yield shlex.join(shlex.split(found[1], comments=True))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    monkeypatch.chdir(tmp_path)
    # Inductor would take many seconds; test_backend.py runs it.
    monkeypatch.setattr(
        "edgewise.fusion.backend.compile_fx", lambda module, *_, **__: module.forward
    )
    yield
    torch.compiler.reset()


def pages_to_follow():
    for page, text in sorted(PAGES.items()):
        if ON_THE_SAMPLE.search(text):
            yield pytest.param(page, marks=pytest.mark.lengthy)
        elif "```python" in text:
            yield page


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize("page", list(pages_to_follow()))
def test_snippets_run(page, capsys):
    text, names, settings = PAGES[page], {}, (scope.is_everywhere, dict(routes._forced))
    for kind, block in SHELL.findall(text):
        for found in ON_THE_SAMPLE.finditer(block):
            capsys.readouterr()
            assert main(shlex.split(found[1], comments=True)) == 0
            assert kind == "sh" or capsys.readouterr().out == block[found.end() :]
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


@pytest.mark.lengthy
def test_the_sample_script_gives_the_same_loss_and_the_report_that_is_shown():
    stock, ours = (
        subprocess.run(
            [sys.executable, *words, ROOT / "docs/sample/train.py"],
            capture_output=True,
            text=True,
            check=True,
        )
        for words in ([], ["-m", "edgewise", "run", "--report"])
    )
    losses = [float(re.match(r"loss (\S+),", run.stdout)[1]) for run in (stock, ours)]
    assert losses[1] == pytest.approx(losses[0], abs=1e-3)
    assert re.search(r"```text\n(.*?)```", PAGES["gains.md"], re.DOTALL)[1] in ours.stderr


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


@pytest.mark.parametrize("page", sorted(set(PAGES) - {"architecture.md", "development.md"}))
def test_the_manual_shows_no_private_module(page):
    shown = re.findall(r"(?<![\w./])(?:edgewise|ew)\.(\w+)", PAGES[page])
    assert set(shown) <= set(ew.__all__)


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
