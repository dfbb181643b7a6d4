"""A linear map of a concatenation or a sum becomes a map for each end, and one for the edge."""

from collections import defaultdict
from functools import lru_cache, reduce
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.fusion.messages import cancellation, costs
from edgewise.fusion.messages.columns import Columns, all_columns, arranged, chained, side_by_side
from edgewise.fusion.messages.moving import End, Nodes
from edgewise.fusion.messages.setting import finite
from edgewise.fusion.messages.terms import Parts
from edgewise.ops.messages.terms import (
    Arranged,
    Binary,
    Constant,
    Product,
    Read,
    Term,
    constant,
    picked_columns,
    product,
    read,
)

_MOST_STEPS = 32  # Each use of a shared term is split anew, which could double them at each op.


class _Piece(NamedTuple):
    """`matrix` times these columns of x."""

    x: Term
    columns: Columns
    matrix: Tensor
    out_of: tuple["_Piece", ...] = ()  # the program's sums and differences that it was taken from

    def operand(self) -> Term:
        return arranged([self.x], self.columns)


@lru_cache(maxsize=512)
def _shares(columns: Columns, widths: tuple[int, ...]) -> list[tuple[Columns, Columns]]:
    """For each operand, where its columns stand among these, and which of its own they are."""
    shares = []
    for first, width in zip(accumulate(widths, initial=0), widths, strict=False):
        places = tuple([i for i, column in enumerate(columns) if 0 <= column - first < width])
        shares.append((places, tuple([columns[i] - first for i in places])))
    return shares


class _Splitter:
    def __init__(self, nodes: Nodes, splits_sums: bool) -> None:
        self.nodes, self.setting, self.splits_sums = nodes, nodes.setting, splits_sums
        self._steps = 0

    def _costs(self, piece: _Piece) -> tuple[float, float]:
        """On the edges, and on the nodes."""
        (outputs, inputs), edges = piece.matrix.shape, costs.estimated(self.setting.num_edges)
        staying = edges * (costs.product_on_an_edge(inputs, outputs) + costs.READ * inputs)
        if (end := self.nodes.end_of(piece.x)) is None:
            return (0, 0) if type(piece.x) is Constant else (staying, staying)
        on_nodes = costs.estimated(end.rows) * costs.product_on_a_node(inputs, outputs)
        return staying, on_nodes + edges * costs.READ * outputs

    def destination(self, piece: _Piece) -> End | None:
        staying, moving = self._costs(piece)
        return self.nodes.end_of(piece.x) if moving < staying else None

    def _one_step(self, piece: _Piece) -> list[_Piece]:
        x, columns, matrix, out_of = piece
        if type(x) is Arranged:
            widths = tuple([each.width for each in x.operands])
            shares = _shares(chained(((x.columns, sum(widths)),), columns), widths)
            if not all(places for places, _ in shares):  # It must get a gradient of zeros.
                return []
            return [
                _Piece(operand, own, picked_columns(matrix, places), out_of)
                for operand, (places, own) in zip(x.operands, shares, strict=True)
            ]
        if type(x) is Binary and x.name in ("add", "sub") and self.splits_sums:
            (left, right), out_of = x.operands, (*out_of, piece)
            signed = matrix if x.name == "add" else -matrix
            return [_Piece(left, columns, matrix, out_of), _Piece(right, columns, signed, out_of)]
        if type(x) is Product and self.setting.may_reorder and x.matrix.shape[1] < len(columns):
            (inner,), merged = x.operands, matrix @ picked_columns(x.matrix.t(), columns).t()
            bias = [] if x.bias is None else [_Piece(constant(x.bias), columns, matrix, out_of)]
            return [_Piece(inner, all_columns(inner.width), finite(merged), out_of), *bias]
        return []

    def pieces(self, whole: _Piece) -> list[_Piece]:
        if self.nodes.end_of(whole.x) is not None or self._steps == _MOST_STEPS:
            return [whole]
        self._steps += 1
        parts = [piece for part in self._one_step(whole) for piece in self.pieces(part)]
        is_cheaper = sum(min(self._costs(piece)) for piece in parts) < min(self._costs(whole))
        return parts if parts and is_cheaper else [whole]

    def are_accurate(self, pieces: list[_Piece]) -> bool:
        direct = {(piece.x, piece.columns): piece.matrix for piece in pieces if not piece.out_of}
        sums = {id(each): each for piece in pieces for each in piece.out_of}
        return all(self._is_accurate(each, direct) for each in sums.values())

    def _is_accurate(self, split: _Piece, direct: dict[tuple[Term, Columns], Tensor]) -> bool:
        x, columns, matrix, _ = split
        assert type(x) is Binary
        others = [direct[each, columns] for each in x.operands if (each, columns) in direct]
        if any(cancellation.is_outweighed(matrix, other) for other in others):
            return True
        left, right = (arranged([each], columns) for each in x.operands)
        return cancellation.loses_little(x.name, left, right, matrix, self.setting.num_edges)


