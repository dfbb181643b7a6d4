"""The folder of a run, which one process has at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from edgewise.errors import CommandError


def _next_unused() -> Path:
    """Making it is what claims it, so two runs that start together get one each."""
    numbers = count(1)
    while True:
        with suppress(FileExistsError):
            (path := Path("runs", str(next(numbers)))).mkdir()
            return path


@contextmanager
def claimed(path: Path | None) -> Iterator[Path]:
    """The system holds the lock, and drops it however the process ends."""
    is_new = path is None or not path.exists()
    (path or Path("runs")).mkdir(parents=True, exist_ok=True)
    path = path or _next_unused()
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_new = False
            message = f"{path} is in use by another run; wait for it, or pass another --output"
            raise CommandError(message) from None
        yield path
    finally:
        if is_new:  # A run that wrote nothing leaves nothing.
            for folder in (*path.iterdir(), path):
                with suppress(OSError):
                    folder.rmdir()
        os.close(descriptor)
