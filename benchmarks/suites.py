"""What is measured. A suite's cases are its graphs times its variants."""

from typing import NamedTuple

import message_cases as layers

GRAPHS = (
    *("cora", "facebook", "github", "slashdot", "tolokers", "gowalla"),
    *("small", "communities", "medium", "large"),
    *("ogbn-arxiv", "reddit", "ogbn-products"),
)
WIDTHS = (1, 4, 16, 47, 64, 128, 256)
WEIGHTED_WIDTHS = (1, 4, 12, 16, 47, 64, 128, 256)
HEADS = (1, 4, 8)
LAYERS = (
    *("GCNConv", "SAGEConv", "SAGEConv-multi", "GINConv", "GINEConv", "GraphConv"),
    *("GATConv", "GATv2Conv", "TransformerConv", "TransformerConv-edges"),
    *("LGConv", "APPNP", "SGConv", "TAGConv", "ChebConv", "GCN2Conv", "GatedGraphConv", "RGCNConv"),
    *("PNAConv", "EdgeConv", "global_add_pool", "global_mean_pool", "global_max_pool"),
)
SAMPLED_GRAPHS = ("large", "gowalla", "slashdot")
OURS = "Edgewise"
# The install that --against names.
BASELINE = "baseline"
STOCK = "stock PyG"
UNDEFERRED = "not deferring"
GENERAL = "without its rule"


class Suite(NamedTuple):
    title: str
    graphs: tuple = GRAPHS
    # Empty for the calls that package_calls.py lists.
    variants: tuple = WIDTHS
    # The most edges x width: what three processes can hold, or the slowest peers can finish.
    limit: float = float("inf")
    # If set, the cases run models, and are checked against this contender rather than NumPy.
    reference: str = ""
    # How far a model's scores may lie from the reference's.
    tolerance: float = 1e-3
    samples: bool = False
    is_utility: bool = False
    # New processes for every case, where the heaps left by one would not leave room for the next.
    isolates_cases: bool = False
    # If set, each variant has one graph of its own.
    graph_of: dict | None = None
    target: str = ""


def _on_own_graphs(title, graph_of, target):
    return Suite(title, (), tuple(graph_of), reference=STOCK, graph_of=graph_of, target=target)


MESSAGES = {
    "messages": _on_own_graphs("Shallow messages", layers.SHALLOW, "3×, a third of the memory"),
    "edge-networks": _on_own_graphs("Deep networks on edges", layers.DEEP, "1.4×, half the memory"),
    "tiny-messages": Suite(
        "Messages on tiny graphs",
        layers.TINY_GRAPHS,
        (*layers.OWN_GRAPHS, *layers.FURTHER),
        reference=STOCK,
        target="none under 1×",
    ),
    "rules": Suite(
        "Rules, against the general path",
        (layers.RULE_GRAPH, *layers.TINY_GRAPHS),
        layers.WITH_RULES,
        reference=GENERAL,
        target="a rule stays if it gains over 1.1×",
    ),
}

WEIGHTED = {
    name: Suite(f"Weighted SpMM on {form}", variants=WEIGHTED_WIDTHS)
    for name, form in {
        "weighted": "a Graph, same weights",
        "weighted-new": "a Graph, new weights",
        "weighted-bare": "an edge_index, same weights",
        "weighted-bare-new": "an edge_index, new weights",
    }.items()
}

SUITES = {
    **MESSAGES,
    "spmm-sum": Suite("SpMM sum, warm"),
    "spmm-cold": Suite("SpMM sum, cold", variants=(16, 64)),
    **WEIGHTED,
    "spmm-max": Suite("SpMM max", limit=6e8),
    "spmm-backward": Suite("SpMM backward with weight gradients", limit=6e8),
    "scatter-sum": Suite("Unsorted scatter sum", limit=6e8),
    "scatter-max": Suite("Unsorted scatter max", limit=6e8),
    "segment-sum": Suite("Sorted segment sum", limit=6e8),
    "train": Suite(
        "Training step",
        ("small", "cora", "mutag"),
        ("gcn", "sage", "gin", "graph"),
        reference=STOCK,
    ),
    "attention": Suite(
        "Attention training step",
        ("small", "tolokers"),
        ("gat", "gatv2", "transformer"),
        reference=STOCK,
    ),
    "softmax-sorted": Suite("Edge softmax, sorted", variants=HEADS, limit=1.3e8),
    "softmax-unsorted": Suite("Edge softmax, unsorted", variants=HEADS, limit=1.3e8),
    "compile": Suite(
        "Hand-written GCN step",
        ("small", "tolokers"),
        ("index_add", "scatter_add"),
        reference="Inductor",
    ),
    "layers": Suite("One layer, forward and backward", ("cora", "small"), LAYERS, reference=STOCK),
    "sample": Suite(
        "Sampling four batches",
        SAMPLED_GRAPHS,
        ("uniform", "serial", "hetero", "temporal", "weighted", "labor"),
        samples=True,
    ),
    "loader": Suite("Loading 24 batches with features", SAMPLED_GRAPHS, ("epoch",), samples=True),
    "minibatch": Suite(
        "Training GraphSAGE on four batches",
        SAMPLED_GRAPHS,
        ("sage", "unedited"),
        reference=STOCK,
        tolerance=0.1,  # Each contender draws its own neighbours.
        samples=True,
        isolates_cases=True,
    ),
    "neighbors": Suite(
        "Neighbours in three dimensions",
        ("bunny", "points-100k", "points-1m"),
        ("knn", "radius"),
        is_utility=True,
    ),
    "features": Suite(
        "Neighbours in 64 dimensions", ("clouds-64d",), ("features",), is_utility=True
    ),
    "fps": Suite("Farthest points", ("bunny", "points-50k", "clouds"), ("fps",), is_utility=True),
    "walks": Suite("Random walks", ("large",), ("uniform", "homing", "roaming"), is_utility=True),
    "sparse": Suite(
        "Coalesce and transpose",
        ("cora", "facebook", "slashdot", "gowalla", "small", "large"),
        ("coalesce", "transpose"),
        is_utility=True,
    ),
    "matmul": Suite(
        "Sparse × sparse",
        ("cora", "facebook", "slashdot", "communities", "small"),
        ("square",),
        is_utility=True,
    ),
    "scaling": Suite("Ten times the size", ("small", "small-x10"), (16, 64)),
    "standins": Suite("The compiled packages", ("cora", "small"), (), is_utility=True),
}
