"""One seeded comparison of an accelerated layer with stock PyG, in outputs and every gradient."""

import contextlib
import copy
import math
import random
import warnings
from collections import Counter
from unittest import mock

import torch
from changes import CHANGES, HARMLESS, Trial
from draws import GENERAL, KINDS, MATRICES, Dice, draw_call, draw_layer
from torch.utils._pytree import tree_leaves
from torch_geometric import nn, typing

import edgewise as ew

PRECISIONS = [torch.float64] * 6 + [torch.float32] * 3 + [torch.bfloat16, torch.float16, "autocast"]
TOLERANCES = {torch.float64: 1e-8, torch.float32: 2e-3, torch.float16: 0.05}


# All the reasons for which an unchanged layer with a rule may leave a matrix to PyG.
REFUSALS_OF_MATRICES = {
    "its SparseTensor is empty",
    "it has a torch matrix under autocast",
    "it combines several aggregations",
    "it is not a sum over one graph",
    "PyG's product breaks ties otherwise",
    "it drops the values of a matrix that it does not multiply by",
    "it merges dropped entries",
    "it sends messages along a CSC or an uncoalesced matrix",  # Only PyG 2.5.2 takes one.
    "it has a matrix, and flows back",  # PyG takes one only if it makes no hop.
}


def true_extremes(out, dim, index, src, reduce, *, include_self=True):
    """torch gives part of the gradient of an extreme that equals 0 to the empty output."""
    if not include_self:
        out.masked_fill_(torch.zeros_like(out).scatter_(dim, index, 1) == 1, torch.nan)
    return torch._C.TensorBase.scatter_reduce_(
        out, dim, index, src, reduce, include_self=include_self
    )


def _weights_for(tensor):
    return torch.linspace(-1, 1.5, tensor.numel()).cos().view(tensor.shape).to(tensor.dtype)


def _gradients(outputs, leaves, **options):
    outputs = [out for out in outputs if out.requires_grad]
    if not (outputs and leaves):
        return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
    grads = [_weights_for(out) for out in outputs]
    found = torch.autograd.grad(outputs, [*leaves.values()], grads, allow_unused=True, **options)
    return {
        name: torch.zeros_like(leaf) if grad is None else grad
        for (name, leaf), grad in zip(leaves.items(), found, strict=True)
    }


def _dense_parts(value):
    if isinstance(value, typing.SparseTensor):
        return [part for part in value.coo() if part is not None]
    if value.layout == torch.sparse_csr:
        return [value.crow_indices(), value.col_indices(), value.values()]
    if value.is_sparse:
        return [value._indices(), value.values() if value.is_coalesced() else value._values()]
    return [value.as_tensor() if hasattr(value, "as_tensor") else value]


def _tensors_in(values):
    parts = [
        part for value in tree_leaves(values) if value is not None for part in _dense_parts(value)
    ]
    return [part if part.is_floating_point() else part.long() for part in parts]


def run(trial, frozen, precision, *, is_reference):
    """Every output and gradient, by name, and the layer that gave them."""
    dtype = torch.float32 if precision == "autocast" else precision
    layer = copy.deepcopy(trial.layer).to(dtype)
    layer = layer if is_reference else ew.accelerate(layer)
    given = {name: value.to(dtype, copy=True) for name, value in trial.call.floats.items()}
    tensors = given | dict(layer.named_parameters())
    for name, tensor in tensors.items():
        tensor.requires_grad_(name not in frozen)
    leaves = {name: tensor for name, tensor in tensors.items() if name not in frozen}
    floats = {name: value.clone() for name, value in given.items()}  # Leaves cannot be written to.
    graph = trial.call.graph(floats)
    args, kwargs = trial.call.arguments(floats, graph)
    with contextlib.ExitStack() as stack:
        torch.default_generator.manual_seed(0)
        stack.enter_context(torch.autocast("cpu", enabled=precision == "autocast"))
        if is_reference:
            stack.enter_context(mock.patch.object(torch.Tensor, "scatter_reduce_", true_extremes))
        for setup in trial.setups:
            stack.enter_context(setup(layer) or contextlib.nullcontext())
        if trial.edits_graph:
            with torch.no_grad():
                layer(*args, **kwargs)
            trial.edits_graph(graph)
        outputs = layer(*args, **kwargs)
    outputs = _tensors_in(outputs)
    if trial.overwrites == "output":
        outputs[0].mul_(2)
    results = {f"output {i}": out.detach().clone() for i, out in enumerate(outputs)}
    caches = [vars(layer).get(name) for name in ("_cached_edge_index", "_cached_adj_t")]
    results |= {f"cache {i}": part.detach().clone() for i, part in enumerate(_tensors_in(caches))}
    if trial.overwrites in tensors:
        with torch.no_grad():
            (floats | dict(layer.named_parameters()))[trial.overwrites].add_(1)
    if trial.compares_gradients:
        first = _gradients(outputs, leaves, create_graph=trial.order == 2)
        results |= {f"gradient of {name}": grad.detach() for name, grad in first.items()}
        if trial.order == 2:
            second = _gradients(first.values(), leaves)
            results |= {f"second gradient of {name}": grad for name, grad in second.items()}
    return results, layer


