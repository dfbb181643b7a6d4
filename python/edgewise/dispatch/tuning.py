"""Where the CUDA kernels are known to pay. `benchmarks/cuda_tuner.py` fits `tuning.json`."""

import json
from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_suffix(".json")


class Least(NamedTuple):
    """The smallest call that a hook takes."""

    width: int  # of a message
    elements: int  # edges times that width


_table = json.loads(FILE.read_text())
# By a layer's class, or a function. With None, the hook takes no call.
hooks: dict[str, Least | None] = {
    name: least and Least(**least) for name, least in _table["hooks"].items()
}
# Powers of two, each of which stands for the widths up to the next.
cusparse_widths: set[int] = set(_table["cusparse_widths"])
