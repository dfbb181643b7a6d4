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

# Narrow and wide rows on tiny, real and large graphs, and the cases that Edgewise is known to lose.
_KERNEL = [(("cora",), (1, 64)), (("tolokers",), (47,)), (("small",), (16,))]
_SOFTMAX = [(("cora", "tolokers"), (1, 8))]
_PUBLISHED = {
    **dict.fromkeys(("messages", "edge-networks", "tiny-messages"), _ALL),
    "spmm-sum": [
        (("cora",), (1, 4, 16, 128)),
        (("tolokers",), (47, 128)),
        (("small",), (1, 16, 47, 128)),
        (("large",), (16,)),
    ],
    "spmm-cold": [(("cora", "small"), (16,))],
    **{name: [(("facebook",), (1, 12, 47, 128)), (("small",), (12,))] for name in WEIGHTED},
    "spmm-max": _KERNEL,
    "spmm-backward": _KERNEL,
    "scatter-sum": _KERNEL,
    "scatter-max": _KERNEL,
    "segment-sum": [*_KERNEL, (("facebook",), (256,))],
    "softmax-sorted": _SOFTMAX,
    "softmax-unsorted": _SOFTMAX,
    "train": [(("cora", "mutag"), None), (("small",), ("gin",))],
    "attention": [(("tolokers",), ("gat",))],
    "layers": [(("cora", "mini"), None)],
    "sample": [(("slashdot",), ("uniform", "serial", "hetero", "weighted", "labor"))],
    "loader": [(("slashdot",), None)],
    "minibatch": [(("slashdot",), ("sage",))],
    "neighbors": [(("bunny",), None)],
    "features": _ALL,
    "fps": [(("clouds",), None)],
    "walks": [(("slashdot",), ("uniform", "roaming"))],
    "sparse": [(("cora", "facebook"), None)],
    "matmul": [(("cora", "facebook"), None)],
    "standins": [(("cora",), None)],
}

SIZES = {
    "quick": Size(
        _QUICK, rounds=4, paired_passes=2, further_passes_until=280, has_small_inputs=True
    ),
    "published": Size(_PUBLISHED, rounds=5, has_small_inputs=True),
    "full": Size(dict.fromkeys(SUITES, _ALL), under_default=tuple(SUITES.keys() - MESSAGES)),
}
