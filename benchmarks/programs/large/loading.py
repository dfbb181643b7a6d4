"""PyG's loader, as the sampled programs set it up."""

from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader


def neighbor_loader(dataset, seeds, fanouts, shuffle, batch_size=1024):
    graph = Data(x=dataset.x, edge_index=dataset.edge_index, y=dataset.y)
    return NeighborLoader(graph, fanouts, input_nodes=seeds, batch_size=batch_size, shuffle=shuffle)
