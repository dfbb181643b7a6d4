"""Each layer's fused `forward`, with that method's arguments. A rule may raise `Unfused`."""

from collections.abc import Callable

from torch_geometric import nn

from edgewise.pyg.rules import attention, neighbourhood, relational, spectral

RULES: dict[type[nn.MessagePassing], Callable[..., object]] = {
    nn.APPNP: spectral.appnp,
    nn.ChebConv: spectral.cheb,
    nn.GATConv: attention.gat,
    nn.GATv2Conv: attention.gatv2,
    nn.GCN2Conv: spectral.gcn2,
    nn.GCNConv: spectral.gcn,
    nn.GINConv: neighbourhood.gin,
    nn.GINEConv: neighbourhood.gine,
    nn.GraphConv: neighbourhood.graph_conv,
    nn.LGConv: spectral.light,
    nn.RGCNConv: relational.rgcn,
    nn.SAGEConv: neighbourhood.sage,
    nn.SGConv: spectral.simple,
    nn.TAGConv: spectral.tag,
    nn.TransformerConv: attention.transformer,
}