def _merged(pieces: list[_Piece]) -> list[_Piece]:
    found: dict[tuple[Term, Columns], _Piece] = {}
    for piece in pieces:
        known = found.get(key := (piece.x, piece.columns))
        found[key] = piece if known is None else piece._replace(matrix=known.matrix + piece.matrix)
    return list(found.values())


def _on_nodes(nodes: Nodes, end: End, pieces: list[_Piece], bias: Tensor | None) -> Read:
    checks = nodes.setting.may_reorder
    maps = [
        product(piece.operand(), piece.matrix, None if i else bias)
        for i, piece in enumerate(pieces)
    ]
    table = reduce(torch.add, [nodes.rows_of(each, end, checks) for each in maps])
    return read(finite(table) if checks else table, end.ids)


def split_product(term: Term, nodes: Nodes) -> Term | None:
    if type(term) is not Product:
        return None
    (x,), bias = term.operands, term.bias
    whole = _Piece(x, all_columns(x.width), term.matrix)
    splitter = _Splitter(nodes, splits_sums=nodes.setting.may_reorder)
    if not splitter.are_accurate(pieces := splitter.pieces(whole)):
        pieces = _Splitter(nodes, splits_sums=False).pieces(whole)
    if pieces[0] is whole:
        return None
    places: dict[End | None, list[_Piece]] = defaultdict(list)
    for piece in _merged(pieces):
        if type(piece.x) is Constant:
            shift = piece.matrix @ picked_columns(piece.x.row.unsqueeze(0), piece.columns)[0]
            bias = shift if bias is None else bias + shift
        else:
            places[splitter.destination(piece)].append(piece)
    staying, parts = places.pop(None, []), list[Term]()
    for end, its_own in places.items():
        assert end is not None
        parts.append(_on_nodes(nodes, end, its_own, None if parts else bias))
        nodes.setting.moved("a linear map, split between the ends")
    if staying:
        matrix = torch.cat([piece.matrix for piece in staying], 1)
        operand = side_by_side([piece.operand() for piece in staying])
        parts.append(product(operand, matrix, None if parts else bias))
    return parts[0] if len(parts) == 1 else Parts(tuple(parts), term.width)


def parts_side_by_side(term: Term, nodes: Nodes) -> Term | None:
    """Several split maps, as in the towers of PNA, read one row at each end."""
    if type(term) is not Arranged or len(term.operands) < 2:
        return None
    if not all(type(each) is Parts for each in term.operands):
        return None
    ends, *others = [[nodes.end_of(part) for part in each.operands] for each in term.operands]
    if any(each != ends for each in others):
        return None
    parts = []
    for place, end in enumerate(ends):
        part = arranged([each.operands[place] for each in term.operands], term.columns)
        parts.append(part if end is None else read(nodes.rows_of(part, end, True), end.ids))
    return Parts(tuple(parts), term.width)
