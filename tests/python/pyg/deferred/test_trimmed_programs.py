"""Programs as users spell them compute few rows, and give stock PyG's answers."""

from unittest import mock

import pytest
import torch
import torch_geometric
from deferral import always_deferring
from switching import switched_on
from torch_geometric import EdgeIndex, nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_torch_csr_tensor
from trimming import assert_trimmed, shares_computed, sparse_graph

from edgewise.fusion.deferred import switches
from edgewise.fusion.deferred.tensor import is_deferred
from edgewise.loader.loaders import LinkNeighborLoader, NeighborLoader

SEEDS = 6
MODELS = [nn.GCN, nn.GraphSAGE, nn.GIN, nn.GAT]
ACTIVATIONS = """
    relu leaky_relu elu gelu prelu silu swish tanh sigmoid selu celu mish softplus relu6 hardtanh
    hardswish hardsigmoid softsign logsigmoid tanhshrink softshrink hardshrink
"""


def dense_graph(nodes=2000):
    x = torch.randn(nodes, 8, dtype=torch.float64)
    return Data(x=x, edge_index=torch.randint(nodes, (2, 8 * nodes)))


@pytest.fixture(scope="module")
def batch():
    torch.manual_seed(0)
    return next(iter(NeighborLoader(dense_graph(), [4, 4, 4], batch_size=SEEDS)))


def seeds_of(batch, **options):
    return lambda model: model(batch.x, batch.edge_index, **options)[: batch.batch_size]


@pytest.mark.parametrize(
    ("kind", "jk"),
    list(zip(MODELS * 2, [None, "last", "cat", "max", "cat", "max", None, "last"], strict=True)),
)
def test_ready_made_models(batch, kind, jk):
    assert_trimmed(kind(8, 8, 3, 5, jk=jk), seeds_of(batch))


def test_jumping_knowledge_by_lstm(batch):
    assert_trimmed(nn.GraphSAGE(8, 8, 3, 5, jk="lstm"), seeds_of(batch))
    hooked = nn.GraphSAGE(8, 8, 3, 5, jk="lstm")
    hooked.jk.att.register_forward_hook(lambda _, __, out: 3 * out)
    assert shares_computed(hooked, seeds_of(batch)).layers[0].computed == 1


@pytest.mark.parametrize("act", ACTIVATIONS.split())
def test_activations(batch, act):
    assert_trimmed(nn.GraphSAGE(8, 8, 2, 5, act=act), seeds_of(batch))


@pytest.mark.parametrize("act", ["relu", "leaky_relu", "elu", "silu", "selu", "relu6", "hardswish"])
def test_activations_in_place(batch, act):
    assert_trimmed(nn.GCN(8, 8, 2, 5, act=act, act_kwargs={"inplace": True}), seeds_of(batch))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("act_first", [False, True])
def test_batch_norm(batch, kind, act_first):
    def model():
        return kind(8, 8, 2, 5, norm="batch_norm", act_first=act_first)

    assert_trimmed(model().eval(), seeds_of(batch))
    if kind is not nn.GIN:  # Its last layer has a norm within.
        assert_trimmed(model(), seeds_of(batch), first=1)


@pytest.mark.parametrize("norm", ["layer_norm", "graph_norm", "instance_norm", "pair_norm"])
def test_layers_after_a_norm_over_the_graph(batch, norm):
    options = {"norm": nn.PairNorm() if norm == "pair_norm" else norm}
    assert_trimmed(nn.GraphSAGE(8, 8, 2, 5, **options), seeds_of(batch), first=1)


def test_layer_norm_of_each_node(batch):
    model = nn.GAT(8, 8, 3, 5, v2=True, heads=2, norm="layer_norm", norm_kwargs={"mode": "node"})
    assert_trimmed(model, seeds_of(batch))


def test_sequential_with_a_head(batch):
    steps = [
        (nn.GCNConv(8, 8), "x, edge_index -> a"),
        torch.nn.ReLU(inplace=True),
        (nn.SAGEConv(8, 8), "a, edge_index -> b"),
        (lambda a, b: [a, b], "a, b -> both"),
        (nn.JumpingKnowledge("cat"), "both -> x"),
        nn.MLP([16, 8, 3], norm=None),
        torch.nn.LogSoftmax(dim=-1),
    ]
    assert_trimmed(nn.Sequential("x, edge_index", steps), seeds_of(batch))


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_trims_itself(batch, kind):
    hops = {
        "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
        "num_sampled_edges_per_hop": batch.num_sampled_edges,
    }
    assert_trimmed(kind(8, 8, 3, 5), seeds_of(batch, **hops))


