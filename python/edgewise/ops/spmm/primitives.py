"""SpMM and SDDMM, each of which gives the other's derivative.

Scales are constants, one for each node, in the accumulator's dtype.
"""

import operator
from collections.abc import Sequence
from math import inf

import torch
from torch import Tensor

from edgewise import _native
from edgewise.dispatch.cuda import (
    DTYPES,
    PAIRINGS,
    REDUCTIONS,
    RULE,
    Finish,
    as_floats,
    call,
    messages,
    thread,
    width_of,
)
from edgewise.dispatch.dtypes import accumulator_dtype, cast, full_precision
from edgewise.dispatch.primitive import Gradients, Primitive, Wanted
from edgewise.dispatch.runtime import new_output
from edgewise.dispatch.samples import NODES, WITH_REPEATS, sample_of
from edgewise.dispatch.tuning import prefers_cusparse
from edgewise.graph.edges import Edges
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import EXTREMES, LINEAR, Reduce
from edgewise.ops.reduce.rows import Rows, along
from edgewise.ops.spmm import cuda
from edgewise.ops.spmm.degrees import in_degrees, inverse_degrees
from edgewise.ops.spmm.extremes import ExtremeBackward
from edgewise.ops.spmm.portable import chunks_of, ends, is_large, part_of, sum_after, times
from edgewise.ops.zeros.edges import live_edges

_ELEMENTWISE = {"add": operator.add, "sub": operator.sub, "div": operator.truediv}


def row_for_each_target(edges: Edges, x: Tensor) -> Tensor:
    return new_output("spmm", x, (edges.num_targets, *x.shape[1:]))


def _inverse_degrees(edges: Edges, grad: Tensor) -> Tensor:
    if cuda.is_on_kernels("spmm", edges, grad):
        return cuda.inverse_degrees(edges)
    return inverse_degrees(edges, accumulator_dtype(grad.dtype))


class Product(Primitive[Tensor]):
    """target_scale * reduce(weight * source_scale * x) + self_scale * x + addend + bias

    `weight` matches the first feature dimensions of x. Only sum and mean take the last five terms.
    """

    edges: Edges
    x: Tensor
    weight: Tensor | None = None
    reduce: str = "sum"
    source_scale: Tensor | None = None
    target_scale: Tensor | None = None
    self_scale: Tensor | None = None
    addend: Tensor | None = None
    bias: Tensor | None = None

    def allocate(self) -> Tensor:
        return row_for_each_target(self.edges, self.x)

    def planned(self) -> tuple[_native.Plan, Tensor | None]:
        """The edges that the kernel walks, and their weights."""
        return self.edges.plan(), self.weight

    def native(self) -> Tensor:
        (plan, weight), out = self.planned(), self.allocate()
        terms = self.source_scale, self.target_scale, self.self_scale, self.addend, self.bias
        _native.spmm(plan, self.edges.reverse, self.x, weight, self.reduce, *terms, out)
        return out

    def finished(self, reduced: Tensor) -> Tensor:
        """With the last four terms, in plain torch ops."""
        out, x = times(reduced, self.target_scale), self.x
        own = None if self.self_scale is None else times(full_precision(x), self.self_scale)
        for term in (own, self.addend, self.bias):
            if term is not None:
                out = out + term
        return cast(out, x.dtype)

    def on_kernels(self, tile: tuple[bool, int], skips_loops: bool) -> Tensor:
        x, edges = self.x, self.edges
        out = x.new_empty(edges.num_targets, *x.shape[1:])
        addend = None if self.addend is None else cast(self.addend, x.dtype)
        bias = None if self.bias is None else cast(self.bias, x.dtype)
        sent = messages(x, self.weight, self.source_scale, self.target_scale, skips_loops)
        finish = Finish(
            REDUCTIONS[self.reduce], out, None, as_floats(self.self_scale), addend, bias
        )
        call("reduce", x.device, cuda.incoming(edges), sent, finish, tile)
        return out

    def unread(self) -> Sequence[str]:
        reads_x = self.reduce in EXTREMES or (self.weight is not None and self.weight.requires_grad)
        return ("addend", "bias") if reads_x else ("x", "addend", "bias")

    def kept(self, output: Tensor) -> Sequence[Tensor]:
        return () if self.reduce in LINEAR else (output,)

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        grad = grad.contiguous()
        if self.reduce in EXTREMES:
            (result,) = kept
            return self._extreme_gradients(grad, result, for_weight="weight" in wanted)
        edges, source_scale, target_scale = self.edges, self.source_scale, self.target_scale
        if self.reduce == "mean":
            inverse = _inverse_degrees(edges, grad)
            target_scale = inverse if target_scale is None else inverse * target_scale
        found, weight, passes = {}, self.weight, ("x" in wanted) + ("weight" in wanted)
        if live := live_edges(edges, grad, passes):
            edges, weight = live.edges, live.of(weight) if "x" in wanted else None
        if "x" in wanted:
            scales = target_scale, source_scale, self.self_scale
            found["x"] = type(self)(edges.reversed(), grad, weight, "sum", *scales).run()
        if "weight" in wanted:
            ndim = len(wanted["weight"])
            dots = Sddmm(edges, self.x, grad, "dot", ndim, source_scale, target_scale).run()
            found["weight"] = live.spread(dots) if live else dots
        if "addend" in wanted:
            found["addend"] = grad
        if "bias" in wanted:
            found["bias"] = grad.sum(0)
        return found

    def _extreme_gradients(self, grad: Tensor, result: Tensor, for_weight: bool) -> Gradients:
        dtype, weight = self.x.dtype, self.weight
        grad, x, result = map(full_precision, (grad, self.x, result.detach()))
        if weight is not None and weight.dtype != x.dtype:
            # The rounded result no longer equals any product.
            weight = full_precision(weight)
            result = Spmm(self.edges, x.detach(), weight.detach(), self.reduce).run()
        grad_x, grad_weight = ExtremeBackward(self.edges, grad, x, weight, result, for_weight).run()
        return {
            "x": cast(grad_x, dtype),
            "weight": cast(grad_weight, dtype) if for_weight else None,
        }


