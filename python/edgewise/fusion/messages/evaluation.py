"""From a rewritten message to passes over the edges."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf

import torch
from torch import Tensor

from edgewise.dispatch.modes import writable
from edgewise.fusion.messages import costs, kernels
from edgewise.fusion.messages.columns import factors_of
from edgewise.fusion.messages.rewrites import rewritten
from edgewise.fusion.messages.setting import NotFiniteError, Setting, finite
from edgewise.fusion.messages.storing import worth_storing
from edgewise.fusion.messages.terms import Opaque, Parts, Softmax, Standardized
from edgewise.fusion.messages.vocabulary import standardized
from edgewise.ops.messages.fused import fused
from edgewise.ops.messages.passes import Output, Pass, Reduction, Targets
from edgewise.ops.messages.terms import Outer, Product, Read, Term, binary, in_order, read, unary
from edgewise.ops.reduce import normalizing
from edgewise.ops.reduce.groups import Groups
from edgewise.ops.reduce.primitives import LINEAR

_OUTPUTS: dict[str, Reduction] = {
    "sum": "sum",
    "mean": "sum",
    "min": "min",
    "max": "max",
    "var": "squares",
}


class _Evaluation:
    def __init__(self, root: Term, setting: Setting, targets: Targets | None) -> None:
        self.setting, self.targets = setting, targets
        self._to_store = worth_storing(root, setting.num_edges)
        self._resolved: dict[Term, Term] = {}

    def _pass(self, targets: Targets | None, *outputs: Output) -> list[Tensor]:
        self.setting.fused("a pass of its own")
        return fused(Pass(self.setting.num_edges, outputs, targets))

    def resolved(self, term: Term) -> Term:
        """The same in terms that one pass can compute, after the passes that this takes."""
        if term not in self._resolved:
            found = self._without_barriers(term)
            self._resolved[term] = read(self._rows_of(found)) if term in self._to_store else found
        return self._resolved[term]

    def _without_barriers(self, term: Term) -> Term:
        if type(term) is Opaque:
            self.setting.account.stop(f"`{term.name}`")
            return read(term.function(*map(self.stored, term.operands)))
        if type(term) is Softmax:
            return self._softmax(term)
        if (dots := kernels.dot_products(term, self.targets, self.setting)) is not None:
            return read(dots)
        operands = tuple([self.resolved(each) for each in term.operands])
        if type(term) is Standardized:
            return self._standardized(term, *operands)
        return (
            reduce(partial(binary, "add"), operands) if type(term) is Parts else term.on(operands)
        )

    def _rows_of(self, term: Term) -> Tensor:
        return term.composed() if type(term) is Read else self._pass(None, Output(term, "each"))[0]

    def stored(self, term: Term) -> Tensor:
        """Its row for each edge, which must not be written to."""
        return self._rows_of(self.resolved(term))

    def _standardized(self, term: Standardized, x: Term) -> Term:
        edges = self.setting.num_edges
        call = Pass(edges, (Output(x, "sum"), Output(x, "squares")))
        mean, variance = (each[0] / edges for each in fused(call, (term.sums, term.squares)))
        return standardized(x, mean, variance, term.eps, term.weight, term.bias)

    def _powers(self, term: Softmax) -> Term:
        """exp(x - the largest x of its target)"""
        x, targets = self.resolved(term.operands[0]), term.targets
        with torch.no_grad():
            (largest,) = self._pass(targets, Output(x, "max"))
            largest.masked_fill_(largest == -inf, 0)
        return unary("exp", binary("sub", x, read(largest, targets.index)))

    def _softmax(self, term: Softmax) -> Term:
        index, count = term.targets
        if term.width <= kernels.MOST_HEADS:
            scores = self.stored(term.operands[0])
            return read(normalizing.Softmax(scores, Groups(index.ids), count).run())
        powers = self._powers(term)
        (totals,) = self._pass(term.targets, Output(powers, "sum"))
        return binary("div", powers, read(totals + (totals == 0), index))

    def _softmax_average(self, term: Term, targets: Targets) -> Tensor | None:
        """With a softmax for each column, one pass gives the weighted sum and what divides it."""
        for x, softmax in factors_of(term):
            is_wide = softmax.width > kernels.MOST_HEADS and softmax not in self._to_store
            if type(softmax) is Softmax and softmax.targets == targets and is_wide:
                powers = self._powers(softmax)
                weighted = binary("mul", self.resolved(x), powers)
                sums, totals = self._pass(targets, Output(weighted, "sum"), Output(powers, "sum"))
                return finite(sums) / (totals + (totals == 0))
        return None

    def _product_last(self, term: Term, reduce: str, targets: Targets) -> Tensor | None:
        if type(term) is not Product:
            return None
        (x,), edges = term.operands, self.setting.num_edges
        on_nodes = targets.count * costs.product_on_a_node(x.width, term.width)
        if on_nodes >= edges * costs.product_on_an_edge(x.width, term.width):
            return None
        self.setting.moved("a linear map, after the aggregation")
        out = term.matrix.t()
        out = self.reduced(x, [reduce], targets)[0] @ out
        if term.bias is not None:
            out = out.addcmul_(_times_added(reduce, targets, out), term.bias)
        return finite(out)

    def _by_parts(
        self, term: Term, reductions: Sequence[str], targets: Targets
    ) -> list[Tensor] | None:
        """What all of a target's messages share is added after they are aggregated."""
        if type(term) is not Parts or set(reductions) == {"var"}:
            return None
        own = next((each for each in term.operands if kernels.is_of_target(each, targets)), None)
        others = [each for each in term.operands if each is not own]
        if not (
            set(reductions) <= set(LINEAR) or (len(others) == 1 and kernels.is_gather(others[0]))
        ):
            return None
        by_part = [self.reduced(each, reductions, targets) for each in others]
        found = [reduce(torch.add, parts) for parts in zip(*by_part, strict=True)]
        if type(own) is Read:
            found = [
                out if name == "var" else out.addcmul(_times_added(name, targets, out), own.table)
                for name, out in zip(reductions, found, strict=True)
            ]
        return [
            finite(out) if name in LINEAR else out
            for name, out in zip(reductions, found, strict=True)
        ]

    def _special(self, term: Term, reduce: str, targets: Targets) -> Tensor | None:
        setting, out = self.setting, None
        if reduce == "sum":
            out = kernels.attention(term, targets, setting, self.stored)
        if out is None and reduce == "sum" and setting.may_reorder:
            out = self._softmax_average(term, targets)
        if out is None and reduce in LINEAR and setting.may_reorder:
            out = self._product_last(term, reduce, targets)
        return (
            kernels.weighted_sum(term, reduce, targets, setting, self.stored)
            if out is None
            else out
        )

    def reduced(self, term: Term, reductions: Sequence[str], targets: Targets) -> list[Tensor]:
        """The backward pass reads none of these."""
        if self.setting.may_reorder and (found := self._by_parts(term, reductions, targets)):
            return found
        if (
            len(reductions) == 1
            and (out := self._special(term, reductions[0], targets)) is not None
        ):
            return [out]
        term = self.resolved(term)
        if found := kernels.reduced_rows(term, reductions, targets, self.setting):
            return found
        kinds = list(dict.fromkeys(_OUTPUTS[name] for name in reductions))
        outputs = self._pass(targets, *[Output(term, kind) for kind in kinds])
        return [
            _finished(outputs[kinds.index(_OUTPUTS[name])], name, targets) for name in reductions
        ]


