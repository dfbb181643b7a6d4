"""Which two columns of a table are an edge's ends: those so named, or the only two candidates."""

import re
from collections.abc import Collection, Sequence
from itertools import permutations

from edgewise.ingest.edges import vocabulary
from edgewise.ingest.edges.vocabulary import meaning_of, words_of
from edgewise.ingest.files import InputError
from edgewise.ingest.options import Options
from edgewise.ingest.tables.chunks import Table, listed, simplified
from edgewise.ingest.tables.numbers import MISSING, is_number

_PLAINEST = ("source", "target", "src", "dst")
_MOST_NAMED = 100
_NUMBERED = ("id1", "id2", "node1", "node2")
# As pandas, R, Spark and Polars call it.
_INDEX = re.compile(r"|unnamed\d+|level0|indexlevel\d+|row|rownames?|rownr|c0")
# Beside one of these, it is the first of a series.
_SECONDS = {"row": ("col", "column"), "c0": ("c1",), "level0": ("level1",)}
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
# A date, a time of day, an amount, a truth value, or networkx's attributes.
_NO_ID = re.compile(
    r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?[./]\d\d?[./]\d{4}( .*)?"
    r"|\d\d?:\d\d(:\d\d)?|[$€£] ?[-\d.,]+|[-\d.,]+ ?[$€£%]|true|false|\{(.*:.*)?\}",
    re.IGNORECASE,
)


def _role(name: str) -> tuple[str, str] | None:
    """Of from_account_id, `from` and `account`."""
    words = meaning_of(name)
    roles = [word for word in words if word not in vocabulary.NODES | vocabulary.CHOSEN]
    if len(roles) != 1:
        return None
    return roles[0], " ".join(word for word in words_of(name) if word != roles[0])


def _are_a_pair(source: str, target: str) -> bool:
    """Whether the names say that an edge goes from the one to the other."""
    if simplified(source).startswith("startid") and simplified(target).startswith("endid"):
        return True
    one, other = _role(source), _role(target)
    if one is None or other is None:
        return False
    if one[0] in vocabulary.SOURCES and other[0] in vocabulary.TARGETS:
        return True
    is_vague = one[0] in ("start", "1", "a") and not one[1]
    return (one[0], other[0]) in vocabulary.PAIRED and one[1] == other[1] and not is_vague


def _is_one_of(name: str, nouns: Collection[str]) -> bool:
    return " ".join(meaning_of(name)) in nouns


def names_ends(cells: Sequence[str]) -> bool:
    """Whether a row is a header, by its names for the ends."""
    # Numbered names, such as user1 and user2, may as well be ids.
    wordy = [c for c in cells[:30] if not re.search(r"\d", c) or simplified(c) in _NUMBERED]
    return any(
        _are_a_pair(one, other)
        or (_is_one_of(one, vocabulary.CHOOSERS) and _is_one_of(other, vocabulary.CHOSEN))
        for one, other in permutations(wordy, 2)
    )


def _given(rows: list[list[str]], column: int) -> list[str]:
    return [row[column] for row in rows if row[column].lower() not in MISSING]


def cells_of(table: Table, column: int) -> list[str]:
    """Some of those that are not missing."""
    return _given(table.first_rows(), column)


def _is_row_id(table: Table, column: int, cells: list[str]) -> bool:
    name = table.given_names[column]
    if not table.has_header:
        return False
    if _INDEX.fullmatch(simplified(name)):  # Joined tables may repeat theirs.
        return table.find(*_SECONDS.get(simplified(name), ())) is None
    meaning = " ".join(meaning_of(name))
    is_first_of_r = column == 0 and name in ("X", "...1") and len(table.names) > 2
    is_event = meaning in vocabulary.EVENTS and meaning != simplified(name)
    names_rows = is_first_of_r or is_event or simplified(name) == "index"
    return names_rows and len(set(cells)) == len(cells)


def _is_no_id(cell: str) -> bool:
    if _DECIMAL.fullmatch(cell):
        return not float(cell.replace(",", ".")).is_integer()
    return bool(_NO_ID.fullmatch(cell))


def _holds_values(cells: list[str]) -> bool:
    return any(map(_is_no_id, cells)) and all(is_number(c) or _is_no_id(c) for c in cells)


def _candidates(table: Table, free: list[int]) -> list[int]:
    rows, found = table.first_rows(), []
    for column in free:
        cells, words = _given(rows, column), words_of(table.given_names[column])
        is_measure = bool(words) and words[-1] in vocabulary.MEASURES
        is_empty = bool(rows) and not any(row[column] for row in rows)  # after a last delimiter
        if not (is_measure or is_empty or _is_row_id(table, column, cells) or _holds_values(cells)):
            found.append(column)
    plain = [column for column in found if simplified(table.given_names[column]) == "id"]
    others = [column for column in found if column not in plain]
    if len(plain) != 1 or len(set(cells := _given(rows, plain[0]))) < len(cells):
        return found
    # An `id` that never repeats numbers the rows, unless another column refers to it.
    used = {word for column in others for word in words_of(table.given_names[column])}
    return others if used.isdisjoint(vocabulary.RELATIVES) else found


