"""Generated programs on edges observe the same with deferral as without. See `support/generated`.

EDGEWISE_PROGRAMS sets their number. To repeat one, call `checked(seed, messaging.plan)`.
"""

import os
from collections import Counter

import pytest
from deferral import deferring_every_gather
from generated import calls, edge_calls, messaging
from generated.comparing import against_eager, against_stock
from generated.state import Failure

PROGRAMS = int(os.environ.get("EDGEWISE_PROGRAMS", "120"))
TABLES = {
    **{name: getattr(calls, name) for name in ("FUSABLE", "ROW_WISE", "IN_PLACE", "SELECTIONS")},
    **{name: getattr(edge_calls, name) for name in ("GATHERS", "PATTERNS", "AGGREGATIONS")},
    **{name: getattr(calls, name) + getattr(edge_calls, name) for name in ("VIEWS", "WRONG")},
}


def checked(seed, plan):
    check = against_stock if seed % 5 else against_eager
    try:
        return check(seed, plan, deferring_every_gather)
    except AssertionError as error:
        raise AssertionError(f"seed {seed}:\n{error}") from None


def test_whole_programs():
    runs = [checked(seed, messaging.plan).messages for seed in range(PROGRAMS)]
    assert sum(bool(run.fused) for run in runs) > 0.7 * PROGRAMS
    assert sum(bool(run.moved) for run in runs) > 0.3 * PROGRAMS
    assert {"SpMM", "SDDMM", "a pass of its own"} <= {how for run in runs for how in run.fused}


@pytest.mark.parametrize("table", TABLES)
def test_each_call_between_a_gather_and_a_sum(table):
    failed = Counter()
    for place, source in enumerate(TABLES[table]):
        run = checked(5 * place + 1, messaging.plan_around(source))
        assert run.has_deferred
        failed[any(isinstance(each.value, Failure) for each in run.log)] += 1
    assert failed[table != "WRONG"] < failed.total() / 8
