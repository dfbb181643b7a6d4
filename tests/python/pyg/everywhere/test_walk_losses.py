"""What the drawn calls do not reach: saturation, the dummy node, memory, and whole steps."""

import copy

import pytest
import torch
from switching import outcomes_of, switched_on
from versions import PYG
from walk_models import metapath2vec_of, node2vec_of

from edgewise.pyg import records


def loss_and_gradient(model, *walks):
    loss = model.loss(*walks)
    return loss, torch.autograd.grad(loss, model.embedding.weight)[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("score", [-200, -90, -36, -17, 15, 16.5, 17, 37, 200, torch.inf])
def test_the_loss_saturates_as_pygs_does(score, dtype):
    model = node2vec_of(3, 1, False).to(dtype)
    model.embedding.weight.data = torch.tensor([[1], [score], [score]], dtype=dtype)
    walks = torch.tensor([[0, 1]]), torch.tensor([[0, 2]])
    expected = loss_and_gradient(model, *walks)
    with switched_on(), outcomes_of("Node2Vec.loss") as outcomes:
        found = loss_and_gradient(model, *walks)
    assert outcomes == {records.FUSED: 1}
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=0, equal_nan=True)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.skipif(PYG < (2, 6), reason="this PyG's own walks fail at a dead end")
def test_training_with_dead_ends_gives_pygs_table(is_sparse):
    stock = metapath2vec_of(900, 8, is_sparse).double()
    ours = copy.deepcopy(stock)
    batches = list(stock.loader(batch_size=450))
    assert (batches[0][0] == stock.dummy_idx).sum() > 2048  # more than one piece of a long row

    def train(model):
        kind = torch.optim.SparseAdam if is_sparse else torch.optim.Adam
        optimizer = kind(list(model.parameters()), lr=0.01)
        for walks in batches:
            optimizer.zero_grad()
            model.loss(*walks).backward()
            optimizer.step()
        return model.embedding.weight, optimizer.state_dict()["state"]

    expected = train(stock)
    with switched_on(), outcomes_of("MetaPath2Vec.loss") as outcomes:
        torch.testing.assert_close(train(ours), expected)
    assert outcomes == {records.FUSED: 2}


def test_nothing_is_saved_with_a_row_for_each_pair():
    model, walks, sizes = node2vec_of(20, 64, True), torch.randint(20, (2, 100, 6)), []

    def noted(tensor):
        sizes.append(tensor.numel())
        return tensor.detach()

    with switched_on(), torch.autograd.graph.saved_tensors_hooks(noted, lambda tensor: tensor):
        model.loss(*walks)
    assert max(sizes) == 20 * 64


def test_the_gradient_is_of_the_values_that_the_loss_saw():
    model, walks = node2vec_of(20, 4, False).double(), torch.randint(20, (2, 30, 3))
    _, expected = loss_and_gradient(model, *walks)
    with switched_on():
        loss = model.loss(*walks)
        model.reset_parameters()
        loss.backward()
    torch.testing.assert_close(model.embedding.weight.grad, expected)


def test_a_transform_gets_pygs_code():
    model, walks = node2vec_of(20, 4, False), torch.randint(20, (2, 3, 30, 3))
    expected = torch.vmap(model.loss)(*walks)
    with switched_on(), outcomes_of("Node2Vec.loss") as outcomes:
        assert torch.equal(torch.vmap(model.loss)(*walks), expected)
    assert records.FUSED not in outcomes
