"""A hook runs only on code that it knows. The differential test draws many more replacements."""

import copy
import functools
import json
import sys
import textwrap
from types import FunctionType, MethodType, ModuleType

import pytest
import torch
import torch_geometric
from layers import assert_fused, assert_same, awkward_edges, leaf, twins
from reference import run_python
from torch_geometric import nn
from torch_geometric.nn.conv import appnp, gat_conv, gcn_conv

import edgewise as ew
from edgewise import compat
from edgewise.pyg import fingerprints, guards


def reason_of(layer):
    return ew.report(layer).layers[0].reason


def zeroed(function):
    return functools.wraps(function)(lambda *args, **kwargs: 0 * function(*args, **kwargs))


def zero_weights(edges, *_, **__):
    return edges, torch.zeros(edges.shape[1])


def test_the_installed_release_is_known():
    releases = json.loads(guards.KNOWN_CODE.read_text())["releases"]
    assert {"2.5.0", "2.6.0", "2.7.0", "2.8.0", torch_geometric.__version__} <= set(releases)


@pytest.mark.parametrize(
    ("kind", "owner", "name", "reason"),
    [
        (nn.GCNConv, nn.GCNConv, "message", "its `message` has been replaced"),
        (nn.GCNConv, nn.GCNConv, "propagate", "its `propagate` has been replaced"),
        (nn.GCNConv, nn.MessagePassing, "update", "its `update` has been replaced"),
        (nn.GATConv, gat_conv, "softmax", "`softmax` has been replaced"),
        (nn.GATConv, torch.nn.functional, "dropout", "`dropout` has been replaced"),
        (
            nn.GCNConv,
            nn.Aggregation,
            "reduce",
            "in its aggregation, its `reduce` has been replaced",
        ),
    ],
)
def test_a_replacement_counts_for_as_long_as_it_stands(monkeypatch, kind, owner, name, reason):
    layer, args = ew.accelerate(kind(5, 3, bias=False)), (torch.randn(10, 5), awkward_edges())
    vars(layer).pop("propagate", None)  # PyG 2.5.2 binds it there, which hides the class's.
    before = layer(*args)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, zeroed(getattr(owner, name)))
        assert before.any()
        assert not layer(*args).any()
    assert torch.equal(layer(*args), before)
    assert ew.report(layer).layers[0][3:6] == (reason, 3, 2)


def test_code_swapped_under_a_function(monkeypatch):
    """That is how a notebook reloads an edited file."""
    layer, args = ew.accelerate(nn.SAGEConv(5, 3, bias=False)), (leaf(10, 5), awkward_edges())
    layer.double()(*args)
    monkeypatch.setattr(nn.SAGEConv.message, "__code__", (lambda self, x_j: 0 * x_j).__code__)
    torch.testing.assert_close(layer(*args), layer.lin_r(args[0]))


def test_another_of_pygs_own_functions_is_a_replacement(monkeypatch):
    stock, fused = twins(nn.GraphConv(5, 3).double())
    monkeypatch.setattr(nn.SumAggregation, "forward", nn.MaxAggregation.forward)
    assert_same(stock, fused, leaf(10, 5), awkward_edges())


def test_a_helper_is_replaced_only_for_the_layers_that_see_it(monkeypatch):
    stock, fused = twins(nn.APPNP(2, 0.1, cached=True))
    monkeypatch.setattr(gcn_conv, "gcn_norm", zero_weights)
    assert appnp.gcn_norm is not zero_weights
    assert_same(stock, fused, leaf(10, 5), awkward_edges())
    assert_fused(fused)


def test_a_replaced_forward_is_reported(monkeypatch):
    monkeypatch.setattr(nn.LGConv, "forward", lambda self, x, edges: x)
    assert reason_of(ew.accelerate(nn.LGConv())) == "its `forward` has been replaced"


def test_parts_of_a_multi_aggregation_changed_after_it_was_built():
    layer = nn.SAGEConv(5, 3, aggr=["sum", "max"]).double()
    layer.aggr_module.aggrs[0] = nn.MeanAggregation()  # PyG goes on summing.
    assert_same(*twins(layer), leaf(10, 5), awkward_edges())


def test_a_shallow_copy_propagates_as_its_original_does():
    layer = nn.GCNConv(5, 3, normalize=False).double()
    layer.explain, layer.explain = True, False  # This binds `propagate` to the layer.
    stock, fused = copy.copy(layer), ew.accelerate(copy.copy(layer))
    layer.flow = "target_to_source"
    assert_same(stock, fused, leaf(10, 5), awkward_edges())


def test_a_pool_elsewhere_leaves_layers_fused():
    ew.accelerate(nn.MeanAggregation())
    layer = ew.accelerate(nn.SAGEConv(5, 3))
    layer(torch.randn(10, 5), awkward_edges())
    assert_fused(layer)


