"""Which terms are stored for each edge, because computing them again would take longer."""

from collections import defaultdict

from edgewise.fusion.messages import costs
from edgewise.fusion.messages.kernels import MOST_HEADS
from edgewise.fusion.messages.terms import Opaque, Softmax
from edgewise.ops.messages.terms import Arranged, Product, Term, in_order


def _inputs_of(term: Term) -> int:
    """Of a product, or of several that stand side by side. Those are stored as one."""
    if type(term) is Arranged and len(term.operands) > 1:
        return min(map(_inputs_of, term.operands))
    return term.operands[0].width if type(term) is Product else 0


def _for_the_backward_pass(order: list[Term], num_edges: int) -> set[Term]:
    wide = {
        term
        for term in order
        if _inputs_of(term) > costs.most_inputs_to_recompute(num_edges, term.width)
    }
    return (
        wide
        - {order[-1]}
        - {each for term in wide if type(term) is Arranged for each in term.operands}
    )


def worth_storing(root: Term, num_edges: int) -> set[Term]:
    """Wide products, and costly terms that several passes read. Batch norm's do not count."""
    order, costly = in_order([root]), set[Term]()
    stored = _for_the_backward_pass(order, num_edges)
    for term in order:
        is_costly = _inputs_of(term) > costs.MOST_INPUTS_TO_REPEAT or not costly.isdisjoint(
            term.operands
        )
        if is_costly and type(term) is not Opaque and term not in stored:
            costly.add(term)
    passes: dict[Term, set[object]] = defaultdict(set, {root: {root}})
    for term in reversed(order) if costly else ():
        if len(passes[term]) > 1 and term in costly:
            stored.add(term)
        its_own = {term} if term in stored or type(term) in (Opaque, Softmax) else passes[term]
        is_read_twice = type(term) is Softmax and term.width > MOST_HEADS
        for operand in term.operands:
            passes[operand] |= its_own | {None} if is_read_twice else its_own
    return stored
