"""Which layers the suites of messages run, and on what. `NAME@SHARE` is a graph cut down."""

# A graph is cut down only where stock PyG would need over about 12 GB.
SHALLOW = {
    "EdgeConv": "small",
    "CGConv": "small",
    "ResGatedGraphConv": "small",
    "PNAConv": "small",
    "GENConv": "small",
    "FiLMConv": "small",
    "NNConv": "small@0.125",
    "HGTConv": "small",
    "own-gated": "small",
    "own-attention": "small",
    "own-torch": "small",
}
DEEP = {"DGCNN": "nearest", "PointNet++": "balls", "EGNN": "cliques", "SchNet": "cliques"}
OWN_GRAPHS = SHALLOW | DEEP
FURTHER = (
    *("AGNNConv", "ARMAConv", "ClusterGCNConv", "EGConv", "FAConv", "FeaStConv", "FastRGCNConv"),
    *("GeneralConv", "GMMConv", "HANConv", "LEConv", "MFConv", "MixHopConv", "PDNConv"),
    *("PointTransformerConv", "SimpleConv", "SSGConv", "WLConvContinuous"),
)
WITH_RULES = (
    *("GCNConv", "SAGEConv", "GINConv", "GINEConv", "GraphConv", "GATConv", "GATv2Conv"),
    *("TransformerConv", "LGConv", "APPNP", "SGConv", "TAGConv", "ChebConv", "GCN2Conv"),
    "RGCNConv",
)
RULE_GRAPH = "small@0.2"
TINY_GRAPHS = "cora", "molecules"


def name_and_share(graph):
    name, _, share = graph.partition("@")
    return name, float(share or 1)


def scaled(graph, scale):
    """Real graphs, and the batch of molecules, keep their size."""
    name, share = name_and_share(graph)
    is_scalable = name in ("small", *DEEP.values())
    return f"{name}@{share * scale:g}" if is_scalable and share * scale != 1 else name
