import torch
from batches import BATCH_SIZE, FANOUTS, NODE_TYPES, WIDTHS, epoch_run, last_of, untyped

import edgewise as ew
from edgewise.train.encoders import new_encoder
from edgewise.train.views.sampled import LayerwiseLoader, blocks_of

# isort: split
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NodeSamplerInput

from contenders import pyg_loading


def sample(case):
    """One batch at a time, as the peers do, and not several side by side."""
    data, options = Data(edge_index=case.graph.by_target, num_nodes=case.graph.nodes), {}
    kind = times = None
    if case.variant == "weighted":
        data.edge_weight, options = case.weight, {"weight_attr": "edge_weight"}
    elif case.variant == "temporal":
        data.edge_time, options, times = case.times, {"time_attr": "edge_time"}, case.seed_times
    elif case.variant == "hetero":
        data, kind = HeteroData(), NODE_TYPES[0]
        data.set_value_dict("num_nodes", case.typed_counts)
        data.set_value_dict("edge_index", case.typed_edges)
    sampler = ew.NeighborLoader(
        data, FANOUTS, kind, labor=case.variant == "labor", **options
    ).node_sampler
    inputs = [NodeSamplerInput(None, seeds, times, kind) for seeds in case.seed_batches]

    def describe(out):
        if kind is None:
            return torch.stack([out.node[out.row], out.node[out.col]])
        return untyped(
            {k: (out.node[k[0]][out.row[k]], out.node[k[2]][out.col[k]]) for k in out.row}
        )

    def run():
        out = last_of(map(sampler.sample_from_nodes, inputs))
        return lambda: [describe(out)]

    return run


def minibatch(case):
    if case.variant == "unedited":
        return pyg_loading.training(case, ew.NeighborLoader, trims=False, adapt=ew.accelerate)
    # The model and the loader of `edgewise train --fanout`.
    model = new_encoder("sage", WIDTHS, 0)
    model.layers.load_state_dict(pyg_loading.layers().state_dict())
    loader = LayerwiseLoader(
        pyg_loading.graph_data(case), list(FANOUTS), case.seeds, batch_size=BATCH_SIZE
    )
    return epoch_run(
        model,
        loader,
        lambda batch: (model(batch.x, blocks_of(batch)), batch.y[:BATCH_SIZE]),
    )


CONTENDERS = {
    "sample": {"Edgewise": sample},
    "loader": {"Edgewise": lambda case: pyg_loading.loading(case, ew.NeighborLoader)},
    "minibatch": {"Edgewise": minibatch},
}
