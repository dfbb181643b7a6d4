# Tensors must be plain CPU tensors. The caller allocates every output.
from collections.abc import Callable
from typing import Any

from torch import Tensor

class Plan:
    def __init__(self, edge_index: Tensor, num_sources: int, num_targets: int) -> None: ...
    @property
    def bytes(self) -> int: ...
    def edges(self) -> Any: ...
    def has_edges(self, edge_index: Tensor) -> bool: ...
    def count_incoming(self, reverse: bool, out: Tensor) -> None: ...

def available_isas() -> list[str]: ...
def active_isa() -> str: ...
def set_isa(name: str, /) -> None: ...
def require_memory(op: str, size: float, /) -> None: ...
def borrow_torch_threads(library: str, count: Callable[[], int], preference: str, /) -> str: ...
def connect_tensors(to_dlpack: Callable[[Tensor], Any], table: Any, /) -> bool: ...
def reduce(
    src: Tensor,
    groups: Tensor,
    by_ptr: bool,
    dim: int,
    reduce: str,
    out: Tensor,
    arg: Tensor | None,
) -> None: ...
def gather(src: Tensor, groups: Tensor, by_ptr: bool, dim: int, out: Tensor) -> None: ...
def reduce_backward(
    grad: Tensor,
    src: Tensor,
    result: Tensor,
    groups: Tensor,
    by_ptr: bool,
    dim: int,
    reduce: str,
    out: Tensor,
) -> None: ...
def flatten_index(index: Tensor, size: int, out: Tensor) -> None: ...
def index_range(index: Tensor) -> tuple[int, int]: ...
def index_sort(index: Tensor, sorted: Tensor, order: Tensor) -> None: ...
def coalesce(edge_index: Tensor, by_row: bool, bound: int, out: Tensor, places: Tensor) -> int: ...
def spmm(
    plan: Plan,
    reverse: bool,
    x: Tensor,
    weight: Tensor | None,
    reduce: str,
    source_scale: Tensor | None,
    target_scale: Tensor | None,
    self_scale: Tensor | None,
    addend: Tensor | None,
    bias: Tensor | None,
    out: Tensor,
) -> None: ...
def spmm_extreme_backward(
    plan: Plan,
    reverse: bool,
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    result: Tensor,
    grad_x: Tensor | None,
    grad_weight: Tensor | None,
) -> None: ...
def sddmm(
    plan: Plan,
    reverse: bool,
    a: Tensor,
    b: Tensor,
    op: str,
    source_scale: Tensor | None,
    target_scale: Tensor | None,
    out: Tensor,
) -> None: ...
