"""What a batch says about its seeds. The fields have PyG's names, in the order of its tuples."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.sampler import NegativeSampling

from edgewise.loader.pyg_types import Inputs


class OfNodes(NamedTuple):
    input_id: Tensor
    seed_time: Tensor | None


class OfLinks(NamedTuple):
    input_id: Tensor
    edge_label_index: Tensor
    edge_label: Tensor | None
    edge_label_time: Tensor | None


class OfTriplets(NamedTuple):
    input_id: Tensor
    src_index: Tensor
    dst_pos_index: Tensor
    dst_neg_index: Tensor
    seed_time: Tensor | None


Metadata = OfNodes | OfLinks | OfTriplets


def metadata_of(inputs: Inputs, negatives: NegativeSampling | None, link_ends: Tensor) -> Metadata:
    if hasattr(inputs, "node"):
        return OfNodes(inputs.input_id, inputs.time)
    count, label, time = len(inputs.row), inputs.label, inputs.time
    if negatives is not None and negatives.is_triplet():
        sources, targets = link_ends[:count], link_ends[count : 2 * count]
        others = link_ends[2 * count :].view(negatives.amount, count).t().contiguous().squeeze(1)
        return OfTriplets(inputs.input_id, sources, targets, others, time)
    total = len(link_ends) // 2
    if negatives is not None:
        label = torch.ones(count, device="cpu") if label is None else label
        label = torch.cat([label, label.new_zeros(total - count, *label.shape[1:])])
        time = None if time is None else time[torch.arange(total, device="cpu") % count]
    return OfLinks(inputs.input_id, link_ends.view(2, total), label, time)
