"""What users stored with the first release, which wrote the files in `data/version-1`."""

import ast
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from reference import run_python

import edgewise as ew

RELEASED = Path(__file__).parent / "data" / "version-1"


def saved_model():
    return torch.load(RELEASED / "model.pt", weights_only=False)


def test_a_graph():
    graph, (x, edge_index) = (
        pickle.loads((RELEASED / "graph.pkl").read_bytes()),
        saved_model()["inputs"],
    )
    assert graph.size == (6, 7)
    assert graph.edge_index.equal(edge_index)
    torch.testing.assert_close(
        ew.spmm(graph, x), torch.zeros(7, 4).index_add(0, edge_index[1], x[edge_index[0]])
    )


def test_an_accelerated_model():
    saved = saved_model()
    torch.testing.assert_close(saved["model"](*saved["inputs"]), saved["output"])
    assert [layer.fused_calls for layer in ew.report(saved["model"]).layers] == [1, 1]


@pytest.mark.lengthy
def test_every_public_function_and_class_that_a_pickle_can_name():
    done = run_python(f"""
        import pickle
        for line in open({str(RELEASED / "names.txt")!r}):
            module, name = line.split()
            print(module, pickle.loads(f"c{{module}}\\n{{name}}\\n.".encode()).__qualname__)
    """)
    assert done.stdout == (RELEASED / "names.txt").read_text(), done.stderr


def test_a_new_pickle_of_a_function_holds_its_public_name():
    assert pickle.dumps(ew.scatter, 0).startswith(b"cedgewise\nscatter\n")


@pytest.mark.lengthy
@pytest.mark.skipif(torch.__version__ < "2.16", reason="a newer torch exported it")
def test_an_exported_program_needs_only_the_import():
    done = run_python(f"""
        import edgewise, torch
        files = {{"output": ""}}
        program = torch.export.load({str(RELEASED / "program.pt2")!r}, extra_files=files)
        print([program.module()(*program.example_inputs[0]).tolist(), eval(files["output"])])
    """)
    assert done.returncode == 0, done.stderr
    torch.testing.assert_close(*map(torch.tensor, ast.literal_eval(done.stdout)))


@pytest.mark.lengthy
def test_a_link(tmp_path):
    shutil.copy(RELEASED / "link.txt", tmp_path / "_edgewise_link.py")
    done = run_python(
        """
        import _edgewise_link; _edgewise_link.watch()
        import torch, torch_geometric, torch_sparse
        layer = torch_geometric.nn.GCNConv(2, 2)
        layer(torch.ones(2, 2), torch.tensor([[0], [1]]))
        import edgewise
        (row,) = edgewise.report(layer).layers
        print(row.fused_calls, torch_geometric.typing.WITH_TORCH_SPARSE)
        """,
        cwd=tmp_path,
    )
    assert done.stdout == "1 True\n", done.stderr


def test_a_hash_map():
    stored = pickle.loads((RELEASED / "hash_map.pkl").read_bytes())
    for hash_map in (stored, pickle.loads(pickle.dumps(stored))):
        assert hash_map.get(torch.tensor([5, 4, 3])).tolist() == [1, -1, 0]
