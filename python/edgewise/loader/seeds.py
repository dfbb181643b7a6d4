"""The nodes or links that each batch is sampled around."""

import warnings

import torch
from torch import Tensor
from torch_geometric.sampler import EdgeSamplerInput, NodeSamplerInput

from edgewise.compat import is_pygs
from edgewise.dispatch.checks import as_edge_index
from edgewise.loader.options import Options
from edgewise.loader.pyg_types import Inputs, Loader
from edgewise.loader.topology import Topology

_FIELDS = {
    NodeSamplerInput: ("input_id", "node", "time"),
    EdgeSamplerInput: ("input_id", "row", "col", "label", "time"),
}


def check_inputs(loader: Loader, options: Options, topology: Topology) -> None:
    """PyG is silent about lengths that do not match. What it can run with is only warned of."""
    count = len(loader.dataset)
    for name in ("input_time", "edge_label", "edge_label_time"):
        values = getattr(options, name)
        rows = count if values is None else len(values)
        text = f"sample: {name} has {rows} rows, but there are {count} inputs"
        if rows < count:
            raise ValueError(text)
        if rows > count:
            warnings.warn(f"{text}; the first rows are used", stacklevel=4)
    are_links = options.edge_label_index is not None
    given = options.edge_label_index if are_links else options.input_nodes
    if loader.input_data.input_type and isinstance(given, (tuple, list)):
        given = given[-1]
    if not isinstance(given, Tensor):
        return
    if are_links:
        as_edge_index("sample", given)
    elif given.dtype == torch.bool:
        nodes = topology.counts[topology.number_of(loader.input_data.input_type)]
        if given.shape != (nodes,):
            text = f"sample: input_nodes is a mask of {list(given.shape)}, but should be [{nodes}]"
            warnings.warn(text, stacklevel=4)


def inputs_at(inputs: Inputs, index: Tensor) -> Inputs:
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


def are_same_seeds(first: Inputs, second: Inputs) -> bool:
    """Whether two inputs of a sampler lead to the same sample."""
    for name in ("node", "time") if hasattr(first, "node") else ("row", "col", "time"):
        a, b = getattr(first, name), getattr(second, name)
        if a is not b and (a is None or b is None or a.dtype != b.dtype or not a.equal(b)):
            return False
    return bool(first.input_type == second.input_type)
