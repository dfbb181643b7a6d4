# Tensors cross as DLPack capsules of contiguous CPU tensors. The caller allocates every output.
from collections.abc import Callable
from typing import Any, TypeAlias

_Capsule: TypeAlias = Any

class Plan:
    def __init__(self, edge_index: _Capsule, num_sources: int, num_targets: int) -> None: ...
    @property
    def max_bytes(self) -> int: ...
    def edges(self) -> Any: ...
    def has_edges(self, edge_index: _Capsule) -> bool: ...
    def count_incoming(self, reverse: bool, out: _Capsule) -> None: ...

def available_isas() -> list[str]: ...
def active_isa() -> str: ...
def set_isa(name: str, /) -> None: ...
def require_memory(op: str, size: float, /) -> None: ...
def borrow_torch_threads(library: str, count: Callable[[], int], preference: str, /) -> str: ...
def reduce(
    src: _Capsule,
    groups: _Capsule,
    by_ptr: bool,
    dim: int,
    reduce: str,
    out: _Capsule,
    arg: _Capsule | None,
) -> None: ...
def gather(src: _Capsule, groups: _Capsule, by_ptr: bool, dim: int, out: _Capsule) -> None: ...
def reduce_backward(
    grad: _Capsule,
    src: _Capsule,
    result: _Capsule,
    groups: _Capsule,
    by_ptr: bool,
    dim: int,
    reduce: str,
    out: _Capsule,
) -> None: ...
def flatten_index(index: _Capsule, size: int, out: _Capsule) -> None: ...
def index_range(index: _Capsule) -> tuple[int, int]: ...
def index_sort(index: _Capsule, sorted: _Capsule, order: _Capsule) -> None: ...
def coalesce(
    edge_index: _Capsule, by_row: bool, bound: int, out: _Capsule, places: _Capsule
) -> int: ...
def spmm(
    plan: Plan,
    reverse: bool,
    x: _Capsule,
    weight: _Capsule | None,
    reduce: str,
    source_scale: _Capsule | None,
    target_scale: _Capsule | None,
    self_scale: _Capsule | None,
    addend: _Capsule | None,
    bias: _Capsule | None,
    out: _Capsule,
) -> None: ...
def spmm_extreme_backward(
    plan: Plan,
    reverse: bool,
    grad: _Capsule,
    x: _Capsule,
    weight: _Capsule | None,
    result: _Capsule,
    grad_x: _Capsule | None,
    grad_weight: _Capsule | None,
) -> None: ...
def sddmm(
    plan: Plan,
    reverse: bool,
    a: _Capsule,
    b: _Capsule,
    op: str,
    source_scale: _Capsule | None,
    target_scale: _Capsule | None,
    out: _Capsule,
) -> None: ...
