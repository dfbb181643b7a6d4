"""Trying a real package's kernels against plain torch ops, in a process that they may crash."""

import json
import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from edgewise.standins.gpu import kernels
from edgewise.standins.gpu.kernels import Kernel

_ROWS = 600  # more than one block of threads
_PTR = (0, 200, 200, _ROWS)
_TOLERANCE = 2e-2  # A product may be in TF32.


def _require(holds: bool | Tensor) -> None:
    if not holds:
        raise ValueError("its result is wrong")


def _distances(x: Tensor) -> Tensor:
    """Infinite between clouds."""
    cloud = torch.arange(len(x)) >= _PTR[1]
    return (x[:, None] - x).square().sum(2).masked_fill(cloud[:, None] != cloud, torch.inf)


def _cloud() -> tuple[Tensor, Tensor]:
    return torch.rand(_ROWS, 3, dtype=torch.float64), torch.tensor(_PTR)


def _knn(kernel: Kernel) -> None:
    x, ptr = _cloud()
    x = (x * 8).floor()  # for ties
    rows = torch.arange(_ROWS).repeat_interleave(5)
    nearest = _distances(x).argsort(dim=1, stable=True)[:, :5].flatten()
    _require(kernel(x, x, ptr, ptr, 5, False).equal(torch.stack([rows, nearest])))


def _radius(kernel: Kernel) -> None:
    x, ptr = _cloud()
    rows, columns = kernel(x, x, ptr, ptr, 0.25, 200)
    expected = (_distances(x) < 0.25**2).flatten().nonzero()[:, 0]
    _require((rows * _ROWS + columns).equal(expected))


def _fps(kernel: Kernel) -> None:
    x, _ = _cloud()
    distances, picked = _distances(x), []
    for begin, end in (0, _PTR[1]), (_PTR[1], _ROWS):
        picks = [begin]
        while len(picks) < (end - begin) / 8:
            picks.append(begin + int(distances[picks, begin:end].amin(0).argmax()))
        picked += picks
    _require(kernel(x, torch.tensor([0, _PTR[1], _ROWS]), 0.125, False).tolist() == picked)


def _ring() -> tuple[Tensor, Tensor, Tensor]:
    """The nodes, rowptr and col."""
    nodes = torch.arange(_ROWS)
    col = torch.stack([nodes - 1, nodes + 1], 1).flatten() % _ROWS
    return nodes, torch.arange(_ROWS + 1) * 2, col


def _graclus(kernel: Kernel) -> None:
    nodes, rowptr, col = _ring()
    labels = kernel(rowptr, col)
    is_paired = (labels == labels.roll(1)) ^ (labels == labels.roll(-1))
    is_lesser = labels == torch.where(is_paired, labels[labels].minimum(nodes), nodes)
    _require(is_lesser.all() and (is_paired | is_paired.roll(1)).all())


def _check_walks(walks: Tensor) -> None:
    steps = walks.diff() % _ROWS
    _require(walks.shape == (_ROWS, 9) and walks[:, 0].equal(torch.arange(_ROWS)))
    _require(((steps == 1) | (steps == _ROWS - 1)).all())
    _require(((steps == 1).float().mean(0) - 0.5).abs().max() < 0.15)


def _random_walk(kernel: Kernel) -> None:
    nodes, rowptr, col = _ring()
    _check_walks(kernel(rowptr, col, nodes, 8))