@pytest.mark.parametrize("kind", [nn.SAGEConv, nn.GATConv, nn.GraphConv, nn.TransformerConv])
def test_bipartite_calls(batch, kind):
    def program(convs):
        x, edges, counts = batch.x, batch.edge_index, batch.num_sampled_nodes
        for layer, conv in enumerate(convs):
            edges = edges[:, : sum(batch.num_sampled_edges[: 3 - layer])]
            x = conv((x, x[: sum(counts[: 3 - layer])]), edges).relu()
        return x[:2]

    assert_trimmed(torch.nn.ModuleList(kind(8, 8) for _ in range(3)), program, most=0.7)


def test_a_narrow_layer_that_is_trimmed_by_hand_is_not_deferred():
    """It would copy all the sources, to save no row."""
    x, conv = torch.randn(20_000, 64), nn.SAGEConv(64, 64)
    edges = torch.stack([torch.arange(20_000), torch.arange(20_000) // 5])
    with switched_on(), mock.patch.object(switches, "has_compiled", return_value=False):
        assert not is_deferred(conv((x, x[:4000]), edges))
        assert is_deferred(conv(x, edges))


def test_questions_about_a_result_compute_nothing(batch):
    def program(model):
        out = model(batch.x, batch.edge_index)
        assert torch.is_tensor(out)
        assert isinstance(out, (tuple, torch.Tensor))
        assert torch_geometric.is_torch_instance(out, torch.Tensor)
        assert torch.is_floating_point(out)
        assert torch.numel(out) == len(out) * out.size(-1)
        assert not isinstance(out, (torch.nn.Parameter, EdgeIndex))
        return out.to(batch.x.device)[:SEEDS] + out.new_zeros(5) + torch.zeros_like(out)[:SEEDS]

    assert_trimmed(nn.GraphSAGE(8, 8, 2, 5), program)


def test_inference_layer_by_layer():
    data = dense_graph(300)
    loader = NeighborLoader(data, [-1], batch_size=20)
    assert_trimmed(nn.GraphSAGE(8, 8, 2, 5).eval(), lambda model: model.inference(loader))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_by_hand(mode):
    data = dense_graph(300)
    loader = NeighborLoader(data, [-1], batch_size=20)

    @mode()
    def program(convs):
        x = data.x
        for conv in convs:
            parts = []
            for batch in loader:
                out = conv(x[batch.n_id], batch.edge_index).relu_()
                parts.append(out[: batch.batch_size].cpu())
            x = torch.cat(parts)
        return x

    assert_trimmed(torch.nn.ModuleList([nn.SAGEConv(8, 8), nn.GATConv(8, 8)]), program)


def _unpacked(h, pairs):
    source, target = h[pairs]
    return (source * target).sum(-1)


SCORES = {
    "product": lambda h, pairs: (h[pairs[0]] * h[pairs[1]]).sum(-1),
    "joined": lambda h, pairs: torch.cat([h[pairs[0], :], h.index_select(0, pairs[1])], -1),
    "unpacked": _unpacked,
    "decoder": lambda h, pairs: nn.InnerProductDecoder()(h, pairs),
    "loss": lambda h, pairs: nn.GAE(torch.nn.Identity()).recon_loss(h, pairs, pairs.flip(1) // 2),
}


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("repeats", [1, 500])
def test_link_prediction(score, repeats):
    loader = LinkNeighborLoader(dense_graph(), [4, 4], batch_size=4, neg_sampling_ratio=1.0)
    batch = next(iter(loader))
    pairs = batch.edge_label_index.repeat(1, repeats)
    assert_trimmed(
        nn.GraphSAGE(8, 8, 2), lambda model: SCORES[score](model(batch.x, batch.edge_index), pairs)
    )


def test_one_end_of_some_pairs_brings_the_other():
    x, edges = sparse_graph()
    pairs = torch.tensor([[3, 70], [150, 9]])
    report = shares_computed(nn.SAGEConv(8, 8), lambda conv: conv(x, edges)[pairs[0]])
    assert report.layers[0].computed == pairs.numel() / len(x)
    pairs[1, 0] = len(x)  # a node of another type
    assert_trimmed(nn.SAGEConv(8, 8), lambda conv: conv(x, edges)[pairs[0]])


def _sparse_tensor(edges, nodes):
    return torch_geometric.typing.SparseTensor.from_edge_index(
        edges.flip(0), sparse_sizes=(nodes, nodes)
    )


GRAPHS = {
    "edge_index": lambda edges, nodes: edges,
    "EdgeIndex": lambda edges, nodes: EdgeIndex(edges, sparse_size=(nodes, nodes)),
    "csr": lambda edges, nodes: to_torch_csr_tensor(edges.flip(0), size=nodes).double(),
}
if torch_geometric.typing.WITH_TORCH_SPARSE:
    GRAPHS["SparseTensor"] = _sparse_tensor


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("form", GRAPHS)
@pytest.mark.parametrize("kind", [*MODELS, "cached"])
def test_a_whole_graph(form, kind):
    x, edges = sparse_graph()
    graph, mask = (
        GRAPHS[form](edges.unique(dim=1).contiguous(), len(x)),
        torch.arange(len(x)) % 40 == 3,
    )

    def program(model):
        first = model(x, graph).log_softmax(-1)[mask]
        return first + model(x, graph)[mask.nonzero().view(-1)]

    assert_trimmed(nn.GCN(8, 8, 2, cached=True) if kind == "cached" else kind(8, 8, 2), program)


READS = {
    "list": lambda out: out[[3, 9, 4]],
    "range": lambda out: out[range(2, 9)],
    "array": lambda out: out[torch.arange(7).numpy()],
    "mask and columns": lambda out: out[torch.arange(len(out)) % 70 == 1, 1:5:2],
    "index and ellipsis": lambda out: out[torch.tensor([[4, -1], [4, 0]]), ..., None],
    "index and column": lambda out: out[torch.arange(7) * 3, 1],
    "labels": lambda out: out[torch.arange(7), torch.arange(7) % 3],
    "tensor as bound": lambda out: out[: torch.tensor(7)],
    "NumPy's bound": lambda out: out[: torch.tensor([7]).numpy()[0]],
    "stride": lambda out: out[:20:2],
    "last": lambda out: out[-5:],
    "predictions": lambda out: out.argmax(dim=-1)[:7],
    "greatest": lambda out: out.max(1)[1][:7],
    "lengths": lambda out: (out / (1 + out.norm(dim=-1, keepdim=True)))[:7],
    "heads": lambda out: out.view(-1, 2, 4).mean(1)[:7],
    "spread": lambda out: (out.std(dim=1) + out.var(dim=-1, unbiased=False))[:7],
    "noise": lambda out: (out + torch.randn_like(out) * out.exp())[:7],
    "labels alike": lambda out: torch.ones(out.numel()).type_as(out).view_as(out)[:7] * out[:7],
    "type_as": lambda out: out.type_as(torch.ones(1))[:7],
}


@pytest.mark.parametrize("read", READS)
def test_ways_to_read(read):
    x, edges = sparse_graph()
    assert_trimmed(nn.GCN(8, 8, 2), lambda model: READS[read](model(x, edges)))


@pytest.fixture(scope="module")
def typed_batch():
    """No tag is reached, so that type has no nodes."""
    torch.manual_seed(0)
    data, counts = HeteroData(), {"paper": 1500, "author": 1500, "tag": 10}
    for width, (kind, count) in enumerate(counts.items(), 4):
        data[kind].x = torch.randn(count, width, dtype=torch.float64)
    for source, target in [("paper", "paper"), ("author", "paper"), ("paper", "author")]:
        data[source, "to", target].edge_index = torch.randint(1500, (2, 9000))
    data["tag", "to", "paper"].edge_index = torch.empty(2, 0, dtype=torch.int64)
    data["paper", "to", "tag"].edge_index = torch.randint(10, (2, 30))
    return next(iter(NeighborLoader(data, [4, 4], input_nodes="paper", batch_size=SEEDS)))


def assert_types_trimmed(model, batch):
    def program(model):
        for _ in range(2):  # Lazy layers get their weights in the first call.
            out = model(batch.x_dict, batch.edge_index_dict)["paper"][:SEEDS]
        return out

    report = shares_computed(model, program)
    shares = [each.computed for each in report.layers if "tag" not in each.name]
    assert all(share is not None and share < 0.5 for share in shares), report


class TwoLayers(torch.nn.Module):
    def __init__(self, make):
        super().__init__()
        self.first, self.skip, self.second = make(), nn.Linear(-1, 8), make()

    def forward(self, x, edge_index):
        x = (self.first(x, edge_index) + self.skip(x)).relu()
        return self.second(x, edge_index)


LAZY = {
    "sage": lambda: nn.SAGEConv((-1, -1), 8),
    "gat": lambda: nn.GATConv((-1, -1), 4, heads=2, add_self_loops=False),
}


@pytest.mark.parametrize("aggr", ["sum", "mean", "min", "max", "mul"])
@pytest.mark.parametrize("layer", LAZY)
def test_to_hetero(typed_batch, layer, aggr):
    model = nn.to_hetero(TwoLayers(LAZY[layer]), typed_batch.metadata(), aggr)
    assert_types_trimmed(model, typed_batch)


class TypedLayers(torch.nn.ModuleList):
    def forward(self, xs, edges):
        for conv in self:
            xs = {kind: x.flatten(1).tanh() for kind, x in conv(xs, edges).items()}
        return xs


@pytest.mark.parametrize("aggr", ["sum", "mean", "min", "max", "cat", None])
def test_hetero_conv(typed_batch, aggr):
    relations = typed_batch.edge_types
    convs = [nn.HeteroConv({each: LAZY["sage"]() for each in relations}, aggr) for _ in range(2)]
    assert_types_trimmed(TypedLayers(convs), typed_batch)


@pytest.mark.parametrize("aggr", ["mean", "sum", "max"])
@pytest.mark.parametrize(
    "options", [{}, {"num_bases": 2}, {"num_blocks": 2}, {"root_weight": False, "bias": False}]
)
def test_rgcn(batch, aggr, options):
    relations = 1 if aggr == "sum" else 3  # With one, it multiplies first.

    def program(convs, rows):
        types = torch.arange(batch.num_edges) % relations
        hidden = convs[0](batch.x, batch.edge_index, types).tanh()
        out = convs[1](hidden, batch.edge_index, types)
        types.zero_()
        return out[rows]

    def model():
        widths = (8, 4), (4, 6)
        return torch.nn.ModuleList(
            nn.RGCNConv(*each, relations, aggr=aggr, **options) for each in widths
        )

    for rows in (slice(SEEDS), torch.tensor([9, 2, 40]), slice(-3, None)):
        assert_trimmed(model(), lambda convs, rows=rows: program(convs, rows))
    report = shares_computed(model(), lambda convs: program(convs, slice(None)))
    assert [each.computed for each in report.layers] == [1, 1]


def test_rgcn_between_two_sets_of_nodes():
    x, edges = sparse_graph()
    own, types = torch.randn(500, 3, dtype=torch.float64), edges[0] % 4
    assert_trimmed(nn.RGCNConv((8, 3), 5, 4), lambda conv: conv((x, own), edges, types)[:SEEDS])


def test_rgcn_flowing_back_with_a_gradient_penalty():
    x, edges = sparse_graph()

    def program(conv):
        out = conv(x, edges, edges[0] % 4)[:SEEDS].sin()
        return torch.autograd.grad(out.sum(), conv.weight, create_graph=True)[0] + out.sum()

    assert_trimmed(nn.RGCNConv(8, 5, 4, flow="target_to_source"), program)


def test_rgcn_keeps_the_weights_of_the_call_and_fails_at_the_call():
    (x, edges), conv = sparse_graph(), nn.RGCNConv(8, 5, 4).double()
    expected = conv(x, edges, edges[0] % 4)
    with always_deferring():
        out = conv(x, edges, edges[0] % 4)
        assert is_deferred(out)
        with pytest.raises(RuntimeError):
            conv(x[:, :7], edges, edges[0] % 4)
        for each in (x, edges, *conv.parameters()):
            each.data.zero_()
        torch.testing.assert_close(out[:SEEDS], expected[:SEEDS])
