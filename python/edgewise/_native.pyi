# Tensors must be plain CPU tensors. The caller allocates each output that is an argument.
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

class Plan:
    def __init__(self, edge_index: Tensor, num_sources: int, num_targets: int) -> None: ...
    @property
    def bytes(self) -> int: ...
    @property
    def num_sources(self) -> int: ...
    @property
    def num_targets(self) -> int: ...
    @property
    def num_edges(self) -> int: ...
    def edges(self) -> Any: ...
    def has_rows(self, ptr: Tensor, sources: Tensor) -> bool: ...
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
def softmax(
    src: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int, out: Tensor
) -> None: ...
def softmax_backward(
    grad: Tensor, result: Tensor, groups: Tensor, by_ptr: bool, dim: int, size: int, out: Tensor
) -> None: ...
def head_scores(x: Tensor, vectors: Tensor, out: Tensor) -> None: ...
def head_scores_backward(
    x: Tensor, vectors: Tensor, grad: Tensor, grad_x: Tensor, grad_vectors: Tensor
) -> None: ...

# Each takes a plan, `reverse`, its op's inputs and then its outputs; see bindings/fused.cpp.
def attention(*arguments: Any) -> None: ...
def attention_backward(*arguments: Any) -> None: ...
def rectified_sum(*arguments: Any) -> None: ...
def rectified_sum_backward(*arguments: Any) -> None: ...
def summarize(*arguments: Any) -> None: ...
def summarize_backward(*arguments: Any) -> None: ...

class SamplingGraph:
    def __init__(
        self,
        node_types: Sequence[tuple[int, Tensor | None]],
        relations: Sequence[tuple[int, int, Tensor, Tensor, Tensor | None, Tensor | None]],
    ) -> None: ...
    def num_edges(self, relation: int) -> int: ...
    def count_edges_into(self, relation: int, targets: Tensor) -> int: ...
    def list_edges_into(self, relation: int, targets: Tensor, part: str) -> Tensor: ...

class NeighborSampler:
    def __init__(
        self,
        graph: SamplingGraph,
        fanouts: list[list[int]],
        replace: bool,
        disjoint: bool,
        most_recent: bool,
        labor: bool,
        subgraph: str,
        mirrors: list[int],
        spares: int,
        numbers_by_place: bool,
    ) -> None: ...

class LinkSampler:
    def __init__(
        self,
        sampler: NeighborSampler,
        source_type: int,
        target_type: int,
        mode: str,
        amount: float,
        source_weights: Tensor | None,
        target_weights: Tensor | None,
    ) -> None: ...

class Columns:
    def __init__(
        self, sampler: NeighborSampler, columns: list[tuple[bool, int, Tensor]], planning: str
    ) -> None: ...

class Sampling:
    @staticmethod
    def around_nodes(
        sampler: NeighborSampler,
        seeds: Sequence[tuple[int, Tensor, Tensor | None]],
        seed: int,
        number: int,
    ) -> Sampling: ...
    @staticmethod
    def around_links(
        sampler: LinkSampler,
        sources: Tensor,
        targets: Tensor,
        times: Tensor | None,
        seed: int,
        number: int,
    ) -> Sampling: ...
    def prepare_now(
        self, columns: Columns, rooms: tuple[Tensor | None, ...]
    ) -> tuple[Any, ...]: ...

class Order:
    def take_within(self, milliseconds: int) -> tuple[Any, ...] | None: ...

class Pipeline:
    def __init__(self, most_threads: int, cores: int) -> None: ...
    def consumer_returns(self) -> None: ...
    def submit(
        self, sampling: Sampling, columns: Columns, rooms: tuple[Tensor | None, ...]
    ) -> Order: ...

def has_sources(
    graph: SamplingGraph,
    relation: int,
    sources: Tensor,
    drawn: tuple[Tensor, ...],
    helpers: Pipeline | None,
) -> bool: ...
def gather_columns(
    columns: list[tuple[Tensor, Tensor, Tensor]], helpers: Pipeline | None
) -> None: ...

# These return new tensors of integers, with None for a result that was not asked for.

_Pattern = tuple[Tensor, Tensor, int]
_New = list[Any]

