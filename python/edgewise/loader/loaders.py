"""PyG's two neighbour loaders, with their sampling and iteration replaced."""

import copy
import dataclasses
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from torch_geometric import loader as stock
from torch_geometric.sampler import BaseSampler, HeteroSamplerOutput, NeighborSampler, SamplerOutput

from edgewise.compat import is_pygs
from edgewise.dispatch.modes import has_plain_memory
from edgewise.loader import transfer
from edgewise.loader.epoch import Epoch, FirstStage, Stages
from edgewise.loader.feed import BATCHES_HELD, Feed, Machinery, Settings, queue_depth
from edgewise.loader.options import Options
from edgewise.loader.originals import SLICING
from edgewise.loader.ownership import settled
from edgewise.loader.padding import Padding
from edgewise.loader.pyg_types import GraphData, Loader, Output
from edgewise.loader.reading import is_readable
from edgewise.loader.sampler import Sampler
from edgewise.loader.seeds import check_inputs
from edgewise.loader.stats import LoaderStats

_Function = TypeVar("_Function", bound=Callable[..., None])
_Device = torch.device | str | None


@dataclasses.dataclass
class _Additions:
    """All that a loader holds beyond PyG's, under one name, which a subclass will not want."""

    device: torch.device | None = None
    padding: Padding | None = None
    stats: LoaderStats = dataclasses.field(default_factory=LoaderStats)
    machinery: Machinery = dataclasses.field(default_factory=Machinery)


def _sampler_of(loader: stock.NodeLoader | stock.LinkLoader) -> BaseSampler:
    return loader.node_sampler if isinstance(loader, stock.NodeLoader) else loader.link_sampler


def _own_sampler(loader: Loader) -> Sampler | None:
    """The sampler, if the core does all that the loader's `collate_fn` would."""
    sampler, collate = _sampler_of(loader), loader.collate_fn
    is_own = (
        isinstance(sampler, Sampler)
        and is_pygs(collate)
        and getattr(collate, "__self__", None) is loader
        and sampler.is_native(getattr(loader, "neg_sampling", None))
    )
    return sampler if is_own else None


def _can_slice(loader: "_Pipelined") -> bool:
    return (
        getattr(loader.filter_fn, "__func__", None) is _Pipelined.filter_fn
        and is_pygs(super(_Pipelined, loader).filter_fn)
        and SLICING.are_pygs()
        and not loader.transform_sampler_output
    )


def _runs_on_threads(loader: "_Pipelined") -> bool:
    return (
        _own_sampler(loader) is not None
        and is_pygs(super(_Pipelined, loader)._get_iterator)
        and not (loader.num_workers and loader.worker_init_fn)  # That needs a process to set up.
    )


def _settled_data(loader: Loader) -> GraphData:
    sampler = _sampler_of(loader)
    names = sampler.topology.edge_names if isinstance(sampler, Sampler) else ()
    return settled(loader.data, names)


def _resizable(tensor: Tensor) -> Tensor:
    is_fixed = has_plain_memory(tensor) and not tensor.untyped_storage().resizable()
    return tensor.clone() if is_fixed else tensor


def _first_stage(loader: "_Pipelined", before: FirstStage | None, pins: bool) -> FirstStage:
    own = loader._edgewise
    if isinstance(sampler := _sampler_of(loader), Sampler):
        sampler.start_epoch()
    if before is not None and not isinstance(before, Feed):
        before._reset(loader)
        return before
    if not _runs_on_threads(loader):
        if isinstance(sampler, Sampler):
            sampler.edge_permutation  # noqa: B018  Workers must share it, not each make one.
        return super(_Pipelined, loader)._get_iterator()
    stays_here = not (pins or own.padding) and (own.device is None or own.device.type == "cpu")
    settings = Settings(
        planning=loader._planning if stays_here else "none",
        pins=pins,
        is_willing=loader.num_workers > 0 or own.device is not None,
        own_sampler=partial(_own_sampler, loader),
        can_slice=partial(_can_slice, loader),
    )
    return Feed(loader, own.machinery, settings, own.stats)


def _new_stages(loader: "_Pipelined", before: FirstStage | None) -> Stages:
    own = loader._edgewise
    stats = own.stats = LoaderStats()
    wants_pins = loader.pin_memory or transfer.streams_of(own.device) is not None
    pins = wants_pins and transfer.can_pin()
    first = _first_stage(loader, before, pins)
    batches: Iterator[object] = first
    if (padding := own.padding) is not None:
        batches = map(lambda batch: padding(_settled_data(loader), batch), batches)  # noqa: C417
    if pins or own.device:
        batches = transfer.Transfer(batches, own.device, pins, stats)
    return Stages(first, batches, stats)


