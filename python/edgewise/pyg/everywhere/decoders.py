"""PyG's inner-product decoders, which would store two rows for each edge."""

from contextlib import suppress

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import LGConv
from torch_geometric.nn.models import InnerProductDecoder, LightGCN

from edgewise.dispatch.dtypes import INDEX_DTYPES
from edgewise.dispatch.modes import learns
from edgewise.fusion.deferred.tensor import force_all
from edgewise.ops.indexing.products import InnerProducts
from edgewise.ops.skip_gram.primitives import DistinctValues
from edgewise.pyg import scope
from edgewise.pyg.deferring import is_pending
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.guarding import takes_deferred
from edgewise.pyg.refusal import Unfused, require
from edgewise.pyg.sublayers import has_hooks

_OUT_OF_RANGE = "a node is out of range"


def _plain_pairs(pairs: Tensor) -> Tensor:
    if type(pairs) is EdgeIndex:
        known: EdgeIndex = pairs
        pairs = known.as_tensor()
    if not (
        scope.is_plain_torch(pairs)
        and pairs.dtype in INDEX_DTYPES
        and pairs.ndim == 2
        and pairs.shape[0] == 2
    ):
        raise Unfused("its pairs are not a plain [2, edges] index on the CPU")
    return pairs


def _fits_kernel(z: Tensor) -> bool:
    return scope.is_plain_torch(z) and z.ndim == 2 and z.dtype in (torch.float32, torch.float64)


def _rows_of_pairs(z: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Only those of a deferred z, if they may be few. A link loader numbers their nodes first."""
    count = len(z)
    if pairs.numel() > count and 2 * int(pairs.max()) >= count:
        return z, pairs
    try:
        nodes, pairs = DistinctValues("InnerProductDecoder", pairs, count).run()
    except IndexError:
        raise Unfused(_OUT_OF_RANGE) from None
    return z[nodes], pairs


@takes_deferred
def _decode(
    self: InnerProductDecoder, z: Tensor, edge_index: Tensor, sigmoid: bool = True
) -> Tensor:
    if is_pending(z) and z.ndim == 2 and scope.is_plain_torch(edge_index):
        z, edge_index = _rows_of_pairs(z, _plain_pairs(edge_index))
    force_all([z], "`InnerProductDecoder`")
    require(_fits_kernel(z), "z is not a plain float32 or float64 matrix on the CPU")
    pairs = _plain_pairs(edge_index)
    # PyG's backward pass reads copies of the rows, so a program may write to z before that.
    if learns(z) or not z.is_contiguous():
        require(z.shape[0] <= 2 * pairs.numel(), "it reads few of the rows of z")
        z = z.clone(memory_format=torch.contiguous_format)
    try:
        scores = InnerProducts(z, pairs).run()
    except IndexError:
        raise Unfused(_OUT_OF_RANGE) from None
    return torch.sigmoid(scores) if sigmoid else scores


def _rank(
    self: LightGCN,
    edge_index: Tensor,
    edge_label_index: Tensor | None = None,
    edge_weight: Tensor | None = None,
) -> Tensor:
    """For a small batch of pairs, the layers' outputs are mixed only at the nodes in it."""
    require(
        getattr(self.get_embedding, "__func__", None) is LightGCN.get_embedding,
        "its `get_embedding` has been replaced",
    )
    require(
        all(type(conv) is LGConv and not has_hooks(conv) for conv in self.convs),
        "its layers have hooks, or are not LGConv",
    )
    pairs = _plain_pairs(edge_index if edge_label_index is None else edge_label_index)
    x, nodes = self.embedding.weight, None
    require(_fits_kernel(x), "its embedding is not a plain float32 or float64 table on the CPU")
    if pairs.numel() <= x.shape[0]:
        try:
            nodes, pairs = DistinctValues("LightGCN", pairs, x.shape[0]).run()
        except IndexError:
            raise Unfused(_OUT_OF_RANGE) from None

    def share_of(layer: int, rows: Tensor) -> Tensor:
        return (rows if nodes is None else rows[nodes]) * self.alpha[layer]

    z = share_of(0, x)
    for layer in range(self.num_layers):
        x = self.convs[layer](x, edge_index, edge_weight)
        z = z + share_of(layer + 1, x)
    call = InnerProducts(z, pairs)
    with suppress(IndexError):  # The layers have run, so torch must raise its own error here.
        if _fits_kernel(z):
            return call.run()
    return call.portable()


def hook() -> None:
    before_method(InnerProductDecoder, "forward", _decode)
    before_method(LightGCN, "forward", _rank)
