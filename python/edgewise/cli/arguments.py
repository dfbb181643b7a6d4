"""The kinds of value, and the options, that several commands take."""

import argparse
import math
from collections.abc import Callable
from typing import TypeVar

_Number = TypeVar("_Number", int, float)

BAD_USAGE = 2


def number(kind: type[_Number], low: float, below: float = math.inf) -> Callable[[str], _Number]:
    def number(text: str) -> _Number:
        value = kind(text)
        if not low <= value < below:
            raise argparse.ArgumentTypeError(f"{text} is not in [{low}, {below})")
        return value

    return number


count, seed = number(int, 1, 2**31), number(int, 0, 2**63)


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def fanout(text: str) -> tuple[int, ...]:
    counts = [part.strip() for part in text.split(",")]
    if not all(count == "-1" or count.isdecimal() for count in counts):
        raise argparse.ArgumentTypeError(f"{text} is not a list of counts such as 15,10,5")
    return tuple(map(int, counts))


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    import torch

    add = parser.add_argument_group("where it runs").add_argument
    add("--threads", type=number(int, 1, 1025), default=torch.get_num_threads(), help="CPU threads")
    add("--device", default="cpu", help="such as cuda, xla, hpu, mps or xpu (default: cpu)")
    add(
        "--device-cache",
        type=share,
        default=0.0,
        metavar="SHARE",
        help="of a store's features to keep on the device, likeliest first (default: 0)",
    )
    add(
        "--timeout",
        type=count,
        default=600,
        metavar="SECONDS",
        help="to wait for another rank (default: 600)",
    )
    add("--no-verify", dest="verify", action="store_false", help="skip a store's checksums")
