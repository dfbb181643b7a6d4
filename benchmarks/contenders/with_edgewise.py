from suites import WEIGHTED

import edgewise as ew
from contenders import layers, with_pyg, with_torch

# A Graph reorders itself for speed once it has been used this often.
WARM_CALLS = 8


def _warm(case, run):
    """Warms a Graph for the case's width; narrow and wide features use different orders."""
    topology = case.graph
    if not hasattr(topology, "for_edgewise"):
        topology.for_edgewise = ew.Graph(topology.by_target, topology.nodes), set()
    graph, warmed = topology.for_edgewise
    call = run(graph)
    kind = case.suite, min(case.variant, 64)
    if kind not in warmed or graph.num_edges < 3_000_000:
        warmed.add(kind)
        for _ in range(WARM_CALLS):
            call()
    return call


def spmm(case):
    return _warm(case, lambda graph: lambda: ew.spmm(graph, case.x, reduce=case.reduce))


def spmm_cold(case):
    return lambda: ew.spmm(ew.Graph(case.graph.edges, case.graph.nodes), case.x)


class WeightedSpmm:
    def __init__(self, case):
        self.case = case
        self.forget()

    def forget(self):
        """A new tensor, like a new Graph, has no plan."""
        edges, nodes = self.case.graph.edges, self.case.graph.nodes
        self.graph = None
        self.graph = edges.clone() if self.case.is_bare else ew.Graph(edges, nodes)

    def __call__(self):
        return ew.spmm(self.graph, self.case.x, self.case.next_weight())


def spmm_backward(case):
    return _warm(case, lambda graph: case.backward_of(lambda x, weight: ew.spmm(graph, x, weight)))


def scatter(case):
    index = case.graph.edges[1]
    return lambda: ew.scatter(case.rows, index, 0, case.graph.nodes, case.reduce)


def segment(case):
    return lambda: ew.segment(case.rows, case.graph.ptr)


def train(case):
    return with_pyg.stock(case, ew.accelerate)


def softmax(case):
    if case.is_sorted:
        return lambda: ew.softmax(case.rows, ptr=case.graph.ptr)
    index = case.graph.edges[1]
    return lambda: ew.softmax(case.rows, index, num_nodes=case.graph.nodes)


CONTENDERS = {
    suite: {"Edgewise": make}
    for suite, make in {
        "spmm-sum": spmm,
        "spmm-max": spmm,
        "spmm-cold": spmm_cold,
        **dict.fromkeys(WEIGHTED, WeightedSpmm),
        "scaling": spmm_cold,
        "spmm-backward": spmm_backward,
        "scatter-sum": scatter,
        "scatter-max": scatter,
        "segment-sum": segment,
        "train": train,
        "attention": train,
        "softmax-sorted": softmax,
        "softmax-unsorted": softmax,
        "compile": lambda case: with_torch.hand_written_gcn(case, "edgewise"),
        "layers": lambda case: layers.one_pass(case, ew.accelerate),
    }.items()
}
