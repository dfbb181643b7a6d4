"""Imports point one way through the package's layers, and no module lies on a cycle."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

PACKAGE = Path(__file__).parents[2] / "python" / "edgewise"

# A layer may import those on later lines, but none on its own line.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["__init__"],
    ["train", "doctor"],
    ["ingest", "distributed"],
    ["pyg"],
    ["standins", "loader", "fusion"],
    ["geot"],
    ["store"],
    ["ops"],
    ["graph"],
    ["dispatch"],
    ["migration"],
    ["compat", "errors", "imports", "instructions", "_native", "_cuda"],
]
RANKS = {layer: rank for rank, peers in enumerate(LAYERS) for layer in peers}
COMPILED = {"edgewise._native", "edgewise._cuda"}
# Its files are copied elsewhere and outlive an upgrade, so they may rely on one stable name only.
BOOT, BOOT_ENTRY = "boot", "edgewise.pyg.linked"


class Import(NamedTuple):
    importer: str
    imported: str
    line: int

    def __str__(self) -> str:
        return f"{self.importer}:{self.line} imports {self.imported}"


def layer_of(module: str) -> str:
    return "__init__" if module == "edgewise" else module.split(".")[1]


def modules_in(package: Path) -> dict[str, Path]:
    modules = {}
    for file in sorted(package.rglob("*.py")):
        parts = file.relative_to(package).with_suffix("").parts
        modules[".".join(("edgewise", *parts)).removesuffix(".__init__")] = file
    return modules


def names_imported(file: Path, package: str, modules: set[str]) -> Iterator[tuple[str, int]]:
    """With their lines. `package` is where the file's relative imports start."""
    nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    importers = {"import_module", "__import__"} | {
        node.asname
        for node in nodes
        if isinstance(node, ast.alias) and node.name == "import_module" and node.asname
    }
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                yield from ((alias.name, node.lineno) for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                origin = resolve_name("." * level + (module or ""), package)
                for alias in aliases:
                    submodule = f"{origin}.{alias.name}"
                    yield submodule if submodule in modules else origin, node.lineno
            case ast.Call(
                func=ast.Name(id=called) | ast.Attribute(attr=called),
                args=[ast.Constant(value=str(name)), *_],
            ) if called in importers:
                yield resolve_name(name, package), node.lineno


def imports_in(package: Path) -> list[Import]:
    files = modules_in(package)
    modules, imports = files.keys() | COMPILED, set()
    for module, file in files.items():
        parent = module if file.stem == "__init__" else module.rpartition(".")[0]
        for name, line in names_imported(file, parent, modules):
            if name.partition(".")[0] == "edgewise":
                imports.add(Import(module, name, line))
    return sorted(imports)


def unranked_layers(package: Path) -> list[str]:
    return sorted({layer_of(module) for module in modules_in(package)} - {*RANKS, BOOT})


def is_allowed(each: Import) -> bool:
    upper, lower = layer_of(each.importer), layer_of(each.imported)
    if upper == BOOT:
        return each.imported == BOOT_ENTRY
    return upper == lower or (upper in RANKS and lower in RANKS and RANKS[upper] < RANKS[lower])


def wrong_way_imports(package: Path) -> list[str]:
    return [str(each) for each in imports_in(package) if not is_allowed(each)]


def imports_on_cycles(package: Path) -> list[str]:
    imports, imported_by = imports_in(package), defaultdict(set)
    for each in imports:
        imported_by[each.importer].add(each.imported)

    def reached_from(module: str) -> set[str]:
        reached, frontier = set(), {module}
        while frontier:
            reached |= frontier
            frontier = set().union(*(imported_by[name] for name in frontier)) - reached
        return reached

    reached = {module: reached_from(module) for module in {each.imported for each in imports}}
    return [str(each) for each in imports if each.importer in reached[each.imported]]


@pytest.mark.parametrize("find_faults", [unranked_layers, wrong_way_imports, imports_on_cycles])
def test_the_package_has_no(find_faults):
    assert imports_in(PACKAGE)
    if faults := find_faults(PACKAGE):
        pytest.fail("\n".join(faults), pytrace=False)


def made_up(folder: Path, sources: dict[str, str]) -> Path:
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return folder


@pytest.mark.parametrize(
    "source",
    [
        "def f(): import edgewise.ops.a",
        "def f(): from edgewise.ops.a import name",
        "def f(): from edgewise.ops import a",
        "def f(): from . import a",
        "def f(): from ..ops.a import name",
        "if TYPE_CHECKING: from edgewise.ops.a import Name",
        "importlib.import_module('edgewise.ops.a')",
        "from importlib import import_module as load; load('edgewise.ops.a')",
    ],
)
def test_a_cycle_is_found_however_it_is_closed(tmp_path, source):
    sources = {
        "ops/a.py": "import edgewise.ops.b",
        "ops/b.py": "import edgewise.ops.c",
        "ops/c.py": source,
        "ops/bystander.py": "import edgewise.ops.a",
    }
    assert imports_on_cycles(made_up(tmp_path, sources)) == [
        "edgewise.ops.a:1 imports edgewise.ops.b",
        "edgewise.ops.b:1 imports edgewise.ops.c",
        "edgewise.ops.c:1 imports edgewise.ops.a",
    ]


@pytest.mark.parametrize(("name", "is_cycle"), [("b", False), ("some_function", True)])
def test_only_a_name_that_is_no_submodule_comes_from_the_init(tmp_path, name, is_cycle):
    sources = {
        "ops/__init__.py": "from edgewise.ops import a",
        "ops/a.py": f"from edgewise.ops import {name}",
        "ops/b.py": "",
    }
    assert bool(imports_on_cycles(made_up(tmp_path, sources))) == is_cycle


@pytest.mark.parametrize(
    ("importer", "imported", "is_wrong"),
    [
        ("ops.a", "edgewise.graph.b", False),
        ("graph.b", "edgewise.ops.a", True),
        ("loader.a", "edgewise.fusion.b", True),
        ("cli.a", "edgewise", False),
        ("doctor.a", "edgewise", True),
        ("compat", "edgewise.errors", True),
        ("boot.a", "edgewise.pyg.linked", False),
        ("boot.a", "edgewise.compat", True),
        ("cli.a", "edgewise.boot.a", True),
    ],
)
def test_a_wrong_way_import_is_found(tmp_path, importer, imported, is_wrong):
    package = made_up(tmp_path, {importer.replace(".", "/") + ".py": f"\nimport {imported}"})
    expected = [f"edgewise.{importer}:2 imports {imported}"] if is_wrong else []
    assert wrong_way_imports(package) == expected


def test_a_new_layer_needs_a_rank(tmp_path):
    package = made_up(tmp_path, {"ops/a.py": "", "utils.py": "", "misc/a.py": ""})
    assert unranked_layers(package) == ["misc", "utils"]
