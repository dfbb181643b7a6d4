"""A region is an expression on edges, and the aggregation of it if there is one, as one step."""

from collections.abc import Iterator

import torch
from torch import Tensor

from edgewise.fusion.deferred.edge_steps import Gathered, Normalized, Scattered, Softmaxed
from edgewise.fusion.deferred.extents import inner_nodes, is_fusable, rows_read_by, width_of
from edgewise.fusion.deferred.nodes import Node, picked
from edgewise.fusion.deferred.translation import row_wise_term
from edgewise.fusion.messages import evaluation
from edgewise.fusion.messages.account import Account
from edgewise.fusion.messages.columns import Shaped
from edgewise.fusion.messages.kernels import MOST_HEADS
from edgewise.fusion.messages.setting import Setting
from edgewise.fusion.messages.terms import Softmax
from edgewise.graph.indices import Index
from edgewise.graph.rows import Rows, all_rows, at_least, exactly, mark, no_marks
from edgewise.ops.messages.passes import Targets
from edgewise.ops.messages.terms import Term, read

# Picking out more than this share of the edges costs more than it saves.
_MOST_SHARE, _MOST_REST = 0.5, 0.8
_LEAST_ELEMENTS_TO_PICK = 1 << 22

_End = tuple[Index, int]


def _in_shape(rows: Tensor, shape: torch.Size) -> Tensor:
    """The program is to get a tensor that is no view, and nothing else holds this one."""
    return torch.ops.aten._unsafe_view.default(rows, [len(rows), *shape[1:]])


def _flat(rows: Tensor, dtype: torch.dtype) -> Tensor:
    return (rows if rows.ndim == 2 else rows.reshape(len(rows), rows.shape[1:].numel())).to(dtype)


