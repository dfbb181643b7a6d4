"""The things that programs do to a layer, one of which each draw of the differential test does.

A change takes the dice and a `Trial`, alters that, and returns a few words on what it did.
"""

import copy
import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest import mock

import torch
from draws import MATRICES, SPECTRAL, Call
from torch.nn import Parameter, functional
from torch.utils._pytree import tree_map_only
from torch_geometric import nn


@dataclass
class Trial:
    layer: torch.nn.Module
    call: Call
    # Each takes a copy of the layer, and gives a context to run it in, or None.
    setups: list = field(default_factory=list)
    overwrites: str | None = None  # "output", or a name among the floats or parameters
    compares_gradients: bool = True
    edits_graph: Callable | None = None  # after a first call
    needs_float64: bool = False
    order: int = 1


def _bent(function):
    """The function, with another result."""

    @functools.wraps(function)
    def bent(*args, **kwargs):
        out = function(*args, **kwargs)
        is_plain = type(out) in (tuple, torch.Tensor)
        return tree_map_only(torch.Tensor, _bend, out) if is_plain else out

    return bent


def _bend(tensor):
    is_dense_float = tensor.is_floating_point() and tensor.layout == torch.strided
    return tensor * 0.75 + 0.125 if is_dense_float else tensor


def _replace_method(dice, trial, find, names):
    kind = type(find(trial.layer))
    name = dice.pick([name for name in names if hasattr(kind, name)])
    where = dice.pick(["instance", "class", "base class", "subclass"])

    def setup(layer):
        module = find(layer)
        if where == "instance":
            vars(module)[name] = _bent(getattr(module, name))
        elif where == "subclass":
            module.__class__ = type("Own", (kind,), {name: _bent(getattr(kind, name))})
        else:
            owners = [base for base in kind.__mro__ if name in vars(base)]
            owner = kind if where == "class" else owners[0]
            return mock.patch.object(owner, name, _bent(getattr(owner, name)))
        return None

    trial.setups.append(setup)
    return f"{kind.__name__}.{name} on the {where}"


def replace_a_step(dice, trial):
    names = ["forward", "propagate", "message", "aggregate", "update", "message_and_aggregate"]
    names += ["edge_update", "edge_updater", "_index_select", "_index_select_safe", "__norm__"]
    return _replace_method(dice, trial, lambda layer: layer, names)


def _part(dice, trial, kinds):
    names = [name for name, part in trial.layer.named_modules() if isinstance(part, kinds)]
    name = dice.pick(names or ["aggr_module"])
    return name, lambda layer: layer.get_submodule(name)


def replace_a_parts_method(dice, trial):
    _, find = _part(dice, trial, (nn.Linear, nn.Aggregation))
    return _replace_method(dice, trial, find, ["forward", "forward", "reduce"])


def hook_a_part(dice, trial):
    name, find = _part(dice, trial, (nn.Linear, nn.Aggregation))
    is_global = dice.chance(0.3)

    def setup(layer):
        def hook(module, _, out):
            return _bend(out) if module is find(layer) and torch.is_tensor(out) else None

        if is_global:
            return torch.nn.modules.module.register_module_forward_hook(hook)
        return find(layer).register_forward_hook(hook)

    trial.setups.append(setup)
    return f"{name}, global={is_global}"


def replace_a_helper(dice, trial):
    modules = [sys.modules[type(trial.layer).__module__]] * 3 + [functional]
    modules += [sys.modules[f"torch_geometric.{name}"] for name in _HELPERS_HOMES]
    module, name = dice.pick([(m, name) for m in modules for name in _HELPERS if hasattr(m, name)])
    trial.setups.append(lambda _: mock.patch.object(module, name, _bent(getattr(module, name))))
    return f"{module.__name__}.{name}"


_HELPERS_HOMES = ["nn.conv.gcn_conv", "nn.aggr.base", "utils._softmax", "utils.loop"]
_HELPERS = ["gcn_norm", "softmax", "scatter", "spmm", "get_laplacian", "compute_loop_attr"]
_HELPERS += ["add_self_loops", "add_remaining_self_loops", "leaky_relu", "dropout", "linear"]
_HELPERS += ["to_edge_index"]


def replace_a_sublayer(dice, trial):
    name, find = _part(dice, trial, nn.Linear)
    if name == "aggr_module":
        trial.layer.aggr_module = dice.pick([nn.MeanAggregation, nn.SoftmaxAggregation])()
        return f"{trial.layer.aggr_module}"
    widths = find(trial.layer).in_channels, find(trial.layer).out_channels
    other = dice.pick(
        [
            lambda: nn.Linear(*widths),
            lambda: torch.nn.Linear(*widths),
            lambda: torch.nn.Sequential(nn.Linear(*widths), torch.nn.Tanh()),
            lambda: torch.nn.Sequential(nn.Linear(*widths), torch.nn.Dropout()),
            lambda: torch.nn.utils.parametrizations.weight_norm(nn.Linear(*widths)),
            lambda: nn.Linear(widths[0], 1),
            torch.nn.Identity,
        ]
    )().double()
    parent, _, last = name.rpartition(".")
    setattr(trial.layer.get_submodule(parent), last, other)
    return f"{name} = {other}"


