"""Off the CPU, large inputs go a chunk at a time, so that no message is held for every edge."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from edgewise.dispatch.checking import trial
from edgewise.dispatch.composite import pull_back

_CHUNK_ELEMENTS = 1 << 22
_TRIAL_CHUNK = 3


def slices(count: int, elements_each: int, least: int = 1) -> list[slice]:
    size = max(1 + _CHUNK_ELEMENTS // max(elements_each, 1), least)
    size = _TRIAL_CHUNK if trial.is_chunked else size
    return [slice(begin, begin + size) for begin in range(0, count, size)]


class Read(NamedTuple):
    """An operand of a step on edges: rows by `ids`, a row for each edge, or the whole."""

    tensor: Tensor | None
    ids: Tensor | None = None
    is_whole: bool = False

    @property
    def is_shared(self) -> bool:
        return self.is_whole or self.ids is not None


class _Work(NamedTuple):
    step: Callable[..., Tensor]
    reads: Sequence[Read]  # without their tensors
    chunks: Sequence[slice]
    targets: Tensor | None
    size: int

    def parts(self, tensors: Sequence[Tensor | None], chunk: slice) -> list[Tensor | None]:
        found = []
        for tensor, (_, index, is_whole) in zip(tensors, self.reads, strict=True):
            if tensor is None or is_whole:
                found.append(tensor)
            elif index is None:
                found.append(tensor[chunk])
            else:
                rows = tensor.index_select(0, index[chunk].flatten())
                found.append(rows.view(*index[chunk].shape, *tensor.shape[1:]))
        return found

    def result(self, tensors: Sequence[Tensor | None], chunks: Sequence[slice]) -> Tensor:
        found = (self.step(*self.parts(tensors, chunk)) for chunk in chunks)
        if self.targets is None:
            return torch.cat(list(found))
        out = None
        for chunk, rows in zip(chunks, found, strict=True):
            out = rows.new_zeros(self.size, *rows.shape[1:]) if out is None else out
            out.index_add_(0, self.targets[chunk], rows)
        assert out is not None
        return out

    def gradients(self, tensors: Sequence[Tensor | None], grad: Tensor) -> list[Tensor | None]:
        """Each chunk adds its own rows, so that none makes a whole gradient."""
        learned = {i: x for i, x in enumerate(tensors) if x is not None and x.requires_grad}
        totals = {i: torch.zeros_like(x) for i, x in learned.items() if self.reads[i].is_shared}
        pieces: dict[int, list[Tensor]] = {i: [] for i in learned if i not in totals}
        for chunk in self.chunks:
            parts = [
                part if part is None else part.detach().requires_grad_(i in learned)
                for i, part in enumerate(self.parts(tensors, chunk))
            ]
            pull = (
                grad[chunk] if self.targets is None else grad.index_select(0, self.targets[chunk])
            )
            found = pull_back(self.step, parts, [pull])
            for i in learned:
                if i in pieces:
                    pieces[i].append(found[i])
                elif (index := self.reads[i].ids) is None:
                    totals[i].add_(found[i])
                else:
                    totals[i].index_add_(
                        0, index[chunk].flatten(), found[i].flatten(0, index.ndim - 1)
                    )
        totals |= {i: torch.cat(each) for i, each in pieces.items()}
        return [totals.get(i) for i in range(len(tensors))]


class _InChunks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, work: _Work, *tensors: Tensor | None) -> Tensor:
        ctx.work = work
        ctx.save_for_backward(*tensors)
        return work.result(tensors, work.chunks)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        work, tensors = ctx.work, ctx.saved_tensors
        if not torch.is_grad_enabled():
            return None, *work.gradients(tensors, grad)
        found = pull_back(lambda *given: work.result(given, [slice(None)]), tensors, [grad])
        needs = zip(found, ctx.needs_input_grad[1:], strict=True)
        return None, *(gradient if is_needed else None for gradient, is_needed in needs)


def in_chunks(
    step: Callable[..., Tensor],
    reads: Sequence[Read],
    chunks: Sequence[slice],
    targets: Tensor | None = None,
    size: int = 0,
) -> Tensor:
    """`step` gives a row for each edge of a chunk. With `targets`, they add up to `size` rows.

    The backward pass runs each step again, and only a second derivative takes all edges at once.
    """
    work = _Work(step, [read._replace(tensor=None) for read in reads], chunks, targets, size)
    return _InChunks.apply(work, *(read.tensor for read in reads))