def _largest(values):
    return float(values.abs().max()) if values.numel() else 0.0


def _has_kinks(layer):
    """Rounding can move a kink or a winner, and with it a whole gradient."""
    is_linear = layer.aggr in ("add", "sum", "mean") and not getattr(layer, "project", False)
    return not is_linear or isinstance(layer, (nn.GATConv, nn.GATv2Conv, nn.GINEConv, *GENERAL))


def _compare(name, ours, stock, exact, tolerance):
    """`exact` is PyG's result in float64. Where PyG gives NaN, anything will do."""
    assert (ours.shape, ours.dtype) == (stock.shape, stock.dtype), f"{name} has another type"
    ours, stock, exact = ours.double(), stock.double(), exact.double()
    is_infinite = stock.isinf() & exact.isinf()
    assert torch.equal(ours[is_infinite], stock[is_infinite]), f"{name} is not infinite"
    is_finite = stock.isfinite() & exact.isfinite()
    ours, stock, exact = ours[is_finite], stock[is_finite], exact[is_finite]
    assert ours.isfinite().all(), f"{name} is not finite"
    error = min(_largest(ours - exact) - 4 * _largest(stock - exact), _largest(ours - stock))
    assert error <= tolerance * max(1, _largest(exact)), f"{name} is off by {error}"


def check(seed):
    """Says how the draw ended, or raises."""
    dice = Dice(random.Random(seed))
    torch.manual_seed(seed)
    inputs = dice.pick([1, 4, 9, 33])
    layer, described = draw_layer(dice, dice.pick(KINDS), inputs)
    trial, change = Trial(layer, draw_call(dice, layer, inputs)), dice.pick(CHANGES)
    did = change(dice, trial)
    # PyG's own product with sorted edges is wrong in these two cases; test_answers.py has them.
    is_wrong = trial.order == 2 or layer.flow == "target_to_source"
    if type(layer) is nn.GraphConv and trial.call.form == "by col" and is_wrong:
        trial.call.form = "EdgeIndex"
    # torch.sparse gives an infinite minimum no gradient; test_sparse_operators.py has it.
    if trial.call.form in MATRICES and layer.aggr == "min" and did.endswith("= inf"):
        trial.compares_gradients = False
    precision = torch.float64 if trial.needs_float64 else dice.pick(PRECISIONS)
    names = [*trial.call.floats, *dict(trial.layer.named_parameters())]
    frozen = {name for name in names if dice.chance(0.3)} if dice.chance() else set()
    try:
        stock = run(trial, frozen, precision, is_reference=True)[0]
        is_exact = precision == torch.float64
        exact = stock if is_exact else run(trial, frozen, torch.float64, is_reference=True)[0]
    except Exception:
        return "PyG refuses"
    try:
        ours, layer = run(trial, frozen, precision, is_reference=False)
        tolerance = TOLERANCES.get(precision, 0.2)
        assert ours.keys() == stock.keys()
        for name, value in ours.items():
            is_rough = tolerance > 0.01 and "gradient" in name and _has_kinks(layer)
            _compare(name, value, stock[name], exact[name], math.inf if is_rough else tolerance)
        status = ew.report(layer).layers[0]
        if trial.call.form in MATRICES and change in HARMLESS and type(layer) not in GENERAL:
            assert status.fused or status.reason in REFUSALS_OF_MATRICES, status.reason
    except Exception as error:
        call = trial.call
        shapes = {name: list(value.shape) for name, value in call.floats.items()}
        raise AssertionError(
            f"seed {seed}: {error}\n  {described}\n  {change.__name__} {did}\n  {precision}, "
            f"{call.edges.shape[1]} edges as {call.form}, {shapes}, frozen {sorted(frozen)}"
        ) from error
    return "fused" if status.fused_calls else "unfused"


def check_all(seeds):
    """How many draws ended in each way, and the differences."""
    endings, failures = Counter(), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for seed in seeds:
            try:
                endings[check(seed)] += 1
            except AssertionError as error:
                failures.append(str(error))
    return endings, failures
