"""Names for what PyG hands to a loader, and expects of one."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, TypeAlias

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import (
    EdgeSamplerInput,
    HeteroSamplerOutput,
    NodeSamplerInput,
    SamplerOutput,
)

# The one node type of a Data is None, and so is its one edge type.
NodeType: TypeAlias = str | None
EdgeType: TypeAlias = tuple[str, str, str] | None
GraphData: TypeAlias = Data | HeteroData
Inputs: TypeAlias = NodeSamplerInput | EdgeSamplerInput
Output: TypeAlias = SamplerOutput | HeteroSamplerOutput

if TYPE_CHECKING:
    from torch.utils.data.dataloader import _BaseDataLoaderIter

    class Loader:
        """What PyG's NodeLoader and LinkLoader have in common."""

        data: GraphData
        input_data: Inputs
        dataset: Sized
        generator: torch.Generator | None
        num_workers: int
        prefetch_factor: int | None
        pin_memory: bool
        timeout: float
        filter_per_worker: bool
        worker_init_fn: Callable[[int], None] | None
        transform: Callable[[GraphData], object] | None
        transform_sampler_output: Callable[[Output], Output] | None
        _index_sampler: Iterable[Iterable[int]]
        _iterator: Iterator[object] | None

        def __init__(self, *args: object, **kwargs: object) -> None: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[object]: ...
        def __call__(self, index: torch.Tensor | list[int]) -> object: ...
        def collate_fn(self, index: torch.Tensor | list[int]) -> Output | GraphData: ...
        def filter_fn(self, out: Output) -> object: ...
        def _get_iterator(self) -> _BaseDataLoaderIter: ...

else:
    Loader = object
