"""The steps that time something. Each is a script of benchmarks/, which fills the record."""

import sys

import cuda_fitting
import cuda_report
from cuda_record import is_complete, only_done

from gpu_steps.installing import begin_with_edgewise
from gpu_steps.running import ROOT

TABLES = {
    "programs": cuda_report.programs,
    "layers": cuda_report.layers,
    "kernels": cuda_report.kernels,
}
_SCRIPTS = {
    "programs": "cuda_programs.py",
    "layers": "cuda_layers.py",
    "kernels": "cuda_peers.py",
    "tuner": "cuda_tuner.py",
}


def _run_script(run):
    begin_with_edgewise(run)
    run.work_through([sys.executable, ROOT / "benchmarks" / _SCRIPTS[run.record.name], run.results])
    return run.record.step


def measure(run):
    return TABLES[run.record.name](_run_script(run))


def tune(run):
    step = _run_script(run)
    is_adopted = is_complete(step) and not run.options.rehearse
    if only_done(step):
        for file, text in cuda_fitting.fitted_files(step).items():
            (run.results / file.name).write_text(text)
            if is_adopted:
                file.write_text(text)
        run.remarks.append(
            "Both fitted files are among the results"
            + (", and in the checkout. Build again." if is_adopted else ", and only there.")
        )
    return cuda_fitting.summary(step)
