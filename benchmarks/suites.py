"""What is measured. A suite's cases are its graphs times its variants."""

from typing import NamedTuple

GRAPHS = (
    *("cora", "facebook", "github", "slashdot", "tolokers", "gowalla"),
    *("small", "communities", "medium", "large"),
    *("ogbn-arxiv", "reddit", "ogbn-products"),
)
WIDTHS = (1, 4, 16, 47, 64, 128, 256)


class Suite(NamedTuple):
    title: str
    graphs: tuple = GRAPHS
    variants: tuple = WIDTHS
    # The most edges x width: what three processes can hold, or the slowest peers can finish.
    limit: float = float("inf")


SUITES = {
    "spmm-sum": Suite("SpMM sum, warm"),
    "spmm-cold": Suite("SpMM sum, cold", variants=(16, 64)),
    "spmm-max": Suite("SpMM max", limit=6e8),
    "spmm-backward": Suite("SpMM backward with weight gradients", limit=6e8),
    "scatter-sum": Suite("Unsorted scatter sum", limit=6e8),
    "scatter-max": Suite("Unsorted scatter max", limit=6e8),
    "segment-sum": Suite("Sorted segment sum", limit=6e8),
    "train": Suite("Training step", ("small", "cora", "mutag"), ("gcn", "sage", "gin", "graph")),
    "scaling": Suite("Ten times the size", ("small", "small-x10"), (16, 64)),
}
