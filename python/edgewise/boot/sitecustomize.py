"""Python runs this as it starts, under `edgewise run` and in the children of `edgewise.install`.

Any Python may inherit the PYTHONPATH that leads here, so this must suit every version, even 2.7.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info >= (3, 10):  # noqa: UP036
        __import__("_edgewise_link").watch()
        if "EDGEWISE_RUN" in os.environ:
            __import__("_edgewise_run").start()
finally:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]

# Makes way for the one that this hides. If there is none, Python ignores the ImportError.
_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