class Spmm(Product, name="spmm"):
    def portable(self) -> Tensor:
        sources, targets = ends("spmm", self.edges)
        sent = times(sources.spread(times(full_precision(self.x), self.source_scale)), self.weight)
        return self.finished(targets.reduce(sent, self.reduce))

    def on_device(self) -> Tensor:
        is_chunked = self.x.is_floating_point() and is_large(self.edges, self.x)
        return self.recorded(self._in_chunks) if is_chunked else self.portable()

    def _in_chunks(self) -> Tensor:
        sources, targets = ends("spmm", self.edges)
        x, reduce = times(full_precision(self.x), self.source_scale), self.reduce
        out = x.new_full((targets.size, *x.shape[1:]), {"min": inf, "max": -inf}.get(reduce, 0))
        # A min or max writes the whole result anew, so a chunk must be worth that.
        for chunk in chunks_of(self.edges, x, 1 if reduce in LINEAR else targets.size):
            sent = times(x.index_select(0, sources.index[chunk]), part_of(self.weight, chunk))
            if reduce in LINEAR:
                out.index_add_(0, targets.index[chunk], sent)
            else:
                out = Rows(targets.index[chunk], 0, targets.size).fold(out, sent, f"a{reduce}")
        if reduce != "sum":
            counts = targets.count(x.ndim)
            out = out / counts.clamp(min=1) if reduce == "mean" else torch.where(counts > 0, out, 0)
        return self.finished(out)

    def fits_cuda(self) -> bool:
        return cuda.can_pass(self.edges, self.x)

    def cuda(self, tile: tuple[bool, int] = RULE) -> Tensor:
        x, weight = self.x, self.weight
        if self.reduce == "mean" and x.requires_grad and not thread.is_in_registered_op:
            # By the backward pass, this direction's plan would have to be confirmed again.
            cuda.inverse_degrees(self.edges)
        is_slower = tile is RULE and prefers_cusparse(self.edges.num_edges, width_of(x))
        if is_slower and self._fits_cusparse():
            product = cuda.sum_by_cusparse(self.edges, times(x, self.source_scale), weight)
            return self.finished(product)
        return self.on_kernels(tile, skips_loops=False)

    def _fits_cusparse(self) -> bool:
        x, weight = self.x, self.weight
        return (
            (self.reduce, x.ndim, x.dtype) == ("sum", 2, torch.float32)
            and (weight is None or (weight.ndim, weight.dtype) == (1, torch.float32))
            # Its sums may differ from run to run, and may overflow before a scale is applied.
            and not torch.are_deterministic_algorithms_enabled()
            and self.target_scale is None
        )


