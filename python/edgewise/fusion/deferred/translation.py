"""The step of a node on edges, as a term."""

from collections.abc import Callable
from functools import partial, reduce

from torch import Tensor

from edgewise.fusion.deferred.combined import Combined
from edgewise.fusion.deferred.edge_steps import Normalized
from edgewise.fusion.deferred.extents import name_of, width_of
from edgewise.fusion.deferred.nodes import Node, with_leaves
from edgewise.fusion.deferred.steps import Mapped
from edgewise.fusion.messages.columns import Shaped
from edgewise.fusion.messages.terms import Opaque, Standardized
from edgewise.fusion.messages.vocabulary import Result, translated
from edgewise.graph.rows import Rows
from edgewise.ops.messages.terms import Dropped, Term, binary, constant, product, unary

ShapedOf = Callable[[Node], Shaped]


def _called(step: Mapped, inputs: list[Node], *rows: Tensor) -> Tensor:
    given = {
        node: flat.reshape(len(flat), *node.form.shape[1:])
        for node, flat in zip(inputs, rows, strict=True)
    }
    out = step.called(given.__getitem__)
    return out.reshape(len(out), -1)


def _mapped(node: Node, step: Mapped, shaped_of: ShapedOf) -> Term:
    args, kwargs = with_leaves(
        (step.args, step.kwargs), lambda leaf: shaped_of(leaf) if type(leaf) is Node else leaf
    )
    name, result = name_of(step), Result(tuple(node.form.shape[1:]), node.form.dtype)
    term = translated(name, result, args, dict(kwargs)) if step.output is None else None
    if term is not None:
        return term
    operands = tuple([shaped_of(each).term for each in node.inputs])
    return Opaque(operands, width_of(node), name, partial(_called, step, node.inputs))


def _combined(step: Combined, shaped_of: ShapedOf, edges: Rows) -> Term:
    terms, biases = [], list(step.biases)
    for x, matrix, _, _ in step.parts:
        term = shaped_of(x).term
        terms.append(
            term if matrix is None else product(term, matrix, biases.pop() if biases else None)
        )
    out = reduce(partial(binary, "add"), [*terms, *map(constant, biases)])
    if step.activation != "none":
        out = unary(step.activation, out, step.slope)
    if step.drops is not None:
        out = Dropped((out,), out.width, step.drops._replace(rows=edges.ids))
    return out


def row_wise_term(node: Node, shaped_of: ShapedOf, edges: Rows) -> Term:
    step = node.step
    if type(step) is Combined:
        return _combined(step, shaped_of, edges)
    if type(step) is Normalized:
        return Standardized((shaped_of(step.x).term,), width_of(node), *step[1:])
    assert type(step) is Mapped
    return _mapped(node, step, shaped_of)
