"""The processes that torchrun has started, or else this one alone."""

import importlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from edgewise.errors import CommandError

Result = TypeVar("Result")

_BACKENDS = {"cuda": "nccl", "xpu": "xccl", "hpu": "hccl"}
# gloo raises a plain RuntimeError.
_LOST_CONTACT = re.compile(r"gloo|by peer|timed out|timeout", re.IGNORECASE)
# Kept to the end: freeing one, torch 2.4 holds the GIL and waits for a thread that may need it.
_groups: list[object] = []


def is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


class Ranks:
    """Every rank must make the same calls, in the same order."""

    def __init__(self, timeout: timedelta | None = None) -> None:
        self._timeout, is_joined = timeout, timeout is not None
        self.rank = distributed.get_rank() if is_joined else 0
        self.size = distributed.get_world_size() if is_joined else 1
        self.local_rank = int(os.environ.get("LOCAL_RANK", self.rank)) if is_joined else 0

    def say(self, text: str) -> None:
        if self.rank == 0:
            print(text, flush=True)

    def own_device(self, name: str) -> str:
        if self.size > 1 and name in ("cuda", "xpu") and getattr(torch, name).is_available():
            getattr(torch, name).set_device(self.local_rank)
            return f"{name}:{self.local_rank}"
        return name

    def new_group(self, backend: str = "gloo") -> "distributed.ProcessGroup":
        group = distributed.new_group(backend=backend, timeout=self._timeout)
        assert isinstance(group, distributed.ProcessGroup)  # Every rank is a member.
        _groups.append(group)
        return group

    def gather(self, value: Result) -> list[Result]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def together(self, action: Callable[[], Result], takes_part: bool = True) -> list[Result]:
        """The results of the ranks that take part. If one fails, all stop with its message."""
        results, failure = [], None
        try:
            results = [action()] if takes_part else []
        except (CommandError, OSError) as error:
            failure = error
        outcomes = self.gather((results, None if failure is None else str(failure)))
        if failure is not None:
            raise failure
        for rank, (_, message) in enumerate(outcomes):
            if message is not None:
                raise CommandError(f"rank {rank} stopped: {message}")
        return [result for found, _ in outcomes for result in found]

    def from_first(self, action: Callable[[], Result]) -> Result:
        return self.together(action, self.rank == 0)[0]

    def copy_from_first(self, tensor: Tensor) -> None:
        if self.size > 1:
            on_host = tensor.cpu()
            distributed.broadcast(on_host, 0)
            tensor.copy_(on_host)

    def replicate(self, model: nn.Module, device: torch.device) -> nn.Module:
        if self.size == 1:
            return model
        if device.type not in ("cpu", *_BACKENDS):
            raise CommandError(f"several ranks can train on cpu, {', '.join(_BACKENDS)} only")
        if device.type == "hpu":
            importlib.import_module("habana_frameworks.torch.distributed.hccl")
        group = None if device.type == "cpu" else self.new_group(_BACKENDS[device.type])
        wrap = partial(DistributedDataParallel, process_group=group, gradient_as_bucket_view=True)
        if "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters:
            return wrap(model, forward_sync_buffers=False)
        return wrap(model, broadcast_buffers=False)  # its name in older versions of torch


@contextmanager
def joined(timeout_seconds: float) -> Iterator[Ranks]:
    if not is_launched():
        yield Ranks()
        return
    timeout = timedelta(seconds=timeout_seconds)
    try:
        distributed.init_process_group("gloo", timeout=timeout)
        _groups.append(distributed.group.WORLD)
        yield Ranks(timeout)
    except RuntimeError as error:
        if not (isinstance(error, distributed.DistError) or _LOST_CONTACT.search(str(error))):
            raise
        cause = re.sub(r"^\[.*?\] ", "", str(error).partition("\n")[0])[:120]
        raise CommandError(
            f"rank {os.environ['RANK']} lost another rank, which has stopped or has not answered "
            f"for {timeout_seconds} s; start them all again, with --resume if training ({cause})"
        ) from None
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()
