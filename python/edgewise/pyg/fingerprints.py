"""Naming a function by what its code says, alike under every version of Python."""

import ast
import hashlib
import sys
from functools import cache
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

import torch

from edgewise.compat import constant_when_compiled, is_pygs, pyg_folder

_FUNCTIONAL = str(Path(torch.__file__).parent / "nn" / "functional.py")
_TEMPLATES = ("collect.jinja", "edge_updater.jinja", "propagate.jinja")
_UNREAD_FIELDS = ("annotation", "returns", "kind", "type_comment", "ctx")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _add_words(node: object, words: list[str]) -> None:
    """The syntax tree, less what cannot change a result: docstrings, types and error messages."""
    if isinstance(node, list):
        for item in node:
            _add_words(item, words)
    elif not isinstance(node, ast.AST):
        words.append(repr(node))
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        words.append(f"({type(node).__name__}")
        for field in () if isinstance(node, ast.Raise) else node._fields:
            value = None if field in _UNREAD_FIELDS else getattr(node, field, None)
            if value is not None and value != []:
                words.append(field)
                _add_words(value, words)
        words.append(")")


def _lines_of_definition(lines: list[bytes], first: int) -> list[bytes]:
    """From a definition's first line to the next statement that is indented no further."""
    indent, has_begun = len(lines[first]) - len(lines[first].lstrip()), False
    for at in range(first, len(lines)):
        text = lines[at].lstrip()
        if text and len(lines[at]) - len(text) <= indent and not text.startswith((b"#", b")")):
            if has_begun:
                return lines[first:at]
            has_begun = not text.startswith(b"@")
    return lines[first:]


def _definition(source: bytes, code: CodeType) -> ast.FunctionDef | None:
    """Parsing whole files would hold up a program's first calls for a tenth of a second."""
    lines, first = source.splitlines(keepends=True), code.co_firstlineno - 1
    if first >= len(lines):
        return None
    opening = b"if True:\n" if lines[first][:1].isspace() else b"\n"
    try:
        tree, line = ast.parse(b"".join([opening, *_lines_of_definition(lines, first)])), 2
    except SyntaxError:  # A string or a bracket went on at the margin.
        tree, line = ast.parse(source), code.co_firstlineno
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            starts = [node.lineno, *(each.lineno for each in node.decorator_list)]
            if min(starts) == line:
                return node
    return None


@cache
def _digest_of_code(path: str, code: CodeType) -> str:
    found = _definition(Path(path).read_bytes(), code)
    words: list[str] = []
    _add_words(found, words)
    return _digest(" ".join(words))


@cache
def _digest_of_templates() -> str:
    folder = Path(pyg_folder(), "nn", "conv")
    paths = (folder / name for name in _TEMPLATES)
    return _digest("".join(path.read_text("utf-8") for path in paths if path.is_file()))


def module_of(function: FunctionType) -> ModuleType | None:
    """Where the function looks names up. `__module__` may have been copied from another."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return module if module is not None and vars(module) is function.__globals__ else None


@constant_when_compiled
def is_generated(function: object) -> bool:
    """Whether PyG wrote this step of `propagate` or `edge_updater` from its templates."""
    return isinstance(function, FunctionType) and (
        function.__globals__.get("__name__", "").endswith(("_propagate", "_edge_updater"))
        and function.__globals__.get("__file__") == function.__code__.co_filename
        and "CollectArgs" in function.__globals__
    )


def has_pygs_source(value: object) -> bool:
    """Whether it is a function of PyG's, written or generated, whose code and names can be read."""
    if not isinstance(value, FunctionType) or module_of(value) is None:
        return False
    return is_generated(value) or (is_pygs(value) and Path(value.__code__.co_filename).is_file())


def fingerprint(value: object) -> str | None:
    """None for anything that is neither PyG's nor part of `torch.nn.functional`."""
    if isinstance(value, (ModuleType, BuiltinFunctionType)):
        return value.__name__
    if not isinstance(value, FunctionType):
        return None
    code = value.__code__
    if code.co_filename == _FUNCTIONAL:
        return code.co_name
    if is_generated(value):
        return f"{code.co_name} {_digest_of_templates()}"
    if not has_pygs_source(value):
        return None
    decorated = fingerprint(vars(value)["__wrapped__"]) if "__wrapped__" in vars(value) else ""
    return _digest(f"{_digest_of_code(code.co_filename, code)} {value.__defaults__} {decorated}")
