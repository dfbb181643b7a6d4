"""Generated programs observe the same with deferral as without. See `support/generated`.

EDGEWISE_PROGRAMS sets their number. To repeat one, call `against_stock(seed)` or `against_eager`.
"""

import os
from functools import partial

import pytest
from generated import actions, calls
from generated.comparing import against_eager, against_stock

PROGRAMS = int(os.environ.get("EDGEWISE_PROGRAMS", "60"))
TABLES = ["FUSABLE", "ROW_WISE", "IN_PLACE", "SELECTIONS", "VIEWS", "OF_SLICES", "WRONG"]


def checked(check, seed, *plan):
    try:
        return check(seed, *plan)
    except AssertionError as error:
        raise AssertionError(f"{check.__name__}({seed}):\n{error}") from None


@pytest.mark.parametrize(
    ("check", "count"), [(against_stock, PROGRAMS), (against_eager, PROGRAMS // 2)]
)
def test_whole_programs(check, count):
    runs = [checked(check, seed) for seed in range(count)]
    assert sum(run.has_deferred for run in runs) > 0.7 * count
    assert sum(run.has_skipped_rows for run in runs) > 0.5 * count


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
