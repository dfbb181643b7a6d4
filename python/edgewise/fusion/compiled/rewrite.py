"""Replacing each region with one call.

The nodes that made the messages stay, as other code may ask for their shape. Nothing reads their
values any more, so Inductor drops them.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, fx

from edgewise.fusion.compiled import calls
from edgewise.fusion.compiled.calls import Call, Earlier, Ids, Line, Onto, Shared, Taken
from edgewise.fusion.compiled.matching import Gather
from edgewise.fusion.compiled.memory import have_one_first_column, is_unchanged
from edgewise.fusion.compiled.nodes import value_of
from edgewise.fusion.compiled.regions import Region, regions_of
from edgewise.fusion.compiled.sizes import are_equal, in_this_call
from edgewise.fusion.compiled.steps import Rows, Step


class _Copy(NamedTuple):
    """Each operand is copied where it was read, in case it changes before the region ends.

    Inductor removes the copies that turn out to be needless.
    """

    reader: fx.Node
    function: Callable[..., Tensor]
    args: tuple[object, ...]


class _Writer:
    """Of the call for a region. It leaves the graph alone."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.copies: list[_Copy] = []
        self._lines: list[Line] = []
        self._indices: list[Ids] = []
        self._places: dict[fx.Node, int] = {}
        scatter = region.scatter
        for node, part in region.inner.items():
            if isinstance(part, Gather):
                x = self._tensor(part.x, node)
                taken = Taken(x, self._index(part.sources, node, x, part.wraps))
                self._places[node] = self._line(taken, node)
            elif part.name:
                self._places[node] = self._line(self._step(part, node), node)
        onto = None
        if scatter is not None:
            base = self._tensor(scatter.base, region.root)
            targets = self._index(scatter.targets, region.root, base, wraps=False)
            onto = Onto(base, targets, scatter.reduce, scatter.include_self)
        dtypes = value_of(region.root).dtype, region.working_dtype
        self.call = Call(self._lines, self._indices, onto, *dtypes, region.is_bare)

    def _line(self, source: Taken | Step, like: fx.Node | None) -> int:
        self._lines.append(Line(source, in_this_call(value_of(like).shape[1:] if like else ())))
        return len(self._lines) - 1

    def _copied(self, copy: _Copy, is_same: Callable[[fx.Node, fx.Node], bool] | None) -> int:
        (node, *_) = copy.args
        for place, (reader, function, (other, *_)) in enumerate(self.copies):
            if (
                is_same is not None
                and not self.region.is_weighting  # Its base may be joined to what is gathered.
                and function is copy.function
                and isinstance(node, fx.Node)
                and isinstance(other, fx.Node)
                and is_same(node, other)
                and is_unchanged(node, reader, copy.reader)
            ):
                return place
        self.copies.append(copy)
        return len(self.copies) - 1

    def _tensor(self, node: fx.Node, reader: fx.Node) -> int:
        return self._copied(_Copy(reader, torch.clone, (node,)), lambda a, b: a is b)

    def _rows_in(self, place: int) -> int:
        node = self.copies[place].args[0]
        assert isinstance(node, fx.Node)
        return value_of(node).shape[0]

    def _index(self, node: fx.Node, reader: fx.Node, into: int, wraps: bool) -> int:
        tensor = self._copied(_Copy(reader, calls.row_index, (node,)), have_one_first_column)
        for place, known in enumerate(self._indices):
            if known.tensor == tensor and are_equal(self._rows_in(known.into), self._rows_in(into)):
                self._indices[place] = known._replace(wraps=wraps and known.wraps)
                return place
        self._indices.append(Ids(tensor, into, wraps))
        return len(self._indices) - 1

    def _step(self, step: Step, reader: fx.Node) -> Step:
        def placed(leaf: object) -> object:
            if isinstance(leaf, Rows):
                if leaf.node in self._places:
                    return Earlier(self._places[leaf.node])
                return Earlier(self._line(Taken(self._tensor(leaf.node, reader)), leaf.node))
            if self.region.is_weighting:  # SpMM takes a number as a weight for each edge.
                args = leaf, self.copies[self._indices[0].tensor].args[0]
                copy = _Copy(reader, calls.as_weights, (*args, self.region.working_dtype))
                return Earlier(self._line(Taken(self._copied(copy, None)), None))
            return Shared(self._tensor(leaf, reader)) if isinstance(leaf, fx.Node) else leaf

        placed_step = step.mapped(placed)
        return Step(step.name, placed_step.args, placed_step.kwargs)


def _replace(graph: fx.Graph, region: Region, call: Call, copies: list[_Copy]) -> None:
    def fused_messages(*tensors: Tensor) -> Tensor:
        return call.result(tensors)

    root, operands = region.root, []
    for reader, function, args in copies:
        with graph.inserting_before(reader):
            operands.append(graph.call_function(function, args))  # type: ignore[arg-type]
    with graph.inserting_before(root):
        result = graph.call_function(fused_messages, tuple(operands))
        if region.scatter is not None and region.scatter.in_place:
            result = graph.call_method("copy_", (region.scatter.base, result))
    result.meta.update(root.meta)
    root.replace_all_uses_with(result)
    graph.erase_node(root)


def fuse_message_passing(module: fx.GraphModule) -> int:
    """Rewrites the module and its subgraphs in place, and returns the number of regions fused."""
    count = 0
    for part in module.modules():
        if isinstance(part, fx.GraphModule):
            for writer in [_Writer(region) for region in regions_of(part.graph)]:
                _replace(part.graph, writer.region, writer.call, writer.copies)
                count += 1
            part.recompile()
    return count
