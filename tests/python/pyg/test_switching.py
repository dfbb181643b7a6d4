"""`import edgewise`, `install` and `link`, in fresh processes."""

import os
import subprocess
import sys
import venv
from pathlib import Path
from textwrap import dedent

import pytest
from reference import run_python

import edgewise

WITH_PYG = """
import importlib.util, multiprocessing

def is_standing_in():
    return "edgewise" in importlib.util.find_spec("torch_scatter").origin

if __name__ == "__main__":
    import torch
    import torch_scatter
    from torch_geometric import loader, nn, typing
    from torch_geometric.data import Data
    from torch_sparse import SparseTensor
    import edgewise as ew

    flags = typing.WITH_PYG_LIB and typing.WITH_TORCH_SPARSE and typing.WITH_TORCH_SCATTER
    edges, x = torch.randint(30, (2, 200)).unique(dim=1), torch.randn(30, 4)
    matrix = SparseTensor.from_edge_index(edges.flip(0), sparse_sizes=(30, 30))
    for layer in nn.GCNConv(4, 3), nn.SAGEConv(4, 3), nn.GATConv(4, 3):
        torch.testing.assert_close(layer(x, matrix), layer(x, edges))
        assert ew.report(layer).layers[0].fused_calls == 2
    layer, weight = nn.GraphConv(4, 3), torch.rand(edges.shape[1])
    weighted = SparseTensor.from_edge_index(edges.flip(0), weight, (30, 30))
    torch.testing.assert_close(layer(x, weighted), layer(x, edges, weight))
    assert ew.report(layer).layers[0].fused_calls == 2
    assert nn.knn_graph(x, 3).equal(ew.knn_graph(x, 3))
    data = Data(x=x, edge_index=edges)
    assert len(loader.ClusterData(data, 3, log=False)) == 3
    assert next(iter(loader.ShaDowKHopSampler(data, 2, 2, batch_size=4))).root_n_id.numel() == 4
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(flags, pool.apply(is_standing_in))
"""


def python(*arguments, cwd, executable=sys.executable, path=()):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(
        [executable, *arguments],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.fixture
def broken(tmp_path):
    """A folder with a torch_scatter that cannot be imported."""
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / "torch_scatter.py").write_text("raise OSError('undefined symbol')")
    return tmp_path / "broken"


@pytest.mark.lengthy
def test_run_stands_in_for_a_broken_package_and_says_so_once(tmp_path, broken):
    (tmp_path / "script.py").write_text(WITH_PYG)
    done = python("-m", "edgewise", "run", "script.py", cwd=tmp_path, path=[broken])
    assert done.stdout == "True True\n", done.stderr
    assert done.stderr.count("standing in for the installed torch_scatter") == 1


@pytest.mark.lengthy
def test_importing_shadows_nothing_and_a_late_install_says_what_to_do(tmp_path):
    (tmp_path / "torch_cluster.py").write_text("is_real = True")
    script = """
        import edgewise, torch_cluster
        edgewise.install()
        import torch_cluster, torch_scatter
        print(torch_cluster.is_real, torch_scatter.__version__)
    """
    done = python("-c", dedent(script), cwd=tmp_path)
    assert done.stdout == "True 2.1.2+edgewise\n", done.stderr
    assert "torch_cluster had been imported" in done.stderr
    assert "Call install() before that import" in done.stderr


@pytest.mark.lengthy
def test_link_lasts_until_unlink_and_is_harmless_without_edgewise(tmp_path, broken):
    venv.create(tmp_path / "env")
    own = {"cwd": tmp_path, "executable": tmp_path / "env" / "bin" / "python"}
    packages = [Path(edgewise.__file__).parents[1], *filter(None, sys.path)]
    modules = "import sys; print(*sorted(sys.modules))"
    before = set(python("-c", modules, **own).stdout.split())
    assert python("-m", "edgewise", "link", **own, path=packages).returncode == 0

    assert set(python("-c", modules, **own).stdout.split()) == before | {"_edgewise_link"}
    script = "from torch_geometric import nn, typing; import edgewise; "
    script += "print(typing.WITH_TORCH_SCATTER, edgewise.report(nn.GCNConv(1, 1)).layers[0].fused)"
    done = python("-c", script, **own, path=[broken, *packages])
    assert done.stdout == "True True\n", done.stderr
    uninstalled = python("-c", "import torch_scatter", **own, path=[broken])
    assert uninstalled.stderr.endswith("OSError: undefined symbol\n")

    assert python("-m", "edgewise", "unlink", **own, path=packages).returncode == 0
    assert not list((tmp_path / "env").rglob("_edgewise_link*"))


