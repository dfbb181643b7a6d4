import edgewise as ew
from contenders import with_pyg


def spmm(case):
    graph = ew.Graph(case.graph.by_target, case.graph.nodes)
    return lambda: ew.spmm(graph, case.x, reduce=case.reduce)


def spmm_cold(case):
    return lambda: ew.spmm(ew.Graph(case.graph.edges, case.graph.nodes), case.x)


def spmm_backward(case):
    graph = ew.Graph(case.graph.by_target, case.graph.nodes)
    return case.backward_of(lambda x, weight: ew.spmm(graph, x, weight))


def scatter(case):
    index = case.graph.edges[1]
    return lambda: ew.scatter(case.rows, index, 0, case.graph.nodes, case.reduce)


def segment(case):
    return lambda: ew.segment(case.rows, case.graph.ptr)


def train(case):
    return with_pyg.stock(case, ew.accelerate)


CONTENDERS = {
    suite: {"Edgewise": make}
    for suite, make in {
        "spmm-sum": spmm,
        "spmm-max": spmm,
        "spmm-cold": spmm_cold,
        "scaling": spmm_cold,
        "spmm-backward": spmm_backward,
        "scatter-sum": scatter,
        "scatter-max": scatter,
        "segment-sum": segment,
        "train": train,
    }.items()
}