def _counts(targets: Targets, like: Tensor) -> Tensor:
    return targets.index.counts(targets.count).unsqueeze(1).to(like.dtype)


def _times_added(reduce: str, targets: Targets, like: Tensor) -> Tensor:
    """How often an aggregate holds what each message has."""
    counts = _counts(targets, like)
    return counts if reduce == "sum" else counts.clamp(max=1)


def _finished(out: Tensor, reduce: str, targets: Targets) -> Tensor:
    if reduce in ("mean", "var"):
        return out / _counts(targets, out).clamp(min=1)
    return out if reduce == "sum" else writable(out)


def _has_outer_product(root: Term) -> bool:
    return any(type(term) is Outer for term in in_order([root]))


def _safely(
    root: Term,
    setting: Setting,
    targets: Targets | None,
    use: Callable[[_Evaluation, Term], list[Tensor]],
) -> list[Tensor]:
    try:
        term = rewritten(root, setting)
        found = use(_Evaluation(term, setting, targets), term)
        return list(map(finite, found)) if _has_outer_product(term) else found
    except NotFiniteError:
        return _safely(root, replace(setting, may_reorder=False), targets, use)


def aggregated(
    message: Term, reductions: Sequence[str], targets: Targets, setting: Setting
) -> list[Tensor]:
    """New tensors of [targets, width], for any of "sum", "mean", "min", "max" and "var".

    The variance is the population's.
    """
    return _safely(
        message, setting, targets, lambda run, term: run.reduced(term, reductions, targets)
    )


def for_each_edge(message: Term, setting: Setting) -> Tensor:
    """A new tensor of [edges, width]."""

    def use(run: _Evaluation, term: Term) -> list[Tensor]:
        found = run.resolved(term)
        is_stored = type(found) is Read and found.index is None
        rows = run.stored(term)
        return [rows.clone(memory_format=torch.contiguous_format) if is_stored else rows]

    return _safely(message, setting, None, use)[0]


@torch.no_grad()
def moments(message: Term, setting: Setting) -> list[Tensor]:
    """Over all the edges: the sum, and the centred sum of squares."""

    def use(run: _Evaluation, term: Term) -> list[Tensor]:
        x = run.resolved(term)
        return fused(Pass(setting.num_edges, (Output(x, "sum"), Output(x, "squares"))))

    return _safely(message, setting, None, use)
