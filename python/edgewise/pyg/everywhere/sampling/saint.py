"""GraphSAINT's loaders: the paper's probabilities for edges, and quick statistics.

Walks and induced subgraphs are already native, through the loader's `SparseTensor`. Nodes are drawn
by degree, as PyG and the paper's authors draw them: the squared column norms of the row-normalised
adjacency would starve the neighbours of hubs, and train far worse.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import accumulate

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import GraphSAINTEdgeSampler, GraphSAINTSampler, graph_saint
from torch_geometric.typing import SparseTensor

from edgewise.compat import is_pygs
from edgewise.dispatch.runtime import draw_seed
from edgewise.ops.saint.primitives import Coverage, DistinctNodes, SaintEdges
from edgewise.ops.sparse.pattern import Pattern
from edgewise.pyg import scope
from edgewise.pyg.everywhere.placing import before_method
from edgewise.pyg.everywhere.sampling.arguments import natural, plain_index
from edgewise.pyg.guarding import watched
from edgewise.pyg.guards import Binding, Guard
from edgewise.pyg.patching import stock_of
from edgewise.pyg.refusal import require

Subgraph = tuple[Tensor, SparseTensor]

_OP = "GraphSAINT"
_FEW_NODES = 200  # torch sorts them sooner than an op is called
_LEAST_HELD = 1 << 20  # nodes of samples, before they are counted


def _guard_of(kind: type, name: str) -> Guard:
    return watched(Binding(f"{kind.__name__}.{name}", kind, name, is_method=True), kind=kind)


_SUBGRAPHS = _guard_of(GraphSAINTSampler, "__getitem__")
_EDGE_DRAWS = _guard_of(GraphSAINTEdgeSampler, "_sample_nodes")
_stock_collate = GraphSAINTSampler._collate


def _rows(loader: GraphSAINTSampler) -> Pattern:
    require(type(loader.adj) is graph_saint.SparseTensor, "its `adj` is of another class")
    storage, nodes = loader.adj.storage, natural(loader.N)
    sizes = *storage.sparse_sizes(), storage.col().shape[0]
    require(sizes == (nodes, nodes, loader.E), "its `adj` has another size")
    return Pattern(plain_index(storage.rowptr(), 1), plain_index(storage.col(), 1), nodes)


def _draw_edges(loader: GraphSAINTSampler, /, batch_size: object) -> Tensor:
    rows, storage = _rows(loader), loader.adj.storage
    require(loader.E > 0, "there are no edges")
    require(loader.batch_size == 1, "it gives several subgraphs at a time")
    by_column = Pattern(storage.colptr(), storage.csr2csc(), loader.E)
    drawn = SaintEdges(_OP, rows, by_column, natural(batch_size), draw_seed()).run()
    return torch.stack([rows.columns[drawn], storage.row()[drawn]], dim=1)


def _name_of_edge_statistics(loader: GraphSAINTEdgeSampler) -> str:
    """They hold for one distribution only, so ours are saved beside PyG's."""
    stock: str = super(GraphSAINTEdgeSampler, loader)._filename
    if not scope.is_active_everywhere() or _EDGE_DRAWS.objection():
        return stock
    return f"{stock.removesuffix('.pt')}_edgewise_{loader._batch_size}.pt"


def _distinct_nodes(loader: GraphSAINTSampler) -> Tensor:
    drawn = loader._sample_nodes(loader._batch_size)
    if scope.is_plain_torch(drawn) and drawn.dtype == torch.int64 and drawn.numel() > _FEW_NODES:
        try:
            return DistinctNodes(_OP, drawn, loader.N).run()
        except IndexError:
            pass  # The subgraph's own code says what such nodes mean.
    return drawn.unique()


def _subgraph(loader: GraphSAINTSampler, /, idx: object) -> Subgraph:
    natural(loader.N)
    nodes = _distinct_nodes(loader)
    return nodes, loader.adj.saint_subgraph(nodes)[0]


def _with_edges_told_apart(loader: GraphSAINTSampler, /, data_list: list[Subgraph]) -> Data | None:
    """PyG tells attributes by their length, and so takes all for those of nodes if N equals E."""
    if loader.N != loader.E:
        return None
    batch = _stock_collate(loader, data_list)
    ((_, adj),) = data_list
    for key, value in loader.data:
        is_cut = key != "edge_index" and isinstance(value, Tensor) and value.shape[0] == loader.E
        if is_cut and loader.data.is_edge_attr(key):
            batch[key] = value[adj.storage.value()]
    return batch


