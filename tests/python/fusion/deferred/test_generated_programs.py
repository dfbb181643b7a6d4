"""Generated programs observe the same with deferral as without. See `support/generated`.

EDGEWISE_PROGRAMS sets their number. To repeat one, call `against_stock(seed)` or `against_eager`.
"""

import os
from functools import partial

import pytest
from generated import actions, calls
from generated.comparing import against_eager, against_stock

PROGRAMS = int(os.environ.get("EDGEWISE_PROGRAMS", "90"))
TABLES = ["FUSABLE", "ROW_WISE", "IN_PLACE", "SELECTIONS", "VIEWS", "OF_SLICES", "WRONG"]


def checked(check, seed, *plan):
    try:
        return check(seed, *plan)
    except AssertionError as error:
        raise AssertionError(f"{check.__name__}({seed}):\n{error}") from None


def test_whole_programs():
    runs = [checked(against_stock if seed % 3 else against_eager, seed) for seed in range(PROGRAMS)]
    assert sum(run.has_deferred for run in runs) > 0.7 * PROGRAMS
    assert sum(run.has_skipped_rows for run in runs) > 0.5 * PROGRAMS


@pytest.mark.parametrize("table", TABLES)
def test_each_call(table):
    for seed, source in enumerate(getattr(calls, table)):
        action = partial(actions.call, sources=[source], unusual=0)
        assert checked(against_stock, seed, actions.plan_around(action, False)).has_deferred


@pytest.mark.parametrize("is_on_slice", [False, True])
def test_each_export(is_on_slice):
    for seed, name in enumerate(actions.EXPORTS):
        action = partial(actions.export, exports={name: actions.EXPORTS[name]})
        assert checked(against_stock, seed, actions.plan_around(action, is_on_slice)).has_deferred
