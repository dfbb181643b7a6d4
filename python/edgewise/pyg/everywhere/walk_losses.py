"""The losses of Node2Vec and MetaPath2Vec, with no row of the embedding for each pair.

The embedding looks up each node once, so its gradient is sparse or dense as torch would make it.
What follows the scores is left to torch's own functions, whose saturation shows in the loss.
"""

import inspect
from types import FunctionType

import torch
from torch import Tensor
from torch.nn import Embedding, Module, functional
from torch_geometric.nn.models import MetaPath2Vec, Node2Vec, metapath2vec

from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.ops.skip_gram.primitives import DistinctValues, WalkScores
from edgewise.pyg import scope
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.fingerprints import fingerprint
from edgewise.pyg.patching import stock_of
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sublayers import has_hooks

_TORCH_EMBEDDING = vars(inspect.getmodule(Embedding))


def _only_looks_up(embedding: Embedding) -> bool:
    """Whether a row comes out the same however often, and among whichever others, it is read."""
    forward = stock_of(Embedding.forward)
    return (
        type(embedding) is Embedding
        and not has_hooks(embedding)
        and "forward" not in vars(embedding)
        and Embedding.__call__ is Module.__call__
        and isinstance(forward, FunctionType)
        and forward.__globals__ is _TORCH_EMBEDDING
        and fingerprint(stock_of(functional.embedding)) == "embedding"
        and embedding.max_norm is None
        and not embedding.scale_grad_by_freq
    )


def _are_walks(walks: Tensor) -> bool:
    return (
        scope.is_plain_torch(walks)
        and walks.dtype in INDEX_DTYPES
        and walks.ndim == 2
        and walks.shape[0] > 0
        and walks.shape[1] > 1
    )


def _walk_by_walk(model: Node2Vec | MetaPath2Vec, real: Tensor, random: Tensor) -> Tensor:
    """PyG lists every walk's first window, then every second. Those of one walk share most nodes.

    Only the speed depends on whether these did come from the model's own sampler.
    """
    length, width = getattr(model, "walk_length", None), real.shape[1]
    windows = length + 2 - width if type(length) is int else 1
    if windows < 2 or real.shape[0] % windows or random.shape[0] % windows:
        return torch.cat([real, random])
    parts = [part.unflatten(0, (windows, -1)).transpose(0, 1) for part in (real, random)]
    return torch.cat(parts).flatten(0, 1)


def _loss(model: Node2Vec | MetaPath2Vec, real: Tensor, random: Tensor, epsilon: float) -> Tensor:
    embedding = model.embedding
    require(_only_looks_up(embedding), "its embedding does more than look rows up")
    table = embedding.weight
    require(
        scope.is_plain_torch(table)
        and table.dtype in (torch.float32, torch.float64)
        and table.shape[1:] == (model.embedding_dim,)
        and table.numel() > 0,
        "its embedding is not a plain float32 or float64 table on the CPU",
    )
    require(
        _are_walks(real) and _are_walks(random) and real.shape[1] == random.shape[1],
        "its walks are not two matrices of indices, of one width",
    )
    walks = _walk_by_walk(model, real, random)
    try:
        nodes, walks = DistinctValues("loss", walks, table.shape[0]).run()
    except IndexError:
        raise Unfused("a node is out of range") from None
    scores = WalkScores(embedding(nodes), walks).run()
    of_real, of_random = scores.split([real.shape[0], random.shape[0]])
    found, rejected = torch.sigmoid(of_real), 1 - torch.sigmoid(of_random)
    return -(torch.log(found + epsilon).mean() + torch.log(rejected + epsilon).mean())


def _node2vec_loss(self: Node2Vec, pos_rw: Tensor, neg_rw: Tensor) -> Tensor:
    return _loss(self, pos_rw, neg_rw, self.EPS)


def _metapath2vec_loss(self: MetaPath2Vec, pos_rw: Tensor, neg_rw: Tensor) -> Tensor:
    return _loss(self, pos_rw, neg_rw, metapath2vec.EPS)


def hook() -> None:
    before_method(Node2Vec, "loss", _node2vec_loss)
    before_method(MetaPath2Vec, "loss", _metapath2vec_loss)
