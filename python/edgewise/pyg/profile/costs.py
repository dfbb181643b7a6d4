"""What a stack shows the program to be doing, and why that is not accelerated."""

import builtins
import re
from collections import Counter
from enum import Enum
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import NamedTuple

import torch

from edgewise.instructions import operation_at
from edgewise.pyg import guarding, records
from edgewise.pyg.profile.stacks import Owner, Stack, users_line, within_users_code


class Category(Enum):
    KERNELS = "Edgewise's kernels"
    DENSE = "dense products"
    LOADING = "loading"
    REST = "the rest"
    START_UP = "imports and start-up"


class Cost(NamedTuple):
    category: Category
    what: str = ""  # empty where there is nothing to accelerate
    reason: str = ""
    file: str = ""
    line: int = 0


class Label(NamedTuple):
    what: str
    reason: str


KERNELS = Cost(Category.KERNELS)
# It stands for its nodes, among which its time is shared out at the end.
TIMED_BACKWARD = Cost(Category.REST, "backward passes", "none was timed op by op")

_MAX_COSTS = 10_000

_DENSE = Label("dense products", "they are left to torch's BLAS")
_OWN_PYTHON = Label("your own Python", "Edgewise does not speed up the interpreter")
_CALLS = Label("Python in torch, PyG and Edgewise", "each op has a fixed cost, however small it is")
_COMPILED = Label("compiled code", "Edgewise's hooks do not act within it")
_COMPILING = Label("compiling", "torch does it once for each function and kind of input")
_BACKWARD = Label("a backward pass", "within a compiled function, it is not timed op by op")
_TORCHS_HALF = Label("torch's part of an op", "Edgewise replaces only its backward pass")
_WORKERS = Label("a loader's workers", "the program waits while they start and make batches")
_LEFT_TO_TORCH = "it is left to torch"
_LEFT_TO_PYG = "this part of it is left to PyG and torch"
_NO_FASTER_FORM = "Edgewise has no faster form of it"
_AROUND_STEP = "Edgewise takes only its arithmetic, on the CPU"
_NOT_TAKEN = "these calls are too small to gain, or of a kind that Edgewise does not take"

_DENSE_OPS = frozenset(
    {"addbmm", "addmm", "addmv", "baddbmm", "bmm", "matmul", "mm", "mv"}
    | {"bilinear", "einsum", "linear", "tensordot", "trilinear"}
)
_OP_NAMES = {"index": "indexing", "index_put": "assigning by index", "compare": "comparisons"}
# The keys under which their hooks count outcomes.
_HOOKED_OPS = {
    "dropout": "torch.dropout",
    "embedding": "torch.embedding",
    "index": "Tensor.__getitem__",
    "index_select": "torch.index_select",
    "sparse.mm": "sparse products",
    "spmm": "sparse products",
}
_HOOKED_FETCH = "DataLoader.fetch"
_HOOKED_OPTIMIZERS = {
    "torch.optim.adam": "Adam.step",
    "torch.optim.adamw": "Adam.step",
    "torch.optim.sparse_adam": "SparseAdam.step",
}
_OPS_THAT_HOLD_THE_GIL = ("as_tensor", "tensor", "tolist")
_OP_HOMES = (torch.Tensor, torch._C._VariableFunctions, torch._C._nn)
_NUMPY = ("np.", "numpy.")

_LOADERS = ("torch.utils.data.", "torch_geometric.loader.", "edgewise.loader.")
_DATASETS = (
    "torch_geometric.datasets.",
    "torch_geometric.data.dataset",
    "torch_geometric.data.in_memory_dataset",
    "torch_geometric.io.",
    "ogb.io.",
)
_GRAPH_BATCHES = ("torch_geometric.loader.dataloader", "torch_geometric.data.dataset")
# What is done once for each class of layer, or each hook.
_FIRST_USES = (
    "torch_geometric.template",
    "edgewise.pyg.fingerprints",
    "edgewise.pyg.everywhere.optimizers.trial",
)
_COMPILERS = ("torch._dynamo.convert_frame", "torch._inductor.compile_fx", "torch.jit.frontend")
_COMPILED_CODE = ("torch._inductor.", "torch._functorch._aot_autograd.")
_MODULE_CALL = "torch.nn.modules.module"
_ENGINE = "_engine_run_backward"


def add(costs: Counter[Cost], cost: Cost, seconds: float) -> None:
    """A program that keeps generating code has no end of lines."""
    is_kept = len(costs) < _MAX_COSTS or cost in costs or cost == TIMED_BACKWARD
    costs[cost if is_kept else Cost(cost.category)] += seconds  # type: ignore[assignment]


