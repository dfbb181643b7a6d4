"""Sizes that may be symbols, and what the compiled code may assume about them."""

from collections.abc import Iterable, Sequence

from torch import SymInt
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, statically_known_true

from edgewise.fusion.messages.costs import estimated


def are_equal(first: int, second: int) -> bool:
    """Whether two sizes agree for every input that the compiled code accepts."""
    return statically_known_true(first == second)


def have_one_shape(first: Sequence[int], second: Sequence[int]) -> bool:
    """Sizes that merely agree in this call become a condition of the compiled code."""
    try:
        return len(first) == len(second) and all(a == b for a, b in zip(first, second, strict=True))
    except GuardOnDataDependentSymNode:
        return False


def in_this_call(sizes: Iterable[int]) -> tuple[int, ...]:
    return tuple(map(estimated, sizes))


def _symbols_in(sizes: Iterable[object]) -> set[object]:
    return {
        symbol
        for size in sizes
        if isinstance(size, SymInt)
        for symbol in size.node.expr.free_symbols
    }


def _marked_dynamic(like: SymInt) -> list[int]:
    marked = []
    for tracked in getattr(like.node.shape_env, "tracked_fakes", None) or ():
        constraints = getattr(tracked.symbolic_context, "constraint_sizes", None) or ()
        for dim, constraint in enumerate(constraints):
            if constraint is not None and not constraint.warn_only:
                marked.append(tracked.fake.shape[dim])
    return marked


def fix(sizes: Sequence[object], free: Iterable[int]) -> bool:
    """Makes their values a condition of the compiled code, if `free` and marked ones stay free."""
    symbolic = [size for size in sizes if isinstance(size, SymInt)]
    if symbolic and (
        not all(size.node.has_hint() for size in symbolic)
        or _symbols_in(symbolic) & _symbols_in([*free, *_marked_dynamic(symbolic[0])])
    ):
        return False
    for size in symbolic:
        int(size)
    return True
