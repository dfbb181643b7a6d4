"""Where torch's sparse layouts can be relied on."""

from torch import Tensor


def lacks_sparse_layouts(value: object) -> bool:
    """Whether it is a tensor on a device such as XLA, Gaudi or MPS."""
    return isinstance(value, Tensor) and not (value.is_cpu or value.is_cuda)
