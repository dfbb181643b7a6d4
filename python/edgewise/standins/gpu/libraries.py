"""Finding the real packages' GPU builds, without loading them or importing torch."""

import mmap
import os
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

# Each package's name under `torch.ops`.
NAMESPACES = {
    "torch_scatter": "torch_scatter",
    "torch_sparse": "torch_sparse",
    "torch_cluster": "torch_cluster",
    "pyg_lib": "pyg",
}
_GPU_RUNTIMES = (b"libc10_cuda", b"libc10_hip")


def _links_a_gpu_runtime(library: Path) -> bool:
    try:
        with (
            library.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
        ):
            return any(contents.find(name) >= 0 for name in _GPU_RUNTIMES)
    except (OSError, ValueError):
        return False


@cache
def gpu_libraries(package: str) -> tuple[Path, ...]:
    """There are none for a CPU build, or under EDGEWISE_BORROW=0."""
    spec = PathFinder.find_spec(package)
    is_off = os.environ.get("EDGEWISE_BORROW") == "0"
    if is_off or not (spec and spec.origin and spec.submodule_search_locations):
        return ()
    folder = Path(spec.origin).parent
    if package != "pyg_lib":
        return tuple(sorted(folder.glob("_*_cuda*.so")))
    # Up to version 0.4 it lies beside the package. Its name does not tell what it was built for.
    found = [*folder.glob("libpyg*.so")] or [folder.with_name("libpyg.so")]
    return tuple(filter(_links_a_gpu_runtime, found[:1]))
