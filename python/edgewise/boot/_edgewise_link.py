"""Switches Edgewise on when a program asks for PyG or one of its packages, and not before.

Without Edgewise it does nothing. `edgewise link` copies it to site-packages, and `edgewise unlink`
removes that copy, with the .pth file of the same name.
"""

import sys

_WATCHED = ("torch_geometric", "torch_scatter", "torch_sparse", "torch_cluster", "pyg_lib")


class _Watcher:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name not in _WATCHED:
            return None
        try:
            from edgewise.pyg.linked import find_spec
        except ImportError:
            return None
        return find_spec(name)


def watch() -> None:
    if _Watcher not in sys.meta_path:  # type: ignore[comparison-overlap]
        sys.meta_path.insert(0, _Watcher)  # type: ignore[arg-type]