@pytest.mark.lengthy
@pytest.mark.skipif(torch.__version__ < "2.5", reason="its compiler does not watch methods")
def test_compiled_code_sees_a_later_replacement(monkeypatch):
    torch.compiler.reset()
    layer = ew.accelerate(nn.GCNConv(5, 3, add_self_loops=False))
    compiled, args = torch.compile(layer, backend="eager"), (torch.randn(10, 5), awkward_edges())
    replacements = [
        (gcn_conv, "gcn_norm", zero_weights),
        (layer.aggr_module, "forward", lambda *_, **__: torch.zeros(10, 3)),
    ]
    if torch.__version__ >= "2.16":  # Under 2.15, a compiled stock layer misses this too.
        replacements.append((nn.GCNConv, "message", lambda self, x_j, edge_weight: 0 * x_j))
    for owner, name, other in replacements:
        assert compiled(*args).any()
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, other)
            assert not compiled(*args).any()


@pytest.fixture
def as_pygs(tmp_path, monkeypatch):
    """Gives the function `f` of some source, as if another release of PyG had it."""
    monkeypatch.setattr(compat, "pyg_folder", lambda: str(tmp_path))

    def define(source):
        path = tmp_path / f"release_{len(list(tmp_path.iterdir()))}.py"
        path.write_text(textwrap.dedent(source))
        module = ModuleType(f"torch_geometric.{path.stem}")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module.f

    return define


def test_pygs_own_code_has_both_its_file_and_its_globals():
    own = gcn_conv.gcn_norm
    assert compat.is_pygs(own)
    assert compat.is_pygs(nn.LGConv().message)
    with_other_code = FunctionType(zero_weights.__code__, own.__globals__)
    with_other_globals = FunctionType(own.__code__, globals())
    for other in (zeroed(own), with_other_code, with_other_globals, functools.partial(own), None):
        assert not compat.is_pygs(other)
        assert fingerprints.fingerprint(other) is None
    assert fingerprints.fingerprint(MethodType(own, object())) is None


def test_a_fingerprint_goes_by_what_code_does(as_pygs):
    first, reworded, *others = (
        fingerprints.fingerprint(as_pygs(source))
        for source in (
            "def f(x, n=1):\n  if x: raise ValueError('a')\n  return x + n",
            "\ndef f(x: int,\n n=1) -> int:\n  'Adds.'\n  if x: raise ValueError\n  return (x + n)",
            "def f(x, n=1):\n  if x: raise ValueError('a')\n  return x - n",
            "def f(x, n=2):\n  if x: raise ValueError('a')\n  return x + n",
            "def f(x, n=1, new=None):\n  if x: raise ValueError('a')\n  return x + n",
        )
    )
    assert first == reworded
    assert len({first, None, *others}) == 5


@pytest.mark.lengthy
def test_an_unknown_release_and_patches_from_before_the_hooks(tmp_path):
    result = run_python(
        """
        import shutil, sys, torch, edgewise as ew
        from importlib.util import find_spec
        from pathlib import Path
        shutil.copytree(Path(find_spec("torch_geometric").origin).parent, "torch_geometric")
        def edit(name, old, new):
            path = Path("torch_geometric", name)
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new))
        edit("nn/conv/lg_conv.py", "OptTensor = None) -> Tensor:", "OptTensor = None, k=1):")
        edit("nn/conv/lg_conv.py", "return self.propagate(", "return k * self.propagate(")
        edit("nn/conv/gin_conv.py", "(1 + self.eps)", "(2 + self.eps)")
        edit("nn/conv/sage_conv.py", "The GraphSAGE operator", "Reworded")
        edit("utils/_softmax.py", "return out / out_sum", "return out / out_sum / 2")
        import torch_geometric
        from torch_geometric import nn
        assert Path(torch_geometric.__file__).resolve().is_relative_to(Path.cwd())
        nn.SGConv.forward = lambda self, x, edges: 7 * x
        identity, x, edges = torch.nn.Identity(), torch.ones(1, 1), torch.zeros(2, 1).long()
        layers = nn.LGConv(), nn.GINConv(identity), nn.SGConv(1, 1), nn.SAGEConv(1, 1)
        model = torch.nn.ModuleList(layers)
        ew.install()
        assert model[0](x, edges, k=5) == 5 and model[1](x, edges) == 3 and model[2](x, edges) == 7
        assert torch_geometric.utils.softmax(x, edges[0]) == 0.5
        model[3](x, edges)
        print(*[layer.reason for layer in ew.report(model).layers], sep="|")
        """,
        cwd=tmp_path,
    )
    assert result.returncode == 0, result.stderr
    unknown = f"Edgewise does not know this `forward` of PyG {torch_geometric.__version__}"
    assert result.stdout == f"{unknown}|{unknown}|its `forward` has been replaced|\n"
