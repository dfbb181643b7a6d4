"""PyG's two models of walks, on graphs with few edges."""

import torch
from torch_geometric.nn import MetaPath2Vec, Node2Vec


def node2vec_of(nodes, columns, is_sparse):
    """With only what its loss reads, since its constructor asks for the compiled packages."""
    model = Node2Vec.__new__(Node2Vec)
    torch.nn.Module.__init__(model)
    model.EPS, model.embedding_dim = 1e-15, columns
    model.embedding = torch.nn.Embedding(nodes, columns, sparse=is_sparse)
    return model


def metapath2vec_of(nodes, columns, is_sparse):
    """All but two nodes of each type are dead ends, from which a walk goes to the dummy."""
    edges = torch.tensor([[0, 1], [1, 0]])
    path = [("a", "to", "b"), ("b", "to", "a")]
    counts = {"a": nodes, "b": nodes}
    return MetaPath2Vec(
        dict.fromkeys(path, edges), columns, path, 4, 3, num_nodes_dict=counts, sparse=is_sparse
    )
