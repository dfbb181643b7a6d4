"""The ops that extend an expression: those whose row i reads only row i of their operands.

Each is first tried on two rows. That gives its result's form, and leaves to torch any call that
fails, so that the error comes at the call.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from edgewise.fusion.deferred.cells import Slice, Whole, cell_of
from edgewise.fusion.deferred.nodes import Form, Node
from edgewise.fusion.deferred.operands import (
    account_of,
    constant_of,
    deferred,
    is_in_order,
    is_operand,
    may_hold,
    node_of,
    readable,
    whole_of,
)
from edgewise.fusion.deferred.steps import Mapped
from edgewise.fusion.deferred.tensor import (
    Arguments,
    Function,
    Handler,
    Keywords,
    handles,
    is_deferred,
    named,
)

_TRIED_ROWS = 2
_OPTIONS = (bool, int, float, str, type(None), torch.dtype, torch.device, torch.memory_format)
_LISTS = (list, tuple, torch.Size)
FAILURES = (IndexError, RuntimeError, TypeError, ValueError)


def _changed(value: object, change: Callable[[Tensor], object]) -> object:
    """As a closure it would be a cycle, and keep the operands until the collector ran."""
    if isinstance(value, _LISTS):
        return tuple([_changed(each, change) for each in value])
    return change(value) if isinstance(value, Tensor) else value


class Call(NamedTuple):
    function: Function
    args: Arguments
    kwargs: Keywords

    def argument(self, place: int, name: str, default: object = None) -> object:
        return self.args[place] if place < len(self.args) else self.kwargs.get(name, default)

    def leaves(self) -> list[object]:
        found: list[object] = []
        for value in (*self.args, *self.kwargs.values()):
            found += value if isinstance(value, _LISTS) else (value,)
        return found

    def tensors(self) -> list[Tensor] | None:
        """None if it has an argument of any kind that is not known, or that it writes to."""
        found = [leaf for leaf in self.leaves() if type(leaf) not in _OPTIONS]
        is_known = all(map(is_operand, found)) and self.kwargs.get("out") is None
        return found if is_known else None  # type: ignore[return-value]

    def with_tensors(self, change: Callable[[Tensor], object]) -> "Call":
        kwargs = {name: _changed(value, change) for name, value in self.kwargs.items()}
        return Call(self.function, tuple([_changed(each, change) for each in self.args]), kwargs)

    def made(self) -> object:
        return self.function(*self.args, **self.kwargs)


def _is_slice(value: object) -> bool:
    return is_deferred(value) and isinstance(cell_of(value), Slice)


@handles(
    *named("""
        cross_entropy nll_loss binary_cross_entropy binary_cross_entropy_with_logits mse_loss
        l1_loss smooth_l1_loss huber_loss kl_div cosine_similarity margin_ranking_loss
        eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__ equal allclose isnan isfinite
        all any topk sort argsort item tolist mm __bool__ __float__
    """)
)
def read_slices(function: Function, args: Arguments, kwargs: Keywords) -> object:
    """For an op that only reads, where the deferred operands are all slices."""
    call = Call(function, args, kwargs)
    tensors = call.tensors()
    if tensors is None or not all(_is_slice(each) for each in tensors if is_deferred(each)):
        return None
    stand_ins = {id(each): readable(each) for each in tensors}
    out = call.with_tensors(lambda each: stand_ins[id(each)]).made()
    return next((each for each in tensors if stand_ins[id(each)] is out), out)


def _axis_of(tensor: Tensor) -> int:
    cell = whole_of(tensor)
    return 0 if cell is None else cell.node.form.axis


def _sample_of(tensor: Tensor) -> Tensor:
    shape = list(tensor.shape)
    shape[_axis_of(tensor)] = _TRIED_ROWS
    sample = torch.ones(shape, dtype=tensor.dtype, device="cpu")
    return sample.requires_grad_() if tensor.requires_grad else sample


def extended(call: Call, by_row: list[Tensor], axis: int = 0) -> object:
    """`by_row` are the operands that have the rows, and `axis` is where the result has them."""
    ids = {id(each) for each in by_row}
    counts = {each.shape[_axis_of(each)] for each in by_row}
    tensors = call.tensors() or []
    if not (
        len(counts) == 1
        and all(id(each) in ids for each in tensors if whole_of(each))
        and all(whole_of(each) or is_in_order(readable(each)) for each in by_row)
        and may_hold(*by_row)
    ):
        return None
    samples = {id(each): _sample_of(each) for each in by_row}
    trial = call.with_tensors(lambda each: samples[id(each)] if id(each) in ids else readable(each))
    try:
        tried = trial.made()
    except FAILURES:
        return None
    for each in by_row:
        if tried is samples[id(each)]:
            return each
    outputs, account = tried if isinstance(tried, tuple) else (tried,), account_of(by_row)
    if not all(
        type(out) is Tensor and out.is_cpu and out.is_contiguous() and not out._is_view()
        for out in outputs
    ):
        return None
    # Integers may be divided by 0, which must fail at the call. A mask on edges is common.
    is_masked = account is not None and outputs[0].is_floating_point()
    if not (is_masked or all(each.is_floating_point() for each in by_row)):
        return None
    nodes: dict[int, Node] = {id(each): node_of(each) for each in by_row}
    _, args, kwargs = call.with_tensors(lambda each: nodes.get(id(each)) or constant_of(each))
    step, (count,) = Mapped(call.function, args, tuple(kwargs.items())), counts

    def result(out: Tensor, output: int | None) -> Tensor:
        shape = torch.Size([*out.shape[:axis], count, *out.shape[axis + 1 :]])
        return deferred(
            Form(shape, out.dtype, out.requires_grad, axis, account), step._replace(output=output)
        )

    if isinstance(tried, tuple):
        return type(tried)([result(out, place) for place, out in enumerate(outputs)])
    return result(outputs[0], None)


def row_wise(
    names: str, *others: object
) -> Callable[[Callable[[Call, list[Tensor]], object]], Handler]:
    """For a function of a call and its tensors, of which some are deferred and not slices."""

    def register(extend: Callable[[Call, list[Tensor]], object]) -> Handler:
        def handler(function: Function, args: Arguments, kwargs: Keywords) -> object:
            call = Call(function, args, kwargs)
            tensors = call.tensors()
            if tensors is None or kwargs.get("inplace", False) is not False:
                return None
            if not any(map(whole_of, tensors)):
                return read_slices(function, args, kwargs)
            return extend(call, tensors)

        return handles(*named(names), *others)(handler)

    return register


@row_wise("""
    sigmoid tanh gelu silu selu celu mish softplus softsign relu6 hardtanh hardswish hardsigmoid
    logsigmoid tanhshrink softshrink hardshrink sin cos erf expm1 reciprocal nan_to_num
    exp log log1p sqrt rsqrt square abs neg clamp clip clamp_min clamp_max clone
    sub mul div pow maximum minimum addcmul lerp
    __abs__ __neg__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ __pow__
