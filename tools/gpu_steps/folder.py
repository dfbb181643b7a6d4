"""The folder of results: a few small files, which are all that may outlast the machine."""

import shutil
import sys

from cuda_record import FILE, read_steps

LOG, TABLES = "log.txt", "tables.md"
_MOST_LOG_BYTES = 8 << 20


def wheels_in(folder):
    return sorted(folder.glob("edgewise-*.whl"))


def copy_earlier_results(earlier, results):
    if not (earlier / FILE).exists():
        sys.exit(f"{earlier} has no {FILE}")
    if not (results / FILE).exists():
        results.mkdir(parents=True, exist_ok=True)
        for file in earlier.iterdir():
            if file.is_file():
                shutil.copyfile(file, results / file.name)  # without a read-only mode


def is_rehearsed(results):
    """For each step that has begun."""
    return [step["setting"]["is_rehearsal"] for step in read_steps(results).values()]


def trim_log(results):
    log = results / LOG
    if log.stat().st_size > _MOST_LOG_BYTES:
        log.write_bytes(log.read_bytes()[-_MOST_LOG_BYTES:])