def connect_allocator(allocate: Callable[[int, int], Tensor]) -> None: ...
def find_neighbors(
    x: Tensor,
    batch_x: Tensor | None,
    y: Tensor,
    batch_y: Tensor | None,
    most: int,
    radius: float,
    cosine: bool,
    method: str,
) -> _New: ...
def find_other_neighbors(
    x: Tensor,
    batch_x: Tensor | None,
    y: Tensor,
    batch_y: Tensor | None,
    most: int,
    radius: float,
    cosine: bool,
    method: str,
) -> _New: ...
def neighbor_graph(
    x: Tensor,
    batch: Tensor | None,
    most: int,
    radius: float,
    cosine: bool,
    method: str,
    loops: bool,
    outward: bool,
    cells: Tensor | None,
    periodic: Tensor | None,
) -> _New: ...
def farthest_points(x: Tensor, batch: Tensor | None, counts: Tensor, seed: int | None) -> _New: ...
def voxel_ids(
    x: Tensor,
    batch: Tensor | None,
    size: Tensor,
    start: Tensor | None,
    end: Tensor | None,
    difference_bits: int,
    quotient_bits: int,
) -> _New: ...
def sort_entries(
    rows: Tensor,
    columns: Tensor,
    num_rows: int,
    num_columns: int,
    payload: Tensor | None,
    merges: bool,
    is_wide: bool,
) -> _New: ...
def transpose(pattern: _Pattern, payload: Tensor | None) -> _New: ...
def expand_into(ptr: Tensor, rows: Tensor) -> None: ...
def expand_pattern(pattern: _Pattern, with_columns: bool) -> _New: ...
def submatrix(
    pattern: _Pattern, rows: Tensor | None, columns: Tensor | None, sorts: bool
) -> _New: ...
def select_entries(pattern: _Pattern, mask: Tensor) -> _New: ...
def find_diagonal(pattern: _Pattern, offset: int) -> _New: ...
def unite(a: _Pattern, b: _Pattern) -> _New: ...
def intersect(a: _Pattern, b: _Pattern) -> _New: ...
def symmetrize(
    rows: Tensor,
    columns: Tensor,
    size: int,
    mirroring: str,
    mask: Tensor | None,
    payload: Tensor | None,
) -> _New: ...
def pair_relations(
    sources: Tensor,
    targets: Tensor,
    num_sources: int,
    num_targets: int,
    relations: Tensor,
    num_relations: int,
) -> _New: ...
def multiply(
    a: _Pattern, b: _Pattern, a_values: Tensor | None, b_values: Tensor | None
) -> _New: ...
def accumulate_row_weights(edges: _Pattern, weights: Tensor) -> _New: ...
def walk(
    relations: list[tuple[_Pattern, Tensor | None, Tensor | None]],
    starts: Tensor,
    length: int,
    bias: tuple[float, float] | None,
    seed: int,
    with_edges: bool,
) -> _New: ...
def nodes_within(graph: _Pattern, seeds: Tensor, hops: int) -> _New: ...
def draw_nodes_by_degree(graph: _Pattern, draws: int, seed: int) -> _New: ...
def draw_edge_ends(graph: _Pattern, transposed: _Pattern, draws: int, seed: int) -> _New: ...
def ego_networks(
    graph: _Pattern, seeds: Tensor, depth: int, fanout: int, replace: bool, seed: int
) -> _New: ...
def sample_by_budget(
    types: list[tuple[Tensor, list[int]]],
    relations: list[tuple[int, int, _Pattern]],
    row_limit: int,
    seed: int,
) -> _New: ...
def sample_patterns(
    relations: list[Any],
    seeds: list[Any],
    node_types: int,
    replace: bool,
    disjoint: bool,
    most_recent: bool,
    induced: bool,
    seed: int,
) -> tuple[_New, list[list[int]], list[list[int]]]: ...
def sample_entries(ptr: Tensor, rows: Tensor, count: int, factor: float, seed: int) -> _New: ...
def compress(index: Tensor, size: int) -> _New: ...
def order_nodes(graph: _Pattern, by_bandwidth: bool) -> _New: ...
def match_greedily(graph: _Pattern, weights: Tensor | None, seed: int) -> _New: ...

# These write into their last arguments, or only check.

def is_ascending(index: Tensor) -> bool: ...
def check_pattern(pattern: _Pattern, strictly: bool) -> bool: ...
def fill_empty_parts(
    graph: _Pattern, weights: Tensor | None, num_parts: int, parts: Tensor
) -> None: ...
def spmm_arg(
    edges: _Pattern, x: Tensor, weight: Tensor | None, reduce: str, out: Tensor, arg: Tensor
) -> None: ...
def product_values(
    a: _Pattern,
    b: _Pattern,
    offsets: Tensor,
    a_values: Tensor | None,
    b_values: Tensor,
    grad: Tensor | None,
    out: Tensor,
) -> None: ...
def spline_basis(
    pseudo: Tensor,
    sizes: Tensor,
    is_open: Tensor,
    degree: int,
    grad: Tensor | None,
    out: Tensor,
    index: Tensor | None,
) -> None: ...
def spline_weighting(
    index: Tensor,
    x: Tensor,
    weight: Tensor | None,
    basis: Tensor | None,
    messages: Tensor | None,
    out: Tensor,
) -> None: ...

# These take NumPy's arrays.
class NameTable:
    def __len__(self) -> int: ...
    def encode(self, text: Any, ends: Any, grows: bool, numbers: Any, /) -> None: ...
    def contents(self) -> tuple[bytes, bytes]: ...

def count_rows(edges: Any, offsets: Any, /) -> None: ...
def collect_rows(
    edges: Any, first: int, offsets: Any, sizes: Any, merge: str, sources: Any, weights: Any, /
) -> int: ...
def mapped_graph(offsets: Any, file: int, skipped: int, edges: int, /) -> SamplingGraph: ...
def stream_parts(
    offsets: Any, neighbors: Any, is_marked: Any, count: int, passes: int, parts: Any, /
) -> None: ...