def _declined_function(stack: Stack) -> Label | None:
    """The outermost whose hook gave a reason, since that is the one that the user called."""
    for hook, called in pairwise(reversed(stack)):
        key = guarding.KEYS.get(id(hook.code))
        if key and called.owner is not Owner.HOOK and (reason := records.latest_reasons.get(key)):
            return Label(re.sub(r"^([a-z_]\w*\.)+", "", key), reason)
    return None


def _unfused_layer(stack: Stack) -> Label | None:
    is_in_rule = False
    for frame in stack:
        if frame.layer:
            if frame.outcome and not is_in_rule:
                return Label(f"{frame.layer}, not fused", frame.outcome)
            is_in_rule = False
        is_in_rule = is_in_rule or (frame.owner is Owner.HOOK and frame.code.co_name == "attempt")
    return None


def _within_last_module(stack: Stack) -> Stack:
    return list(takewhile(lambda frame: frame.module != _MODULE_CALL, within_users_code(stack)))


def _is_ours(stack: Stack) -> bool:
    """Also where our code has called torch's, unless that is one of the model's modules."""
    for frame in _within_last_module(stack):
        if frame.owner not in (Owner.TORCH, Owner.LIBRARY):
            return frame.owner is Owner.EDGEWISE
    return False


def _has(stack: Stack, modules: str | tuple[str, ...]) -> bool:
    return any(frame.module.startswith(modules) for frame in stack)


def _loading(stack: Stack) -> Label | None:
    """Its `what` is empty where the work is ours."""
    in_loader = _has(stack, _LOADERS)
    if not (in_loader or _has(stack, _DATASETS)):
        return None
    if _has(stack, ("multiprocessing.", "queue")) or _has(stack[:1], "threading"):
        return _WORKERS
    if _is_ours(stack):
        return Label("", "")
    if declined := _declined_function(stack):
        return declined
    for frame in stack:
        if frame.owner is Owner.USER:
            return Label("your own code, while loading", _OWN_PYTHON.reason)
        if frame.module.startswith("torch_geometric.transforms."):
            return _function_of_pyg([frame])
        if frame.module.startswith(_LOADERS if in_loader else _DATASETS):
            break
    if not in_loader:
        return Label("reading a dataset", "it is left to PyG")
    entry = next(frame for frame in reversed(stack) if frame.module.startswith(_LOADERS))
    if entry.code.co_name == "__init__":
        return Label("setting up a loader", _LEFT_TO_PYG)
    is_fetching = _has(stack, "torch.utils.data._utils.fetch") and _has(stack, _GRAPH_BATCHES)
    reason = _reason_of_hook(_HOOKED_FETCH, _LEFT_TO_PYG) if is_fetching else _LEFT_TO_PYG
    return Label("making batches", reason)


def _function_of_pyg(stack: Stack) -> Label | None:
    is_hooked = False
    for frame in reversed(stack):
        is_hooked = is_hooked or id(frame.code) in guarding.KEYS
        if frame.owner is Owner.PYG:
            name = frame.code.co_name
            if frame.module.startswith("torch_geometric.transforms."):
                if frame.module.endswith(("base_transform", "compose")):
                    continue
                name = f"the transform {frame.module.rpartition('.')[2]}"
            elif name == "forward" or name.startswith(("_", "<")):
                continue
            return Label(name, _NOT_TAKEN if is_hooked else _NO_FASTER_FORM)
    return None


def _reason_of_hook(key: str, otherwise: str) -> str:
    """For a hook on torch, which leaves no frame to say which call it declined."""
    outcomes = records.of_function(key).copy()
    del outcomes[records.FUSED]
    return outcomes.most_common(1)[0][0] if outcomes else otherwise


def _larger_task(stack: Stack) -> Label | None:
    """What the user would know an op by, where it is one of many in a library's function."""
    called = _within_last_module(stack)
    for module in (frame.module for frame in called if frame.module != "torch.optim.optimizer"):
        if module in _HOOKED_OPTIMIZERS:
            return Label("the optimizer", _reason_of_hook(_HOOKED_OPTIMIZERS[module], _AROUND_STEP))
        if module.startswith("torch.optim.") and module != "torch.optim._functional":
            return Label("the optimizer", _LEFT_TO_TORCH)
    if _has(stack, _COMPILED_CODE):
        return _COMPILED
    if 0 < len(called) < len(stack) and all(frame.owner is Owner.LIBRARY for frame in called):
        caller, entry = stack[len(called)], called[-1]
        name = operation_at(caller.code, caller.offset).rpartition(".")[2] or entry.code.co_name
        return Label(f"{entry.module.partition('.')[0]}'s {name}", _NO_FASTER_FORM)
    return _function_of_pyg(called)


