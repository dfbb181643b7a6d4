"""The CUDA version that each package was built for: none."""

from edgewise.standins.registering import operator


@operator(
    "edgewise::common_cuda_version",
    *(
        f"{name}::cuda_version"
        for name in ("torch_scatter", "torch_sparse", "torch_cluster", "pyg")
    ),
)
def cuda_version() -> int:
    return -1