def _share_a_noun(source: str, target: str) -> bool:
    """As source_board and target_board do."""
    one, other = words_of(source), words_of(target)
    is_pair = (
        bool(one and other) and one[0] in vocabulary.SOURCES and other[0] in vocabulary.TARGETS
    )
    return is_pair and one[1:] == other[1:]


def _by_names(table: Table, free: list[int], candidates: list[int]) -> list[tuple[int, int]]:
    """The pairs whose names are the plainest."""
    names = table.given_names
    named = [column for column in free if _role(names[column]) or ":" in names[column]]
    pairs = [
        (i, j) for i, j in permutations(named[:_MOST_NAMED], 2) if _are_a_pair(names[i], names[j])
    ]
    plainest = [pair for pair in pairs if all(simplified(names[i]) in _PLAINEST for i in pair)]
    # `from` and `to` may be dates.
    pairs = plainest or [pair for pair in pairs if set(pair) <= set(candidates)]
    if not pairs:
        nouns = permutations(candidates[:_MOST_NAMED], 2)
        pairs = [(i, j) for i, j in nouns if _share_a_noun(names[i], names[j])]
        if len(candidates) > 3 and not any({*pair} == {*candidates[:2]} for pair in pairs):
            pairs = []  # The columns before them might be the ends.
    if pairs:
        return pairs
    choosers = [i for i in candidates if _is_one_of(names[i], vocabulary.CHOOSERS)]
    chosen = [i for i in candidates if _is_one_of(names[i], vocabulary.CHOSEN)]
    ends = [names[i] for i in choosers + chosen]
    # In user, friend and game, an edge may as well join two users.
    if any(vocabulary.may_be_one_of(names[i], ends) for i in {*candidates} - {*choosers, *chosen}):
        return []
    return [(i, j) for i in choosers for j in chosen]


def choose_ends(
    table: Table, options: Options, taken: Collection[int | None], kinds: Sequence[str] = ()
) -> tuple[int, int]:
    """`taken` columns have another role. `kinds` are the ends' names in an earlier table."""
    source, target = (table.column(n) if n else None for n in (options.source, options.target))
    known = [table.find(simplified(name)) for name in kinds]
    if source is not None and target is not None:
        return (target, source) if [target, source] == known else (source, target)
    given = target if source is None else source
    if len(set(known) - {None}) == 2 and given in (None, *known):
        return table.column(kinds[0]), table.column(kinds[1])
    free = [column for column in range(len(table.names)) if column not in taken]
    if len(free) < 2:
        raise InputError(f"{table.path} has no two columns for an edge's ends; pass --delimiter")
    candidates = _candidates(table, free)
    pairs = _by_names(table, free, candidates)
    if given is not None:
        partners = [i for pair in pairs if given in pair for i in pair if i != given]
        others = partners or [column for column in candidates if column != given]
        pairs = [(given, other) if given == source else (other, given) for other in others]
    elif not pairs and len(candidates) == 2:
        first, second = candidates
        one, other = (set(words_of(table.given_names[column])) for column in candidates)
        is_reversed = one & {*vocabulary.TARGETS, "end"} or other & {*vocabulary.SOURCES, "start"}
        pairs = [(second, first) if is_reversed else (first, second)]
    elif options.directed and not kinds:  # `user` and `item` give no direction.
        names = table.given_names
        pairs = [(i, j) if i < j or _are_a_pair(names[i], names[j]) else (j, i) for i, j in pairs]
    if len(pairs) != 1:
        hint = "; or --adjacency if it is a matrix" * (len(table.names) > 4)
        raise InputError(
            f"{table.path}: which columns are the ends is unclear; "
            f"pass --source and --target, from {_shown(table)}{hint}"
        )
    found = [vocabulary.kind_of_node(table.given_names[column]) for column in pairs[0]]
    wanted = [vocabulary.kind_of_node(name) for name in kinds]
    is_swapped = len(set(wanted)) == 2 and any(
        own and own == other for own, other in zip(found, reversed(wanted), strict=True)
    )
    return (pairs[0][1], pairs[0][0]) if is_swapped else pairs[0]


def _shown(table: Table) -> str:
    first = next(iter(table.first_rows()), [""] * len(table.names))
    names = (name[:35] or number for number, name in enumerate(table.given_names, 1))
    return listed([f"{name} ({cell[:20]!r})" for name, cell in zip(names, first, strict=True)], 12)
