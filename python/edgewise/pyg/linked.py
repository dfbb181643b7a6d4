"""Imports under `edgewise link` and `run`. Links outlive an upgrade, so `find_spec` must stay."""

import os
from functools import cache
from importlib.machinery import ModuleSpec

from edgewise import imports, standins
from edgewise.pyg import accelerate_everything, children, install

RUN_VARIABLE = "EDGEWISE_RUN"  # the id of the process that `edgewise run` became
REPORT_VARIABLE = "EDGEWISE_RUN_REPORT"


def _report_at_exit() -> None:
    # Taken away, so that the report comes from this process and not from its workers too.
    if os.environ.pop(REPORT_VARIABLE, None):
        from edgewise.pyg.profile import report_at_exit

        report_at_exit()


@cache
def _switch_on() -> None:
    if RUN_VARIABLE in os.environ:
        children.put_boot_folder_first()  # The script may have set PYTHONPATH.
        install()
        imports.after_first(("torch_geometric",), _report_at_exit)
    else:
        from multiprocessing import process

        is_spawned = getattr(process.current_process(), "_inheriting", False)
        standins.switch_on(quietly=is_spawned or children.are_switched_on())
        accelerate_everything()


def find_spec(name: str) -> ModuleSpec | None:
    _switch_on()
    return standins.spec_for(name) if name in standins.NAMES else imports.Finder.find_spec(name)
