"""How a run trains. The names are those of the command's options."""

import zlib
from typing import NamedTuple, TypedDict


class Settings(NamedTuple):
    """What a resumed run, and every rank, must share. Checkpoints hold these fields."""

    task: str
    model: str
    metric: str
    layers: int
    hidden: int
    dropout: float
    lr: float
    weight_decay: float
    batch_size: int | None  # None for as many as the task allows in a step
    seed: int
    fanout: tuple[int, ...] | None  # None for whole graphs
    inference_fanout: tuple[int, ...] | None  # None for the whole graph at once
    joins_reverses: bool = True  # in a random split of directed links
    weight_unit: float = 1.0  # what the edges' weights are divided by


class Wishes(TypedDict, total=False):
    """The options that were given. The others depend on the task and on the graph."""

    task: str
    model: str
    metric: str
    k: int
    epochs: int
    layers: int
    hidden: int
    dropout: float
    lr: float
    weight_decay: float
    batch_size: int
    seed: int
    fanout: tuple[int, ...]
    inference_fanout: tuple[int, ...]  # one count, or one for each hop; -1 for exact inference
    samples_inference: bool
    whole_graph: bool
    joins_reverses: bool  # no option, but a resumed run keeps its own


class Duration(NamedTuple):
    epochs: int
    patience: int  # It ends early after this many epochs without a better one.


def seed_for(*purpose: int | str) -> int:
    """No random state outlives an epoch, so a resumed run draws what an unbroken one does."""
    return zlib.crc32(repr(purpose).encode())