def _set_up(
    loader: "_Pipelined",
    args: tuple[object, ...],
    kwargs: dict[str, Any],
    device: _Device,
    labor: bool,
    pad: bool,
) -> None:
    kind = loader._stock
    bound = inspect.signature(kind.__init__).bind(loader, *args, **kwargs)
    bound.apply_defaults()
    arguments = bound.arguments
    pygs_sampler = sys.modules[kind.__module__].NeighborSampler
    is_replaceable = (
        arguments["neighbor_sampler"] is None
        and pygs_sampler is NeighborSampler
        and is_pygs(NeighborSampler.__init__)
    )
    if is_replaceable and is_readable(arguments["data"]):
        if not arguments["directed"]:
            warnings.warn("'directed' is deprecated: use subgraph_type='induced'", stacklevel=3)
        depth = queue_depth(kwargs.get("num_workers", 0), kwargs.get("prefetch_factor"))
        arguments["neighbor_sampler"] = Sampler(
            arguments["data"], Options.among(bound), labor, depth + BATCHES_HELD
        )
    elif labor:
        raise ValueError(
            "labor needs a Data or HeteroData with edge_index, and no neighbor_sampler"
        )
    loader._edgewise = _Additions(
        None if device is None else torch.device(device), Padding() if pad else None
    )
    with torch.device("cpu"):
        super(_Pipelined, loader).__init__(*bound.args[1:], **bound.kwargs)
    if isinstance(sampler := arguments["neighbor_sampler"], Sampler):
        check_inputs(loader, Options.among(bound), sampler.topology)


def _with_arguments_of(kind: type) -> Callable[[_Function], _Function]:
    """Lightning, for one, reads a loader's signature to make another like it."""

    def signed(function: _Function) -> _Function:
        *named, rest = inspect.signature(kind.__init__).parameters.values()  # type: ignore[misc]
        own = inspect.signature(function).parameters.values()
        added = [each for each in own if each.kind is each.KEYWORD_ONLY]
        function.__signature__ = inspect.Signature([*named, *added, rest])  # type: ignore[attr-defined]
        return function

    return signed


class _Pipelined(Loader):
    # A batch is Any where a program gets it, since a transform may have made it into anything.

    _stock: type[Loader]  # PyG's class
    _planning = "whole"

    def __init__(self, *args: object, **kwargs: object) -> None:
        """`super(NeighborLoader, self)` in a subclass leads here, and means what follows PyG's."""
        super(self._stock, self).__init__(*args, **kwargs)

    @cached_property
    def _edgewise(self) -> _Additions:
        return _Additions()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_edgewise" not in state and isinstance(state.get("_machinery"), Machinery):
            # Version 0.1 pickled these side by side.
            parts = [state.pop(name) for name in ("_device", "_padding", "_stats", "_machinery")]
            state["_edgewise"] = _Additions(*parts)
        vars(self).update(state)

    def stats(self) -> LoaderStats:
        """Where the time of the latest epoch has gone so far."""
        return dataclasses.replace(self._edgewise.stats)

    def __call__(self, index: Tensor | list[int]) -> Any:
        # PyG would put the index on the default device.
        if isinstance(index, list) and is_pygs(self.collate_fn):
            index = torch.tensor(index, dtype=torch.int64, device="cpu")
        return super().__call__(index)

    def filter_fn(self, out: Output) -> Any:
        is_sample = isinstance(out, (SamplerOutput, HeteroSamplerOutput))
        if is_sample and isinstance(_sampler_of(self), Sampler):
            for name in ("node", "edge", "batch", "metadata"):  # A batch gets these as they are.
                setattr(out, name, tree_map_only(Tensor, _resizable, getattr(out, name)))
        loader, data = self, _settled_data(self)
        if data is not self.data:
            loader = copy.copy(self)
            loader.data = data
        return super(_Pipelined, loader).filter_fn(out)

    def _get_iterator(self) -> Any:
        return Epoch(self, _new_stages)

    def __iter__(self) -> Iterator[Any]:
        batches = super().__iter__()
        if _runs_on_threads(self):
            self._iterator = None  # The threads persist without it.
        return batches


class NeighborLoader(_Pipelined, stock.NeighborLoader):  # type: ignore[misc]
    """Mini-batches of nodes with their sampled neighbours.

    It takes every argument of PyG's class, and gives the same Data or HeteroData. In addition:

    Args:
        device: where the batches are to arrive. The copy of the next overlaps the work on this one.
        labor: use layer-neighbour sampling, which needs fewer nodes for the same fan-out.
        pad: add dummy nodes and edges up to a few fixed sizes, for devices that compile.
    """

    __module__ = "edgewise"
    _stock = stock.NeighborLoader

    @_with_arguments_of(_stock)
    def __init__(
        self,
        *args: object,
        device: _Device = None,
        labor: bool = False,
        pad: bool = False,
        **kwargs: Any,
    ) -> None:
        _set_up(self, args, kwargs, device, labor, pad)


class LinkNeighborLoader(_Pipelined, stock.LinkNeighborLoader):  # type: ignore[misc]
    """Mini-batches of links with the sampled neighbours of their ends.

    It takes every argument of PyG's class, and gives the same Data or HeteroData. `device`, `labor`
    and `pad` are as for `NeighborLoader`.
    """

    __module__ = "edgewise"
    _stock = stock.LinkNeighborLoader

    @_with_arguments_of(_stock)
    def __init__(
        self,
        *args: object,
        device: _Device = None,
        labor: bool = False,
        pad: bool = False,
        **kwargs: Any,
    ) -> None:
        _set_up(self, args, kwargs, device, labor, pad)
