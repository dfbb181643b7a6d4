"""What large_programs.py runs, and which ratios it reports. A *side* is one process of a case."""

from typing import NamedTuple


class Side(NamedTuple):
    title: str
    library: str
    arguments: tuple = ()
    # A switch of Edgewise's that is set to 0.
    without: str = ""


SIDES = {
    "stock": Side("stock PyG", "pyg"),
    "edgewise": Side("Edgewise", "edgewise"),
    "undeferred": Side("Edgewise, not deferring", "edgewise", without="EDGEWISE_DEFER"),
    "unkept": Side("Edgewise, no kept aggregate", "edgewise", without="EDGEWISE_KEEP_AGGREGATES"),
    "trimmed": Side("trimmed by hand", "edgewise", without="EDGEWISE_DEFER"),
    "dgl": Side("DGL", "dgl"),
    "dgl-workers": Side("DGL, 2 workers", "dgl", ("--workers=2",)),
    "dgl-by-hand": Side("DGL, normalised by hand", "dgl", ("--normalise=once",)),
}


class Ratio(NamedTuple):
    """How many times as fast `ours` is as the fastest of `peers`, over some kinds of step."""

    work: str
    kinds: tuple
    ours: str
    peers: tuple
    target: float | None = None


class Case(NamedTuple):
    title: str
    data: str
    # For each side, its program and its number of steps. The slow ones take fewer.
    sides: dict
    ratios: list
    arguments: tuple = ()
    # The largest share of stock PyG's peak memory that Edgewise should need.
    memory_target: float | None = None


def _on_batches(ours, *peers, target=None):
    return Ratio("one batch", ("batch",), ours, peers, target)


def _whole_graph(layer, hidden, dropout, target):
    is_wide = hidden > 64
    steps = 5 if is_wide else 12
    sides = {
        "stock": ("whole_graph", 1 if is_wide else 2),
        "edgewise": ("whole_graph", steps),
        "unkept": ("whole_graph", steps),
        "dgl": ("whole_graph_dgl", 3 if is_wide else 9),
    }
    pairs = [("edgewise", "dgl", target), ("unkept", "dgl", target), ("edgewise", "stock", None)]
    if layer == "gcn" and not is_wide:
        sides["dgl-by-hand"] = sides["dgl"]
        pairs.append(("edgewise", "dgl-by-hand", None))
    ratios = [
        Ratio(work, (kind,), ours, (peer,), goal)
        for kind, work in {"all": "loss on all", "tenth": "loss on a tenth"}.items()
        for ours, peer, goal in pairs
    ]
    title = f"whole-graph {'GCN' if layer == 'gcn' else 'GraphSAGE'}, {hidden} wide"
    arguments = f"--layer={layer}", f"--hidden={hidden}", f"--dropout={dropout}"
    return Case(title + (", dropout" if dropout else ""), "arxiv", sides, ratios, arguments)


CASES = {
    "sage": Case(
        "sampled GraphSAGE",
        "products",
        {
            "stock": ("sage", 3),
            "edgewise": ("sage", 9),
            "trimmed": ("sage_trimmed", 9),
            "dgl": ("sage_dgl", 9),
            "dgl-workers": ("sage_dgl", 9),
            "undeferred": ("sage", 3),
        },
        [
            _on_batches("edgewise", "stock", target=10),
            _on_batches("edgewise", "trimmed", target=0.8),  # At most a quarter longer.
            _on_batches("edgewise", "dgl", "dgl-workers", target=1.5),
            _on_batches("undeferred", "stock"),
            _on_batches("trimmed", "stock"),
        ],
        memory_target=0.5,
    ),
    "gat": Case(
        "sampled GAT",
        "products",
        {"stock": ("gat", 3), "edgewise": ("gat", 9)},
        [_on_batches("edgewise", "stock", target=8)],
    ),
    "layerwise": Case(
        "two layers, then layer-wise inference",
        "reddit",
        {"stock": ("layerwise", 3), "edgewise": ("layerwise", 6)},
        [
            Ratio("training", ("training",), "edgewise", ("stock",)),
            Ratio("inference", ("inference",), "edgewise", ("stock",)),
            Ratio("both", ("training", "inference"), "edgewise", ("stock",), 4),
        ],
    ),
    "gcn-64": _whole_graph("gcn", 64, 0, target=2),
    "sage-64": _whole_graph("sage", 64, 0, target=1.6),
    "gcn-256": _whole_graph("gcn", 256, 0.5, target=2),
    "sage-256": _whole_graph("sage", 256, 0.5, target=1.6),
}

# What the published run has time for: every kind of case, and its fastest peer.
PUBLISHED = {
    "sage": ("stock", "edgewise", "trimmed", "dgl", "dgl-workers", "undeferred"),
    "gat": ("stock", "edgewise"),
    "layerwise": ("stock", "edgewise"),
    "gcn-64": ("stock", "edgewise", "unkept", "dgl"),
    "sage-64": ("stock", "edgewise", "dgl"),
    "gcn-256": ("edgewise", "dgl"),
}
