"""The seeds of each batch, and what the batch says about them."""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch_geometric.sampler import EdgeSamplerInput, NodeSamplerInput

from edgewise.compat import is_pygs
from edgewise.dispatch.checks import as_edge_index

_FIELDS = {
    NodeSamplerInput: ("input_id", "node", "time"),
    EdgeSamplerInput: ("input_id", "row", "col", "label", "time"),
}


def draw_seed(generator: torch.Generator | None = None) -> int:
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def check_inputs(loader: Any, options: dict[str, Any]) -> None:
    """PyG is silent about lengths that do not match. What it can run with is only warned of."""
    count = len(loader.dataset)
    for name in ("input_time", "edge_label", "edge_label_time"):
        rows = count if options.get(name) is None else len(options[name])
        text = f"sample: {name} has {rows} rows, but there are {count} inputs"
        if rows < count:
            raise ValueError(text)
        if rows > count:
            warnings.warn(f"{text}; the first rows are used", stacklevel=4)
    given = options.get("input_nodes", options.get("edge_label_index"))
    given = (
        given[-1] if loader.input_data.input_type and isinstance(given, (tuple, list)) else given
    )
    if not isinstance(given, Tensor):
        return
    if "edge_label_index" in options:
        as_edge_index("sample", given)
    elif given.dtype == torch.bool:
        topology = loader.node_sampler.topology
        nodes = topology.counts[topology.number_of(loader.input_data.input_type)]
        if given.shape != (nodes,):
            text = f"sample: input_nodes is a mask of {list(given.shape)}, but should be [{nodes}]"
            warnings.warn(text, stacklevel=4)


def inputs_at(
    inputs: NodeSamplerInput | EdgeSamplerInput, index: Tensor
) -> NodeSamplerInput | EdgeSamplerInput:
    """`inputs[index]`. PyG's own way, with brackets, takes a tenth of a small batch's time."""
    kind = type(inputs)
    if kind not in _FIELDS or not is_pygs(kind.__getitem__) or index.ndim != 1:
        return inputs[index]
    part = object.__new__(kind)
    part.input_type = inputs.input_type
    for name in _FIELDS[kind]:
        values = getattr(inputs, name)
        if values is not None and (type(values) is not Tensor or not values.is_cpu):
            return inputs[index]
        setattr(part, name, None if values is None else values.index_select(0, index))
    if part.input_id is None:
        part.input_id = index
    return part


def are_same_seeds(first: Any, second: Any) -> bool:
    """Whether two inputs of a sampler lead to the same sample."""
    for name in ("node", "time") if hasattr(first, "node") else ("row", "col", "time"):
        a, b = getattr(first, name), getattr(second, name)
        if a is not b and (a is None or b is None or a.dtype != b.dtype or not a.equal(b)):
            return False
    return bool(first.input_type == second.input_type)


def metadata_of(inputs: Any, negatives: Any, link_ends: Tensor) -> tuple[Any, ...]:
    """The `metadata` of PyG's sampler output."""
    if hasattr(inputs, "node"):
        return inputs.input_id, inputs.time
    count, label, time = len(inputs.row), inputs.label, inputs.time
    if negatives is not None and negatives.is_triplet():
        others = link_ends[2 * count :].view(negatives.amount, count).t().contiguous().squeeze(1)
        return inputs.input_id, link_ends[:count], link_ends[count : 2 * count], others, time
    total = len(link_ends) // 2
    if negatives is not None:
        label = torch.ones(count, device="cpu") if label is None else label
        label = torch.cat([label, label.new_zeros(total - count, *label.shape[1:])])
        time = None if time is None else time[torch.arange(total, device="cpu") % count]
    return inputs.input_id, link_ends.view(2, total), label, time
