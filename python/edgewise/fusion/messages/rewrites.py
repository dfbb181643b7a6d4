"""The rewrites of a message, before it is aggregated. Each rule gives a new term, or None."""

from collections.abc import Callable

import torch

from edgewise.fusion.messages.columns import factors_of, repeated_in, side_by_side
from edgewise.fusion.messages.moving import Nodes, moved
from edgewise.fusion.messages.setting import Setting
from edgewise.fusion.messages.splitting import parts_side_by_side, split_product
from edgewise.fusion.messages.terms import rebuilt
from edgewise.ops.messages.terms import Folded, Outer, Product, Term, constant, product


def without_edge_matrices(term: Term, nodes: Nodes) -> Term | None:
    """As in NNConv: x times a matrix that is linear in h is one map of their outer product."""
    if not (type(term) is Folded and term.name == "sum" and term.inner == term.width):
        return None
    for spread, matrices in factors_of(term.operands[0]) if nodes.setting.may_reorder else ():
        x = repeated_in(spread)
        if type(matrices) is Product and x is not None and x.width * term.width == matrices.width:
            (h,), matrix = matrices.operands, matrices.matrix
            if matrices.bias is not None:
                h = side_by_side([h, constant(matrix.new_ones(1))])
                matrix = torch.cat([matrix, matrices.bias.unsqueeze(1)], 1)
            matrix = matrix.reshape(x.width, term.width, h.width).permute(1, 2, 0).flatten(1)
            nodes.setting.moved("each edge's matrix, into one map of an outer product")
            return product(Outer((h, x), h.width * x.width), matrix)
    return None


RULES: tuple[Callable[[Term, Nodes], Term | None], ...] = (
    without_edge_matrices,
    split_product,
    parts_side_by_side,
)


def rewritten(root: Term, setting: Setting) -> Term:
    nodes = Nodes(setting)

    def change(term: Term) -> Term:
        for rule in RULES:
            term = rule(term, nodes) or term
        return term

    return moved(rebuilt(root, change), nodes)
