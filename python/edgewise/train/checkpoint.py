"""A run's state after an epoch. docs/training.md has the format."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from edgewise.store import folder
from edgewise.store.folder import Array
from edgewise.train.details import Details
from edgewise.train.network import Shape

KIND = "edgewise-checkpoint"
FOLDER = "checkpoint"
_GROUPS = ("model", "best", "optimizer")


def on_host(state: dict[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in state.items()}


def as_tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


class Checkpoint(NamedTuple):
    details: Details
    model: dict[str, Array]
    best: dict[str, Array]
    optimizer: dict[str, Array]

    def save(self, run: Path) -> None:
        with folder.Writer(run / FOLDER, KIND) as writer:
            writer.details = {"run": {**self.details, "shape": self.details["shape"]._asdict()}}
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
        details = manifest["run"]
        details["shape"] = Shape(**details["shape"])
        return cls(details, **groups)


def exists(run: Path) -> bool:
    return (run / FOLDER / folder.MANIFEST).exists()


def optimizer_state(optimizer: torch.optim.Optimizer, model: torch.nn.Module) -> dict[str, Array]:
    states = ((name, optimizer.state.get(p, {})) for name, p in model.named_parameters())
    return on_host({f"{name}.{k}": value for name, state in states for k, value in state.items()})


def restore_optimizer(
    optimizer: torch.optim.Optimizer, model: torch.nn.Module, arrays: dict[str, Array]
) -> None:
    numbers = {name: number for number, (name, _) in enumerate(model.named_parameters())}
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in as_tensors(arrays).items():
        name, _, field = key.rpartition(".")
        state.setdefault(numbers[name], {})[field] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