def _draws_as_pyg_offers(loader: GraphSAINTSampler) -> bool:
    return is_pygs(stock_of(getattr(loader._sample_nodes, "__func__", None)))


def _rounds(loader: GraphSAINTSampler, advance: Callable[[int], object]) -> Iterator[list[Tensor]]:
    """The nodes of an epoch's subgraphs, until the graph is covered as often as was asked."""
    missing = loader.N * loader.sample_coverage
    while missing > 0:
        samples = [_distinct_nodes(loader) for _ in range(len(loader))]
        count = sum(nodes.shape[0] for nodes in samples)
        if not samples or (count == 0 and _draws_as_pyg_offers(loader)):
            raise ValueError(
                f"{type(loader).__name__}: sample_coverage cannot be reached, since batch_size "
                f"is {loader._batch_size} and num_steps is {loader.num_steps}"
            )
        missing -= count
        advance(count)
        yield samples


def _coverage(rows: Pattern, samples: list[Tensor]) -> tuple[Tensor, Tensor]:
    ptr = torch.tensor([0, *accumulate(nodes.shape[0] for nodes in samples)], device="cpu")
    return Coverage(_OP, rows, Pattern(ptr, torch.cat([ptr[:0], *samples]), rows.width)).run()


def _counts(
    loader: GraphSAINTSampler, rows: Pattern, advance: Callable[[int], object]
) -> tuple[Tensor, Tensor, int]:
    """How many subgraphs held each node and each entry of `rows`, and how many there were."""
    of_nodes, of_entries = rows.ptr.new_zeros(loader.N), rows.ptr.new_zeros(loader.E)
    held: list[Tensor] = []
    subgraphs = size = 0

    def count_held() -> None:
        for total, counts in zip((of_nodes, of_entries), _coverage(rows, held), strict=True):
            total += counts
        held.clear()

    for samples in _rounds(loader, advance):
        subgraphs += loader.num_steps
        for nodes in samples:
            held.append(nodes)
            size += nodes.shape[0]
            if size > max(loader.N + loader.E, _LEAST_HELD):
                count_held()
                size = 0
    count_held()
    return of_nodes, of_entries, subgraphs


def _require_plain_subgraphs(loader: GraphSAINTSampler) -> None:
    """The counts stand in for cutting each subgraph, and for the workers that would."""
    objection = _SUBGRAPHS.objection()
    require(not objection, objection)
    is_inherited = type(loader).__getitem__ is GraphSAINTSampler.__getitem__
    require(is_inherited and not hasattr(loader, "__getitems__"), "its `__getitem__` is its own")
    cut = getattr(loader.adj.saint_subgraph, "__func__", None)
    offered = getattr(sys.modules.get("torch_sparse"), "saint_subgraph", None)
    require(cut is not None and cut is offered, "`saint_subgraph` has been replaced")
    require(
        _draws_as_pyg_offers(loader) or loader.num_workers == 0,
        "its own `_sample_nodes` runs in workers",
    )


def _norms(loader: GraphSAINTSampler, /) -> tuple[Tensor, Tensor]:
    rows = _rows(loader)
    require(rows.ptr.is_cpu, "its `adj` is on another device")
    _require_plain_subgraphs(loader)
    with graph_saint.tqdm(
        desc="GraphSAINT normalization",
        total=loader.N * loader.sample_coverage,
        disable=not loader.log,
    ) as progress:
        of_nodes, of_entries, subgraphs = _counts(loader, rows, progress.update)
    # The formulas are PyG's, down to what stands for a node or an edge that was never drawn.
    sources, _, edge_ids = loader.adj.coo()
    of_nodes = of_nodes.float()
    by_entry = (of_nodes[sources] / of_entries).clamp_(max=1e4).nan_to_num_(0.1)
    edge_norm = torch.empty_like(by_entry).index_copy_(0, edge_ids, by_entry)
    return subgraphs / of_nodes.clamp_(min=0.1) / loader.N, edge_norm


def hook() -> None:
    before_method(GraphSAINTEdgeSampler, "_sample_nodes", _draw_edges)
    if "_filename" not in vars(GraphSAINTEdgeSampler):
        GraphSAINTEdgeSampler._filename = property(_name_of_edge_statistics)
    before_method(GraphSAINTSampler, "__getitem__", _subgraph)
    before_method(GraphSAINTSampler, "_collate", _with_edges_told_apart)
    before_method(GraphSAINTSampler, "_compute_norm", _norms)
