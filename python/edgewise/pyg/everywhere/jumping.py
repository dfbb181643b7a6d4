"""Jumping knowledge by an LSTM, on deferred tensors. It mixes each node's own layers."""

import torch
from torch import Tensor
from torch.nn import LSTM, Linear, Module, functional
from torch_geometric.nn import JumpingKnowledge

from edgewise.fusion.deferred import context
from edgewise.fusion.deferred.functions import Call, extended
from edgewise.fusion.deferred.layers import are_features
from edgewise.pyg.deferring import is_pending
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.guarding import takes_deferred
from edgewise.pyg.refusal import require
from edgewise.pyg.sublayers import has_hooks

_KINDS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
_WEIGHTS = [f"{kind}_l0{direction}" for direction in ("", "_reverse") for kind in _KINDS]


def _is_stock(module: Module, kind: type[Module]) -> bool:
    is_untouched = type(module) is kind and not has_hooks(module) and "forward" not in vars(module)
    home = getattr(kind.forward, "__globals__", {}).get("__name__")
    return is_untouched and home == kind.__module__


def _mixed(
    xs: tuple[Tensor, ...], weights: tuple[Tensor, ...], vector: Tensor, bias: Tensor | None
) -> Tensor:
    steps = torch.stack(xs)
    start = steps.new_zeros(2, steps.shape[1], weights[1].shape[1])
    states, _, _ = torch.lstm(steps, (start, start), weights, True, 1, 0.0, True, True, False)
    return (functional.linear(states, vector, bias).softmax(0) * steps).sum(0)


@takes_deferred
def _forward(self: JumpingKnowledge, xs: list[Tensor]) -> object:
    if not (self.mode == "lstm" and type(xs) in (list, tuple) and any(map(is_pending, xs))):
        return None
    lstm, att = self.lstm, self.att
    require(
        _is_stock(lstm, LSTM)
        and _is_stock(att, Linear)
        and (lstm.num_layers, lstm.proj_size, len(att.weight)) == (1, 0, 1)
        and (lstm.bias and lstm.bidirectional and lstm.batch_first),
        "its modules have been changed",
    )
    weights = [getattr(lstm, name) for name in _WEIGHTS]
    call = Call(_mixed, (xs, weights, att.weight, att.bias), {})
    if not (context.is_ordinary() and all(map(are_features, xs)) and call.tensors()):
        return None
    with context.lock:
        return extended(call, list(xs)) if xs[0].shape[1] == lstm.input_size else None


def hook() -> None:
    before_method(JumpingKnowledge, "forward", _forward)