""")
def elementwise(call: Call, tensors: list[Tensor]) -> object:
    ndim = max(each.ndim for each in tensors)
    if any(_axis_of(each) for each in tensors):
        return None
    by_row = [each for each in tensors if each.ndim == ndim and (whole_of(each) or len(each) != 1)]
    return extended(call, by_row)


@row_wise("to cpu float double contiguous")
def _converted(call: Call, tensors: list[Tensor]) -> object:
    cell = whole_of(tensors[0])
    if cell is not None and cell.parent is not None and not cell.blank().is_contiguous():
        if call.function is Tensor.contiguous and len(call.leaves()) == 1:
            return elementwise(Tensor.clone, call.args, {})
        if any(type(leaf) is torch.memory_format for leaf in call.leaves()):
            return None
    return elementwise(*call) if len(tensors) == 1 else None


@row_wise("repeat")
def _repeated(call: Call, tensors: list[Tensor]) -> object:
    x, *times = call.leaves()
    keeps_rows = account_of([x]) and len(times) == tensors[0].ndim and times[0] == 1
    return extended(call, tensors) if keeps_rows and len(tensors) == 1 else None


def _as_dim(dim: object, ndim: int) -> int | None:
    return dim % ndim if type(dim) is int and -ndim <= dim < ndim else None


def _along(call: Call, tensors: list[Tensor], given: object, is_dropped: bool) -> object:
    first = call.argument(0, "input")
    if len(tensors) != 1 or tensors[0] is not first:
        return None
    axis, dim = _axis_of(tensors[0]), _as_dim(given, tensors[0].ndim)
    if dim is None or dim == axis:
        return None
    return extended(call, tensors, axis - (is_dropped and dim < axis))


@row_wise("softmax log_softmax")
def _softmax(call: Call, tensors: list[Tensor]) -> object:
    return _along(call, tensors, call.argument(1, "dim"), is_dropped=False)


@row_wise("normalize")
def _normalized(call: Call, tensors: list[Tensor]) -> object:
    return _along(call, tensors, call.argument(2, "dim", 1), is_dropped=False)


def _reduced(call: Call, tensors: list[Tensor]) -> object:
    keeps = call.argument(2, "keepdim", False)
    is_known = type(keeps) is bool and "keepdims" not in call.kwargs
    return _along(call, tensors, call.argument(1, "dim"), not keeps) if is_known else None


row_wise("sum mean amax amin argmax argmin logsumexp")(_reduced)


@row_wise("norm std var", torch.norm, torch.linalg.norm, torch.linalg.vector_norm)
def _spread(call: Call, tensors: list[Tensor]) -> object:
    """Their forms order the other arguments differently, so only those by name are known."""
    keeps = call.kwargs.get("keepdim", False)
    is_known = len(call.args) <= 2 and type(keeps) is bool and "keepdims" not in call.kwargs
    return _along(call, tensors, call.kwargs.get("dim"), not keeps) if is_known else None


@row_wise("max min")
def _extreme(call: Call, tensors: list[Tensor]) -> object:
    """Of each two elements, or along a dimension, which may be given as a tensor too."""
    is_of_pairs = len(tensors) == len(call.leaves()) == 2 and "dim" not in call.kwargs
    return elementwise(*call) if is_of_pairs else _reduced(call, tensors)


@row_wise("cat concat stack")
def _joined(call: Call, tensors: list[Tensor]) -> object:
    is_stack, ndim = call.function is torch._C._VariableFunctions.stack, tensors[0].ndim
    if any(each.ndim != ndim or _axis_of(each) for each in tensors) or "axis" in call.kwargs:
        return None
    dim = _as_dim(call.argument(1, "dim", 0), ndim + is_stack)
    if dim is None or (dim == 0 and not is_stack):
        return None
    return extended(call, tensors, int(dim == 0))


def with_constants(call: Call, tensors: list[Tensor]) -> object:
    """Its first argument has the rows, and the others act on the dimensions after them."""
    x = call.argument(0, "input")
    if not is_deferred(x) or x.ndim < 2 or _axis_of(x) or sum(each is x for each in tensors) > 1:
        return None
    return extended(call, [x])


row_wise("prelu")(with_constants)


@row_wise("layer_norm rms_norm")
def _layer_norm(call: Call, tensors: list[Tensor]) -> object:
    shape = call.argument(1, "normalized_shape")
    spares_rows = isinstance(shape, _LISTS) and len(shape) < tensors[0].ndim
    return with_constants(call, tensors) if spares_rows else None


def in_place(target: object, compute: Callable[[], object]) -> Tensor | None:
    """Gives `target` the expression of `compute()`, unless it shares memory with anything."""
    cell = whole_of(target)
    if not is_deferred(target) or cell is None or cell.parent is not None or cell.children:
        return None
    if cell.requires_grad and not torch.is_grad_enabled():
        return None
    out = compute()
    result = cell_of(out) if is_deferred(out) else None
    if out is target or not isinstance(result, Whole):
        return target if out is target else None
    if (result.node.form.shape, result.node.form.dtype) != (target.shape, target.dtype):
        return None
    Whole(result.node).attach(target)
    return target
