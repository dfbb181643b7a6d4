"""A region is a scatter or a sum along features, with the gathers and steps that feed only it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import torch
from torch import Tensor, fx

from edgewise.dispatch.dtypes import FLOAT_DTYPES, accumulator_dtype
from edgewise.fusion.compiled import sizes
from edgewise.fusion.compiled.matching import Gather, Scatter, gather_at, scatter_at
from edgewise.fusion.compiled.memory import aliased_by
from edgewise.fusion.compiled.nodes import (
    has_one_reader,
    misshapen,
    op_name,
    readers_of,
    tensor_of,
    value_of,
)
from edgewise.fusion.compiled.steps import (
    REDUCTIONS,
    RESHAPES,
    Rows,
    Step,
    has_columns,
    is_split,
    is_view,
    step_at,
)
from edgewise.fusion.messages.kernels import MOST_HEADS
from edgewise.ops.reduce.primitives import EXTREMES

_MOST_NODES = 96  # The rewrites recurse.
_PRODUCTS = ("mul", "multiply")

Inner = dict[fx.Node, Gather | Step]


@dataclass
class Region:
    root: fx.Node
    scatter: Scatter | None
    inner: Inner  # in the graph's order, which ends with the message
    # Whether one gather's rows are scattered as they are, or times `factor`.
    is_weighting: bool = False
    factor: object = None

    @property
    def is_bare(self) -> bool:
        """Whether it is one SpMM, whatever its widths."""
        if not self.is_weighting or self.scatter is None:
            return False
        is_number = not isinstance(self.factor, Rows) or _width_of(self.factor.node) == 1
        return self.factor is None or (is_number and self.scatter.reduce not in EXTREMES)

    @property
    def working_dtype(self) -> torch.dtype:
        """A sum in float16 may overflow before its base brings it back."""
        dtype, factor = value_of(self.root).dtype, self.factor
        fits = factor is None or (isinstance(factor, Rows) and value_of(factor.node).dtype == dtype)
        is_kept = self.is_bare and fits and dtype == torch.bfloat16
        return dtype if is_kept else accumulator_dtype(dtype)


def _width_of(node: fx.Node) -> int:
    x = tensor_of(node)
    return 0 if x is None else prod(sizes.in_this_call(x.shape[1:]))


def _part_at(node: fx.Node, like: Tensor) -> Gather | Step | None:
    if is_split(node):
        return Step("")
    out = tensor_of(node)
    if out is None or out.dtype != like.dtype or out.ndim == 0 or not has_columns(out):
        return None
    if not sizes.are_equal(out.shape[0], like.shape[0]):
        return None
    return gather_at(node, out) or step_at(node, out)


def _read_by(node: fx.Node, part: Gather | Step) -> tuple[list[fx.Node], list[fx.Node]]:
    """The inputs that it reads a row of, and those that it needs whole."""
    if isinstance(part, Gather):
        return [], [part.x, part.sources]
    if is_view(node) and (viewed := aliased_by(node)) is not None:
        return [viewed], []
    return part.rows(), part.shared()


def _changes_grad_mode(node: fx.Node) -> bool:
    return "grad_enabled" in str(node.target) or "inference_mode" in str(node.target)


def _grown(root: fx.Node, scatter: Scatter | None, left_out: set[fx.Node]) -> Inner:
    message = root if scatter is None else scatter.messages
    inner: Inner = {}
    pending, node = {message}, root
    left_out = left_out | (set() if scatter is None else {scatter.base})
    while pending and len(inner) < _MOST_NODES and not _changes_grad_mode(node):
        if node in pending:
            pending.remove(node)
            is_private = node is root or all(
                reader in inner or reader is root for reader in readers_of(node)
            )
            if is_private and node not in left_out and (part := _part_at(node, value_of(message))):
                inner[node], (rows, whole) = part, _read_by(node, part)
                pending.update(rows)
                left_out.update(whole)
        node = node.prev
    return dict(reversed(inner.items()))


def _is_written_unseen(target: fx.Node | None, inner: Inner) -> bool:
    """Whether something else reads the memory that an op in place writes to."""
    while target is not None:
        if target not in inner or not has_one_reader(target):
            return True
        target = aliased_by(target)
    return False


def _unsafe_aliases(inner: Inner) -> Iterator[fx.Node]:
    for node in inner:
        if (aliased := aliased_by(node)) is not None:
            is_read_only = is_view(node) or op_name(node) == "detach"
            if aliased not in inner if is_read_only else _is_written_unseen(aliased, inner):
                yield node


def _weights(inner: Inner, keeps_ends: bool) -> Iterator[fx.Node]:
    """The narrow factors that come from narrow rows. Inductor computes those best."""
    widest: dict[fx.Node, int] = {}
    gathers: dict[fx.Node, set[fx.Node]] = {}
    for node, part in inner.items():
        rows = [each for each in _read_by(node, part)[0] if each in inner]
        widest[node] = max([_width_of(node), *map(widest.__getitem__, rows)])
        own = {node} if isinstance(part, Gather) else set()
        gathers[node] = own.union(*map(gathers.__getitem__, rows))
        if isinstance(part, Step) and part.name in _PRODUCTS:
            most = min(MOST_HEADS, _width_of(node) - 1)
            for each in rows:
                is_narrow = widest[each] == _width_of(each) <= most
                if is_narrow and not (keeps_ends and len(gathers[each]) == 1):
                    yield each


def _inner_of(
    root: fx.Node, scatter: Scatter | None, left_out: set[fx.Node], keeps_ends: bool
) -> Inner:
    """With `keeps_ends`, a weight that is gathered from one end stays, and so may move there."""
    while True:
        inner = _grown(root, scatter, left_out)
        if not (misfits := {*_unsafe_aliases(inner), *_weights(inner, keeps_ends)}):
            return inner
        left_out = left_out | misfits


def _weighting(root: fx.Node, scatter: Scatter, left_out: set[fx.Node]) -> Region | None:
    inner = _inner_of(root, scatter, left_out, keeps_ends=False)
    steps = [(node, part) for node, part in inner.items() if isinstance(part, Step)]
    others = [(node, step) for node, step in steps if step.name not in RESHAPES]
    if len(inner) - len(steps) != 1 or len(others) > 1:
        return None
    if not others:
        return Region(root, scatter, inner, is_weighting=True)
    ((node, step),) = others
    weighted = [each for each in step.rows() if each in inner]
    if step.name not in _PRODUCTS or len(weighted) != 1:
        return None
    (factor,) = (leaf for leaf in step.leaves() if leaf != Rows(weighted[0]))
    is_row = isinstance(factor, fx.Node) and not sizes.are_equal(value_of(factor).numel(), 1)
    if is_row or _width_of(weighted[0]) != _width_of(node):
        return None
    return Region(root, scatter, inner, True, factor)


def _shares_ties_rightly(region: Region, scatter: Scatter) -> bool:
    """The messages that equal an extreme share its gradient."""
    if scatter.reduce not in EXTREMES:
        return True
    if value_of(scatter.messages).element_size() == 2:  # Rounding makes ties that float32 lacks.
        return region.is_weighting and region.factor is None
    return region.is_weighting or not scatter.include_self


def _fix_widths(region: Region) -> bool:
    """Terms have numbers for their widths. The counts of edges and nodes stay free."""
    widths: list[int] = []
    counts = [value_of(region.root).shape[0]]
    for node, part in region.inner.items():
        if isinstance(part, Gather):
            rows = [node, part.x]
        else:
            rows = [node, *part.rows()] if part.name else []
            widths += part.assumed
            widths += [size for each in part.shared() for size in value_of(each).shape]
        widths += [size for each in rows for size in value_of(each).shape[1:]]
        counts += [value_of(each).shape[0] for each in rows]
    return sizes.fix(widths, counts)


def _is_reduction(node: fx.Node) -> bool:
    out = tensor_of(node)
    return (
        op_name(node) in REDUCTIONS
        and out is not None
        and out.dtype in FLOAT_DTYPES
        and out.ndim > 0
        and not sizes.are_equal(out.shape[0], 0)
        # Rounding makes ties that float32 lacks.
        and (out.element_size() > 2 or op_name(node) not in ("amax", "amin"))
    )


def _region_at(root: fx.Node, left_out: set[fx.Node]) -> Region | None:
    scatter = scatter_at(root)
    if scatter is None and not _is_reduction(root):
        return None
    region = None if scatter is None else _weighting(root, scatter, left_out)
    region = region or Region(root, scatter, _inner_of(root, scatter, left_out, keeps_ends=True))
    if not any(isinstance(part, Gather) for part in region.inner.values()):
        return None
    if scatter is not None and not _shares_ties_rightly(region, scatter):
        return None
    return region if region.is_bare or _fix_widths(region) else None


def regions_of(graph: fx.Graph) -> list[Region]:
    """The last comes first."""
    left_out, found = misshapen(graph), []
    for node in reversed(graph.nodes):
        if node not in left_out and (region := _region_at(node, left_out)) is not None:
            found.append(region)
            left_out.update(region.inner)
    return found
