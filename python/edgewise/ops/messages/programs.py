"""A pass as plain lists, which is how the core takes it and how autograd keeps it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from threading import Thread
from typing import NamedTuple, get_args

import torch
from torch import Tensor

from edgewise import _native
from edgewise.graph.edges import Edges
from edgewise.graph.indices import Index
from edgewise.ops.combination.terms import Drops
from edgewise.ops.messages import terms
from edgewise.ops.messages.passes import Output, Pass, Reduction, Targets
from edgewise.ops.messages.terms import Term

_NAMES = _native.pass_ops()
_CODES = {name: code for code, name in enumerate(_NAMES)}
_REDUCTIONS: tuple[Reduction, ...] = get_args(Reduction)
# An index is a place in `Operands.indices`, or one of these.
_BY_EDGE, _BY_TARGET, _BY_SOURCE, _FIRST_ROW = -1, -2, -3, -4
_NO_BIAS = -1


class Program(NamedTuple):
    """In `code` a term is its op, its width, how many operands it has, those, and its details."""

    code: list[int]
    numbers: list[float]  # two for each unary or dropped term
    results: list[int]  # for each output, its term and its reduction
    num_edges: int

    def reductions(self) -> list[Reduction]:
        return [_REDUCTIONS[code] for code in self.results[1::2]]


class Operands(NamedTuple):
    tables: Sequence[Tensor]  # all the floats; a tensor stands once for each of its uses
    indices: Sequence[Tensor]
    seeds: Sequence[Tensor]
    edges: Edges | None  # into the targets, and not reversed


class Flat(NamedTuple):
    program: Program
    operands: Operands
    widths: list[int]  # of the outputs
    learns: list[bool]  # whether each depends on a table that requires a gradient


@cache
def _clamp_of_torch() -> str:
    """Its releases differ on whether a gradient passes at a bound."""
    slopes: list[float] = []

    def try_it() -> None:
        x = torch.zeros((), device="cpu", requires_grad=True)
        slopes.append(float(torch.autograd.grad(x.clamp(0, 1), x)[0]))

    # A new thread has none of the caller's modes and hooks.
    thread = Thread(target=try_it)
    thread.start()
    thread.join()
    return "clamp" if slopes[0] else "open_clamp"


def _planned(order: list[Term], targets: Targets) -> tuple[Edges, dict[Index | None, int]]:
    """The sources are the other index through which most is read."""
    columns, rows = Counter[Index](), {}
    for term in order:
        if type(term) is terms.Read and term.index is not None and term.index is not targets.index:
            columns[term.index] += term.width
            rows[term.index] = term.table.shape[0]
    sources = max(columns, key=columns.__getitem__, default=targets.index)
    edges = targets.index.edges_from(sources, rows.get(sources, targets.count), targets.count)
    return edges, {sources: _BY_SOURCE, targets.index: _BY_TARGET}


class _Writer:
    def __init__(self, places: dict[Index | None, int]) -> None:
        self.code: list[int] = []
        self.numbers: list[float] = []
        self.tables: list[Tensor] = []
        self.indices: list[Tensor] = []
        self.seeds: list[Tensor] = []
        self.learns: list[bool] = []
        self.numbered: dict[Term, int] = {}
        self._places = {None: _BY_EDGE, **places}
        self._reads: dict[tuple[int, int], int] = {}

    def _table(self, tensor: Tensor) -> int:
        self.tables.append(tensor)
        self.learns[-1] |= tensor.requires_grad
        return len(self.tables) - 1

    def _listed(self, ids: Tensor) -> int:
        self.indices.append(ids)
        return len(self.indices) - 1

    def _place(self, index: Index | None) -> int:
        if index is not None and index not in self._places:
            self._places[index] = self._listed(index.ids)
        return self._places[index]

    def _described(self, term: Term) -> tuple[str, Sequence[int]]:
        if type(term) is terms.Binary:
            return term.name, ()
        if type(term) is terms.Unary:
            self.numbers += float(term.first), float(term.second)
            self.learns[-1] &= term.name != "detach"
            return _clamp_of_torch() if term.name == "clamp" else term.name, ()
        if type(term) is terms.Read:
            return "read", (self._table(term.table), self._place(term.index))
        if type(term) is terms.Constant:
            return "read", (self._table(term.row), _FIRST_ROW)
        if type(term) is terms.Product:
            matrix = self._table(term.matrix)
            return "product", (matrix, _NO_BIAS if term.bias is None else self._table(term.bias))
        if type(term) is terms.Arranged:
            return "arranged", term.columns
        if type(term) is terms.Folded:
            return term.name, (term.inner,)
        if type(term) is terms.Outer:
            return "outer", ()
        if type(term) is terms.Dropped:
            seed, chance, scale, rows = term.drops
            self.numbers += chance, scale
            self.seeds.append(seed)
            return "dropped", (_BY_EDGE if rows is None else self._listed(rows),)
        raise TypeError(f"pass: {type(term).__name__} is not a term that the core knows")

    def write(self, term: Term) -> None:
        number = self.numbered[term] = len(self.learns)
        if type(term) is terms.Read:
            # Equal reads share one gradient.
            first = self._reads.setdefault((id(term.table), id(term.index)), number)
            if first != number:
                self.numbered[term] = first
                return
        operands = [self.numbered[operand] for operand in term.operands]
        self.learns.append(any(map(self.learns.__getitem__, operands)))
        name, details = self._described(term)
        if name not in _CODES:
            raise ValueError(f"pass: there is no op named {name!r}")
        self.code += _CODES[name], term.width, len(operands), *operands, *details


def flattened(call: Pass) -> Flat | None:
    """It is None if there is no output, or a term has no columns."""
    order = terms.in_order([output.term for output in call.outputs])
    if not order or not all(term.width for term in order):
        return None
    edges, places = (None, {}) if call.targets is None else _planned(order, call.targets)
    writer = _Writer(places)
    for term in order:
        writer.write(term)
    results: list[int] = []
    for term, reduction in call.outputs:
        results += writer.numbered[term], _REDUCTIONS.index(reduction)
    return Flat(
        Program(writer.code, writer.numbers, results, call.num_edges),
        Operands(writer.tables, writer.indices, writer.seeds, edges),
        [output.term.width for output in call.outputs],
        [writer.learns[number] for number in results[::2]],
    )


def _read_terms(program: Program, given: Operands, indices: dict[int, Index]) -> list[Term]:
    code: Iterator[int] = iter(program.code)
    numbers, seeds, tables = iter(program.numbers), iter(given.seeds), given.tables
    found: list[Term] = []
    for op in code:
        name, width = _NAMES[op], next(code)
        operands = tuple(found[number] for number in islice(code, next(code)))
        term: Term
        if name == "read":
            table, place = tables[next(code)], next(code)
            is_constant = place == _FIRST_ROW
            term = terms.constant(table) if is_constant else terms.read(table, indices.get(place))
        elif name == "product":
            matrix, bias = tables[next(code)], next(code)
            term = terms.product(operands[0], matrix, None if bias == _NO_BIAS else tables[bias])
        elif name == "arranged":
            term = terms.Arranged(operands, width, tuple(islice(code, width)))
        elif name == "outer":
            term = terms.Outer(operands, width)
        elif name == "dropped":
            rows = None if (place := next(code)) == _BY_EDGE else indices[place].ids
            drops = Drops(next(seeds), next(numbers), next(numbers), rows)
            term = terms.Dropped(operands, width, drops)
        elif name in terms.FOLDS:
            term = terms.Folded(operands, width, name, next(code))
        elif name in terms.BINARY:
            term = terms.Binary(operands, width, name)
        else:
            name = name.removeprefix("open_")
            term = terms.Unary(operands, width, name, next(numbers), next(numbers))
        found.append(term)
    return found


def rebuilt(program: Program, operands: Operands) -> Pass:
    """The inverse of `flattened`."""
    indices, targets = dict(enumerate(map(Index, operands.indices))), None
    if (edges := operands.edges) is not None:
        indices[_BY_SOURCE] = Index(edges.sources.long())
        indices[_BY_TARGET] = Index(edges.targets.long())
        targets = Targets(indices[_BY_TARGET], edges.num_targets)
    found = _read_terms(program, operands, indices)
    outputs = map(Output, [found[number] for number in program.results[::2]], program.reductions())
    return Pass(program.num_edges, tuple(outputs), targets)
