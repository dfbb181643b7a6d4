"""What a fake package's library defines as it is loaded: kernels with the real ones' limits.

FAKE_FAULT may be "wrong", for a knn in the wrong order, or "crash".
"""

import os
from collections import Counter
from itertools import pairwise

import torch
from simulated_gpu import DEVICE
from torch.utils._pytree import tree_map_only

from edgewise.ops.spline import functions as splines

CALLS = Counter()
_libraries = []


def _by_query(x, y, ptr_x, ptr_y, choose, cosine=False):
    pairs = []
    for (first, last), queries in zip(pairwise(ptr_x), pairwise(ptr_y), strict=True):
        near = x[first:last]
        for query in range(*queries):
            if cosine:
                distances = 1 - near @ y[query] / (near.norm(dim=1) * y[query].norm())
            else:
                distances = (near - y[query]).square().sum(1)
            pairs += [(query, row) for row in (choose(distances) + first).tolist()]
    return torch.tensor(pairs, dtype=torch.int64).view(-1, 2).t().contiguous()


def knn(x, y, ptr_x, ptr_y, k, cosine, workers):
    assert k <= 100
    fault = os.environ.get("FAKE_FAULT")
    if fault == "crash":
        os.abort()

    def nearest(distances):
        values, order = distances.sort(stable=True, descending=fault == "wrong")
        return order[values < 1e10][:k]

    return _by_query(x, y, ptr_x, ptr_y, nearest, cosine)


def radius(x, y, ptr_x, ptr_y, r, most, workers, skips_same=False):
    return _by_query(x, y, ptr_x, ptr_y, lambda squares: (squares < r * r).nonzero()[:most, 0])


def fps(x, ptr, ratio, is_random):
    picked = []
    for (first, last), count in zip(
        pairwise(ptr), (ptr.diff().float() * ratio).ceil(), strict=True
    ):
        cloud = x[first:last]
        gaps, pick = torch.full((len(cloud),), 5e4), torch.randint(len(cloud), ()) * is_random
        for _ in range(int(count)):
            picked.append(first + pick)
            gaps = gaps.minimum((cloud - cloud[pick]).square().sum(1))
            pick = gaps.argmax()
    return torch.stack(picked)


def graclus(rowptr, col, weight):
    labels = [-1] * (len(rowptr) - 1)
    for node in torch.randperm(len(labels)).tolist():
        neighbours = col[rowptr[node] : rowptr[node + 1]].tolist()
        assert node not in neighbours, "the real one would never end"
        if labels[node] < 0:
            other = next((each for each in neighbours if labels[each] < 0), node)
            labels[node] = labels[other] = min(node, other)
    return torch.tensor(labels)


def walk(rowptr, col, start, length, p, q):
    assert p == q == 1
    nodes, edges = [start], []
    for _ in range(length):
        degrees = rowptr.diff()[nodes[-1]]
        drawn = rowptr[nodes[-1]] + (torch.rand(len(start)) * degrees).long()
        edges.append(torch.where(degrees > 0, drawn, -1))
        nodes.append(torch.where(degrees > 0, col[edges[-1]], nodes[-1]))
    return torch.stack(nodes, 1), torch.stack(edges, 1)


def spline_basis(pseudo, sizes, is_open, degree):
    assert is_open.dtype == torch.uint8
    assert (pseudo >= 0).all()
    return splines.spline_basis(pseudo, sizes, is_open, degree)


def segment_matmul(x, ptr, weights):
    assert x.dtype == torch.float32
    return torch.cat([x[a:b] @ w for (a, b), w in zip(pairwise(ptr), weights, strict=True)])


def segment_sum_csr(src, ptr, out):
    assert (ptr[0], ptr[-1]) == (0, len(src)), "the real gradient would be left unwritten"
    return torch.stack([src[first:last].sum(0) for first, last in pairwise(ptr)])


def gather_csr(src, ptr, out):
    assert ptr[0] == 0
    return src.repeat_interleave(ptr.diff(), 0)


def _capped(kernel):
    """pyg_lib starts no more threads than fill the card, and none of them takes a second row."""

    def run(*arguments):
        out = kernel(*arguments)
        return out * (torch.arange(out.numel()) < 2**15).view(out.shape)

    return run


