"""Stand-ins for torch_scatter, torch_sparse, torch_cluster and pyg_lib.

Each has a folder, in which the module of its name lists what it offers. What several of them share
lies beside the folders. `switch_on` makes `import` find them.
"""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from edgewise import imports
from edgewise.standins.gpu.libraries import gpu_libraries

NAMES = ("torch_scatter", "torch_sparse", "torch_cluster", "pyg_lib")
_FOLDER = Path(__file__).parent


def spec_for(name: str) -> ModuleSpec | None:
    file = _FOLDER / name.removeprefix("torch_") / f"{name}.py"
    return spec_from_file_location(name, file, submodule_search_locations=[])


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return spec_for(name) if name in NAMES else None


def _is_real(module: ModuleType | None) -> bool:
    file = Path(getattr(module, "__file__", None) or "")
    return module is not None and not file.is_relative_to(_FOLDER)


def _warn_if_late() -> None:
    early = [name for name in NAMES if _is_real(sys.modules.get(name))]
    if early:
        problem = f"{' and '.join(early)} had been imported, and cannot be replaced"
    elif "torch_geometric" in sys.modules:
        problem = "PyG had been imported, and will not use the stand-ins for its compiled packages"
    else:
        return
    warnings.warn(
        f"edgewise.install: {problem}. Call install() before that import, which in a notebook "
        "takes a restart; or use `edgewise run` or `edgewise link`.",
        stacklevel=4,
    )


def installed() -> list[str]:
    """The real packages. A bare folder of such a name has no origin, and is none."""
    return [spec.name for spec in map(PathFinder.find_spec, NAMES) if spec and spec.origin]


def announce_shadowed() -> None:
    shadowed = [name for name in installed() if name not in sys.modules]
    line = f"edgewise: standing in for the installed {', '.join(shadowed)}"
    if lenders := list(filter(gpu_libraries, shadowed)):
        line += f"; on a GPU, the kernels of {', '.join(lenders)} are used where they work"
    if shadowed:
        print(line, file=sys.stderr)


@contextmanager
def _pytest_hidden() -> Iterator[None]:
    """If PyG sees pyg_lib and pytest, it probes for a fault of the real one, and starts CUDA."""
    module, test = sys.modules.pop("pytest", None), os.environ.pop("PYTEST_CURRENT_TEST", None)
    try:
        yield
    finally:
        if module is not None:
            sys.modules["pytest"] = module
        if test is not None:
            os.environ["PYTEST_CURRENT_TEST"] = test


@contextmanager
def _without_advice_to_uninstall() -> Iterator[None]:
    """PyG 2.8 warns if it finds torch_cluster. The filter goes again, and any added later stay."""
    warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary", DeprecationWarning)
    own = warnings.filters[0]
    try:
        yield
    finally:
        warnings.filters.remove(own)  # type: ignore[attr-defined]


def switch_on(*, quietly: bool = False) -> None:
    if _Finder in sys.meta_path:  # type: ignore[comparison-overlap]
        return
    if not quietly:
        _warn_if_late()
        announce_shadowed()
    sys.meta_path.insert(0, _Finder)
    for surrounding in (_pytest_hidden, _without_advice_to_uninstall):
        imports.surround("torch_geometric.typing", surrounding)