def _walk_with_edges(kernel: Kernel) -> None:
    nodes, rowptr, col = _ring()
    walks, edges = kernel(rowptr, col, nodes, 8)
    _check_walks(walks)
    _require(col[edges].equal(walks[:, 1:]) and (edges // 2).equal(walks[:, :-1]))


def _compare(found: Kernel, expected: Kernel, *shapes: tuple[int, ...]) -> None:
    """In values and gradients."""
    floats, results = [torch.rand(shape, requires_grad=True) for shape in shapes], []
    for out in found(*floats), expected(*floats):
        pull = torch.arange(out.numel()).sin().view(out.shape) + 1
        results.append([out, *torch.autograd.grad(out, floats, pull)])
    for a, b in zip(*results, strict=True):
        _require(a.shape == b.shape and (a - b).abs().max() <= _TOLERANCE * b.abs().max())


def _spline_basis(kernel: Kernel) -> None:
    grid = torch.tensor([5]), torch.ones(1, dtype=torch.uint8)
    _compare(
        lambda pseudo: kernel(pseudo, *grid, 1)[0],
        lambda pseudo: torch.cat([1 - (pseudo * 4).frac(), (pseudo * 4).frac()], 1),
        (_ROWS, 1),
    )
    pseudo = torch.rand(_ROWS, 1)
    _require(kernel(pseudo, *grid, 1)[1].equal((pseudo * 4).long() + torch.arange(2)))


def _spline_weighting(kernel: Kernel) -> None:
    index = torch.randint(5, (_ROWS, 2))
    _compare(
        lambda x, weight, basis: kernel(x, weight, basis, index),
        lambda x, weight, basis: torch.einsum("ei,esio,es->eo", x, weight[index], basis),
        *((_ROWS, 3), (5, 3, 4), (_ROWS, 2)),
    )


def _segment_matmul(kernel: Kernel) -> None:
    runs = list(enumerate(pairwise(_PTR)))
    _compare(
        lambda x, weights: kernel(x, torch.tensor(_PTR), weights),
        lambda x, weights: torch.cat([x[begin:end] @ weights[i] for i, (begin, end) in runs]),
        *((_ROWS, 33), (3, 33, 7)),
    )


def _segment_csr(kernel: Kernel) -> None:
    for width in 1, 33:
        _compare(
            lambda x: kernel(x, torch.tensor(_PTR)),
            lambda x: torch.stack([x[begin:end].sum(0) for begin, end in pairwise(_PTR)]),
            (_ROWS, width),
        )


def _gather_csr(kernel: Kernel) -> None:
    ptr = torch.tensor(_PTR)
    for width in 1, 33:
        _compare(lambda x: kernel(x, ptr), lambda x: x.repeat_interleave(ptr.diff(), 0), (3, width))


def _spmm(kernel: Kernel) -> None:
    nodes, rowptr, col = _ring()
    row, order = nodes.repeat_interleave(2), col.argsort(stable=True)
    _compare(
        lambda value, x: kernel(row, rowptr, col, value, rowptr, order, x),
        lambda value, x: (value[:, None] * x[col]).view(_ROWS, 2, -1).sum(1),
        *((2 * _ROWS,), (_ROWS, 33)),
    )


_CHECKS: dict[str, Callable[[Kernel], None]] = {
    name: globals()[f"_{name}"] for name in kernels.LENDERS
}


def _from_the_host(kernel: Kernel, device: torch.device) -> Kernel:
    def on_copies(*arguments: object) -> Tensor:
        out = kernel(*(x.to(device) if isinstance(x, Tensor) else x for x in arguments))
        return out.cpu() if isinstance(out, Tensor) else [part.cpu() for part in out]

    return on_copies


def _first_line(error: Exception) -> str:
    cause = error.__cause__ or error  # torch may hide the loader's message behind its own.
    return f"{type(cause).__name__}: {str(cause).strip().partition(os.linesep)[0][:200]}"


def faults_of(package: str, device: torch.device) -> dict[str, str]:
    """For each of the loaded package's kernels; empty if it works."""
    faults = {}
    for name, kernel in kernels.kernels_of(package, device).items():
        torch.manual_seed(0)
        try:
            _CHECKS[name](_from_the_host(kernel, device))
            faults[name] = ""
        except Exception as error:
            faults[name] = _first_line(error)
    return faults


def _verdict(package: str, device: str, libraries: tuple[str, ...]) -> dict[str, object]:
    try:
        kernels.load(map(Path, libraries))
    except OSError as error:
        return {"problem": _first_line(error)}
    try:
        torch.ones(1).to(device).cpu()
    except (RuntimeError, AssertionError) as error:
        return {"problem": f"a second process cannot use it: {_first_line(error)}", "lasts": False}
    faults = faults_of(package, torch.device(device))
    said = " ".join(faults.values()).lower()
    # On a full card, cuBLAS fails in words of its own.
    return {"faults": faults, "lasts": "out of memory" not in said and "blas_status" not in said}


def main(package: str, device: str, *libraries: str) -> None:
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Whatever a library prints stays out of the answer.
        json.dump(_verdict(package, device, libraries), answer)