def make_an_option_a_tensor(dice, trial):
    options = ["alpha", "beta", "eps", "negative_slope", "fill_value", "bias", "att", "att_src"]
    places = [(trial.layer, name) for name in options if name in _own_names(trial.layer)] * 2
    places += [(part, "bias") for part in trial.layer.modules() if isinstance(part, nn.Linear)]
    places += [(None, "lambda_max")] * 4 * isinstance(trial.layer, nn.ChebConv)
    if not places:
        return "there is none"
    (owner, name), nodes = dice.pick(places), trial.call.counts[1]
    value = torch.rand(dice.pick([(), (), (1,), (nodes, 1), (nodes, 1, 1)]), dtype=torch.float64)
    if owner is None:
        del trial.call.others[name]
        trial.call.floats[name] = value.flatten().squeeze() + 2
        trial.call.others["batch"] = torch.arange(nodes)
        return f"{name} of {value.numel()}"
    delattr(owner, name)
    if dice.chance(0.7):
        setattr(owner, name, Parameter(value))
    else:
        owner.register_buffer(name, value)
    return f"{type(owner).__name__}.{name} of {list(value.shape)}"


def _own_names(layer):
    return {*vars(layer), *layer._parameters, *layer._buffers}


def add_attributes_that_pyg_ignores(dice, trial):
    extras = {"normalize": False, "improved": True, "cached": True, "res": torch.nn.Tanh()}
    for name, value in extras.items():
        if not hasattr(trial.layer, name):
            setattr(trial.layer, name, value)
    return ""


def spoil_an_unread_row(dice, trial):
    name = dice.pick([name for name in ("x", "root") if name in trial.call.floats])
    value = dice.pick([float("nan"), float("inf")])
    trial.call.floats[name][..., -1, 0] = value
    return f"{name} = {value}"


def make_a_feature_infinite(dice, trial):
    trial.call.floats["x"][..., dice.between(0, 2), 0] = float("inf")
    trial.compares_gradients = False
    # PyG's weights beside an infinite score depend on whether the edges are sorted.
    trial.call.others.pop("return_attention_weights", None)
    return ""


def overwrite_before_backward(dice, trial):
    parameters = [name for name, _ in trial.layer.named_parameters()]
    floats = [name for name in trial.call.floats if name != "values"]  # torch misses such a write.
    trial.overwrites = dice.pick(["output", "x", dice.pick([*floats, *parameters])])
    return trial.overwrites


def change_the_default_device(dice, trial):
    trial.setups.append(lambda _: torch.device("meta"))
    return ""


def differentiate_twice(dice, trial):
    trial.order, trial.needs_float64 = 2, True
    return ""


def _edit_edges(edges):
    edges.numpy()[1, :2] = 0


def _edit_matrix(matrix):
    """Its last entry moves to the last column, which keeps the order, and its values change."""
    if not torch.is_tensor(matrix):
        _, index, values = matrix.coo()
    elif matrix.is_sparse:
        index, values = matrix._indices()[1], matrix._values()
    else:
        index, values = matrix.col_indices(), matrix.values()
    index.numpy()[-1:] = matrix.size(1) - 1
    if values is not None and values.is_floating_point():
        values.data[::2] *= 2


def edit_the_graph_between_calls(dice, trial):
    call = trial.call
    if call.form in MATRICES and call.form != "uncoalesced":
        trial.edits_graph = _edit_matrix
        trial.compares_gradients = not call.form.startswith("coo")  # Its constructor kept indices.
    else:
        call.floats.pop("values", None)
        call.form, trial.edits_graph = "plain", _edit_edges
    return ""


def make_the_features_huge(dice, trial):
    """Near the end of float32's range. Gates and softmax would then hang on the last bit."""
    if isinstance(trial.layer, (*SPECTRAL, nn.GraphConv, nn.GINConv, nn.RGCNConv)):
        trial.call.floats["x"] *= 1e36
        trial.compares_gradients = False
    return ""


def copy_the_layer(dice, trial):
    trial.layer.explain = True
    trial.layer.explain = False
    trial.layer = copy.deepcopy(trial.layer)
    return ""


def change_nothing(dice, trial):
    return ""


HARMLESS = (change_nothing, spoil_an_unread_row, make_the_features_huge, overwrite_before_backward)
CHANGES = [
    *(replace_a_step, replace_a_parts_method, hook_a_part, replace_a_helper, replace_a_sublayer),
    *(make_an_option_a_tensor, add_attributes_that_pyg_ignores, spoil_an_unread_row),
    *(make_a_feature_infinite, overwrite_before_backward, change_the_default_device),
    *(edit_the_graph_between_calls, make_the_features_huge),
    *(differentiate_twice, copy_the_layer, change_nothing),
    *(make_an_option_a_tensor, overwrite_before_backward, spoil_an_unread_row),
]