class Region:
    """It computes `rows` of the root: those that were asked for, or else all that are lacking."""

    def __init__(self, root: Node, rows: Rows) -> None:
        self.root, self.scatter = root, root.step if type(root.step) is Scattered else None
        self.message = root if self.scatter is None else self.scatter.x
        self.account = self.message.form.account or Account()
        self.inner = inner_nodes(self.message, root.form.dtype, self.scatter is None)
        self.gathers = [node.step for node in self.inner if type(node.step) is Gathered]
        lacking = all_rows(rows.total).without(root.rows) if root.has_rows else all_rows(rows.total)
        if root.has_rows:  # Each read of a part looks at all the edges, so this is the last.
            rows = lacking
            self.account.read_in_parts.add(root.form.requires_grad)
        self.edges = self._edges_for(rows)
        self.rows = lacking if self.edges.is_whole else rows
        self._ends: dict[_End, tuple[Index, Rows]] = {}

    def _edges_for(self, rows: Rows) -> Rows:
        every = all_rows(self.message.rows.total)
        targets = None if self.scatter is None else self.scatter.targets
        reads_other_edges = any(
            type(step := node.step) is Normalized
            or (type(step) is Softmaxed and step.targets != targets)
            for node in self.inner
        )
        is_small = every.size * width_of(self.message) < _LEAST_ELEMENTS_TO_PICK
        spares_layers = any(not step.x.is_whole for step in self.gathers)
        is_rest = self.root.has_rows
        expects_more = self.root.form.requires_grad in self.account.read_in_parts and not is_rest
        if rows.is_whole or reads_other_edges or expects_more or (is_small and not spares_layers):
            return every
        edges = rows if targets is None else exactly(rows.marks()[targets.index.ids])
        # Without any, gradients would be missing instead of zero.
        return (
            edges
            if 0 < edges.size <= (_MOST_REST if is_rest else _MOST_SHARE) * edges.total
            else every
        )

    def _narrowed(self, index: Index, total: int) -> tuple[Index, Rows]:
        """The rows that are read through an index, and the index that reads from just those."""
        if (index, total) not in self._ends:
            self._ends[index, total] = self._narrow(index, total)
        return self._ends[index, total]

    def _narrow(self, index: Index, total: int) -> tuple[Index, Rows]:
        is_target = self.scatter is not None and self.scatter.targets == (index, total)
        are_whole = all(step.x.is_whole for step in self.gathers if step.ends is index)
        if self.edges.is_whole and (is_target or are_whole):
            return index, all_rows(total)
        ids, rows = self.edges.of(index.ids), self.rows
        if not is_target:
            mark(ids, marks := no_marks(total))
            rows = at_least(marks)
        is_same = self.edges.is_whole and rows.ids is None
        return index if is_same else Index(rows.places_of(ids)), rows

    def _leaves(self) -> list[Node]:
        inner = set(self.inner)
        read = [each for node in self.inner for each in rows_read_by(node)]
        return [node for node in (self.message, *read) if node not in inner]

    def demands(self, rows: Rows) -> Iterator[tuple[Node, Rows]]:
        for leaf in self._leaves():
            yield leaf, self.edges
        for x, index in self.gathers:
            yield x, self._narrowed(index, x.rows.total)[1]

    def _targets(self, targets: Targets) -> Targets:
        if self.edges.is_whole:
            return targets
        index, rows = self._narrowed(*targets)
        return Targets(index, rows.size)

    def _term(self) -> Term:
        dtype = self.root.form.dtype
        # Another reader, such as a gather from it, may have had one computed since.
        self.inner = [node for node in self.inner if not node.is_whole]
        terms: dict[Node, Term] = {
            leaf: read(_flat(leaf.taken(self.edges), dtype)) for leaf in self._leaves()
        }
        tables: dict[tuple[int, int], Tensor] = {}

        def shaped(node: Node) -> Shaped:
            return Shaped(terms[node], tuple(node.form.shape[1:]))

        for node in self.inner:
            if type(step := node.step) is Gathered:
                index, rows = self._narrowed(step.ends, step.x.rows.total)
                key = id(step.x.value), 0 if rows.is_whole else id(index)
                if key not in tables:
                    tables[key] = _flat(step.x.taken(rows), dtype)
                terms[node] = read(tables[key], index)
            elif type(step) is Softmaxed:
                terms[node] = Softmax((terms[step.x],), width_of(node), self._targets(step.targets))
            else:
                terms[node] = row_wise_term(node, shaped, self.edges)
        return terms[self.message]

    def _setting(self) -> Setting:
        return Setting(self.edges.size, self.account)

    def _values(self) -> Tensor:
        term, setting, scatter = self._term(), self._setting(), self.scatter
        if scatter is None and len(self.inner) == len(self.gathers):
            setting.account.bare_gathers += 1
        else:
            setting.account.fused_gathers += len(self.gathers)
        if scatter is None:
            if (
                self.root.consumers
                and width_of(self.root) > MOST_HEADS
                and not setting.account.stopped
            ):
                setting.account.stop("a costly result that is kept, or used again")
            return evaluation.for_each_edge(term, setting)
        found = evaluation.aggregated(
            term, scatter.reductions, self._targets(scatter.targets), setting
        )
        if scatter.join is None:
            return found[0]
        return scatter.join([each.view(len(each), *self.message.form.shape[1:]) for each in found])

    def compute(self, rows: Rows) -> Tensor:
        root, out = self.root, self._values()
        if len(out) > rows.size:
            out = picked(out, rows.listed())
        if not root.form.requires_grad:
            return _in_shape(out.detach(), root.form.shape)
        out = _in_shape(out, root.form.shape)
        for node in self.inner:
            if node is not root and node.form.requires_grad and (watcher := node.watched_by()):
                out = _in_shape(watcher.tapped_past(root, out, rows), root.form.shape)
        return out

    def moments(self) -> list[Tensor]:
        return evaluation.moments(self._term(), self._setting())


def region_of(node: Node, rows: Rows) -> Region | None:
    return Region(node, rows) if type(node.step) is Scattered or is_fusable(node) else None
