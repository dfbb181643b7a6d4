"""How much of each suite a run takes."""

from typing import NamedTuple

from suites import MESSAGES, SUITES, WEIGHTED


class Size(NamedTuple):
    # For each suite, its (graphs, variants) blocks. None stands for all that the suite has.
    suites: dict
    # The suites that also run under the default allocator.
    under_default: tuple = ()
    rounds: int = 7
    # With --against: how many sets of new processes time every case, and the second after which
    # doubtful cases get no more.
    paired_passes: int = 1
    further_passes_until: float = float("inf")
    # If set, the suites share their processes.
    has_small_inputs: bool = False

    def blocks(self, name):
        suite = SUITES[name]
        if suite.graph_of:
            return [((graph,), (variant,)) for variant, graph in suite.graph_of.items()]
        return [
            (graphs or suite.graphs, variants or suite.variants)
            for graphs, variants in self.suites[name]
        ]


_ALL = [(None, None)]
_QUICK_KERNEL = [(("cora", "mini"), (1, 16, 64))]
_QUICK = {
    "layers": [(("cora", "mini"), None)],
    "train": [(("cora", "mutag", "mini"), None)],
    "attention": [(("mini",), None)],
    "spmm-sum": [(("cora",), (16,)), (("small",), (1, 16, 47, 128))],
    "spmm-cold": [(("cora", "small"), (16,))],
    **{name: [(("cora", "mini"), (12,))] for name in WEIGHTED},
    "spmm-max": _QUICK_KERNEL,
    "spmm-backward": _QUICK_KERNEL,
    "scatter-sum": _QUICK_KERNEL,
    "scatter-max": _QUICK_KERNEL,
    "segment-sum": _QUICK_KERNEL,
    "softmax-sorted": [(("cora", "mini"), (4,))],
    "softmax-unsorted": [(("cora", "mini"), (4,))],
    "sample": [(("mini",), None)],
    "loader": [(("cora", "mini", "small"), None)],
    "minibatch": [(("mini",), ("sage",))],
    "neighbors": [(("points-50k",), None)],
    "features": _ALL,
    "fps": [(("clouds",), None)],
    "walks": [(("mini",), ("uniform", "roaming"))],
    "sparse": [(("cora", "mini"), None)],
    "matmul": [(("cora", "mini"), None)],
    "standins": [(("cora", "mini"), None)],
}

_KERNEL_GRAPHS = "cora", "facebook", "tolokers", "small"
_KERNEL = [(_KERNEL_GRAPHS, (1, 16, 47, 128)), (("medium",), (16,))]
_SOFTMAX = [(_KERNEL_GRAPHS, (1, 8))]
_PUBLISHED = {
    "spmm-sum": [((*_KERNEL_GRAPHS, "communities"), None), (("medium", "large"), (16, 64))],
    "spmm-cold": [((*_KERNEL_GRAPHS, "medium"), None)],
    **{name: [(("facebook", "small"), None)] for name in WEIGHTED},
    "spmm-max": _KERNEL,
    "spmm-backward": [(_KERNEL_GRAPHS, (1, 16, 47))],
    "scatter-sum": _KERNEL,
    "scatter-max": _KERNEL,
    "segment-sum": _KERNEL,
    "softmax-sorted": _SOFTMAX,
    "softmax-unsorted": _SOFTMAX,
    "train": [(("cora", "mutag"), None), (("small",), ("gcn",))],
    "attention": [(("tolokers",), ("gat", "transformer"))],
    "compile": [(("tolokers",), ("index_add",))],
    "layers": [(("cora", "facebook"), None)],
    "sample": [(("slashdot",), None), (("large",), ("uniform", "serial"))],
    "loader": [(("gowalla", "slashdot"), None)],
    "minibatch": [(("slashdot",), None)],
    "neighbors": [(("bunny", "points-100k"), None)],
    "features": _ALL,
    "fps": [(("bunny", "clouds"), None)],
    "walks": [(("large",), ("uniform", "roaming"))],
    "sparse": [(("cora", "facebook", "small"), None)],
    "matmul": [(("cora", "facebook", "small"), None)],
    "scaling": _ALL,
    "standins": [(("cora", "facebook"), None)],
}

SIZES = {
    "quick": Size(
        _QUICK, rounds=4, paired_passes=2, further_passes_until=280, has_small_inputs=True
    ),
    "published": Size(_PUBLISHED, under_default=("train", "attention", "minibatch")),
    "full": Size(dict.fromkeys(SUITES, _ALL), under_default=tuple(SUITES.keys() - MESSAGES)),
}
