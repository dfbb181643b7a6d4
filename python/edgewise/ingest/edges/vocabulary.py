"""What the names of an edge table's columns say about them."""

import re
from collections.abc import Iterable


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SOURCES = _set("source src from head")
TARGETS = _set("target tgt dst dest destination to tail")
# These mark the ends only as a pair, since each alone may mean something else.
PAIRED = tuple(
    tuple(pair.split("/"))
    for pair in """start/end origin/dest origin/destination orig/dest u/v 1/2 a/b subject/object
    payer/payee sender/receiver sender/recipient follower/followee follower/followed
    follower/following caller/callee citing/cited winner/loser""".split()  # noqa: SIM905
)
# The first kind of node in a recommendation, and the second.
CHOOSERS = _set("user uid customer client member visitor reviewer shopper listener reader viewer")
CHOSEN = _set(
    "item iid product movie film book song track artist game video article business asin isbn sku"
)
NODES = CHOOSERS | _set(
    "node vertex account address station airport page paper person protein gene"
)
EVENTS = _set(
    """row record line edge link txn tx trans transaction transfer payment event interaction
    rating review trip message call"""
)
MEASURES = _set(
    """weight weights value amount price cost total sum count quantity qty rating score stars
    val freq frequency distance length duration probability similarity sign time timestamp ts date
    datetime year month day hour at type label relation relationship predicate split"""
)
TOTALS = _set("total totals grandtotal sum")
_FILLERS = _set("id ids idx index key name no num number code")
RELATIVES = _set(
    """parent child friend neighbor neighbour peer contact partner manager boss supervisor mentor
    predecessor successor previous prev next ancestor descendant reference ref related similar
    referrer coauthor opponent dependency citation"""
)
# Roles that only people have.
_PEOPLE = _set("buyer seller lender borrower payer payee sender receiver recipient follower")
_ROLES = (
    SOURCES
    | RELATIVES
    | TARGETS
    | _PEOPLE
    | {word for pair in PAIRED for word in pair}
    | _set(
        """node vertex first second one two other another left right row col column in out who whom
        home away trustor trustee departure arrival pickup dropoff importer exporter bait prey
        lhs rhs quelle ziel von nach origen destino origine cible"""
    )
)


def words_of(name: str) -> list[str]:
    """fromNodeID2 gives from, node, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)", " ", name)
    words = re.findall(r"[^\W_]+", spaced.casefold())
    known = SOURCES | TARGETS | NODES | CHOSEN | EVENTS | _ROLES | {""}
    joined = (re.fullmatch(r"(.*?)(node)?(id)?", word) for word in words)  # such as FROMNODEID
    return [
        part
        for found in filter(None, joined)
        for part in (found.groups() if found[1] in known and found[0] != "uid" else [found[0]])
        if part
    ]


def meaning_of(name: str) -> list[str]:
    """Its words, less those such as `id`."""
    return [word for word in words_of(name) if word not in _FILLERS]


def names_an_id(name: str) -> bool:
    """As `user` and `store_id` do."""
    return words_of(name)[-1:] == ["id"] or " ".join(meaning_of(name)) in NODES | CHOSEN


def id_space_of(name: str) -> str | None:
    """Neo4j writes it in brackets, as in :START_ID(User)."""
    found = re.search(r":(?:START_|END_)?ID\((.+)\)", name, re.IGNORECASE)
    return found[1] if found else None


def kind_of_node(name: str) -> str:
    """Empty if the name gives only a role, as `source` and `friend_id` do."""
    nouns = (word for word in meaning_of(name) if word not in _ROLES and not word.isdecimal())
    return id_space_of(name) or " ".join(word for word in nouns if len(word) > 2)


def may_be_one_of(name: str, ends: Iterable[str]) -> bool:
    """Whether it names a node of their kinds, as `friend` and `mentioned_user` do beside `user`."""
    if kind := kind_of_node(name):
        return kind.split()[-1] in map(kind_of_node, ends)
    return any(word in _ROLES and len(word) > 1 for word in words_of(name))


def suggest_two_kinds(source: str, target: str, share_words: bool) -> bool:
    """Two kinds seldom share a word for an id, so then only well-known nouns count."""
    one, other = kind_of_node(source), kind_of_node(target)
    if id_space_of(source) and id_space_of(target):
        return one != other
    if not one or not other:
        words = {*meaning_of(source), *meaning_of(target)}
        return words == {"u", "i"} or (one + other in CHOSEN and not words.isdisjoint(_PEOPLE))
    if one == other.split()[-1] or other == one.split()[-1]:
        return False
    is_inflected = len({re.sub(r"(er|or|ee|ed|ing|s)$", "", noun) for noun in (one, other)}) == 1
    return not is_inflected and (not share_words or (one in CHOSEN) != (other in CHOSEN))
