"""Working back from the rows that are read to those that each node needs, and computing them."""

from collections import defaultdict
from typing import cast

from edgewise.fusion.deferred.nodes import Computation, Node, in_order
from edgewise.fusion.deferred.regions import region_of
from edgewise.fusion.deferred.rewrites import rewrite
from edgewise.graph.rows import Rows, all_rows, union

# A node that is read again, and then has this share of its rows, computes all the rest.
_SHARE_TO_FINISH = 0.5


def _is_open(node: Node) -> bool:
    return not node.is_whole


def missing(node: Node, wanted: Rows) -> Rows | None:
    """The rows that a read of `wanted` makes the node compute."""
    if node.is_whole:
        return None
    if not node.has_rows:
        return wanted
    rows = wanted.without(node.rows)
    if rows.size == 0:
        return None
    finishes = node.rows.size + rows.size >= _SHARE_TO_FINISH * rows.total
    return all_rows(rows.total).without(node.rows) if finishes else rows


def _jobs(root: Node, rows: Rows) -> list[tuple[Node, Computation, Rows]]:
    """Each node before its inputs."""
    jobs, demands = [], defaultdict(list, {root: [rows]})
    for node in reversed(in_order(root, _is_open)):
        needed = missing(node, union(demands[node])) if demands[node] else None
        if needed is not None and node.step is not None:
            region = region_of(node, needed)
            step, needed = (
                (cast(Computation, node.step), needed) if region is None else (region, region.rows)
            )
            jobs.append((node, step, needed))
            for each, its_rows in step.demands(needed):
                demands[each].append(its_rows)
    return jobs


def _compute(node: Node, step: Computation, rows: Rows) -> None:
    value, watcher = step.compute(rows), node.watched_by()
    node.add(rows, value if watcher is None else watcher.tapped(value, rows))


def evaluate(root: Node, rows: Rows) -> None:
    """Afterwards, `root` has at least these rows."""
    if root.is_whole:
        return
    pending = in_order(root, _is_open)[::-1]
    while pending:  # Popped, since a node that is still held counts as a consumer.
        rewrite(pending.pop())
    jobs = _jobs(root, rows)
    while jobs:
        _compute(*jobs.pop())


def evaluate_whole(root: Node) -> None:
    evaluate(root, all_rows(root.rows.total))
