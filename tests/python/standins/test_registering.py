"""What being an operator gives a function: its errors, TorchScript and compilation."""

import pickle

import pytest
import torch
from packages import (
    INDEX,
    PTR,
    SRC,
    SparseTensor,
    pyg_lib,
    random_pair,
    torch_cluster,
    torch_scatter,
    torch_sparse,
)
from reference import run_python

needs_script = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch cannot script")


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (IndexError, lambda out: torch_scatter.scatter_sum(SRC, INDEX + 1, out=out)),
        (IndexError, lambda out: torch.ops.pyg.scatter_max(SRC, INDEX - 1, 0, out)),
        (ValueError, lambda out: torch_scatter.segment_coo(SRC, INDEX.flip(0), out)),
        (ValueError, lambda out: torch_scatter.segment_csr(SRC, PTR + 1, out)),
        (ValueError, lambda out: torch_scatter.segment_csr(SRC.expand(2, 3), PTR[None] * 2, out)),
        (TypeError, lambda out: torch_scatter.scatter_sum(SRC.double(), INDEX, out=out)),
        (IndexError, lambda _: SparseTensor(INDEX, col=INDEX, sparse_sizes=(3, 2))),
        (ValueError, lambda _: SparseTensor(INDEX.flip(0), col=INDEX, is_sorted=True).csr()),
        (
            IndexError,
            lambda _: torch.ops.torch_sparse.spmm_sum(
                None, PTR, INDEX, None, None, None, torch.ones(2, 2)
            ),
        ),
        (
            ValueError,
            lambda _: torch.ops.torch_sparse.spmm_max(PTR + 1, INDEX, None, torch.ones(3, 2)),
        ),
        (IndexError, lambda _: pyg_lib.sampler.neighbor_sample(PTR, INDEX, INDEX + 1, [1])),
        (ValueError, lambda _: pyg_lib.sampler.neighbor_sample(PTR * 2, INDEX, INDEX, [1])),
        (ValueError, lambda _: pyg_lib.sampler.neighbor_sample(PTR, INDEX, INDEX, [1], INDEX)),
        (IndexError, lambda _: torch.ops.pyg.random_walk(PTR, INDEX + 1, INDEX, 2, 1, 1)),
        (ValueError, lambda _: torch_cluster.random_walk(INDEX, INDEX, INDEX, 2, p=0)),
        (ValueError, lambda _: torch.ops.pyg.knn(SRC, SRC, PTR + 1, PTR, 1, False, 1)),
        (IndexError, lambda _: pyg_lib.ops.edge_sample(INDEX + 1, PTR)),
    ],
)
def test_bad_input_is_refused_as_both_kinds_of_error_and_leaves_out_alone(error, call):
    out = torch.zeros(3)
    with pytest.raises(error) as caught:
        call(out)
    assert isinstance(caught.value, RuntimeError)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), error)
    assert not out.any()


@needs_script
def test_every_function_on_matrices_can_be_scripted():
    for name in set(torch_sparse.__all__) - {
        "SparseStorage",
        "SparseTensor",
        "__version__",
        "matmul",
        "to_scipy",
        "from_scipy",
    }:
        torch.jit.script(getattr(torch_sparse, name))

    @torch.jit.script
    def smoothed(a: SparseTensor, x: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        a = torch_sparse.fill_diag(a, 1.0)
        a = torch_sparse.mul(a, torch_sparse.sum(a, 1).reciprocal().view(-1, 1))
        torch_scatter.scatter_add(x, torch.zeros(5, dtype=torch.int64), 0, out)
        return torch_sparse.matmul(torch_sparse.matmul(a, a), x)

    (a, dense), x, out = random_pair(5, 5), torch.randn(5, 2).double(), torch.zeros(1, 2).double()
    dense = dense.fill_diagonal_(1) / dense.sum(1, keepdim=True)
    torch.testing.assert_close([smoothed(a, x, out), out[0]], [dense @ dense @ x, x.sum(0)])


def test_functions_compile_whole():
    def pooled(x):
        return torch_scatter.scatter_mean(x, INDEX, 0, dim_size=3) + torch_scatter.segment_csr(
            x, PTR
        )

    assert torch.compile(pooled, fullgraph=True, backend="aot_eager")(SRC).equal(pooled(SRC))


@pytest.mark.lengthy
@pytest.mark.parametrize(
    ("package", "namespace", "names"),
    [
        ("torch_scatter", "torch_scatter", "scatter_max segment_sum_csr"),
        ("torch_sparse", "torch_sparse", "ind2ptr spmm_sum hgt_sample partition random_walk"),
        ("torch_cluster", "torch_cluster", "fps knn graclus random_walk"),
        ("pyg_lib", "pyg", "fps subgraph neighbor_sample index_sort sampled_op spline_basis"),
    ],
)
def test_a_package_alone_brings_its_operators_and_submodules(package, namespace, names):
    done = run_python(f"""
        import sys, torch
        from edgewise import standins
        standins.switch_on(quietly=True)
        import {package}.testing
        assert {package}.testing is sys.modules["{package}.testing"]
        for name in ["cuda_version", *{names.split()}]:
            getattr(torch.ops.{namespace}, name)
        print("found")
    """)
    assert done.stdout == "found\n", done.stderr
