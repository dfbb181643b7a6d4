"""What a rewritten graph calls in place of a region. It knows its operands by their places."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.dtypes import cast
from edgewise.fusion.compiled.steps import Step
from edgewise.fusion.messages import evaluation
from edgewise.fusion.messages.columns import Shape, Shaped
from edgewise.fusion.messages.setting import Setting
from edgewise.fusion.messages.vocabulary import Result, translated
from edgewise.graph.indices import Index
from edgewise.ops.messages.passes import Targets
from edgewise.ops.messages.terms import Read, Term
from edgewise.ops.messages.traced import checked_ids
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import EXTREMES, group_sizes


@dataclass(frozen=True)
class Earlier:
    """Among a step's arguments, the rows of the line at this place."""

    place: int


@dataclass(frozen=True)
class Shared:
    """Among a step's arguments, the tensor at this place."""

    place: int


class Taken(NamedTuple):
    """Rows of a tensor: those that an index names, or else one for each edge."""

    tensor: int
    ids: int | None = None


class Line(NamedTuple):
    source: Taken | Step
    shape: Shape


class Ids(NamedTuple):
    tensor: int
    into: int  # the tensor whose rows it names
    wraps: bool  # whether a negative id counts from the end


class Onto(NamedTuple):
    base: int
    targets: int
    reduce: str
    include_self: bool


def row_index(index: Tensor) -> Tensor:
    while index.ndim > 1:
        index = index.select(1, 0)
    return index.to(torch.int64, copy=True)


def as_weights(factor: Tensor | float, edges: Tensor, dtype: torch.dtype) -> Tensor:
    if not isinstance(factor, Tensor):
        factor = torch.full((), factor, dtype=torch.float64, device="cpu")
    return factor.reshape(1).to(dtype, copy=True).expand(edges.shape[0])


def _flat(rows: Tensor) -> Tensor:
    return rows if rows.ndim == 2 else rows.reshape(rows.shape[0], prod(rows.shape[1:]))


@dataclass
class Call:
    lines: list[Line]  # the last is the message
    indices: list[Ids]
    onto: Onto | None
    dtype: torch.dtype
    working_dtype: torch.dtype
    is_bare: bool  # One SpMM takes any width, and checks its own edges.

    def _ids(self, index: Ids, tensors: Sequence[Tensor]) -> Tensor:
        ids, rows = tensors[index.tensor], tensors[index.into].shape[0]
        if not self.is_bare:
            return checked_ids(ids, rows, index.wraps)
        return torch.where(ids < 0, ids + rows, ids) if index.wraps else ids

    def _message(self, tensors: Sequence[Tensor], indices: Sequence[Index]) -> Term:
        found: list[Shaped] = []
        tables: dict[int, Tensor] = {}

        def given(leaf: object) -> object:
            if isinstance(leaf, Earlier):
                return found[leaf.place]
            return tensors[leaf.place] if isinstance(leaf, Shared) else leaf

        for source, shape in self.lines:
            term: Term | None
            if isinstance(source, Taken):
                table = tables.setdefault(source.tensor, _flat(tensors[source.tensor]))
                index = None if source.ids is None else indices[source.ids]
                term = Read((), prod(shape), table, index)
            else:
                step, result = source.mapped(given), Result(shape, self.working_dtype)
                term = translated(step.name, result, step.args, step.kwargs)
            assert term is not None
            found.append(Shaped(term, shape))
        return found[-1].term

    def _with_base_as_messages(
        self, onto: Onto, tensors: list[Tensor], ids: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each row of the base can tie with the others. It is gathered too, and weighted by 1."""
        base, tensors = tensors[onto.base], tensors.copy()
        count = base.shape[0]
        for source, _ in self.lines:
            if isinstance(source, Taken):
                rows = _flat(tensors[source.tensor])
                own = rows.new_ones(count, rows.shape[1]) if source.ids is None else _flat(base)
                tensors[source.tensor] = torch.cat([own, rows])
        # Ids of sources that do not exist must stay bad.
        shifted = [
            each if place == onto.targets else torch.where(each < 0, each, each + count)
            for place, each in enumerate(ids)
        ]
        return tensors, [torch.cat([torch.arange(count, device="cpu"), each]) for each in shifted]

    def _scattered(self, onto: Onto, tensors: list[Tensor], ids: list[Tensor]) -> Tensor:
        base, reduce = _flat(tensors[onto.base]), onto.reduce
        if onto.include_self and reduce in EXTREMES:
            tensors, ids = self._with_base_as_messages(onto, tensors, ids)
        elif onto.include_self:
            reduce = "sum"
        indices = [Index(each) for each in ids]
        targets = Targets(indices[onto.targets], base.shape[0])
        setting = Setting(ids[0].shape[0], may_reorder=False)
        (out,) = evaluation.aggregated(self._message(tensors, indices), [reduce], targets, setting)
        if onto.include_self and onto.reduce != "mean":
            return base + out if reduce == "sum" else out
        counts = group_sizes(Groups(targets.index.ids), targets.count).unsqueeze(1)
        if onto.include_self:
            return (base + out) / (counts + 1)
        return torch.where(counts > 0, out, base)

    def result(self, given: Sequence[Tensor]) -> Tensor:
        dtype, of_ids = self.working_dtype, {index.tensor for index in self.indices}
        tensors = [each if i in of_ids else cast(each, dtype) for i, each in enumerate(given)]
        ids = [self._ids(index, tensors) for index in self.indices]
        with torch.autocast("cpu", enabled=False):
            if self.onto is None:
                message = self._message(tensors, [Index(each) for each in ids])
                out = evaluation.for_each_edge(message, Setting(ids[0].shape[0], may_reorder=False))
                shape: Sequence[int] = out.shape[0], *self.lines[-1].shape
            else:
                out, shape = self._scattered(self.onto, tensors, ids), given[self.onto.base].shape
        return cast(out, self.dtype).reshape(shape).contiguous()