class Sddmm(Primitive[Tensor], name="sddmm"):
    """op(a[source], b[target]) with `ndim` dimensions; "dot" sums over any beyond those."""

    edges: Edges
    a: Tensor
    b: Tensor
    op: str
    ndim: int
    source_scale: Tensor | None = None
    target_scale: Tensor | None = None

    def allocate(self) -> Tensor:
        return new_output("sddmm", self.a, (self.edges.num_edges, *self.a.shape[1 : self.ndim]))

    def native(self) -> Tensor:
        plan, out, scales = (
            self.edges.plan(),
            self.allocate(),
            (self.source_scale, self.target_scale),
        )
        _native.sddmm(plan, self.edges.reverse, self.a, self.b, self.op, *scales, out)
        return out

    def _on_runs(self, runs: Sequence[Edges]) -> Tensor:
        a = times(full_precision(self.a), self.source_scale)
        b = times(full_precision(self.b), self.target_scale)
        parts = []
        for edges in runs:
            sources, targets = ends("sddmm", edges)
            left, right = sources.spread(a), targets.spread(b)
            is_dot = self.op == "dot"
            parts.append(
                sum_after(left * right, self.ndim) if is_dot else _ELEMENTWISE[self.op](left, right)
            )
        return cast(parts[0] if len(parts) == 1 else torch.cat(parts), self.a.dtype)

    def portable(self) -> Tensor:
        return self._on_runs([self.edges])

    def on_device(self) -> Tensor:
        runs = [self.edges.part(chunk) for chunk in chunks_of(self.edges, self.a)]
        return self.recorded(lambda: self._on_runs(runs)) if len(runs) > 1 else self.portable()

    def fits_cuda(self) -> bool:
        return cuda.can_pass(self.edges, self.a)

    def cuda(self) -> Tensor:
        a, b, (sources, targets) = self.a, self.b.to(self.a.dtype), cuda.ends(self.edges)
        out = a.new_empty(self.edges.num_edges, *a.shape[1 : self.ndim])
        shape = out.shape[0], width_of(a), width_of(out), DTYPES[a.dtype]
        operands = (
            cuda.operand(a, sources, self.source_scale),
            cuda.operand(b, targets, self.target_scale),
        )
        call("sddmm", a.device, shape, PAIRINGS[self.op], *operands, out)
        return out

    def unread(self) -> Sequence[str]:
        return ("a", "b") if self.op in ("add", "sub") else ()

    def gradients(self, grad: Tensor, wanted: Wanted, kept: Sequence[Tensor]) -> Gradients:
        grad, b, is_product = grad.contiguous(), self.b, self.op in ("dot", "div")

        def collect(
            edges: Edges, other: Tensor, scale: Tensor | None, own: Tensor | None
        ) -> Tensor:
            """Sums grad at the targets; for a product, times the other end's row."""
            if is_product:
                return Spmm(edges, other, grad, "sum", scale, own).run()
            return Reduce(grad, Groups(edges.targets), edges.num_targets).run()

        if self.op == "div":
            # A zero that no edge divides by must not turn into a NaN gradient.
            b = torch.where(along(in_degrees(self.edges) == 0, 0, b.ndim), 1, b).reciprocal()
        found = {}
        if "a" in wanted:
            found["a"] = collect(self.edges.reversed(), b, self.target_scale, self.source_scale)
        if "b" in wanted:
            total = collect(self.edges, self.a, self.source_scale, self.target_scale)
            found["b"] = (
                -total * b * b if self.op == "div" else -total if self.op == "sub" else total
            )
        return found


@sample_of(Spmm, WITH_REPEATS, NODES, (7,))
def _reductions(edge_index: Tensor, x: Tensor, weight: Tensor) -> list[Tensor]:
    return [Spmm(Edges(edge_index, 5, 5), x, weight, how).run() for how in (*LINEAR, *EXTREMES)]


@sample_of(Sddmm, WITH_REPEATS, NODES, NODES)
def _pairings(edge_index: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    edges = Edges(edge_index, 5, 5)
    return [Sddmm(edges, a, b, "dot", 1).run(), Sddmm(edges, a, b, "sub", 2).run()]
