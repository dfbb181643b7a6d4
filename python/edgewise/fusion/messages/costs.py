"""Rough costs of a training step, in the multiply-adds of a dense product in the cache."""

from torch import SymInt

from edgewise.fusion.messages.terms import Opaque
from edgewise.ops.messages.terms import Arranged, Constant, Product, Read, Term

# Each is for one column.
READ = 16  # from a row that may lie anywhere, with its gradient
_IN_A_PASS, _COPY_IN_A_PASS = 6, 2
_IN_TORCH = 16  # which goes through memory
_UNFUSED = 100
_RECOMPUTED = 4 / 3

# A product of up to so many inputs costs less than storing it, even in several passes.
MOST_INPUTS_TO_REPEAT = 32
# Storing up to so many numbers is quick, and does not make memory grow with the edges.
_FEW_ELEMENTS = 1 << 24
_MOST_INPUTS_OF_FEW, _MOST_INPUTS = 96, 256


def most_inputs_to_recompute(edges: int, width: int, is_normalized: bool = False) -> int:
    """Of a product that is not stored. Batch norm takes more passes, each way."""
    if estimated(edges) * width <= _FEW_ELEMENTS:
        return MOST_INPUTS_TO_REPEAT if is_normalized else _MOST_INPUTS_OF_FEW
    return _MOST_INPUTS // 2 if is_normalized else _MOST_INPUTS


def estimated(size: int) -> int:
    """In compiled code, its value in the first call, which sets no condition; or 0 if unknown."""
    return size.node.hint or 0 if isinstance(size, SymInt) else size


def product_on_an_edge(inputs: int, outputs: int) -> float:
    return (_RECOMPUTED * inputs + _COPY_IN_A_PASS) * outputs


def product_on_a_node(inputs: int, outputs: int) -> float:
    return (inputs + _IN_TORCH) * outputs


def on_an_edge(term: Term) -> float:
    if type(term) is Product:
        return product_on_an_edge(term.operands[0].width, term.width)
    each = {Read: READ, Constant: 0, Arranged: _COPY_IN_A_PASS, Opaque: _UNFUSED}
    return each.get(type(term), _IN_A_PASS) * _widest(term)


def on_a_node(term: Term) -> float:
    if type(term) is Product:
        return product_on_a_node(term.operands[0].width, term.width)
    return _IN_TORCH * _widest(term) if term.operands else 0


def _widest(term: Term) -> int:
    return (
        term.width if type(term) is Arranged else max(each.width for each in (term, *term.operands))
    )