def spmm_sum(row, rowptr, col, value, colptr, order, mat):
    rows = torch.repeat_interleave(rowptr.diff())
    if mat.requires_grad or (value is not None and value.requires_grad):
        assert row.equal(rows)
    if mat.requires_grad:
        assert col[order].equal(torch.repeat_interleave(colptr.diff()))
    terms = mat[col] if value is None else mat[col] * value[:, None]
    return mat.new_zeros(len(rowptr) - 1, mat.shape[1]).index_add(0, rows, terms)


_SEARCH = "Tensor x, Tensor y, Tensor? ptr_x, Tensor? ptr_y"
_WALK = "random_walk(Tensor rowptr, Tensor col, Tensor start, int length, float p, float q)"
_KNN = f"knn({_SEARCH}, int k, bool cosine, int workers) -> Tensor"
_RADIUS = f"radius({_SEARCH}, float r, int most, int workers"
_MATCH = "(Tensor rowptr, Tensor col, Tensor? weight) -> Tensor"
OPERATORS = {
    "torch_cluster": {
        _KNN: knn,
        f"{_RADIUS}) -> Tensor": radius,
        "fps(Tensor x, Tensor ptr, Tensor ratio, bool is_random) -> Tensor": fps,
        f"graclus{_MATCH}": graclus,
        f"{_WALK} -> (Tensor, Tensor)": walk,
    },
    "pyg": {
        _KNN: knn,
        f"{_RADIUS}, bool skips_same) -> Tensor": radius,
        "fps(Tensor x, Tensor ptr, float ratio, bool is_random) -> Tensor": fps,
        f"graclus_cluster{_MATCH}": graclus,
        f"{_WALK} -> Tensor": lambda *arguments: walk(*arguments)[0],
        "spline_basis(Tensor x, Tensor sizes, Tensor is_open, int degree) -> (Tensor, Tensor)": (
            spline_basis
        ),
        "spline_weighting(Tensor x, Tensor weight, Tensor basis, Tensor index) -> Tensor": (
            splines.spline_weighting
        ),
        "segment_matmul(Tensor x, Tensor ptr, Tensor weights) -> Tensor": segment_matmul,
        "segment_sum_csr(Tensor src, Tensor ptr, Tensor? out) -> Tensor": _capped(segment_sum_csr),
        "gather_csr(Tensor src, Tensor ptr, Tensor? out) -> Tensor": _capped(gather_csr),
    },
    "torch_scatter": {
        "segment_sum_csr(Tensor src, Tensor ptr, Tensor? out) -> Tensor": segment_sum_csr,
        "gather_csr(Tensor src, Tensor ptr, Tensor? out) -> Tensor": gather_csr,
    },
    "torch_sparse": {
        "spmm_sum(Tensor? row, Tensor rowptr, Tensor col, Tensor? value, Tensor? colptr, "
        "Tensor? order, Tensor mat) -> Tensor": spmm_sum
    },
}


class _Arrival(torch.autograd.Function):
    """Brings a tensor to the host. Its gradient goes back with no derivative of its own."""

    @staticmethod
    def forward(ctx, tensor):
        return tensor.held.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad.detach().to(DEVICE)


def _on_the_device(name, kernel):
    def run(*arguments):
        for i, tensor in enumerate(x for x in arguments if isinstance(x, torch.Tensor)):
            assert tensor.device == DEVICE or (name, i) == ("segment_matmul", 1)
            is_index = not tensor.is_floating_point() and tensor.dtype != torch.uint8
            assert not is_index or (tensor.dtype == torch.int64 and tensor.is_contiguous())
        CALLS[name] += 1
        given = tree_map_only(
            torch.Tensor, lambda x: x if x.is_cpu else _Arrival.apply(x), arguments
        )
        return tree_map_only(torch.Tensor, lambda x: x.to(DEVICE), kernel(*given))

    return run


def define(namespace):
    """It raises if a name is taken, and the library then aborts, as a real one does."""
    _libraries.append(torch.library.Library(namespace, "FRAGMENT"))
    for schema, kernel in OPERATORS[namespace].items():
        name = _libraries[-1].define(schema)
        _libraries[-1].impl(name, _on_the_device(name, kernel), "CompositeImplicitAutograd")