def _torch_op(stack: Stack, op: str) -> Label:
    """`F.cross_entropy` is several ops, which the user knows by one name."""
    for frame in takewhile(lambda frame: frame.module == "torch.nn.functional", stack):
        op = frame.code.co_name
    reason = _reason_of_hook(_HOOKED_OPS[op], _NOT_TAKEN) if op in _HOOKED_OPS else _LEFT_TO_TORCH
    return Label(_OP_NAMES.get(op, op), reason)


def _cost(stack: Stack, category: Category, label: Label) -> Cost:
    return Cost(category, *label, *users_line(stack)) if label.what else Cost(category)


def _in_context(stack: Stack, category: Category, label: Label) -> Cost:
    """A hook's own reason says more than the op's."""
    found = _declined_function(stack) or _unfused_layer(stack)
    if not found and category is Category.REST:
        found = _larger_task(stack)
    return _cost(stack, category, found or label)


def _cost_of_op(stack: Stack, op: str) -> Cost:
    if op in _DENSE_OPS:
        return _in_context(stack, Category.DENSE, _DENSE)
    return KERNELS if _is_ours(stack) else _in_context(stack, Category.REST, _torch_op(stack, op))


@lru_cache(maxsize=4096)
def _op_called(callee: str) -> str:
    """The name of the torch op, if it may be one."""
    home, dot, name = callee.rpartition(".")
    if callee.startswith(_NUMPY) or (not dot and hasattr(builtins, name)):
        return ""
    if home.endswith(("sparse", "_native")):  # Their `mm` is no dense product.
        return f"{home.rpartition('.')[2]}.{name}"
    is_op = home.partition(".")[0] in ("torch", "F") or any(
        hasattr(each, name) for each in _OP_HOMES
    )
    return name.strip("_") if is_op else ""


def _cost_of_python(stack: Stack) -> Cost:
    return _in_context(
        stack, Category.REST, _OWN_PYTHON if stack[0].owner is Owner.USER else _CALLS
    )


def _whole_phase(stack: Stack) -> Cost | None:
    """Within these, it does not matter which op is running."""
    called = within_users_code(stack)
    if _has(called, _FIRST_USES) or any(frame.owner is Owner.IMPORTER for frame in called):
        return Cost(Category.START_UP)
    if _has(stack, _COMPILERS):
        return _cost(stack, Category.REST, _COMPILING)
    for frame, caller in reversed([*pairwise(stack)]):
        if frame.code.co_name == _ENGINE:
            is_timed = caller.owner is Owner.PROFILE
            return TIMED_BACKWARD if is_timed else _cost(stack, Category.REST, _BACKWARD)
    if not stack or any(frame.owner is Owner.PROFILE for frame in stack):
        return Cost(Category.REST)
    loading = _loading(stack)
    return None if loading is None else _cost(stack, Category.LOADING, loading)


def cost_of_sample(stack: Stack, held_gil: bool) -> Cost:
    """Ops release the GIL. A thread that held it ran Python, and was seen only at its next op."""
    if phase := _whole_phase(stack):
        return phase
    callee = operation_at(stack[0].code, stack[0].offset)
    op = _op_called(callee)
    if held_gil and not (op in _OPS_THAT_HOLD_THE_GIL or callee.startswith(_NUMPY)):
        return _cost_of_python(stack)
    if op:
        return _cost_of_op(stack, op)
    if _is_ours(stack):
        return _cost(stack, Category.REST, _TORCHS_HALF) if callee == "stock" else KERNELS
    if callee:
        name = "an op in torch.ops" if stack[0].module == "torch._ops" else callee.lstrip(".")
        return _in_context(stack, Category.REST, Label(name, _NO_FASTER_FORM))
    return _cost_of_python(stack)


@lru_cache(maxsize=1024)
def _op_of_node(name: str) -> str:
    words = re.findall(r"[A-Z][a-z0-9]*", re.sub(r"^.*::|Backward\d*$", "", name))
    return "_".join(words).lower().removeprefix("native_") or name


def cost_of_node(name: str, is_ours: bool, origin: Stack) -> Cost:
    """Of a node in a backward pass. `origin` is where the forward pass made it."""
    if is_ours:
        return KERNELS
    if name.startswith("CompiledFunction"):
        return _cost(origin, Category.REST, _COMPILED)
    return _cost_of_op(origin, _op_of_node(name))


def cost_of_finishing(caller: Stack) -> Cost:
    label = Label("the end of a backward pass", "torch tidies up, and ranks exchange gradients")
    return _cost(caller, Category.REST, label)
