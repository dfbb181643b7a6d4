"""A run's state after an epoch. docs/store.md has the format."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise.store import folder
from edgewise.store.folder import Array
from edgewise.store.manifest import Manifest
from edgewise.train.details import Details
from edgewise.train.network import Shape
from edgewise.train.settings import Settings

KIND = "edgewise-checkpoint"
FOLDER = "checkpoint"
_GROUPS = ("model", "best", "optimizer")


def on_host(state: dict[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in state.items()}


def as_tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _upgrade(manifest: Manifest) -> None:
    """Version 1 knew less of its graph, chose by its first metric, and split each link alone."""
    run = manifest["run"]
    task, best = run.pop("task"), run["history"][run["best_epoch"] - 1]
    metric = {"classification": "accuracy", "regression": "rmse", "link": "auc"}[task]
    run["settings"] |= {"task": task, "metric": metric, "joins_reverses": False}
    run["scores"] = {part: best[part] for part in ("validation", "test") if part in best}
    run["aspects"] = {"nodes": run.pop("ids"), "layout": 0}
    run |= dict.fromkeys(["encoding", "imported", "kinds", "epochs"])


class Checkpoint(NamedTuple):
    details: Details
    model: dict[str, Array]
    best: dict[str, Array]
    optimizer: dict[str, Array]

    @property
    def epochs(self) -> int:
        return len(self.details["history"])

    def save(self, run: Path) -> None:
        with folder.Writer(run / FOLDER, KIND) as writer:
            settings, shape = self.details["settings"], self.details["shape"]
            named = {"settings": settings._asdict(), "shape": shape._asdict()}
            writer.details = {"run": {**self.details, **named}}
            for group in _GROUPS:
                for name, array in getattr(self, group).items():
                    writer.add(f"{group}.{name}", array)

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        manifest, arrays = folder.read(run / FOLDER, KIND)
        groups: dict[str, dict[str, Array]] = {group: {} for group in _GROUPS}
        for key, mapped in arrays.items():
            group, _, name = key.partition(".")
            groups[group][name] = np.array(mapped.array)
        if manifest["version"] == 1:
            _upgrade(manifest)
        details = manifest["run"]
        settings = details["settings"]
        settings |= {name: tuple(each) for name, each in settings.items() if type(each) is list}
        details |= {"settings": Settings(**settings), "shape": Shape(**details["shape"])}
        return cls(details, **groups)


def exists(run: Path) -> bool:
    return (run / FOLDER / folder.MANIFEST).exists()
