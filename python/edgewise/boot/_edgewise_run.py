"""What `edgewise run` sets in a Python process before its program starts."""

import atexit
import os
import stat
import sys

TYPE_CHECKING = False  # A program should start with no more modules than under `python`.
if TYPE_CHECKING:
    from types import TracebackType

_OUTPUT = 1


def _has_lost_reader() -> bool:
    import select

    poll = select.poll()
    poll.register(_OUTPUT, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))


def _discard_unread_output() -> None:
    if _has_lost_reader():  # Python's last flush would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _OUTPUT)


def _end_quietly_on_closed_pipe() -> None:
    stock = sys.excepthook

    def excepthook(
        kind: type[BaseException], error: BaseException, traceback: "TracebackType | None"
    ) -> None:
        if not (isinstance(error, BrokenPipeError) and _has_lost_reader()):
            stock(kind, error, traceback)

    sys.excepthook = excepthook
    atexit.register(_discard_unread_output)


def _pool_large_tensors(library: str) -> None:
    try:
        import _ctypes

        _ctypes.dlopen(library, os.RTLD_GLOBAL)
    except (ImportError, OSError):  # A child may be a Python of another make.
        return


def start() -> None:
    if library := os.environ.get("EDGEWISE_RUN_POOL"):
        _pool_large_tensors(library)
    is_first = os.environ["EDGEWISE_RUN"] == str(os.getpid())
    if is_first and sys.stdout is not None and stat.S_ISFIFO(os.fstat(_OUTPUT).st_mode):
        _end_quietly_on_closed_pipe()