def test_install_imports_no_torch_and_reaches_children(tmp_path):
    script = """
        import importlib.util, multiprocessing, subprocess, sys

        def is_standing_in():
            return "edgewise" in importlib.util.find_spec("pyg_lib").origin

        if __name__ == "__main__":
            sys.path.append(sys.argv[1])
            import edgewise
            edgewise.install()
            print({"numpy", "torch"} & set(sys.modules), flush=True)
            subprocess.run([sys.executable, "-c", "import script; print(script.is_standing_in())"])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply_async(is_standing_in).get(60))
    """
    (tmp_path / "script.py").write_text(dedent(script))
    package = Path(edgewise.__file__).parents[1]
    done = python("-I", "script.py", package, cwd=tmp_path, path=[package])
    assert done.stdout == "set()\nTrue\nTrue\n", done.stderr


@pytest.mark.lengthy
def test_importing_lets_pyg_import_and_a_later_install_reaches_what_came_before_it():
    result = run_python("""
        import edgewise as ew
        import torch
        assert torch.ops.edgewise.spmm and torch.ops.edgewise.attention
        had_script = hasattr(torch.jit, "script")
        from torch_geometric.nn import GCNConv
        from torch_geometric.loader import NeighborLoader as Renamed
        from torch_geometric.typing import WITH_PYG_LIB
        from torch_geometric.utils import softmax as renamed
        assert hasattr(torch.jit, "script") == had_script and not WITH_PYG_LIB
        layer, x, stock = GCNConv(2, 2), torch.ones(2, 2, requires_grad=True), [Renamed]
        edges = torch.tensor([[1], [0]])
        layer(x, edges)
        assert ew.report(layer).layers[0].fused_calls == 0

        ew.install()
        ew.install()
        layer(x, edges)
        assert ew.report(layer).layers[0].fused_calls == 1
        step = renamed(x, torch.tensor([0, 0])).grad_fn
        while type(step).__name__ == "CloneBackward0":
            step = step.next_functions[0][0]
        assert type(step).__name__ == "SoftmaxBackward"
        from torch_geometric.data import Data
        from torch_geometric.loader import LinkNeighborLoader
        assert (Renamed, LinkNeighborLoader) == (ew.NeighborLoader, ew.LinkNeighborLoader)
        loader = Renamed(Data(edge_index=edges, num_nodes=2), [1], num_workers=2)
        assert isinstance(loader, stock[0])
        assert [batch.n_id.tolist() for batch in loader] == [[0, 1], [1]]
    """)
    assert result.returncode == 0, result.stderr


@pytest.mark.lengthy
def test_install_rescues_a_failed_import_of_pyg():
    result = run_python("""
        import torch
        vars(torch.jit).pop("script", None)  # as in torch 2.16
        for attempt in range(2):
            try:
                import torch_geometric
            except AttributeError:
                print("failed")
        import edgewise as ew
        assert torch.ops.edgewise.spmm
        ew.install()
        from torch_geometric.data import Batch, Data
        from torch_geometric import nn, typing
        graph = Data(torch.ones(2, 2), torch.tensor([[1], [0]]))
        pipe = torch.utils.data.datapipes.iter.IterableWrapper([graph]).batch_graphs(1)
        batch, layer = next(iter(pipe)), nn.GCNConv(2, 2)
        layer(batch.x, batch.edge_index)
        print(isinstance(batch, Batch), typing.WITH_PYG_LIB, ew.report(layer).layers[0].fused_calls)
    """)
    assert result.stdout == "failed\nfailed\nTrue True 1\n", result.stderr


@pytest.mark.lengthy
def test_a_pickle_may_name_a_module_before_torch_is_imported():
    result = run_python("""
        import os
        for module in ("dispatch.routes", "graph.graph", "ops.spmm.functions"):
            if os.fork() == 0:
                __import__(f"edgewise.{module}")
                import torch
                print(torch.ops.edgewise.spmm, flush=True)
                os._exit(0)
            os.wait()
    """)
    assert result.stdout == "edgewise.spmm\n" * 3, result.stderr
