"""Forms of attention that only eager code calls, and that no stored program can name."""

from typing import TypeVar

from edgewise.dispatch.primitive import Primitive

Result = TypeVar("Result", covariant=True)


class Unregistered(Primitive[Result]):
    """With no registered op to show, whatever intercepts a call sees the portable form."""

    owner = "attention"

    def _run_intercepted(self) -> Result:
        return self.portable()
